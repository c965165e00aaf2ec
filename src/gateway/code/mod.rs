//! Runs scripts, whose every call takes the road as its caller's own would.

mod calls;
mod report;
mod runner;
mod value;

pub use runner::Runner;
