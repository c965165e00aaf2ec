//! Runs heavy work off the async threads, a few jobs at a time, so that small requests still answer at once.

use std::sync::LazyLock;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

static COMPUTING: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8))));
static HASHING: Semaphore = Semaphore::const_new(4);
static READING: Semaphore = Semaphore::const_new(8);

/// Each lane has its own queue, so that a long hash holds up neither a page nor a listing.
#[derive(Clone, Copy)]
pub enum Lane {
    Computing,
    Hashing,
    Reading,
}

/// The token that `work` gets fires when this future is dropped. A panic in `work` continues in the caller.
pub async fn run<T: Send + 'static>(lane: Lane, work: impl FnOnce(&CancellationToken) -> T + Send + 'static) -> T {
    let queue = match lane {
        Lane::Computing => &COMPUTING,
        Lane::Hashing => &HASHING,
        Lane::Reading => &READING,
    };
    let (turn, abandoned) = (queue.acquire().await, CancellationToken::new());
    let _on_drop = abandoned.clone().drop_guard();
    let job = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        work(&abandoned)
    });
    match job.await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_runtime_is_stopping)) => std::future::pending().await,
    }
}
