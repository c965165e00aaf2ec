//! The pauses between attempts.

use std::time::Duration;

/// Pauses that double up to a limit. Each is cut by up to a quarter at random, so that replicas and
/// sessions that failed together do not come back together.
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self {
            next: first,
            longest,
        }
    }

    pub fn next_pause(&mut self) -> Duration {
        let pause = self.next.mul_f64(rand::random_range(0.75..=1.0));
        self.next = self.longest.min(self.next * 2);
        pause
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_pause()).await;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn pauses_differ_and_stay_near_their_limit() {
        let longest = Duration::from_secs(4);
        let mut backoff = Backoff::new(longest / 4, longest);
        let pauses: HashSet<_> = (0..100).map(|_| backoff.next_pause()).skip(2).collect();
        assert!(pauses.len() > 50);
        assert!(
            pauses
                .iter()
                .all(|pause| (longest * 3 / 4..=longest).contains(pause))
        );
    }
}
