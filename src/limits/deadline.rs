//! A call's time limit, which signs of life extend.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// When a call will be cut off.
pub struct Deadline {
    /// How long the call may go with no sign of life.
    quiet: Duration,
    latest: Instant,
    state: Mutex<State>,
}

struct State {
    last_sign: Instant,
    pauses: usize,
}

/// Which limit a call has reached.
#[derive(Debug, PartialEq)]
pub enum Expiry {
    Quiet,
    Total,
}

/// While it lives, only the total limit applies.
pub struct Pause(Arc<Deadline>);

impl Deadline {
    /// A deadline that starts now, and that nothing extends beyond `total`.
    pub fn new(quiet: Duration, total: Duration) -> Arc<Self> {
        let now = Instant::now();
        let state = Mutex::new(State {
            last_sign: now,
            pauses: 0,
        });
        Arc::new(Self {
            quiet,
            latest: now + total,
            state,
        })
    }

    /// Notes a sign of life, such as progress.
    pub fn extend(&self) {
        self.state.lock().last_sign = Instant::now();
    }

    /// Stops the clock for as long as the call waits for its client.
    pub fn pause(self: &Arc<Self>) -> Pause {
        self.state.lock().pauses += 1;
        Pause(self.clone())
    }

    /// When the call will be cut off if nothing more happens.
    pub fn due(&self) -> Instant {
        self.quiet_until().min(self.latest)
    }

    fn quiet_until(&self) -> Instant {
        let state = self.state.lock();
        let quiet_since = if state.pauses > 0 {
            Instant::now()
        } else {
            state.last_sign
        };
        quiet_since + self.quiet
    }

    pub async fn expired(&self) -> Expiry {
        while let due = self.due()
            && due > Instant::now()
        {
            sleep_until(due).await;
        }
        if self.quiet_until() <= self.latest {
            Expiry::Quiet
        } else {
            Expiry::Total
        }
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.pauses -= 1;
        state.last_sign = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;
    use crate::settings::secs;

    #[tokio::test(start_paused = true)]
    async fn progress_and_pauses_extend_the_time_up_to_the_total() {
        for (total, expiry, seconds) in [(1000, Expiry::Quiet, 119), (50, Expiry::Total, 50)] {
            let started = Instant::now();
            let deadline = Deadline::new(secs(10), secs(total));
            let busy = deadline.clone();
            tokio::spawn(async move {
                sleep(secs(9)).await;
                busy.extend();
                sleep(secs(9)).await;
                let _waiting_for_the_client = busy.pause();
                sleep(secs(91)).await;
            });
            assert_eq!(deadline.expired().await, expiry);
            assert_eq!(started.elapsed(), secs(seconds));
        }
    }
}
