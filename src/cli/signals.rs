//! Decides how signals end a command.

use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::setup::Exit;
use crate::limits::task;

/// This is long enough for a cancellation to be sent.
const CANCEL_GRACE: Duration = Duration::from_millis(100);

/// Whether Ctrl-C ends a command.
#[derive(PartialEq)]
pub enum CtrlC {
    Ends,
    /// The command gives it a meaning of its own.
    IsHandled,
}

/// Catches SIGXFSZ, so that a write past the limit on file size fails as on a full disk, and does
/// not end the process.
pub fn survive_file_size_limit() -> std::io::Result<()> {
    signal(SignalKind::from_raw(Signal::XFSZ.as_raw())).map(drop)
}

/// Drops the command at a signal, which ends its children. They have process groups of their own,
/// so the signal itself does not reach them.
pub async fn until_signal(ctrl_c: CtrlC, command: impl Future<Output = Result<()>>) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    tokio::select! {
        outcome = command => return outcome,
        _ = terminate.recv() => {}
        _ = hang_up.recv() => {}
        _ = interrupt.recv(), if ctrl_c == CtrlC::Ends => {}
    }
    tokio::time::sleep(CANCEL_GRACE).await;
    Err(Exit::Interrupted.into())
}

/// The two ways in which a server is told to stop.
#[derive(Clone, Default)]
pub struct StopSignals {
    /// Fires at the first SIGTERM or Ctrl-C.
    pub gently: CancellationToken,
    /// Fires at a further Ctrl-C.
    pub at_once: CancellationToken,
}

impl StopSignals {
    /// Starts listening for the signals.
    pub fn listen() -> Result<Self> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let signals = Self::default();
        let stop = signals.clone();
        task::spawn(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            tracing::info!("shutting down; calls in flight may finish");
            stop.gently.cancel();
            interrupt.recv().await;
            stop.at_once.cancel();
        });
        Ok(signals)
    }
}
