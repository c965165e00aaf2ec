//! Keeps what was accepted of each upstream's definitions, and notices when they change.
//!
//! With `review`, the accepted ones are served until a manager accepts the change. Without it, a
//! change is accepted at once, and is recorded if the audit is on.

mod baseline;
mod follow;
mod pending;

pub(super) use baseline::Baseline;
pub use follow::follow_definitions;
pub use pending::{Pending, ReviewError, accept_changes, pending_changes};
