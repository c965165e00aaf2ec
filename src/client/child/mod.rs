//! A server that we start, and talk to over its stdin and stdout.

mod brake;
mod outbox;
mod output;
mod reaper;
mod stderr;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use reaper::{GRACE, ProcessGroup};
pub use reaper::{REAPER_COMMAND, reap};
use rustix::process::Pid;
use stderr::LastLines;
use tokio::process::{ChildStdin, Command};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Error;
use super::inbox::Receiver;
use super::outgoing::Outgoing;

/// How long each step of ending a child waits for the one before to take effect.
const MOMENT: Duration = Duration::from_millis(200);

/// A command that starts a server.
#[derive(Clone)]
pub struct Program {
    /// What its lines are logged under.
    pub name: String,
    pub command: String,
    pub args: Vec<String>,
    /// The whole of its environment.
    pub env: BTreeMap<OsString, OsString>,
    pub cwd: Option<PathBuf>,
}

/// A running server. It is ended when its connection closes.
pub struct Child {
    outbox: mpsc::Sender<Outgoing>,
    stderr: LastLines,
    gone: CancellationToken,
}

impl Child {
    /// Starts the program in a process group of its own. Launchers such as `npx` and `uv` start
    /// children too, so it is the group that is ended.
    pub fn start(program: &Program, receiver: Arc<Receiver>) -> Result<Self, Error> {
        let cannot_start =
            |why: &str| Error::Unreachable(format!("cannot start {}: {why}", program.command));
        let mut command = Command::new(&program.command);
        command
            .args(&program.args)
            .env_clear()
            .envs(&program.env)
            .process_group(0);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        if let Some(folder) = &program.cwd {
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
        let group = ProcessGroup::of(pid.ok_or_else(no_pipes)?);
        let stdin = process.stdin.take().ok_or_else(no_pipes)?;
        let stdout = process.stdout.take().ok_or_else(no_pipes)?;
        let stderr = process.stderr.take().ok_or_else(no_pipes)?;

        let (outbox, queue) = mpsc::channel(64);
        let child = Self {
            outbox,
            stderr: LastLines::default(),
            gone: CancellationToken::new(),
        };
        let logging = tokio::spawn(stderr::log_all(
            program.name.clone(),
            stderr,
            child.stderr.clone(),
        ));
        let reading = tokio::spawn(output::read_stdout(
            program.name.clone(),
            stdout,
            receiver.clone(),
        ));
        let running = Running {
            process,
            group,
            reading: AbortOnDropHandle::new(reading),
            logging: AbortOnDropHandle::new(logging),
            receiver,
        };
        let gone = child.gone.clone().drop_guard();
        tokio::spawn(async move {
            running.watch(stdin, queue).await;
            drop(gone);
        });
        Ok(child)
    }

    /// Queues a message. If the child has gone, its requests are about to be told why.
    pub async fn send(&self, message: Outgoing) -> Result<(), Error> {
        let _ = self.outbox.send(message).await;
        Ok(())
    }

    /// A sentence with the last lines of its stderr, to follow an error.
    pub fn stderr_ending(&self) -> String {
        let lines = self.stderr.telling();
        if lines.is_empty() {
            String::new()
        } else {
            format!(". Its stderr ends: {}", lines.join(" | "))
        }
    }

    /// Waits until its whole process group has ended.
    pub async fn gone(&self) {
        self.gone.cancelled().await;
    }
}

struct Running {
    process: tokio::process::Child,
    group: ProcessGroup,
    reading: AbortOnDropHandle<()>,
    logging: AbortOnDropHandle<()>,
    receiver: Arc<Receiver>,
}

impl Running {
    /// Feeds the child until either side is done, and then ends it.
    async fn watch(mut self, stdin: ChildStdin, queue: mpsc::Receiver<Outgoing>) {
        let pending = &self.receiver.pending;
        tokio::select! {
            () = pending.closed.cancelled() => {}
            () = outbox::write_all(stdin, queue, pending) => {}
            _ = &mut self.reading => {}
            _ = self.process.wait() => {}
        }
        // Its stdin has closed now, which is the polite way to ask.
        let status = timeout(2 * MOMENT, self.process.wait()).await;
        self.group.terminate();
        if !self.reading.is_finished() {
            let _ = timeout(MOMENT, &mut self.reading).await;
        }
        let _ = timeout(MOMENT, &mut self.logging).await;
        pending.close(Error::Lost(match status {
            Ok(Ok(status)) => format!("its process ended ({status})"),
            _ => "its process closed its stdin or stdout".into(),
        }));
        let group_has_ended = async {
            while self.process.try_wait().is_ok() && self.group.exists() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        let _ = timeout(GRACE, group_has_ended).await;
        drop(self.group);
        let _ = timeout(MOMENT, self.process.wait()).await;
    }
}
