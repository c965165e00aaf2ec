//! A source's limits on the time of a request.

use std::sync::Arc;

use crate::limits::{Deadline, Expiry};
use crate::protocol::{Request, method};
use crate::settings::secs;

/// How long a source has for a request.
pub struct TimeLimit {
    /// The section of the settings that holds the two numbers.
    pub section: String,
    pub timeout_secs: u32,
    pub max_timeout_secs: u32,
}

impl TimeLimit {
    /// The deadline of a request that begins now.
    pub fn start(&self, request: &Request) -> Arc<Deadline> {
        let quiet_secs = if waits_by_design(request) {
            self.max_timeout_secs
        } else {
            self.timeout_secs
        };
        Deadline::new(secs(quiet_secs), secs(self.max_timeout_secs))
    }

    /// The end of a sentence about a request that ran out of time.
    pub fn explain(&self, request: &Request, expiry: Expiry) -> String {
        let section = &self.section;
        if expiry == Expiry::Total || waits_by_design(request) {
            format!(
                "timed out after {} seconds ({section}.max_timeout_secs)",
                self.max_timeout_secs
            )
        } else {
            format!(
                "timed out after {} seconds ({section}.timeout_secs)",
                self.timeout_secs
            )
        }
    }
}

/// `tasks/result` is answered only when its task is over.
fn waits_by_design(request: &Request) -> bool {
    request.method == method::TASK_RESULT
}
