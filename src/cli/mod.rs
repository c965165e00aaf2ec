//! Reads the command line and runs its command. Results go to stdout, and everything else to
//! stderr.

mod approvals;
mod arguments;
mod audit;
mod backup;
mod call;
mod catalog;
mod chat;
mod check;
mod clients;
mod connect;
mod doctor;
mod export;
mod health;
mod key;
mod keyboard;
mod login;
mod reload;
mod review;
mod running;
mod secret_variables;
mod serve;
mod settings_file;
mod setup;
mod signals;
mod terminal;
mod tools;
mod traces;
mod upstreams;
mod usage;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use setup::{Exit, Listen, Setup, usage};
use signals::{CtrlC, until_signal};
use tracing::Level;

use crate::control;
use crate::policy::stored::Stored;
use crate::policy::{Files, Policy, compile};
use crate::secrets::scrub;
use crate::settings::{Settings, SettingsError, Sources, Transport, Variables, file_schema};
use crate::telemetry;

/// The whole command line.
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
    /// Use the files that `toolgate setup` made, in ~/.config/toolgate
    #[arg(long, global = true, help_heading = "Settings", conflicts_with_all = ["config", "env_file"])]
    user: bool,
    /// Servers to put behind this one, in an editor's or an agent's own file. It may be repeated
    #[arg(long, global = true, value_name = "FILE", help_heading = "Settings")]
    mcp_config: Vec<String>,
    /// Offer only one view, or one upstream: on stdio, and in tools, call and chat
    #[arg(long, global = true, value_name = "NAME", help_heading = "Settings")]
    view: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Serve tools over HTTP or stdio
    Serve(Listen),
    /// Add toolgate to your editors and agents
    Setup(clients::Args),
    /// Exit with 0 if the server that these settings describe answers /health
    Health(Listen),
    /// Have the server that these settings describe reread them
    Reload(reload::Args),
    /// Validate the settings and print those in force, without their secrets
    Check(check::Args),
    /// Print a new token, and its block for the settings file
    Key(key::Args),
    /// Try a server, and add it to the settings file
    Add(upstreams::Add),
    /// Take a server out of the settings file
    Remove(upstreams::Remove),
    /// Search the MCP Registry, or the company's own list of servers
    Catalog(catalog::Args),
    /// Print the entries that managers have stored, as settings
    Export,
    /// Print the calls by tool and by caller, what the tools cost, and which are unused
    Usage(usage::Args),
    /// List the calls that wait for your approval, or decide one
    Approvals(approvals::Args),
    /// Show how the upstreams under review have changed their tools, or accept that
    Review(review::Args),
    /// Sign the gateway in to an upstream
    Login(login::Args),
    /// Forget the gateway's login to an upstream
    Logout(login::Name),
    /// Print the records of who did what, oldest first
    Audit(audit::Args),
    /// Copy the store, also while the server runs
    Backup(backup::Args),
    /// List a server's tools
    Tools(tools::Args),
    /// Call a tool
    Call(call::Args),
    /// Let a model answer with a server's tools
    Chat(chat::Args),
    /// Say why a client can or cannot use a URL
    Doctor(doctor::Args),
    /// Print the script with which a shell completes commands and flags
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of the settings file, for an editor
    Schema,
}

impl Cli {
    /// Runs the command, reports its error if it fails, and returns the exit status.
    pub fn run(self) -> ExitCode {
        let outcome = self.dispatch();
        crate::process::remove_placeholders();
        crate::audit::flush();
        crate::store::checkpoint_all();
        telemetry::flush();
        let Err(error) = outcome else {
            return ExitCode::SUCCESS;
        };
        if let Some(&exit) = error.downcast_ref::<Exit>() {
            return ExitCode::from(exit as u8);
        }
        terminal::note(scrub(&format!("{error:#}")));
        ExitCode::from(if error.is::<SettingsError>() { 2 } else { 1 })
    }

    fn dispatch(self) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .build()?;
        let setup = runtime.block_on(self.load_setup())?;
        self.check_view(&setup.policy)?;
        let serves = matches!(self.command, None | Some(Command::Serve(_)));
        let level = if serves { Level::INFO } else { Level::WARN };
        let filter = setup.variables.get("RUST_LOG");
        telemetry::start(setup.settings.log.format, filter, level).map_err(usage)?;
        if serves || matches!(self.command, Some(Command::Call(_) | Command::Chat(_))) {
            traces::start(&setup)?;
        }

