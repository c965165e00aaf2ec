//! Typed settings, and loading them.

mod access;
mod dotenv;
mod editor;
mod expand;
mod file;
mod launch;
mod lenient;
mod load;
mod locate;
mod patterns;
mod scrub;
mod secret;
mod sections;
mod unused;
mod upstream;
mod validate;
mod variables;

pub use access::{Auth, Key, OAuth, is_plain_name};
pub use launch::Launch;
pub use load::Sources;
pub use locate::Location;
pub use patterns::{Patterns, ToolName, matches, may_match_under};
pub use scrub::scrub;
pub use secret::{Endpoint, Secret};
pub use sections::*;
pub use upstream::{ClientFeature, Sharing, Upstream, UrlTransport};
pub use variables::Variables;

/// Every mistake found in the settings, a line each.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct SettingsError(pub Vec<String>);

impl From<String> for SettingsError {
    fn from(mistake: String) -> Self {
        Self(vec![mistake])
    }
}
