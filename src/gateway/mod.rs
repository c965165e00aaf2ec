//! Lists and calls tools, resources and prompts for a caller, whatever their source and transport.
//!
//! `dispatch` is the one road that a request takes, and all that leaves for a client passes `exit`.

mod code;
mod cut;
mod definitions;
mod dispatch;
mod exit;
mod explain;
mod find_in_text;
mod find_tools;
mod greeting;
mod inner_call;
mod kept_results;
mod list_changes;
mod lists;
mod offer;
mod own_tools;
mod rewrite;
mod scope;
mod screening;
mod state;
mod steps;
mod subscriptions;
mod target;
mod tasks;
#[cfg(test)]
mod tests;
mod uris;

pub use cut::holder_of_result;
pub use dispatch::dispatch;
pub use explain::{ToolAccess, explain};
pub use find_tools::keep_search_ready;
pub use greeting::{About, about, notify_sources};
pub use list_changes::ListChanges;
pub use lists::look_up;
pub use state::Gateway;
pub use steps::admit::{spend_requests, take_slot};
pub use steps::confirm::confirmation;
pub use steps::record::record_refusal;
pub use subscriptions::{Subscription, subscribe};
