//! Defines `Rule`, which is a rule that is ready to be applied.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{After, Hook, Tool, when};
use crate::catalog::Entry;
use crate::masks::Masks;
use crate::protocol::Object;
use crate::secrets::Recipient;
use crate::settings::{CallerText, JsonTemplate, Patterns, Schema};

/// A rule that is ready to be applied.
#[derive(Clone, PartialEq)]
pub struct Rule {
    /// Where it is set, such as `rules[0]`.
    pub key: String,
    /// What a stored request for approval knows it by. It stays when other rules come or go.
    pub id: String,
    pub tools: Patterns,
    pub callers: Patterns,
    pub when: Vec<(String, Schema)>,
    pub after: Option<After>,
    pub deny: bool,
    pub confirm: bool,
    pub approvers: Option<Patterns>,
    pub masks: Option<Arc<Masks>>,
    pub hook: Option<Hook>,
    pub allow_markers: bool,
    /// What it says of each argument, by the argument's name.
    pub bounds: Vec<(String, Bound)>,
}

/// What a rule says of one argument.
#[derive(Clone, PartialEq)]
pub enum Bound {
    Pin(JsonTemplate<CallerText>),
    Require(Schema),
    /// It lies in one of these folders.
    Under(Vec<CallerText>),
}

impl Rule {
    /// Whether it applies to this tool, for the callers whom it names.
    pub fn covers(&self, tool: &Entry) -> bool {
        tool.connects.is_none() && self.tools.restricts(tool.name())
    }

    /// Whether it refuses or changes any call. Otherwise it only allows markers.
    pub fn restricts(&self) -> bool {
        self.deny || self.asks_anyone() || !self.bounds.is_empty() || self.masks.is_some()
    }

    /// Whether a call needs the word of a hook, of its user or of an approver.
    pub fn asks_anyone(&self) -> bool {
        self.confirm || self.approvers.is_some() || self.hook.is_some()
    }

    /// Whether it applies to only some calls of the tools that it covers.
    pub fn is_conditional(&self) -> bool {
        !self.when.is_empty() || self.after.is_some()
    }

    /// Whether these arguments may meet its `when`. They do unless one plainly does not fit.
    pub fn may_be_met_by(&self, arguments: &Object, tool: Tool) -> bool {
        let mut conditions = self.when.iter();
        !conditions.any(|(name, schema)| when::plainly_misfits(name, schema, arguments, tool))
    }

    /// Yields each argument that it says anything of.
    pub fn argument_names(&self) -> impl Iterator<Item = &str> {
        let bounded = self.bounds.iter().map(|(name, _)| name.as_str());
        bounded.chain(self.when.iter().map(|(name, _)| name.as_str()))
    }

    /// Returns the rule as the recipient of the credentials that it pins.
    pub fn as_recipient(&self) -> Recipient {
        Recipient::Rule(self.key.as_str().into())
    }

    /// Yields each argument that it pins, with the value.
    pub fn pins(&self) -> impl Iterator<Item = (&str, &JsonTemplate<CallerText>)> {
        self.bounds.iter().filter_map(|(name, bound)| match bound {
            Bound::Pin(pinned) => Some((name.as_str(), pinned)),
            Bound::Require(_) | Bound::Under(_) => None,
        })
    }

    /// Yields each argument that it keeps inside a folder.
    pub fn under_names(&self) -> impl Iterator<Item = &str> {
        let bounds = self.bounds.iter();
        let under = bounds.filter(|(_, bound)| matches!(bound, Bound::Under(_)));
        under.map(|(name, _)| name.as_str())
    }

    /// Whether it keeps any argument inside a folder.
    pub fn has_under(&self) -> bool {
        self.under_names().next().is_some()
    }
}

/// Returns the arguments that these rules set in the caller's place.
pub fn pinned_names(rules: &[&Rule]) -> Vec<String> {
    let pins = rules.iter().flat_map(|rule| rule.pins());
    let names: BTreeSet<_> = pins.map(|(name, _)| name.to_owned()).collect();
    names.into_iter().collect()
}
