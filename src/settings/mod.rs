//! Defines the typed settings, and loads them.

mod access;
mod api;
mod declared;
mod dotenv;
mod editor;
mod error;
mod expand;
mod file;
mod launch;
mod lenient;
mod load;
mod locate;
mod patterns;
mod schema;
mod scrub;
mod secret;
mod sections;
mod shown;
mod template;
mod unused;
mod upstream;
mod validate;
mod variables;

pub use access::{Auth, Key, OAuth, is_plain_name};
pub use api::{Api, DocumentPlace};
pub use declared::{
    Argument, Arguments, BodyPlan, Command, Declaration, JsonTemplate, RequestPlan,
};
pub use error::SettingsError;
pub use launch::{Launch, UrlTransport};
pub use load::Sources;
pub use locate::Location;
pub use patterns::{Patterns, ToolName, matches, may_match_under};
pub use schema::Schema;
pub use scrub::scrub;
pub use secret::{Endpoint, Secret};
pub use sections::*;
pub use template::Template;
pub use upstream::{ClientFeature, Sharing, Upstream};
pub use variables::Variables;
