//! Defines `[audit]`, which says what is recorded of each call.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{Patterns, matches};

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
    /// The names of arguments, at any depth, whose values are left out. A list replaces the default.
    #[default(Vec::from(USUALLY_REDACTED.map(String::from)).into())]
    pub redact: Patterns,
    /// How long records are kept. 0 keeps them for good.
    #[default = 90]
    pub keep_days: u32,
}

impl Audit {
    /// Returns the default patterns that `redact` neither covers nor leaves out with a `!`.
    pub(super) fn forgotten_defaults(&self) -> Vec<&'static str> {
        let is_mentioned = |usual: &str| {
            let name = fold_name(usual);
            let mut patterns = self.redact.included().chain(self.redact.excluded());
            patterns.any(|pattern| matches(&fold_name(pattern), &name))
        };
        let defaults = USUALLY_REDACTED.into_iter();
        defaults.filter(|usual| !is_mentioned(usual)).collect()
    }
}

/// Returns a name as redaction compares it, so that `apiKey`, `API-KEY` and `api_key` are one.
pub fn fold_name(name: &str) -> String {
    let name = name.to_uppercase().to_lowercase();
    name.replace(['_', '-', ' '], "")
}
