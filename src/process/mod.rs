//! Starts child processes, reads their stderr, and makes sure that they end.

mod brake;
mod program;
mod reaper;
mod stderr;

pub use brake::Throttle;
pub use program::{Program, StartError, Started};
pub use reaper::{GRACE, ProcessGroup, REAPER_COMMAND, reap};
pub use stderr::{LastLines, log_stderr};
