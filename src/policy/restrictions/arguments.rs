//! Checks the arguments that a rule names against those that its tools have.

use std::collections::BTreeSet;

use super::finding::{Cause, Concerned, Finding, Report, Withheld};
use super::written::Pattern;
use crate::catalog::{Entry, Lists, Naming};
use crate::policy::Rule;
use crate::text::{NormalizedName, nearest, quote};

/// A sentence names this many tools or arguments, and counts the rest.
const MAX_NAMED: usize = 10;

/// Finds the arguments that the rule names and none of its tools has.
pub fn review(rule: &Rule, absent: &[Naming], all: &[Lists]) -> Vec<Finding> {
    let tools = || all.iter().flat_map(|lists| covered(rule, lists));
    let names = rule.argument_names();
    let unknown = names.filter(|name| !tools().any(|tool| tool.has_argument(name)));
    let unknown: BTreeSet<_> = unknown.collect();
    if unknown.is_empty() {
        return Vec::new();
    }
    let is_proven = knows_all_its_tools(rule, absent, all);
    let mut findings = Vec::new();
    for name in unknown {
        let real = tools().flat_map(Entry::argument_names).map(String::as_str);
        let advice = match nearest(name, real.collect::<BTreeSet<_>>()) {
            Some(nearest) => format!(". The nearest is {}", quote(nearest, 100)),
            None => String::new(),
        };
        for lists in all.iter().filter(|it| covered(rule, it).next().is_some()) {
            let concerned = Concerned::Callers(rule.callers.clone());
            let whom = concerned.in_words();
            let (withheld, consequence) = if is_proven {
                let all_of_them = Withheld::CoveredBy(rule.tools.clone());
                (all_of_them, format!(", so they are withheld {whom}"))
            } else if let Some(suspects) = with_a_lookalike(name, rule, lists) {
                (
                    suspects,
                    format!(", so those with one like it are withheld {whom}"),
                )
            } else {
                (Withheld::Nothing, String::new())
            };
            let key = rule.key.clone();
            findings.push(Finding {
                sentence: format!(
                    "{key}: none of its tools has an argument named {name:?}{consequence}{advice}"
                ),
                key,
                concerned,
                upstream: lists.naming.upstream().map(Into::into),
                withheld,
            });
        }
    }
    findings
}

/// Returns the tools that have an argument one typo from `name`. They are withheld even while
/// another upstream's list is unknown, or an outage there would lift the restriction.
fn with_a_lookalike(name: &str, rule: &Rule, lists: &Lists) -> Option<Withheld> {
    let written = NormalizedName::of(name);
    let is_meant = |real: &String| written.looks_like(&NormalizedName::of(real));
    let tools = covered(rule, lists);
    Withheld::only(tools.filter(|tool| tool.argument_names().iter().any(is_meant)))
}

/// Yields the tools that the rule covers. One that the settings leave out counts too, since its
/// arguments show that a name is no typo.
fn covered<'a>(rule: &'a Rule, lists: &'a Lists) -> impl Iterator<Item = &'a Entry> {
    let tools = lists.every_tool();
    tools.filter(|tool| rule.covers(tool))
}

/// Whether every tool that the rule may cover has been listed. If not, an unseen tool may have the
/// argument.
fn knows_all_its_tools(rule: &Rule, absent: &[Naming], all: &[Lists]) -> bool {
    let is_known = |text: &str| {
        let pattern = Pattern::Public(text.into());
        let mut tools = all.iter().flat_map(Lists::every_tool);
        let names_a_listed_tool =
            !text.contains('*') && tools.any(|tool| tool.name().matches_any_spelling(text));
        let may_be_unseen =
            |lists: &Lists| !lists.are_conclusive && pattern.may_match_in(lists.naming);
        names_a_listed_tool || !(pattern.may_match_in_any(absent) || all.iter().any(may_be_unseen))
    };
    rule.tools.with_implied_star().included().all(is_known)
}

/// Whether a tool takes arguments, but none that `under` names. It may take a path by another name.
fn escapes(rule: &Rule, tool: &Entry) -> bool {
    !tool.argument_names().is_empty() && !rule.under_names().any(|name| tool.has_argument(name))
}

/// Says why a tool is withheld from the rule's callers, if `under` cannot bound it.
pub fn escapes_under(rule: &Rule, tool: &Entry) -> Option<Cause> {
    escapes(rule, tool).then(|| Cause {
        key: rule.key.clone(),
        sentence: explain_escape(rule, &[tool]),
    })
}

/// Reports those of one source's tools that `under` cannot bound.
pub fn report_escapes(rule: &Rule, lists: &Lists) -> Option<Report> {
    if !rule.has_under() {
        return None;
    }
    let mut seen = BTreeSet::new();
    let tools = lists.tools().filter(|tool| {
        rule.tools.restricts(tool.name()) && escapes(rule, tool) && seen.insert(&tool.names.public)
    });
    let tools: Vec<_> = tools.collect();
    (!tools.is_empty()).then(|| Report {
        upstream: lists.naming.upstream().map(Into::into),
        sentence: explain_escape(rule, &tools),
        withholds: true,
    })
}

fn explain_escape(rule: &Rule, tools: &[&Entry]) -> String {
    let with_arguments = |tool: &&Entry| {
        let arguments = tool.argument_names().iter().map(|name| quote(name, 100));
        format!("{}({})", tool.names.public, join_first_few(arguments))
    };
    let key = &rule.key;
    let names = rule.under_names().collect::<Vec<_>>().join(", ");
    let tools = join_first_few(tools.iter().map(with_arguments));
    format!(
        "{key}: under names only {names}, so it cannot bound {tools}. Such a tool is withheld \
         from the rule's callers until under names one of its arguments, or the rule leaves it \
         out with !"
    )
}

fn join_first_few(items: impl ExactSizeIterator<Item = String>) -> String {
    let left = items.len().saturating_sub(MAX_NAMED);
    let more = (left > 0).then(|| format!("and {left} more"));
    let named: Vec<_> = items.take(MAX_NAMED).chain(more).collect();
    named.join(", ")
}
