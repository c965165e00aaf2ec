//! Starts a program in a clean environment, and in a process group of its own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;

use rustix::process::Pid;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

use super::reaper::ProcessGroup;
use super::stderr::LastLines;
use crate::settings::Variables;

/// What a child inherits, beside the proxy and certificate variables that its settings give it.
const INHERITED: [&str; 10] = [
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "LANG", "LC_ALL", "TZ", "TMPDIR",
];

/// A command with its arguments, environment and working directory.
#[derive(Clone)]
pub struct Program {
    /// The name that its stderr is logged under.
    pub name: String,
    pub command: String,
    pub args: Vec<String>,
    /// The child's complete environment.
    pub env: BTreeMap<OsString, OsString>,
    pub cwd: Option<PathBuf>,
    /// What all children of this program and its clones have written lately.
    pub recent_stderr: LastLines,
}

/// A running program. Launchers such as `npx` and `uv` start children too, so the whole process
/// group must be ended.
pub struct Started {
    pub process: Child,
    pub group: ProcessGroup,
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

/// A program could not be started.
#[derive(Debug, thiserror::Error)]
#[error("cannot start {command}: {cause}")]
pub struct StartError {
    command: String,
    cause: String,
}

impl Program {
    /// A program that gets `env`, and only the harmless part of our own environment.
    pub fn new(
        name: &str,
        command: String,
        args: Vec<String>,
        env: Variables,
        cwd: Option<PathBuf>,
    ) -> Self {
        let inherited = INHERITED
            .iter()
            .filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
        let own = env
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()));
        Self {
            name: name.into(),
            command,
            args,
            env: inherited.chain(own).collect(),
            cwd,
            recent_stderr: LastLines::default(),
        }
    }

    /// Starts the program, with pipes for stdin, stdout and stderr.
    pub fn start(&self) -> Result<Started, StartError> {
        let cannot_start = |cause: &str| StartError {
            command: self.command.clone(),
            cause: cause.into(),
        };
        let mut command = Command::new(&self.command);
        command
            .args(&self.args)
            .env_clear()
            .envs(&self.env)
            .process_group(0);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        if let Some(folder) = &self.cwd {
            if !folder.is_dir() {
                return Err(cannot_start("its cwd is not a folder"));
            }
            command.current_dir(folder);
        }
        let mut process = command
            .spawn()
            .map_err(|error| cannot_start(&error.to_string()))?;
        let no_pipes = || cannot_start("it has no pipes");
        let pid = process
            .id()
            .and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Started {
            group: ProcessGroup::of(pid.ok_or_else(no_pipes)?),
            stdin: process.stdin.take().ok_or_else(no_pipes)?,
            stdout: process.stdout.take().ok_or_else(no_pipes)?,
            stderr: process.stderr.take().ok_or_else(no_pipes)?,
            process,
        })
    }
}
