//! Answers a query from one site, by reading its maps and then its most promising pages.

mod answer;
mod candidate;
mod editions;
mod frontier;
mod hubs;
mod maps;
mod meaning;
mod passages;
mod pieces;
mod research;
mod scope;

pub use research::{Budget, EmptyQuery, Research, Seeker};
pub use scope::Scope;
