//! Lets the requests that have arrived together do each stage of their work together.
//!
//! A call runs through more code than a core's caches hold. If each ran to its end before the next
//! began, each would fetch all of that code anew, and each reply would wake its reader separately.
//! docs/performance.md gives what this saves a busy server, and what it costs an idle one.

use std::future::poll_fn;
use std::task::Poll;

/// Goes on once the other tasks that are ready have had their turn.
///
/// tokio's `yield_now` would also ask the kernel for new events first, which costs a system call.
pub async fn end_of_stage() {
    let mut has_waited = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;

    use super::*;

    #[tokio::test]
    async fn ready_tasks_all_finish_a_stage_before_any_begins_the_next() {
        let done = Arc::new(Mutex::new(String::new()));
        let mut tasks = tokio::task::JoinSet::new();
        for _ in 0..3 {
            let done = done.clone();
            tasks.spawn(async move {
                done.lock().push('a');
                end_of_stage().await;
                done.lock().push('b');
            });
        }
        tasks.join_all().await;
        assert_eq!(*done.lock(), "aaabbb");
    }
}
