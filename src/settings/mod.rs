//! Typed settings, and loading them.

mod access;
mod dotenv;
mod lenient;
mod load;
mod mcp_config;
mod secret;
mod sections;
mod upstream;
mod validate;

pub use access::{Auth, Key, OAuth, is_plain_name};
pub use load::{Sources, Variables};
pub use secret::{Endpoint, Secret};
pub use sections::*;
pub use upstream::{Launch, Upstream, UrlTransport};

/// Every mistake found in the settings, a line each.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct SettingsError(Vec<String>);

impl From<String> for SettingsError {
    fn from(mistake: String) -> Self {
        Self(vec![mistake])
    }
}
