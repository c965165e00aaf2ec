//! Rules bound a call's arguments. The same rules show in the tool's definition.

pub mod enforce;
pub mod folder;
mod rule;
mod show;
mod violation;

pub use enforce::Tool;
pub use rule::{Bound, Rule, pinned_names};
pub use show::{Label, label, show};
pub use violation::Violation;
