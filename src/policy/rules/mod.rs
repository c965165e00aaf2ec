//! Rules say what a call and its result are held to. The same rules show in the tool's definition.

mod after;
mod argument;
pub mod enforce;
pub mod folder;
mod hook;
mod read;
mod rule;
mod show;
mod violation;
mod when;

pub use after::{After, Exposure, Exposures, Provenance};
pub use argument::Tool;
pub use hook::Hook;
pub use rule::{Bound, Rule, pinned_names};
pub use show::{Label, label, show};
pub use violation::Violation;
