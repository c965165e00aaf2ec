use futures_util::FutureExt;
use futures_util::future::join_all;
use proptest::prelude::*;
use tokio::time::{sleep, timeout};

use super::*;
use crate::settings::secs;

const LIMIT: usize = 100;
const LARGEST: usize = 40;

fn budget() -> ResultMemory {
    let memory = ResultMemory::default();
    memory.set_limit(LIMIT);
    memory
}

/// A complete result, if there is room for it at once.
fn result_now(allowance: &Allowance, bytes: usize) -> Option<Bytes> {
    let reservation = allowance.open();
    reservation.resize(allowance, bytes).now_or_never()?;
    Some(Arc::new(reservation).attach(vec![0; bytes]))
}

#[test]
fn unread_results_stop_their_own_caller_and_no_other() {
    let memory = budget();
    let next = |caller: &str| result_now(&memory.allowance(&caller.into()), LARGEST);
    let unread: Vec<_> = std::iter::from_fn(|| next("greedy")).collect();
    assert_eq!(unread.len(), 3);
    assert!(next("modest").is_some());

    let last_slice = unread[0].slice(..1);
    drop(unread);
    assert_eq!(memory.used(), LARGEST);
    drop(last_slice);
    assert_eq!(memory.used(), 0);
}

#[test]
fn the_members_of_a_batch_do_not_wait_for_each_other() {
    let memory = budget();
    let batch = memory.allowance(&"a".into());
    let members = [(); 5].map(|()| result_now(&batch, LARGEST));
    assert!(members.iter().all(Option::is_some));
    assert!(result_now(&memory.allowance(&"a".into()), 1).is_none());
}

/// Reads a result in steps, as a child's connection does if there is one, and has it taken.
async fn deliver(memory: &ResultMemory, caller: u8, connection: Option<u8>, bytes: usize) {
    let callers = memory.allowance(&format!("caller {caller}").into());
    let readers = connection.map(|number| memory.allowance(&format!("child {number}").into()));
    let reservation = callers.open();
    for read in (1..bytes).step_by(7).chain([bytes]) {
        let allowance = readers.as_ref().unwrap_or(&callers);
        reservation.resize(allowance, read).await;
        assert!(memory.used() <= LIMIT + MAX_OVERDRAFTS * LARGEST);
        sleep(secs(1)).await;
    }
    let reservation = Arc::new(reservation);
    let _result = reservation.clone().attach(vec![0; bytes]);
    reservation.resize(&callers, bytes).await;
    sleep(secs(u32::from(caller))).await;
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn every_result_is_delivered_within_the_bound(
        results in prop::collection::vec((0..8_u8, prop::option::of(0..6_u8), 1..=LARGEST), 1..60),
    ) {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        let memory = budget();
        let all = results.iter().map(|&(caller, child, bytes)| {
            deliver(&memory, caller, child, bytes)
        });
        let finished = runtime.block_on(async { timeout(secs(100_000), join_all(all)).await });
        prop_assert!(finished.is_ok());
        prop_assert_eq!(memory.used(), 0);
    }
}
