//! Runs heavy work off the async threads, a few jobs at a time, so that small requests still answer
//! at once.

use std::sync::LazyLock;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Capacity, Holder, Turn, Turns, task};

/// Each lane has this many further places, so that a short job need not wait for others' long ones.
const RESERVE: usize = 2;

/// Work on fewer bytes than this is quick enough for an async thread.
pub const QUICK_BYTES: usize = 128 << 10;

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(2, usize::from));
static QUEUES: LazyLock<[Turns; 4]> = LazyLock::new(Default::default);

/// Each lane has its own queue, so that a long hash holds up neither a page nor a listing.
#[derive(Clone, Copy)]
pub enum Lane {
    Computing,
    Parsing,
    Hashing,
    Reading,
}

impl Lane {
    fn capacity(self) -> Capacity {
        let places = match self {
            Self::Computing | Self::Parsing => (*CORES).clamp(2, 8),
            Self::Hashing => 4,
            Self::Reading => 8,
        };
        Capacity {
            places,
            reserve: RESERVE,
        }
    }
}

/// The token that `work` gets fires when this future is dropped. A panic in `work` continues in the
/// caller.
pub async fn run<T: Send + 'static>(
    lane: Lane,
    caller: &Holder,
    work: impl FnOnce(&CancellationToken) -> T + Send + 'static,
) -> T {
    let (sender, value) = oneshot::channel();
    let job = move |abandoned: &_| drop(sender.send(work(abandoned)));
    run_in_turn(lane, caller.clone(), Box::new(job)).await;
    task::value_or_pending(value).await
}

async fn run_in_turn(lane: Lane, caller: Holder, job: Box<dyn FnOnce(&CancellationToken) + Send>) {
    let abandoned = CancellationToken::new();
    let _on_drop = abandoned.clone().drop_guard();
    // A task of its own waits for the turn. A future that is kept but not polled would be handed
    // one, and never use it.
    let waiting = task::spawn(async move {
        let turn = turn(lane, &caller).await;
        task::off_thread(move || {
            let _turn = turn;
            job(&abandoned);
        })
        .await;
    });
    task::resume_panic(AbortOnDropHandle::new(waiting).await);
}

/// Waits for the caller's turn at work that is done `in_place` straight afterwards.
pub async fn turn(lane: Lane, caller: &Holder) -> Turn {
    QUEUES[lane as usize].wait(caller, lane.capacity()).await
}

/// Runs work that borrows, or that waits for a lock, on this thread. Another thread takes over the
/// async tasks meanwhile. Such work cannot be cancelled, so its time must be linear in its input.
pub fn in_place<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// As `in_place`, unless the work's input has so few bytes that it is done at once.
pub fn in_place_if_large<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes < QUICK_BYTES {
        work()
    } else {
        in_place(work)
    }
}

/// Nobody waits for a job any more.
#[derive(Debug, thiserror::Error)]
#[error("it was cancelled")]
pub struct Cancelled;

/// Lets a job leave by `?` once nobody waits for it.
pub fn check_cancelled(stop: &CancellationToken) -> Result<(), Cancelled> {
    if stop.is_cancelled() {
        Err(Cancelled)
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn jobs_that_nobody_polls_hold_up_no_other() {
        let caller = Holder::from("a");
        let mut parked: Vec<_> = (0..50)
            .map(|_| Box::pin(run(Lane::Computing, &caller, |_| ())))
            .collect();
        parked.iter_mut().for_each(|job| _ = job.now_or_never());
        let answer = tokio::time::timeout(
            Duration::from_secs(30),
            run(Lane::Computing, &caller, |_| 7),
        )
        .await;
        assert_eq!(answer, Ok(7));
    }
}
