//! Typed settings, and loading them.

mod dotenv;
mod lenient;
mod load;
mod secret;
mod sections;
mod validate;

pub use load::{Sources, Variables};
pub use secret::{Endpoint, Secret};
pub use sections::*;

/// Every mistake found in the settings, a line each.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct SettingsError(Vec<String>);

impl From<String> for SettingsError {
    fn from(mistake: String) -> Self {
        Self(vec![mistake])
    }
}
