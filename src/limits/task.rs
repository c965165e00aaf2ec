//! Starts tasks. Tokio's machinery is compiled anew for each type of task, so here all are given
//! one type, which shortens the build.

use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio::task::{JoinError, JoinHandle};

/// Runs a future as a task of its own, and drops what it gives.
pub fn spawn(work: impl Future + Send + 'static) -> JoinHandle<()> {
    tokio::spawn(work.map(drop).boxed())
}

/// Runs work that blocks on a thread of its own, to its end even if this future is dropped. A panic
/// in it continues in the caller.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, value) = oneshot::channel();
    let job: Box<dyn FnOnce() + Send> = Box::new(move || drop(sender.send(work())));
    resume_panic(tokio::task::spawn_blocking(job).await);
    value_or_pending(value).await
}

pub(super) fn resume_panic(outcome: Result<(), JoinError>) {
    if let Err(Ok(panic)) = outcome.map_err(JoinError::try_into_panic) {
        std::panic::resume_unwind(panic);
    }
}

/// Waits for a task's value. If none comes, the runtime is stopping, and this never returns.
pub(super) async fn value_or_pending<T>(value: oneshot::Receiver<T>) -> T {
    match value.await {
        Ok(value) => value,
        Err(_) => std::future::pending().await,
    }
}
