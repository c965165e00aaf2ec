//! A time limit that does not count the time in which a person is waited for.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

/// How often a clock that stands still is looked at.
const POLL: Duration = Duration::from_millis(100);

/// Unlike a `Deadline`, it goes on from where it was stopped.
pub struct Clock(Mutex<State>);

struct State {
    due: Instant,
    stops: usize,
    stopped_at: Instant,
}

/// While it lives, the clock stands still.
pub struct Stop<'c>(&'c Clock);

impl Clock {
    /// Starts a clock with this much time.
    pub fn start(time: Duration) -> Self {
        let now = Instant::now();
        Self(Mutex::new(State {
            due: now + time,
            stops: 0,
            stopped_at: now,
        }))
    }

    pub fn stop(&self) -> Stop<'_> {
        let mut state = self.0.lock();
        if state.stops == 0 {
            state.stopped_at = Instant::now();
        }
        state.stops += 1;
        Stop(self)
    }

    pub async fn run_out(&self) {
        loop {
            let due = Some(self.0.lock())
                .filter(|it| it.stops == 0)
                .map(|it| it.due);
            match due {
                Some(due) if due <= Instant::now() => return,
                Some(due) => sleep_until(due).await,
                None => sleep(POLL).await,
            }
        }
    }
}

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        let state = &mut *self.0.0.lock();
        state.stops -= 1;
        if state.stops == 0 {
            state.due += state.stopped_at.elapsed();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_goes_on_from_where_it_was_stopped() {
        let began = Instant::now();
        let clock = Clock::start(Duration::from_secs(10));
        let asking = async |after: u64| {
            sleep(Duration::from_secs(after)).await;
            let _stop = clock.stop();
            sleep(Duration::from_secs(100)).await;
        };
        tokio::join!(asking(4), asking(54), clock.run_out());
        assert_eq!(began.elapsed().as_secs(), 160);
    }
}
