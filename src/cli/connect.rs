//! The flags that say whose tools to use.

use std::time::Duration;

use anyhow::{Result, anyhow};
use url::Url;

use super::terminal::note;
use super::{Setup, usage};
use crate::agent::ToolSource;
use crate::auth::Caller;
use crate::client::{Client, Error, Program, Remote, SizeLimit, Target};
use crate::gateway::Gateway;
use crate::settings::{Endpoint, UrlTransport};

const OUR_TOKENS: [&str; 4] = [
    "ACCESS_TOKEN",
    "ACCESS_TOKEN_FILE",
    "TOOLGATE_TOKEN",
    "TOOLGATE_TOKEN_FILE",
];

#[derive(clap::Args)]
#[group(id = "server")]
pub struct Args {
    /// A server's URL, by Streamable HTTP or legacy SSE [default: toolgate's own tools, in this process]
    #[arg(long, conflicts_with = "command")]
    url: Option<String>,
    /// A stdio server to start, with its arguments, such as 'uv run server.py'
    #[arg(long, value_name = "CMD")]
    command: Option<String>,
    /// The bearer token for --url [default: TOOLGATE_TOKEN]
    #[arg(long)]
    token: Option<String>,
    /// How long to wait for each answer from that server; for the first, at most 30
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

/// `ACCESS_TOKEN` is this server's own secret, and never goes to a URL.
pub(super) fn remote(url: &str, token: Option<&String>, setup: &Setup) -> Result<Remote> {
    let url: Url = Endpoint::try_from(url.to_owned())
        .map_err(|why| usage(format!("The URL is not valid: {why}")))?
        .url()
        .clone();
    Remote::new(
        url,
        token
            .or(setup.variables.get("TOOLGATE_TOKEN"))
            .map(String::as_str),
    )
    .map_err(usage)
}

impl Args {
    pub(super) async fn open(&self, setup: &Setup) -> Result<ToolSource> {
        if self.token.is_some() && self.url.is_none() {
            note("Warning: --token has no effect without --url");
        }
        let target = match (&self.url, &self.command) {
            (Some(url), _) => {
                Target::Url(remote(url, self.token.as_ref(), setup)?, UrlTransport::Auto)
            }
            (_, Some(command)) => Target::Command(program(command)?),
            _ => {
                return Ok(ToolSource::Gateway {
                    gateway: Gateway::new(setup.settings.clone()),
                    caller: Caller::local(),
                    request: None,
                });
            }
        };
        let patience = Duration::from_secs(self.timeout.into());
        let connected = Client::connect(
            &target,
            patience.min(Duration::from_secs(30)),
            SizeLimit::new(setup.settings.server.max_result_bytes),
        )
        .await;
        let client = connected.map_err(|error| {
            let advice = match (&error, &target) {
                (Error::Status { status: 401, .. }, _) => {
                    "\nGive the token with --token or TOOLGATE_TOKEN."
                }
                (_, Target::Url(..)) => "\n`toolgate doctor URL` may say why.",
                _ => "",
            };
            anyhow!("Cannot use the server: {error}{advice}")
        })?;
        Ok(ToolSource::Server { client, patience })
    }
}

/// It gets the shell's environment, as any command that the user starts does, but for our own two tokens.
fn program(line: &str) -> Result<Program> {
    let mut words = shlex::split(line)
        .ok_or_else(|| usage("--command has a quote that is not closed"))?
        .into_iter();
    let command = words.next().ok_or_else(|| usage("--command is empty"))?;
    let env = std::env::vars_os()
        .filter(|(name, _)| !OUR_TOKENS.iter().any(|ours| name == ours))
        .collect();
    Ok(Program {
        name: command.clone(),
        command,
        args: words.collect(),
        env,
        cwd: None,
    })
}
