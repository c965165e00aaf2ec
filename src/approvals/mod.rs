//! Keeps the calls that wait for a second person, and lets that person decide.
//!
//! A request is a row of the store, so any replica can show it, decide it and use it. It records who
//! has agreed. Whether that is enough is worked out under the policy in force, each time it is read.

mod inbox;
mod notify;
mod queue;
mod request;

pub use inbox::{Decision, InboxError, decide, is_an_approver, list};
pub use queue::{Asking, QueueError, take_up};
pub use request::Request;
