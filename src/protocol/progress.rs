//! How far a long call has come.

use serde::Deserialize;
use tokio::sync::mpsc;

#[derive(Clone, Debug, Deserialize)]
pub struct Progress {
    pub progress: f64,
    pub total: Option<f64>,
    pub message: Option<String>,
}

pub type ProgressSender = mpsc::Sender<Progress>;

/// Reports beyond this many unread ones are dropped, so that a slow reader holds up no one else.
pub fn channel() -> (ProgressSender, mpsc::Receiver<Progress>) {
    mpsc::channel(1024)
}
