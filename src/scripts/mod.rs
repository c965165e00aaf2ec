//! Runs JavaScript on QuickJS, each script in a confined process of its own.
//!
//! The process is this binary again. It can do nothing but talk over its pipes, and the gateway
//! holds all that it says to the limits, so even a fault in the engine gains a script nothing.

mod confine;
mod engine;
mod forgive;
mod process;
mod wire;

pub use confine::SCRIPT_COMMAND;
pub use engine::serve;
pub use process::{Broken, Process, Replies, check_syntax};
pub use wire::{Fault, Limit, Limits, Reply, Said};
