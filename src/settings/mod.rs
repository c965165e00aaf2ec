//! Defines the typed settings, and loads them.

mod access;
mod api;
mod audit;
mod caller_text;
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
mod login;
mod patterns;
mod personal;
mod rule;
mod schema;
mod scrub;
mod secret;
mod sections;
mod shown;
mod store;
mod template;
mod traces;
mod unused;
mod upstream;
mod validate;
mod variables;
mod view;

pub use access::{Auth, Key, OAuth, Scope, Vars, is_plain_name};
pub use api::{Api, DocumentPlace};
pub use audit::Audit;
pub use caller_text::{CallerField, CallerText};
pub use declared::{
    Argument, Arguments, BodyPlan, Command, Declaration, JsonTemplate, RequestPlan,
};
pub use error::SettingsError;
pub use launch::{Launch, UrlTransport};
pub use load::Sources;
pub use locate::Location;
pub use login::{OAuthGrant, UpstreamOAuth};
pub use patterns::{Patterns, ToolName, matches, may_match_under};
pub use personal::{Personal, PersonalValues};
pub use rule::{Bound, Rule};
pub use schema::Schema;
pub use scrub::scrub;
pub use secret::{Endpoint, Secret};
pub use sections::*;
pub use store::{Store, StorePlace};
pub use template::Template;
pub use traces::Traces;
pub use upstream::{ClientFeature, Override, Sharing, Upstream};
pub use variables::Variables;
pub use view::{Discovery, Schemas, USUAL_NAME_LENGTH, View};
