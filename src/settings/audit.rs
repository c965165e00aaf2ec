//! Defines `[audit]`, which says what is recorded of each call.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::Patterns;
use crate::secrets::CLEAR_SECRET_WORDS;

/// `[audit]` keeps a record of every call in the store.
#[derive(Clone, PartialEq, SmartDefault, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Audit {
    /// Whether calls are recorded.
    pub enabled: bool,
    /// Whether a record has the call's arguments.
    #[default = true]
    pub arguments: bool,
    /// Whether a record has the call's result.
    pub results: bool,
    /// More names of arguments, at any depth, whose values are left out. `!pattern` removes one.
    redact: Patterns,
    /// How long records are kept. 0 keeps them for good.
    #[default = 90]
    pub keep_days: u32,
}

impl Audit {
    /// Returns the default patterns with those of `redact`. A `!` before a default pattern takes
    /// only that pattern away, and any other `!` makes an exception to all of them.
    pub fn redacted_names(&self) -> Patterns {
        let usual = CLEAR_SECRET_WORDS.map(|word| format!("*{word}*"));
        let is_same = |one: &str, other: &str| fold_name(one) == fold_name(other);
        let is_removed = |usual: &&str| self.redact.excluded().any(|own| is_same(own, usual));
        let is_default = |own: &&str| usual.iter().any(|usual| is_same(own, usual));
        let defaults = usual
            .iter()
            .map(String::as_str)
            .filter(|it| !is_removed(it));
        let added = self.redact.included();
        let exceptions = self.redact.excluded().filter(|it| !is_default(it));
        let all = defaults.chain(added).map(str::to_owned);
        let all = all.chain(exceptions.map(|name| format!("!{name}")));
        all.collect::<Vec<_>>().into()
    }
}

/// Returns a name as redaction compares it, so that `apiKey`, `API-KEY` and `api_key` are one.
pub fn fold_name(name: &str) -> String {
    let name = name.to_uppercase().to_lowercase();
    name.replace(['_', '-', ' '], "")
}
