//! Defines `[audit]`, which says what is recorded of each call.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::Patterns;

const USUALLY_REDACTED: [&str; 5] = [
    "*token*",
    "*password*",
    "*secret*",
    "*api_key*",
    "authorization",
];

/// `[audit]` keeps a record of every call in the store.
#[derive(Clone, Debug, PartialEq, SmartDefault, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Audit {
    /// Whether calls are recorded.
    pub enabled: bool,
    /// Whether a record has the call's arguments.
    #[default = true]
    pub arguments: bool,
    /// Whether a record has the call's result.
    pub results: bool,
    /// The names of arguments, at any depth, whose values are left out.
    #[default(Vec::from(USUALLY_REDACTED.map(String::from)).into())]
    pub redact: Patterns,
    /// How long records are kept. 0 keeps them for good.
    #[default = 90]
    pub keep_days: u32,
}
