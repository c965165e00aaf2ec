//! Describes how to reach an upstream, with its variables filled in.

use std::path::PathBuf;

use reqwest::header::HeaderMap;
use rustls::pki_types::CertificateDer;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scrub::{self, HIDDEN};
use super::{Endpoint, Variables};

/// What a child needs to reach the network from inside a company. Each counts in any mix of
/// capitals.
const NETWORK_VARIABLES: [&str; 26] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "NODE_USE_ENV_PROXY",
    "NODE_EXTRA_CA_CERTS",
    "NODE_USE_SYSTEM_CA",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
    "AWS_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "DENO_CERT",
    "DENO_TLS_CA_STORE",
    "CARGO_HTTP_CAINFO",
    "PIP_CERT",
    "PIP_PROXY",
    "UV_NATIVE_TLS",
    "UV_SYSTEM_CERTS",
    "NPM_CONFIG_PROXY",
    "NPM_CONFIG_HTTPS_PROXY",
    "NPM_CONFIG_NOPROXY",
    "NPM_CONFIG_CAFILE",
];

/// How to speak to an upstream's URL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum UrlTransport {
    #[default]
    Auto,
    Http,
    Sse,
}

/// A program to start, or a URL to connect to.
#[derive(Clone, PartialEq)]
pub enum Launch {
    Command {
        command: String,
        args: Vec<String>,
        env: Variables,
        cwd: Option<PathBuf>,
    },
    Url {
        url: Endpoint,
        headers: HeaderMap,
        transport: UrlTransport,
        /// Those of `ca_file`.
        certificates: Vec<CertificateDer<'static>>,
    },
}

impl std::fmt::Debug for Launch {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(HIDDEN)
    }
}

impl Launch {
    /// Remembers what a child is given that may be a secret, since it may repeat that in an error.
    /// Then gives it the proxy and certificate variables.
    pub(super) fn complete(&mut self, variables: &Variables) {
        if let Self::Command { args, env, .. } = self {
            remember_command_secrets(args, env);
            env.extend(network_variables(variables, env.keys()));
        }
    }
}

/// The proxy and certificate variables that a child's own `env` does not set.
pub(super) fn network_variables<'a>(
    variables: &Variables,
    own_names: impl Iterator<Item = &'a String> + Clone,
) -> Variables {
    let is_set = |name: &str| own_names.clone().any(|own| own.eq_ignore_ascii_case(name));
    let mut inherited = variables.clone();
    inherited.retain(|name, _| is_network_variable(name) && !is_set(name));
    for value in inherited.values() {
        scrub::remember_url(value);
    }
    inherited
}

fn is_network_variable(name: &str) -> bool {
    NETWORK_VARIABLES
        .iter()
        .any(|known| known.eq_ignore_ascii_case(name))
}

/// Remembers what may be a secret among a command's arguments and variables.
pub(super) fn remember_command_secrets(args: &[String], env: &Variables) {
    for (name, value) in env.iter().filter(|(name, _)| !is_network_variable(name)) {
        scrub::remember_if_secret(name, value);
    }
    for value in env.values().chain(args) {
        scrub::remember_url(value);
    }
    for SecretArgument { name, value } in secret_arguments(args).flatten() {
        scrub::remember_if_secret(name, value);
        // As in `--header "Authorization: Bearer TOKEN"`.
        if !value.contains("://")
            && let Some((header, value)) = value.split_once(':')
        {
            scrub::remember_if_secret(header, value);
        }
    }
}

/// An argument that holds a secret, as in `TOKEN=value` or `--api-key value`.
pub(super) struct SecretArgument<'a> {
    name: &'a str,
    pub value: &'a str,
}

/// Yields, for each argument in turn, the secret that it holds.
pub(super) fn secret_arguments(
    args: &[String],
) -> impl Iterator<Item = Option<SecretArgument<'_>>> {
    let previous = [""].into_iter().chain(args.iter().map(String::as_str));
    args.iter()
        .zip(previous)
        .map(|(arg, previous)| secret_argument(previous, arg))
}

fn secret_argument<'a>(previous: &'a str, arg: &'a str) -> Option<SecretArgument<'a>> {
    let is_secret =
        |name: &str| scrub::names_a_secret(name) || name.to_lowercase().contains("header");
    if previous.starts_with('-') && !previous.contains('=') && is_secret(previous) {
        return Some(SecretArgument {
            name: previous,
            value: arg,
        });
    }
    let (name, value) = arg.split_once('=')?;
    (is_secret(name) && !name.contains("://")).then_some(SecretArgument { name, value })
}
