//! Slows the reading of output that is no message. A child that writes without end then costs
//! little, since its pipe fills.

use std::time::Duration;

/// Counts the reads since the last pause.
#[derive(Default)]
pub struct Brake(u64);

impl Brake {
    /// Pauses for a moment, once in a hundred times.
    pub async fn apply(&mut self) {
        self.0 += 1;
        if self.0.is_multiple_of(100) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}
