//! Splits, ranks, scores and shortens text. Nothing here reads a file or the network.

mod char_index;
mod excerpt;
mod invisible;
mod nearest;
pub mod query;
pub mod rank;
pub mod sentences;
pub mod sentiment;
pub mod summary;
pub mod terms;
mod tokens;
pub mod weights;

pub use char_index::CharIndex;
pub use excerpt::{bare_url, excerpt, quote, shorten, start_of_error};
pub use invisible::make_visible;
pub use nearest::{NormalizedName, nearest};
