//! Defines `[audit]`, which says what is recorded of each call.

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
#[derive(Clone, Debug, PartialEq, SmartDefault, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Audit {
    pub enabled: bool,
    #[default = true]
    pub arguments: bool,
    pub results: bool,
    #[default(Vec::from(USUALLY_REDACTED.map(String::from)).into())]
    pub redact: Patterns,
    /// 0 keeps records for good.
    #[default = 90]
    pub keep_days: u32,
}
