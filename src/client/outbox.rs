//! Writes to a child's stdin, and never a request whose caller has gone.
//!
//! What is in the pipe cannot be taken back. So while the child has not read all of it, messages wait here, where a
//! cancellation still reaches them.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::ChildStdin;
use tokio::sync::mpsc;

use super::switchboard::Switchboard;

/// Waiting messages go out together, up to about what a pipe holds.
const BATCH_BYTES: usize = 32 << 10;
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// One message for a child, with its line end.
pub struct Outgoing {
    /// Our id for it, if it is a request.
    pub request: Option<u64>,
    pub line: String,
}

/// Returns when the child closes its stdin.
pub async fn write_all(
    mut stdin: ChildStdin,
    mut queue: mpsc::Receiver<Outgoing>,
    board: Arc<Switchboard>,
) {
    while let Some(first) = queue.recv().await {
        until_drained(&stdin).await;
        let mut batch = String::new();
        let mut next = Some(first);
        while let Some(message) = next {
            if message.request.is_none_or(|id| board.mark_sent(id)) {
                batch += &message.line;
            }
            next = if batch.len() < BATCH_BYTES {
                queue.try_recv().ok()
            } else {
                None
            };
        }
        if stdin.write_all(batch.as_bytes()).await.is_err() {
            return;
        }
    }
}

/// No event tells that a pipe has become empty, so this polls.
async fn until_drained(stdin: &ChildStdin) {
    let mut pause = Duration::ZERO;
    while rustix::io::ioctl_fionread(stdin).is_ok_and(|unread| unread > 0) {
        if pause.is_zero() {
            tokio::task::yield_now().await;
        } else {
            tokio::time::sleep(pause).await;
        }
        pause = LONGEST_PAUSE.min(pause * 2 + Duration::from_micros(100));
    }
}
