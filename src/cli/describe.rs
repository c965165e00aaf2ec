//! `toolgate completions` and `toolgate schema` describe toolgate to a shell and to an editor.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use super::terminal::{print, print_json};
use crate::settings::file_schema;

/// Prints the script with which a shell completes commands and flags.
pub(super) fn completions(shell: Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "toolgate", &mut script);
    print(String::from_utf8_lossy(&script).trim_end())?;
    Ok(ExitCode::SUCCESS)
}

/// Prints the JSON Schema of the settings file.
pub(super) fn schema() -> Result<ExitCode> {
    print_json(&file_schema())?;
    Ok(ExitCode::SUCCESS)
}
