//! Reads the flags that say whose tools to use, and connects to that server.

use std::time::Duration;

use anyhow::{Result, anyhow};
use reqwest::header::{AUTHORIZATION, HeaderMap};

use super::setup::{Setup, usage};
use super::terminal::note;
use crate::agent::ToolSource;
use crate::auth::{Caller, Keys};
use crate::client::{Client, Error, Options, Remote, Target};
use crate::control::Purpose;
use crate::gateway::Gateway;
use crate::manage::profile_of;
use crate::process::{Invocation, Program};
use crate::protocol::Capabilities;
use crate::secrets::scrub;
use crate::settings::{Endpoint, UrlTransport, secs};
use crate::store::Store;

const OUR_TOKENS: [&str; 4] = [
    "ACCESS_TOKEN",
    "ACCESS_TOKEN_FILE",
    "TOOLGATE_TOKEN",
    "TOOLGATE_TOKEN_FILE",
];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// The flags that name a server.
#[derive(clap::Args)]
#[group(id = "server")]
pub struct Args {
    /// A server's URL, by Streamable HTTP or legacy SSE [default: toolgate's own tools, in this
    /// process]
    #[arg(long, conflicts_with = "command")]
    url: Option<String>,
    /// A stdio server to start, with its arguments, such as 'uv run server.py'
    #[arg(long, value_name = "CMD")]
    command: Option<String>,
    /// Act as key:NAME, group:NAME or oauth:SUBJECT, with their grants and their rules
    #[arg(long = "as", value_name = "CALLER", conflicts_with_all = ["url", "command"])]
    pub(super) caller: Option<String>,
    /// The bearer token for --url [default: TOOLGATE_TOKEN]
    #[arg(long)]
    token: Option<String>,
    /// How long to wait for each answer from that server; for the first, at most 30
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

/// Reads a server's URL and token. `ACCESS_TOKEN` is this server's own secret, and never goes to a
/// URL.
pub(super) fn remote(url: &str, token: Option<&String>, setup: &Setup) -> Result<Remote> {
    let endpoint = Endpoint::try_from(url.to_owned())
        .map_err(|why| usage(format!("The URL is not valid: {why}")))?;
    let mut headers = HeaderMap::new();
    if let Some(value) = authorization(token, setup) {
        let value = value.parse();
        let value = value.map_err(|_| usage("A token may hold only printable ASCII characters"))?;
        headers.insert(AUTHORIZATION, value);
    }
    Ok(Remote::with_headers(endpoint.url().clone(), headers))
}

/// Returns the `Authorization` header's value, if `--token` or `TOOLGATE_TOKEN` gives a token.
pub(super) fn authorization(token: Option<&String>, setup: &Setup) -> Option<String> {
    let token = token.or(setup.variables.get("TOOLGATE_TOKEN"))?.trim();
    (!token.is_empty()).then(|| format!("Bearer {}", token.trim_start_matches("Bearer ")))
}

impl Args {
    /// Whether the tools are another process's.
    pub(super) fn names_a_server(&self) -> bool {
        self.url.is_some() || self.command.is_some()
    }

    /// Connects to the server that the flags name, or starts a gateway in this process.
    /// The `capabilities` are declared to another server.
    pub(super) async fn open(
        &self,
        capabilities: Option<Capabilities>,
        setup: &Setup,
    ) -> Result<ToolSource> {
        if self.token.is_some() && self.url.is_none() {
            note("Warning: --token has no effect without --url");
        }
        let target = match (&self.url, &self.command) {
            (Some(_), _) | (_, Some(_)) if setup.view.is_some() => {
                return Err(usage(
                    "--view is for toolgate's own tools. A server's view is in its URL",
                ));
            }
            (Some(url), _) => {
                Target::Url(remote(url, self.token.as_ref(), setup)?, UrlTransport::Auto)
            }
            (_, Some(command)) => Target::Command(program(command)?),
            _ => {
                for (name, why) in &setup.settings.left_out {
                    note(scrub(&format!("Warning: {name} is left out: {why}")));
                }
                let caller = Caller {
                    view: setup.view.clone(),
                    ..self.caller(setup).await?
                };
                return Ok(ToolSource::Gateway {
                    gateway: Gateway::start(setup.policy.clone(), Purpose::Command(caller.id())),
                    caller,
                    request: None,
                });
            }
        };
        let timeout = secs(self.timeout);
        let options = Options {
            capabilities: capabilities.unwrap_or_default(),
            ..Options::plain(setup.settings.server.max_result_bytes)
        };
        let client = Client::connect(&target, &options, timeout.min(CONNECT_TIMEOUT))
            .await
            .map_err(|error| explain(&error, &target))?;
        Ok(ToolSource::Server { client, timeout })
    }

    async fn caller(&self, setup: &Setup) -> Result<Caller> {
        let Some(name) = &self.caller else {
            return Ok(Caller::local());
        };
        let policy = &setup.policy;
        let keys = Keys::new(&setup.settings, &policy.spec, policy.needs_token, None);
        let store = Store::new(&setup.settings.store, None);
        let is_a_person = name.starts_with("oauth:") && policy.is_managed;
        let seen = if is_a_person {
            store.read_sightings().await?
        } else {
            Vec::new()
        };
        let profile = profile_of(name, &seen).map_err(|why| usage(format!("--as: {why}")))?;
        match keys.acting_as(&profile) {
            Some(Ok(caller)) => Ok(caller),
            Some(Err(why)) => Err(anyhow!("{name} may use nothing: {why}")),
            None => Err(usage(format!(
                "--as: there is no {name:?}. Write key:NAME or, with [oauth], group:NAME or \
                 oauth:SUBJECT"
            ))),
        }
    }
}

fn explain(error: &Error, target: &Target) -> anyhow::Error {
    let advice = match (error, target) {
        (Error::Status { status: 401, .. }, _) => {
            "\nGive the token with --token or TOOLGATE_TOKEN."
        }
        (_, Target::Url(..)) => "\n`toolgate doctor URL` may say why.",
        _ => "",
    };
    anyhow!("Cannot use the server: {error}{advice}")
}

/// Reads `--command`. The program inherits the shell's environment, except for our tokens.
fn program(line: &str) -> Result<Program> {
    let words =
        shlex::split(line).ok_or_else(|| usage("--command has a quote that is not closed"))?;
    let (command, args) = words
        .split_first()
        .ok_or_else(|| usage("--command is empty"))?;
    let env = std::env::vars_os().filter(|(name, _)| !OUR_TOKENS.iter().any(|ours| name == ours));
    let invocation = Invocation {
        command: command.clone(),
        args: args.into(),
        env: env.collect(),
        cwd: None,
    };
    Ok(Program::new(command, invocation, None))
}
