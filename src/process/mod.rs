//! Starts child processes, confines them, reads their stderr, and makes sure that they end.

mod brake;
mod confine;
mod program;
mod reaper;
mod spawn;
mod stderr;

pub use brake::Throttle;
pub use confine::{
    Confines, HELPER_COMMAND, Refusal, follow_secrets, on_refusal, refusals, remove_placeholders,
    run_helper, until_secrets_are_hidden,
};
pub use program::{FileId, Program, StartError};
pub use reaper::{GRACE, ProcessGroup, REAPER_COMMAND, reap, this_program};
pub use spawn::{Invocation, Started};
pub use stderr::{LastLines, log_stderr};