        let command = self.command.unwrap_or(Command::Serve(self.listen));
        let outcome = runtime.block_on(async {
            signals::survive_file_size_limit()?;
            command.run(setup).await
        });
        runtime.shutdown_timeout(std::time::Duration::from_millis(200));
        outcome
    }

    async fn load_setup(&self) -> Result<Setup> {
        let mut sources = self.sources();
        if self.user {
            clients::name_the_users_files(&mut sources)?;
        }
        if let (Some(Command::Add(_)), Some(path)) = (&self.command, &self.config)
            && !path.exists()
        {
            settings_file::TextFile::read(path)?.write()?;
        }
        let with_defaults = |variables: Variables| {
            let files = Files::new(Settings::default(), variables);
            compile(Arc::new(files), Stored::default())
        };
        let policy = match &self.command {
            Some(command) if command.needs_no_settings() => with_defaults(Variables::new())?,
            Some(command) if command.is_about_another_server() => {
                control::load(&sources, None).await.or_else(|_| {
                    terminal::note("Warning: the settings have a mistake, and are not used here");
                    with_defaults(sources.read_without_file()?.variables)
                })?
            }
            _ => control::load(&sources, None).await?,
        };
        Ok(Setup {
            settings: policy.settings.clone(),
            variables: policy.files.variables.clone(),
            policy: Arc::new(policy),
            sources,
            view: self.view.as_deref().map(Into::into),
        })
    }

    fn check_view(&self, policy: &Policy) -> Result<()> {
        let Some(name) = self.view.as_deref() else {
            return Ok(());
        };
        let takes_a_view = match self.command {
            None | Some(Command::Serve(_)) => policy.settings.server.transport == Transport::Stdio,
            Some(Command::Tools(_) | Command::Call(_) | Command::Chat(_)) => true,
            Some(_) => false,
        };
        if !takes_a_view {
            return Err(usage(format!(
                "--view goes with stdio, tools, call and chat. Over HTTP, the view is /mcp/{name}"
            )));
        }
        if policy.views.get(Some(name)).is_none() {
            return Err(usage(format!(
                "--view: there is no view or upstream named {name:?}"
            )));
        }
        Ok(())
    }

    fn sources(&self) -> Sources {
        let mut flags: Variables = self.listen.flags().collect();
        if let Some(listen) = self.command.as_ref().and_then(Command::listen) {
            flags.extend(listen.flags());
        }
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let environment = std::env::vars_os()
            .map(|(name, value)| (text(name), text(value)))
            .collect();
        Sources {
            config: self.config.clone(),
            env_file: self.env_file.clone(),
            environment,
            flags,
            editor_files: self.mcp_config.clone(),
            built_in_tools: crate::tools::NAMES,
        }
    }
}

impl Command {
    /// Whether the command must work even while the settings have a mistake.
    fn needs_no_settings(&self) -> bool {
        matches!(
            self,
            Self::Key(_)
                | Self::Setup(_)
                | Self::Health(_)
                | Self::Reload(_)
                | Self::Approvals(_)
                | Self::Completions { .. }
                | Self::Schema
        )
    }

    /// Whether it can do without the settings, of which it uses only some limits.
    fn is_about_another_server(&self) -> bool {
        match self {
            Self::Tools(args) => args.server.names_a_server(),
            Self::Call(args) => args.server.names_a_server(),
            Self::Doctor(_) => true,
            _ => false,
        }
    }

    fn listen(&self) -> Option<&Listen> {
        match self {
            Self::Serve(listen) | Self::Health(listen) => Some(listen),
            Self::Reload(args) => Some(&args.listen),
            Self::Check(args) => Some(&args.listen),
            Self::Approvals(args) => Some(&args.listen),
            _ => None,
        }
    }

    async fn run(self, setup: Setup) -> Result<()> {
        match self {
            Self::Serve(_) => serve::run(setup).await,
            Self::Setup(args) => clients::run(setup, args).await,
            Self::Health(_) => health::run(&setup.sources).await,
            Self::Reload(args) => reload::run(&setup.sources, args).await,
            Self::Check(args) => until_signal(CtrlC::Ends, check::run(setup, args)).await,
            Self::Key(args) => key::run(&setup.sources, &args),
            Self::Add(args) => until_signal(CtrlC::Ends, upstreams::add(setup, args)).await,
            Self::Remove(args) => upstreams::remove(&setup, &args),
            Self::Catalog(args) => until_signal(CtrlC::Ends, catalog::run(setup, args)).await,
            Self::Export => export::run(&setup),
            Self::Usage(args) => until_signal(CtrlC::Ends, usage::run(setup, args)).await,
            Self::Approvals(args) => approvals::run(&setup.sources, args).await,
            Self::Review(args) => until_signal(CtrlC::Ends, review::run(setup, args)).await,
            Self::Login(args) => until_signal(CtrlC::Ends, login::login(setup, args)).await,
            Self::Logout(name) => until_signal(CtrlC::Ends, login::logout(setup, name)).await,
            Self::Audit(args) => until_signal(CtrlC::Ends, audit::run(setup, args)).await,
            Self::Backup(args) => until_signal(CtrlC::Ends, backup::run(setup, args)).await,
            Self::Tools(args) => until_signal(CtrlC::Ends, tools::run(setup, args)).await,
            Self::Call(args) => until_signal(CtrlC::Ends, call::run(setup, args)).await,
            Self::Chat(args) => {
                let ctrl_c = if args.prompt.is_empty() {
                    CtrlC::IsHandled
                } else {
                    CtrlC::Ends
                };
                until_signal(ctrl_c, chat::run(setup, args)).await
            }
            Self::Doctor(args) => doctor::run(setup, args).await,
            Self::Completions { shell } => print_completions(shell),
            Self::Schema => terminal::print_json(&file_schema()),
        }
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "toolgate", &mut script);
    terminal::print(String::from_utf8_lossy(&script).trim_end())
}
