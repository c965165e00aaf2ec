//! Throttles the reading of output that is not a protocol message. A child that writes without end
//! then costs little CPU, since it blocks on its full pipe.

use std::time::Duration;

/// Counts the reads so far.
#[derive(Default)]
pub struct Throttle(u64);

impl Throttle {
    /// Sleeps briefly on every hundredth call.
    pub async fn apply(&mut self) {
        self.0 += 1;
        if self.0.is_multiple_of(100) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}
