//! One rate limit, and the error for passing it.

use std::num::NonZeroU32;
use std::time::Duration;

/// One rate limit, which each caller has to itself.
#[derive(Clone, Copy, Debug)]
pub struct Bucket<'a> {
    /// A tool's name, or empty for requests.
    pub name: &'a str,
    pub per_minute: NonZeroU32,
    pub burst: NonZeroU32,
}

impl<'a> Bucket<'a> {
    /// `None` when a rate of 0 turns the limit off.
    pub fn new(name: &'a str, per_minute: u32, burst: u32) -> Option<Self> {
        Some(Self {
            name,
            per_minute: NonZeroU32::new(per_minute)?,
            burst: NonZeroU32::new(burst.min(per_minute))?,
        })
    }
}

/// The rate limit was passed. The request would be allowed after `wait`.
#[derive(Debug, PartialEq)]
pub struct Exceeded {
    pub wait: Duration,
}

impl Exceeded {
    /// The wait as `Retry-After` gives it.
    pub fn wait_secs(&self) -> u64 {
        (self.wait.as_secs_f64().ceil() as u64).max(1)
    }
}
