//! What a manager does without a shell: reads and changes the stored entries, tries a server, and
//! sees who can use what, and who does.

mod access;
mod changes;
mod consequences;
pub mod drafts;
mod edit;
mod error;
mod proposal;
mod rights;
mod shown;
mod trial;
pub mod usage;

pub use access::{Access, access_of, profile_of};
pub use changes::Changes;
pub use edit::edit;
pub use error::ManageError;
pub use proposal::{Action, Occasion, Precondition, Request, propose};
pub use rights::{check_manager, manages_caller};
pub use shown::{Shown, list, show};
pub use trial::{Trial, try_upstream};
