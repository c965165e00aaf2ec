//! Defines `[[rules]]`, which say what a call and its result are held to.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{MaskSpec, Origin, Patterns, Verbatim, may_match_under};

/// One rule as it is written, with its `${VARIABLES}` unexpanded.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "One rule.")]
pub struct RuleSpec {
    /// What messages, the metrics and the audit call it.
    pub name: Option<String>,
    /// The tools that it applies to.
    pub tools: Patterns,
    /// The callers that it applies to, such as `key:ana` or `group:support`.
    #[serde(default = "Patterns::all")]
    pub callers: Patterns,
    /// A JSON Schema for each of some arguments. The rule applies unless one plainly does not fit.
    #[serde(default)]
    pub when: BTreeMap<String, Verbatim>,
    /// The rule applies only once the caller has had a result from one of these tools.
    pub after: Option<Patterns>,
    /// How long such a result counts. The default is 60.
    pub after_minutes: Option<u32>,
    /// Arguments that are always sent with these values, and that callers do not see.
    #[serde(default)]
    pub pin: BTreeMap<String, Verbatim>,
    /// A JSON Schema that each of these arguments must fit.
    #[serde(default)]
    pub require: BTreeMap<String, Verbatim>,
    /// The folder, or the list of folders, in which each of these arguments must lie.
    #[serde(default)]
    pub under: BTreeMap<String, Verbatim>,
    /// Whether every call is refused.
    #[serde(default)]
    pub deny: bool,
    /// Whether the user must confirm each call.
    #[serde(default)]
    pub confirm: bool,
    /// One of these callers must agree to each call, and never the one who makes it.
    pub approve: Option<Patterns>,
    /// The kinds of value, and the patterns, that are taken out of results.
    #[serde(default)]
    pub mask: Vec<MaskSpec>,
    /// The JSON members whose values are taken out of results, at any depth.
    #[serde(default)]
    pub mask_fields: Vec<String>,
    /// Whether a call that may write can hold the marker of a masked value.
    #[serde(default)]
    pub allow_markers: bool,
    pub hook: Option<HookSpec>,
    #[serde(skip)]
    pub origin: Origin,
}

/// A service that is asked about each call.
#[derive(Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HookSpec {
    /// It gets a POST with the caller, the tool and the arguments.
    pub url: String,
    /// They are added to every request.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Whether it is asked about each result too.
    #[serde(default)]
    pub results: bool,
    /// A call is refused if the hook takes longer.
    #[serde(default = "usual_hook_timeout_secs")]
    pub timeout_secs: u32,
}

fn usual_hook_timeout_secs() -> u32 {
    5
}

impl RuleSpec {
    /// Whether it could apply to a tool whose name has this prefix.
    pub fn may_cover(&self, prefix: &str) -> bool {
        let tools = self.tools.with_implied_star();
        let is_left_out = tools.excluded().any(|it| it == format!("{prefix}*"));
        !is_left_out && tools.included().any(|it| may_match_under(it, prefix))
    }

    /// Returns a rule that refuses every call which this one covers.
    pub fn closed(&self) -> Self {
        Self {
            name: self.name.clone(),
            tools: self.tools.clone(),
            callers: self.callers.clone(),
            deny: true,
            ..Self::default()
        }
    }

    /// Returns where the rule at this place in the list is set: `rules.NAME`, or else `rules[0]`.
    pub fn key(&self, index: usize) -> String {
        match &self.name {
            Some(name) => format!("rules.{name}"),
            None => format!("rules[{index}]"),
        }
    }
}
