//! Decides whether one caller may make one call. Lists and search ask here too.

use std::sync::Arc;

use super::restrictions::{self, Cause, Finding};
use super::rules::{Exposures, Rule, Tool, Violation, enforce};
use super::{Access, Policy, View};
use crate::auth::Caller;
use crate::catalog::{Entry, Namings};
use crate::protocol::Object;
use crate::secrets::has_marker;
use crate::text::excerpt;

pub struct Call<'a> {
    pub tool: Tool<'a>,
    /// The arguments as the caller sent them.
    pub arguments: Object,
    /// The results that the caller has had, if a rule's `after` asks.
    pub exposures: &'a Exposures,
}

/// A call that may go on, once its rules' hooks and people have agreed.
#[derive(Default)]
pub struct Allowed<'p> {
    /// The rules that apply to it.
    pub rules: Vec<&'p Rule>,
    /// The arguments, with the pinned ones in place.
    pub arguments: Object,
    /// Which earlier result makes a rule apply, if one does.
    pub because: Option<String>,
}

impl Allowed<'_> {
    pub fn needs_approval(&self) -> bool {
        self.rules.iter().any(|rule| rule.approvers.is_some())
    }
}

/// Why a call is refused.
pub enum Denial<'p> {
    /// The tool is outside the caller's grant or view, so they are told that it does not exist.
    NotGranted,
    /// A restriction matches nothing, and may have been meant for this tool.
    Withheld(Cause),
    /// The tool has changed in this way, and a manager has yet to accept that.
    Unreviewed(String),
    /// The call may write, and its arguments hold the marker of a masked value.
    Marker,
    /// The arguments break this rule, in the way that the sentence says.
    Rule(&'p Rule, Violation),
}

/// The policy as it applies to one caller in one view.
pub struct Decider<'p> {
    access: Access<'p>,
    namings: &'p Namings,
    caller: &'p Caller,
    /// The rules whose `callers` include this caller.
    pub rules: Vec<&'p Rule>,
    findings: Option<Arc<[Finding]>>,
}

impl<'p> Decider<'p> {
    /// `findings` must cover the lists from which the tools to be decided have come.
    pub fn new(
        policy: &'p Policy,
        view: &'p View,
        caller: &'p Caller,
        findings: Option<Arc<[Finding]>>,
    ) -> Self {
        let rules = policy.rules.iter();
        Self {
            access: view.narrow(&caller.grant),
            namings: &policy.namings,
            caller,
            rules: rules
                .filter(|rule| caller.is_among(&rule.callers))
                .collect(),
            findings,
        }
    }

    pub fn decide(&self, call: Call) -> Result<Allowed<'p>, Denial<'p>> {
        let Call {
            tool,
            mut arguments,
            exposures,
        } = call;
        let covering = self.rules_for(tool.entry);
        self.check_tool(tool, &covering)?;
        // An agent that reads a file and writes it back would replace a value with its marker.
        let allows_markers = tool.entry.is_read_only || covering.iter().any(|it| it.allow_markers);
        if !allows_markers && arguments.any_text(&mut has_marker) {
            return Err(Denial::Marker);
        }
        let broken = |(rule, why)| Denial::Rule(rule, why);
        enforce::all(&unconditional(&covering), tool, &mut arguments, self.caller)
            .map_err(broken)?;
        let mut allowed = Allowed {
            rules: Vec::new(),
            arguments,
            because: None,
        };
        for rule in covering {
            if rule.is_conditional() {
                let cause = rule
                    .after
                    .as_ref()
                    .map(|it| it.cause(exposures, self.namings));
                if cause == Some(None) || !rule.may_be_met_by(&allowed.arguments, tool) {
                    continue;
                }
                let cause = cause.flatten();
                if rule.deny {
                    return Err(Denial::Rule(rule, conditional_denial(rule, cause)));
                }
                enforce::all(&[rule], tool, &mut allowed.arguments, self.caller).map_err(broken)?;
                allowed.because = allowed.because.or(cause);
            }
            allowed.rules.push(rule);
        }
        Ok(allowed)
    }

    /// Whether `decide` could allow a call of this tool, given the right arguments and a yes.
    pub fn could_allow(&self, tool: Tool) -> bool {
        let rules = self.rules_for(tool.entry);
        self.check_tool(tool, &rules).is_ok()
            && enforce::can_be_met(&unconditional(&rules), tool, self.caller)
    }

    /// Returns the rules that cover this tool. A conditional one may not apply to a call of it.
    pub fn rules_for(&self, tool: &Entry) -> Vec<&'p Rule> {
        let rules = self.rules.iter().copied();
        rules.filter(|rule| rule.covers(tool)).collect()
    }

    /// Refuses a tool that the caller cannot call with any arguments.
    pub fn check_tool(&self, tool: Tool, rules: &[&'p Rule]) -> Result<(), Denial<'p>> {
        if !self.access.allows_tool(tool.entry) {
            return Err(Denial::NotGranted);
        }
        if let Some(rule) = rules
            .iter()
            .find(|rule| rule.deny && !rule.is_conditional())
        {
            let why = format!("{} denies this tool to you", rule.key);
            return Err(Denial::Rule(rule, Violation::new(why)));
        }
        if let Some(change) = &tool.entry.unreviewed {
            let named = Vec::from_iter(rules.iter().flat_map(|rule| rule.argument_names()));
            if let Some(why) = change.withholds(&named) {
                return Err(Denial::Unreviewed(why));
            }
        }
        let findings = self.findings.as_deref().unwrap_or_default();
        match restrictions::withholding(findings, rules, self.caller, tool.naming, tool.entry) {
            Some(cause) => Err(Denial::Withheld(cause)),
            None => Ok(()),
        }
    }
}

fn unconditional<'p>(rules: &[&'p Rule]) -> Vec<&'p Rule> {
    let rules = rules.iter().copied();
    rules.filter(|rule| !rule.is_conditional()).collect()
}

fn conditional_denial(rule: &Rule, cause: Option<String>) -> Violation {
    let mut sentence = format!("{} denies this call", rule.key);
    if !rule.when.is_empty() {
        let conditions = rule.when.iter();
        let conditions =
            conditions.map(|(name, schema)| format!("`{name}` may fit {}", schema.json));
        let conditions = Vec::from_iter(conditions).join(" and ");
        sentence += &format!(", as {}", excerpt(&conditions, 1000));
    }
    sentence.extend(cause.map(|cause| format!(", since {cause}")));
    Violation::new(sentence)
}
