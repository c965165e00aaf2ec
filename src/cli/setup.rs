//! Holds what the commands share: their settings, the flags for an address, and usage errors.

use std::fmt::Display;
use std::sync::Arc;

use crate::policy::Policy;
use crate::settings::{Settings, SettingsError, Sources, Variables};

/// The flags that say where the server listens.
#[derive(clap::Args)]
pub struct Listen {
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
    /// Yields the key and the value of each setting that a flag gives.
    pub fn flags(&self) -> impl Iterator<Item = (String, String)> {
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
pub struct Setup {
    pub policy: Arc<Policy>,
    /// The same as `policy.settings`.
    pub settings: Arc<Settings>,
    /// The variables of `.env` and the environment.
    pub variables: Variables,
    pub sources: Sources,
    /// The value of `--view`.
    pub view: Option<Arc<str>>,
}

/// Marks a mistake in the command or its settings, which exits with 2. Other errors exit with 1.
pub fn usage(mistake: impl Display) -> anyhow::Error {
    SettingsError::from(format!("{mistake:#}")).into()
}

/// Ends a command with this status, and prints nothing more.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{self:?}")]
pub enum Exit {
    Failure = 1,
    /// A shell gives this status to a command that Ctrl-C has ended.
    Interrupted = 130,
}
