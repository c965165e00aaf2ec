//! Every request takes one road, and a folder imports only from those to its right:
//!
//! ```text
//! cli ─▶ transport ─▶ server  ─▶ gateway ─▶ sources ─▶ tools ─▶ web, files, llm ─▶ text
//!                     console                          client ─▶ auth ─▶ audit ─▶ store
//!                     agent
//! ```
//!
//! `protocol`, `limits`, `outbound`, `secrets`, `settings` and `telemetry` are leaves that anyone
//! may import.
//!
//! Errors are typed inside. A transport turns them into responses, and only `cli` uses `anyhow`.

mod agent;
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
mod outbound;
mod policy;
mod process;
mod protocol;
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
    // Only toolgate itself starts the reaper, so neither the help nor a shell's completions offer it.
    if std::env::args_os().skip(1).eq([process::REAPER_COMMAND]) {
        process::reap();
        return ExitCode::SUCCESS;
    }
    cli::Cli::parse().run()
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
