//! Walks the path that a client takes, a line a step, and explains the first failure. It calls no
//! tool.

mod endpoint;
mod network;
mod protocol;
mod report;
mod schemas;

use std::process::ExitCode;

use anyhow::Result;
use report::Checked;

use super::connect;
use super::setup::Setup;
use super::terminal::print;
use crate::client::Remote;

/// The arguments of `toolgate doctor`.
#[derive(clap::Args)]
pub struct Args {
    /// The URL that the client was given
    url: String,
    /// The bearer token [default: TOOLGATE_TOKEN]
    #[arg(long)]
    token: Option<String>,
}

/// Checks the URL, and exits with 1 if a client could not use it.
pub(super) async fn run(setup: Setup, args: Args) -> Result<ExitCode> {
    let remote = connect::remote(&args.url, args.token.as_ref(), &setup)?;
    match check(remote, setup.settings.server.max_result_bytes).await {
        Ok(()) => {
            print("\nClients can use this URL.")?;
            Ok(ExitCode::SUCCESS)
        }
        Err(failure) => {
            failure.print()?;
            Ok(ExitCode::FAILURE)
        }
    }
}

async fn check(remote: Remote, max_result_bytes: usize) -> Checked {
    network::check(&remote.url).await?;
    let reached = endpoint::check(remote).await?;
    protocol::check(reached.remote, reached.transport, max_result_bytes).await
}
