//! Says who may use what. `compile` turns a `Spec` into a `Policy`, and a `Decider` applies that to
//! one caller.
//!
//! Deciding is pure: it has no I/O, no clock and no await. Compiling reads only the variables and
//! the files that the entries name.

mod checks;
mod compile;
mod compiled;
mod credentials;
mod decide;
mod diff;
mod references;
mod restrictions;
mod revision;
mod rules;
mod scripts;
pub mod stored;
#[cfg(test)]
mod tests;
mod unmatched;
mod unused;
mod view;

pub use compile::{compile, recompile};
pub use compiled::{Files, NOT_READY, Policy};
pub use decide::{Allowed, Call, Decider, Denial};
pub use diff::differences;
pub use restrictions::{Finding, History, Report};
pub use revision::{Revision, Revisions};
pub use rules::{
    After, Bound, Exposure, Exposures, Hook, Label, Provenance, Rule, Tool, Violation, folder,
    label, pinned_names, show,
};
pub use scripts::SavedScripts;
pub use unmatched::{declared_problem, unmatched_in_lists};
pub use view::{Access, View};
