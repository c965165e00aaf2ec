//! The map of the source. A folder imports only from those below it, and no files import each other
//! in a circle. `tests/it/layout.rs` holds the code to that.
//!
//! | Folder | Its job |
//! |---|---|
//! | `cli` | Runs the commands |
//! | `transport` | Speaks HTTP and stdio |
//! | `console` | Serves the browser console |
//! | `manage` | Changes the stored entries for a manager, and reports on access and usage |
//! | `registry` | Finds servers in a registry, and makes upstreams of them |
//! | `agent` | Lets a model call tools |
//! | `server` | Is an MCP server: greetings, sessions and questions |
//! | `gateway` | Takes each request along the one road, and through the one exit |
//! | `approvals` | Keeps the calls that wait for a second person, and lets that person decide |
//! | `control` | Keeps a policy in force, and applies each change |
//! | `sources` | Offers tools: built in, declared, or of an upstream |
//! | `client` | Is an MCP client |
//! | `policy` | Compiles a `Spec`, and decides a call |
//! | `scripts` | Runs JavaScript in a confined process |
//! | `process` | Starts, confines and ends children |
//! | `catalog` | Names, indexes and searches what the sources list |
//! | `tools` | Has the built-in tools, a file for each |
//! | `web` | Fetches, reads and searches pages |
//! | `files` | Reads the folders that are shared |
//! | `llm` | Calls models |
//! | `auth` | Knows the callers, and our logins at upstreams |
//! | `audit` | Records calls |
//! | `store` | Keeps what must last, in SQLite or PostgreSQL |
//! | `outbound` | Makes HTTP clients, and guards private addresses |
//! | `masks` | Takes personal data and secrets out of results, for the rules that ask |
//! | `telemetry` | Writes the log, the metrics and the traces |
//! | `protocol` | Reads and writes messages |
//! | `limits` | Bounds rates, time and memory |
//! | `settings` | Reads the file and the environment |
//! | `text` | Cuts, quotes and ranks text |
//! | `secrets` | Recognises and masks credentials |
//!
//! Errors are typed inside. A transport turns them into responses, and only `cli` uses `anyhow`.

mod agent;
mod approvals;
mod audit;
mod auth;
mod catalog;
mod cli;
mod client;
mod console;
mod control;
mod files;
mod gateway;
mod limits;
mod llm;
mod manage;
mod masks;
mod outbound;
mod policy;
mod process;
mod protocol;
mod registry;
mod scripts;
mod secrets;
mod server;
mod settings;
mod sources;
mod store;
mod telemetry;
mod text;
mod tools;
mod transport;
mod web;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // Only toolgate itself runs the first three, so the help and the completions leave them out.
    match &Vec::from_iter(std::env::args_os().skip(1))[..] {
        [command] if command == process::REAPER_COMMAND => {
            process::reap();
            ExitCode::SUCCESS
        }
        [command, job] if command == process::HELPER_COMMAND => {
            process::run_helper(&job.to_string_lossy())
        }
        [command] if command == scripts::SCRIPT_COMMAND => scripts::serve(),
        _ => cli::Cli::parse().run(),
    }
}

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
