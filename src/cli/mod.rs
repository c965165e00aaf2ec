//! The command line. Results go to stdout, and everything else to stderr.

mod arguments;
mod call;
mod chat;
mod check;
mod connect;
mod doctor;
mod health;
mod key;
mod reload;
mod running;
mod serve;
mod signals;
mod terminal;
mod tools;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use signals::{CtrlC, until_signal};
use tracing::Level;

use crate::settings::{Settings, SettingsError, Sources, Variables, scrub};
use crate::telemetry;

#[derive(Parser)]
#[command(version, about, after_help = "With no command, toolgate serves.")]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    listen: Listen,
    /// The settings file [default: config/toolgate.toml, if it exists]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Settings")]
    config: Option<PathBuf>,
    /// A file of variables [default: .env, if it exists]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Settings")]
    env_file: Option<PathBuf>,
    /// Servers to put behind this one, in the JSON file of Claude Desktop, Cursor, Cline or VS Code
    #[arg(long, global = true, value_name = "FILE", help_heading = "Settings")]
    mcp_config: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Serve tools over HTTP or stdio
    Serve(Listen),
    /// Exit with 0 if the server that these settings describe answers /health
    Health(Listen),
    /// Have the server that these settings describe reread them
    Reload(reload::Args),
    /// Validate the settings and print those in force, without their secrets
    Check(check::Args),
    /// Print a new token, and its block for the settings file
    Key(key::Args),
    /// List a server's tools
    Tools(tools::Args),
    /// Call a tool
    Call(call::Args),
    /// Let a model answer with a server's tools
    Chat(chat::Args),
    /// Say why a client can or cannot use a URL
    Doctor(doctor::Args),
}

#[derive(clap::Args)]
struct Listen {
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long)]
    host: Option<String>,
    /// The port to listen on [default: 8000]
    #[arg(long)]
    port: Option<u16>,
    /// How clients connect [default: http]
    #[arg(long, value_parser = ["http", "stdio"])]
    transport: Option<String>,
}

impl Listen {
    fn flags(&self) -> impl Iterator<Item = (String, String)> {
        let port = self.port.map(|port| port.to_string());
        let flags = [
            ("host", self.host.clone()),
            ("port", port),
            ("transport", self.transport.clone()),
        ];
        flags
            .into_iter()
            .filter_map(|(key, value)| Some((format!("server.{key}"), value?)))
    }
}

/// What every command starts from.
struct Setup {
    settings: Settings,
    /// Those of `.env` and the environment.
    variables: Variables,
    sources: Sources,
}

/// A mistake in the command or its settings, which exits with 2. Any other error exits with 1.
fn usage(mistake: impl Into<String>) -> anyhow::Error {
    SettingsError::from(mistake.into()).into()
}

impl Cli {
    pub fn run(self) -> ExitCode {
        let outcome = self.dispatch();
        telemetry::flush();
        outcome.unwrap_or_else(|error| {
            terminal::note(scrub(&format!("{error:#}")));
            ExitCode::from(if error.is::<SettingsError>() { 2 } else { 1 })
        })
    }

    fn dispatch(self) -> Result<ExitCode> {
        let sources = self.sources();
        let (settings, variables) = match self.command {
            // These must work while the settings have a mistake.
            Some(Command::Key(_) | Command::Health(_) | Command::Reload(_)) => Default::default(),
            _ => sources.load()?,
        };
        let serves = matches!(self.command, None | Some(Command::Serve(_)));
        let level = if serves { Level::INFO } else { Level::WARN };
        telemetry::start(settings.log.format, variables.get("RUST_LOG"), level).map_err(usage)?;

        let setup = Setup {
            settings,
            variables,
            sources,
        };
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .build()?;
        let outcome = runtime.block_on(async {
            match self.command {
                None | Some(Command::Serve(_)) => serve::run(setup).await,
                Some(Command::Health(_)) => health::run(setup.sources.locate()?).await,
                Some(Command::Reload(args)) => reload::run(setup.sources.locate()?, args).await,
                Some(Command::Check(args)) => {
                    until_signal(CtrlC::Ends, check::run(setup, args)).await
                }
                Some(Command::Key(args)) => key::run(&args),
                Some(Command::Tools(args)) => {
                    until_signal(CtrlC::Ends, tools::run(setup, args)).await
                }
                Some(Command::Call(args)) => {
                    until_signal(CtrlC::Ends, call::run(setup, args)).await
                }
                Some(Command::Chat(args)) => {
                    let ctrl_c = if args.prompt.is_empty() {
                        CtrlC::IsHandled
                    } else {
                        CtrlC::Ends
                    };
                    until_signal(ctrl_c, chat::run(setup, args)).await
                }
                Some(Command::Doctor(args)) => doctor::run(setup, args).await,
            }
        });
        runtime.shutdown_timeout(std::time::Duration::from_millis(200));
        outcome
    }

    fn sources(&self) -> Sources {
        let mut flags: Variables = self.listen.flags().collect();
        if let Some(
            Command::Serve(listen)
            | Command::Health(listen)
            | Command::Reload(reload::Args { listen, .. })
            | Command::Check(check::Args { listen, .. }),
        ) = &self.command
        {
            flags.extend(listen.flags());
        }
        flags.extend(
            self.mcp_config
                .clone()
                .map(|path| ("server.mcp_config".into(), path)),
        );
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let environment = std::env::vars_os()
            .map(|(name, value)| (text(name), text(value)))
            .collect();
        Sources {
            config: self.config.clone(),
            env_file: self.env_file.clone(),
            environment,
            flags,
        }
    }
}
