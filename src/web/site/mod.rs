//! Answers a query from one site, by reading its maps and then its most promising pages.

mod answer;
mod candidate;
mod editions;
mod embedding;
mod frontier;
mod hubs;
mod maps;
mod passages;
mod pieces;
mod scope;
mod search;

pub use scope::Scope;
pub use search::{Budget, EmptyQuery, SearchContext, SiteSearch};
