//! `toolgate key` makes a token, and prints its block for the settings file.

use std::process::ExitCode;

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::setup::usage;
use super::terminal::{note, print};
use crate::settings::is_plain_name;

/// The arguments of `toolgate key`.
#[derive(clap::Args)]
pub struct Args {
    /// What the log will call this key
    name: String,
    /// The tools that it may use, with commas between; * is a wildcard, and !PATTERN leaves tools
    /// out
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "*",
        value_name = "PATTERNS"
    )]
    tools: Vec<String>,
    /// Allow only the tools that say that they change nothing
    #[arg(long)]
    read_only: bool,
}

/// Prints a new token. The block holds only its hash.
pub(super) fn run(
    Args {
        name,
        tools,
        read_only,
    }: &Args,
) -> Result<ExitCode> {
    if !is_plain_name(name) || name == "default" {
        return Err(usage(
            "A key's name is up to 64 letters, digits, _ and -, and is not \"default\"",
        ));
    }
    let token = format!("tg_{}", hex::encode(rand::random::<[u8; 24]>()));
    note(
        "Give the token to the caller: it is shown only now. Add the block to the settings file, \
         and run `toolgate reload`.\n",
    );
    let hash = hex::encode(Sha256::digest(&token));
    let tools = toml::Value::from(tools.clone());
    let more = if *read_only { "\nread_only = true" } else { "" };
    print(format_args!(
        "{token}\n\n[keys.{name}]\ntoken_sha256 = \"{hash}\"\ntools = {tools}{more}"
    ))?;
    Ok(ExitCode::SUCCESS)
}
