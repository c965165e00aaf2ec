use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::terminal::{note, print};
use super::usage;
use crate::settings::is_plain_name;

#[derive(clap::Args)]
pub struct Args {
    /// What the log will call this key
    name: String,
    /// The tools that it may use, with commas between; * is a wildcard, and !PATTERN leaves tools out
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "*",
        value_name = "PATTERNS"
    )]
    tools: Vec<String>,
}

pub(super) fn run(Args { name, tools }: &Args) -> Result<ExitCode> {
    if !is_plain_name(name) || name == "default" {
        return Err(usage(
            "A key's name is up to 64 letters, digits, _ and -, and is not \"default\"",
        ));
    }
    let token = format!("tg_{}", hex::encode(rand::random::<[u8; 24]>()));
    note(
        "Give the token to the caller: it is shown only now. Add the block to the settings file, and run `toolgate reload`.\n",
    );
    print(format_args!(
        "{token}\n\n[keys.{name}]\ntoken_sha256 = \"{}\"\ntools = {}",
        hex::encode(Sha256::digest(&token)),
        json!(tools)
    ))?;
    Ok(ExitCode::SUCCESS)
}
