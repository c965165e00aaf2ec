//! How to reach an upstream, with its variables filled in.

use std::path::PathBuf;

use reqwest::header::HeaderMap;

use super::scrub::{self, HIDDEN};
use super::{Endpoint, UrlTransport, Variables};

/// What a child needs to reach the network from inside a company. Each counts in any mix of capitals.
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
    },
}

impl std::fmt::Debug for Launch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(HIDDEN)
    }
}

impl Launch {
    /// Gives a child the proxy and certificate variables that its own `env` does not set.
    pub(super) fn inherit_network(&mut self, variables: &Variables) {
        let Self::Command { env, .. } = self else {
            return;
        };
        let is_inherited = |name: &str| {
            NETWORK_VARIABLES
                .iter()
                .any(|known| known.eq_ignore_ascii_case(name))
                && !env.keys().any(|own| own.eq_ignore_ascii_case(name))
        };
        let mut inherited = variables.clone();
        inherited.retain(|name, _| is_inherited(name));
        inherited
            .values()
            .for_each(|value| scrub::remember_url(value));
        env.extend(inherited);
    }

    /// Remembers what the upstream is given that may be a secret, since it may repeat that in an error.
    pub(super) fn remember_secrets(&self) {
        match self {
            Self::Command { args, env, .. } => {
                let own = env
                    .iter()
                    .filter(|(name, _)| !NETWORK_VARIABLES.contains(&&*name.to_ascii_uppercase()));
                own.for_each(|(name, value)| scrub::remember_if_secret(name, value));
                env.values()
                    .chain(args)
                    .for_each(|value| scrub::remember_url(value));
                for (name, value) in secret_arguments(args).flatten() {
                    scrub::remember_if_secret(name, value);
                    // As in `--header "Authorization: Bearer TOKEN"`.
                    if let Some((header, value)) =
                        value.split_once(':').filter(|_| !value.contains("://"))
                    {
                        scrub::remember_if_secret(header, value);
                    }
                }
            }
            Self::Url { headers, .. } => {
                for (name, value) in headers {
                    scrub::remember_if_secret(
                        name.as_str(),
                        &String::from_utf8_lossy(value.as_bytes()),
                    );
                }
            }
        }
    }
}

/// For each argument that holds a secret, as in `TOKEN=value` or `--api-key value`: the name and the value.
pub(super) fn secret_arguments(args: &[String]) -> impl Iterator<Item = Option<(&str, &str)>> {
    let is_secret =
        |name: &str| scrub::names_a_secret(name) || name.to_lowercase().contains("header");
    let previous = [""].into_iter().chain(args.iter().map(String::as_str));
    args.iter()
        .zip(previous)
        .map(move |(arg, previous)| match arg.split_once('=') {
            _ if previous.starts_with('-') && !previous.contains('=') && is_secret(previous) => {
                Some((previous, &**arg))
            }
            Some((name, value)) if is_secret(name) && !name.contains("://") => Some((name, value)),
            _ => None,
        })
}
