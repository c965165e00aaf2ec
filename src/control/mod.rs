//! Keeps a policy in force: starts the sources that it names, and applies each change to it.

mod confinement;
mod definitions;
mod entries;
mod follow;
mod follow_sign_ins;
mod load;
mod mount;
mod mounts;
mod reload;
mod review;
mod sightings;
mod snapshot;
mod state;
mod status;
mod time_limit;
mod upkeep;

pub use confinement::{confinement_warnings, confinements, refused_hosts, sandbox_problems};
pub use definitions::{Pending, ReviewError, accept_changes, follow_definitions, pending_changes};
pub use follow::{Turn, follow_the_store};
pub use follow_sign_ins::follow_sign_ins;
pub use load::load;
pub use mount::Mount;
pub use reload::Reloader;
pub use snapshot::Snapshot;
pub use state::{Control, Purpose};
pub use status::{Status, restart, statuses};
pub use upkeep::{keep_audit_pruned, keep_rules_pruned, keep_sightings_written};
