//! Walks the path that a client takes, a line a step, and explains the first failure. It calls no tool.

mod endpoint;
mod network;
mod protocol;
mod schemas;

use std::fmt::Display;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::terminal::print;
use super::{Setup, connect};

/// For each step.
const STEP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// The URL that the client was given
    url: String,
    /// The bearer token [default: TOOLGATE_TOKEN]
    #[arg(long)]
    token: Option<String>,
}

struct Failure {
    step: &'static str,
    seen: String,
    cause: String,
    fix: String,
}

type Checked<T = ()> = Result<T, Failure>;

fn fail<T>(
    step: &'static str,
    seen: impl Display,
    cause: impl Display,
    fix: impl Display,
) -> Checked<T> {
    Err(Failure {
        step,
        seen: seen.to_string(),
        cause: cause.to_string(),
        fix: fix.to_string(),
    })
}

fn line(verdict: &str, step: &str, text: impl Display) {
    let _ = print(format_args!(
        "{verdict:<5} {step:<11} {}",
        crate::text::excerpt(&text.to_string(), 500)
    ));
}

fn ok(step: &str, text: impl Display) {
    line("ok", step, text);
}

fn skipped(step: &str, text: impl Display) {
    line("-", step, text);
}

fn warn(step: &str, text: impl Display) {
    line("warn", step, text);
}

pub(super) async fn run(setup: Setup, args: Args) -> Result<ExitCode> {
    let remote = connect::remote(&args.url, args.token.as_ref(), &setup)?;
    let walk = async {
        network::check(&remote.url).await?;
        let (remote, transport) = endpoint::check(remote).await?;
        protocol::check(remote, transport, setup.settings.server.max_result_bytes).await
    };
    let Err(Failure {
        step,
        seen,
        cause,
        fix,
    }) = walk.await
    else {
        return print("\nClients can use this URL.").map(|()| ExitCode::SUCCESS);
    };
    line("FAIL", step, seen);
    print(format_args!("\nLikely cause: {cause}\nFix: {fix}"))?;
    Ok(ExitCode::FAILURE)
}
