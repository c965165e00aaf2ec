//! A queue for something that only a few may do at once, in which callers take turns.
//!
//! A free place goes to the waiting caller who holds the fewest, and of those to the one who was
//! served longest ago. So a long queue of one caller's delays another by one turn at most.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Holder;

/// How many may have a turn at once.
#[derive(Clone, Copy, Default)]
pub struct Capacity {
    pub places: usize,
    /// Further places, only for a caller who holds none.
    pub reserve: usize,
}

#[derive(Clone, Default)]
pub struct Turns(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    capacity: Capacity,
    running: usize,
    /// Numbers each ticket and each grant, in their order.
    clock: u64,
    queues: HashMap<Holder, CallerQueue>,
}

#[derive(Default)]
struct CallerQueue {
    running: usize,
    last_served: u64,
    waiting: BTreeMap<u64, oneshot::Sender<()>>,
}

/// A place, or a wait for one. Dropping it gives either up.
pub struct Turn {
    turns: Turns,
    holder: Holder,
    ticket: u64,
}

impl Turns {
    /// Waits for a place. The capacity comes with each request, so a reload can change it.
    pub async fn wait(&self, holder: &Holder, capacity: Capacity) -> Turn {
        let (grant, granted) = oneshot::channel();
        let ticket = self.0.lock().enqueue(holder, capacity, grant);
        let turn = Turn {
            turns: self.clone(),
            holder: holder.clone(),
            ticket,
        };
        let _ = granted.await;
        turn
    }
}

impl State {
    fn enqueue(&mut self, holder: &Holder, capacity: Capacity, grant: oneshot::Sender<()>) -> u64 {
        self.capacity = capacity;
        self.clock += 1;
        let ticket = self.clock;
        let queue = self.queues.entry(holder.clone()).or_default();
        queue.waiting.insert(ticket, grant);
        self.serve();
        ticket
    }

    fn serve(&mut self) {
        let Capacity { places, reserve } = self.capacity;
        while self.running < places + reserve
            && let Some(queue) = next_in_turn(&mut self.queues)
            && (self.running < places || queue.running == 0)
            && let Some((_, grant)) = queue.waiting.pop_first()
        {
            self.clock += 1;
            self.running += 1;
            queue.running += 1;
            queue.last_served = self.clock;
            let _ = grant.send(());
        }
    }
}

fn next_in_turn(queues: &mut HashMap<Holder, CallerQueue>) -> Option<&mut CallerQueue> {
    let waiting = queues
        .values_mut()
        .filter(|queue| !queue.waiting.is_empty());
    waiting.min_by_key(|queue| {
        let oldest_ticket = queue.waiting.keys().next().copied();
        (queue.running, queue.last_served, oldest_ticket)
    })
}

impl Drop for Turn {
    fn drop(&mut self) {
        let state = &mut *self.turns.0.lock();
        let Some(queue) = state.queues.get_mut(&self.holder) else {
            return;
        };
        if queue.waiting.remove(&self.ticket).is_none() {
            queue.running -= 1;
            state.running -= 1;
        }
        if queue.running == 0 && queue.waiting.is_empty() {
            state.queues.remove(&self.holder);
        }
        state.serve();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use tokio::time::{Instant, sleep, timeout};

    use super::*;
    use crate::settings::secs;

    /// The second at which each of these callers' jobs begins, if each takes a second.
    async fn starts(callers: &[&str], places: usize, reserve: usize) -> Vec<u64> {
        let turns = Turns::default();
        let began = Instant::now();
        let job = async |caller: &&str| {
            let holder = Holder::from(*caller);
            let _turn = turns.wait(&holder, Capacity { places, reserve }).await;
            let start = began.elapsed().as_secs();
            sleep(secs(1)).await;
            start
        };
        join_all(callers.iter().map(job)).await
    }

    #[tokio::test(start_paused = true)]
    async fn callers_alternate_whatever_the_order_that_they_came_in() {
        let callers = ["a", "a", "a", "b", "b", "c"];
        assert_eq!(starts(&callers, 1, 0).await, [0, 3, 5, 1, 4, 2]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_reserve_is_only_for_a_caller_who_holds_nothing() {
        assert_eq!(starts(&["a", "a", "b"], 1, 2).await, [0, 1, 0]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_that_is_given_up_takes_no_place() {
        let turns = Turns::default();
        let holder = Holder::from("a");
        let capacity = Capacity {
            places: 1,
            reserve: 0,
        };
        let wait = async || timeout(secs(1), turns.wait(&holder, capacity)).await;
        let first = wait().await;
        assert!(wait().await.is_err());
        drop(first);
        assert!(wait().await.is_ok());
        assert!(turns.0.lock().queues.is_empty());
    }
}
