//! Defines `[[rules]]`, which bound what a call's arguments may be.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Patterns, Verbatim};

/// One rule as it is written, with its `${VARIABLES}` unexpanded.
#[derive(Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "One rule.")]
pub struct RuleSpec {
    /// The tools that it applies to.
    pub tools: Patterns,
    /// The callers that it applies to, such as `key:ana` or `group:support`.
    #[serde(default = "Patterns::all")]
    pub callers: Patterns,
    /// Arguments that are always sent with these values, and that callers do not see.
    #[serde(default)]
    pub pin: BTreeMap<String, Verbatim>,
    /// A JSON Schema that each of these arguments must fit.
    #[serde(default)]
    pub require: BTreeMap<String, Verbatim>,
    /// The folder, or the list of folders, in which each of these arguments must lie.
    #[serde(default)]
    pub under: BTreeMap<String, Verbatim>,
    /// Whether the user must confirm each call.
    #[serde(default)]
    pub confirm: bool,
    /// Whether a call that may write can hold the marker of a masked value.
    #[serde(default)]
    pub allow_markers: bool,
}
