use std::process::ExitCode;

use anyhow::Result;

use super::terminal::print;
use super::{Listen, Setup, serve};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub(super) listen: Listen,
}

pub(super) fn run(Setup { settings, .. }: Setup) -> Result<ExitCode> {
    for warning in serve::warnings(&settings) {
        tracing::warn!("{warning}");
    }
    print(toml::to_string(&settings)?.trim_end())?;
    Ok(ExitCode::SUCCESS)
}
