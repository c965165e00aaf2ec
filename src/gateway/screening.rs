//! Works out what a caller's rules want done with all that one source sends for one request.

use std::sync::Arc;

use crate::auth::Caller;
use crate::catalog::{Entry, Naming};
use crate::masks::Masker;
use crate::policy::{Policy, Provenance, Rule};

/// With no such rule it is empty, and costs nothing.
#[derive(Default)]
pub struct Screening<'p> {
    pub masker: Option<Arc<Masker>>,
    /// The rules whose hooks are asked about results.
    pub hooked: Vec<&'p Rule>,
    /// This is set if some rule's `after` counts the answer.
    pub provenance: Option<Provenance>,
}

impl<'p> Screening<'p> {
    /// For a call of a tool, to which these rules apply.
    pub fn of_call(tool: &Entry, rules: &[&'p Rule], caller: &Caller, policy: &Policy) -> Self {
        let mut watching = watching(caller, policy).peekable();
        let provenance = watching.peek().map(|_| Provenance::of(tool));
        let provenance = provenance.filter(|it| is_counted(it, caller, policy));
        Self::new(rules, provenance)
    }

    /// For a resource, a prompt, a task or a log message. It may hold what any tool of its source
    /// gives, so it is held to every rule that could cover one of those.
    pub fn of_source(naming: &Naming, caller: &Caller, policy: &'p Policy) -> Self {
        let screens = |rule: &Rule| rule.masks.is_some() || rule.hook.is_some();
        if !policy
            .rules
            .iter()
            .any(|rule| screens(rule) || rule.after.is_some())
        {
            return Self::default();
        }
        let provenance = Provenance::of_source(naming);
        let rules = policy.rules.iter().filter(|rule| {
            screens(rule)
                && caller.is_among(&rule.callers)
                && provenance.is_among(&rule.tools, &policy.namings)
        });
        let rules = Vec::from_iter(rules);
        Self::new(
            &rules,
            Some(provenance).filter(|it| is_counted(it, caller, policy)),
        )
    }

    fn new(rules: &[&'p Rule], provenance: Option<Provenance>) -> Self {
        let sees_results = |rule: &&Rule| rule.hook.iter().any(|hook| hook.sees_results);
        Self {
            masker: Masker::of(rules.iter().flat_map(|rule| &rule.masks)),
            hooked: rules.iter().copied().filter(sees_results).collect(),
            provenance,
        }
    }
}

/// Yields the caller's rules that have `after`.
fn watching<'p>(caller: &Caller, policy: &'p Policy) -> impl Iterator<Item = &'p Rule> {
    let rules = policy.rules.iter();
    rules.filter(|rule| rule.after.is_some() && caller.is_among(&rule.callers))
}

fn is_counted(provenance: &Provenance, caller: &Caller, policy: &Policy) -> bool {
    let mut lists = watching(caller, policy).flat_map(|rule| &rule.after);
    lists.any(|after| provenance.is_among(&after.tools, &policy.namings))
}
