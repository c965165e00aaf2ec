//! What the sources offer, under the names that clients see.
//!
//! A source's `Listing` becomes a `Part`: its entries, renamed by its `Naming` and indexed.

mod accepted;
mod entry;
mod listing;
mod lists;
mod naming;
mod normalize;
mod part;
mod schema;
pub mod search;
pub mod skill;
mod unreviewed;

pub use accepted::{Accepted, Difference, Served};
pub use entry::Entry;
pub use listing::{CONNECT_TOOL, Listing};
pub use lists::Lists;
pub use naming::{APP_SCHEME, Naming, Namings, prefix_of};
pub use part::{Index, Part, clash};
