//! Finds the patterns in the settings that match no tool, as a mistyped one does.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use super::{Policy, Report};
use crate::catalog::{Entry, Lists, Naming};
use crate::settings::{Patterns, ToolName, may_match_under};
use crate::tools::{self, portable_name};

/// The tools that a pattern could match, as far as they are known.
#[derive(Default)]
struct KnownTools<'a> {
    /// The tools that some caller can be given.
    listed: Vec<ToolName<'a>>,
    /// The tools that the settings leave out.
    left_out: Vec<ToolName<'a>>,
    /// The prefixes of the upstreams whose tools are not known yet.
    open_prefixes: Vec<String>,
}

impl<'a> KnownTools<'a> {
    /// Notes an upstream whose list has not arrived.
    fn expect_tools_of(&mut self, naming: &'a Naming) {
        self.listed.extend(naming.renamed());
        self.open_prefixes.push(naming.prefix.clone());
    }

    fn may_appear(&self, pattern: &str) -> bool {
        self.open_prefixes
            .iter()
            .any(|prefix| may_match_under(pattern, prefix))
    }

    /// Whether a pattern that grants or limits tools can match one. Such a pattern is compared only
    /// with the names that clients see.
    fn can_give(&self, pattern: &str) -> bool {
        let is_portable = pattern
            .split('*')
            .all(|part| part.is_empty() || portable_name(part) == part);
        self.listed.iter().any(|tool| tool.is_called(pattern))
            || (is_portable && self.may_appear(pattern))
    }

    /// Whether a pattern that takes tools away can match one, by any of its names.
    fn can_take(&self, pattern: &str) -> bool {
        self.listed
            .iter()
            .chain(&self.left_out)
            .any(|tool| tool.matches_any_spelling(pattern))
            || self.may_appear(pattern)
    }
}

/// Returns the warnings that need no upstream's list.
pub fn warnings(policy: &Policy) -> Vec<String> {
    let settings = &policy.settings;
    let built_in = tools::NAMES.iter().map(|name| ToolName::from(*name));
    let mut known = KnownTools::default();
    (known.left_out, known.listed) =
        built_in.partition(|name| settings.tools.disabled.restricts(*name));
    let mut warnings = Vec::new();
    let declared = settings.declarations().map(|tool| (tool.key, tool.name));
    let scripts = policy.spec.scripts.keys();
    for (key, tool) in declared.chain(scripts.map(|name| (format!("scripts.{name}"), &**name))) {
        let name = ToolName::from(tool);
        if policy.namings.declared.keeps(tool, name) {
            known.listed.push(name);
        } else {
            known.left_out.push(name);
        }
        let problem = declared_problem(tool, policy);
        warnings.extend(problem.map(|why| format!("{key}: {why}")));
    }
    for naming in policy.namings.running.values() {
        known.expect_tools_of(naming);
    }
    warnings.extend(unmatched(policy, &known));
    warnings
}

/// Says why the command, request or script of this name cannot be called as things stand.
pub fn declared_problem(name: &str, policy: &Policy) -> Option<String> {
    let naming = &policy.namings.declared;
    if !naming.keeps(name, name.into()) {
        return None;
    }
    if let Some(owner) = naming.other_owner(name) {
        return Some(format!(
            "it is left out, since its name falls under the prefix of upstream {owner}"
        ));
    }
    policy.settings.commands.get(name)?.plan.refusal_reason()
}

/// Returns the warnings that only the sources' lists show. Reports that withhold are left out.
pub fn unmatched_in_lists(policy: &Policy, all: &[Lists], reports: Vec<Report>) -> Vec<String> {
    let mut known = KnownTools::default();
    let mut warnings = Vec::new();
    for lists in all {
        known.listed.extend(lists.tools().map(Entry::name));
        known
            .left_out
            .extend(lists.filtered_tools().map(Entry::name));
        if lists.have_arrived {
            warnings.extend(unmatched_in_upstream(policy, lists));
        } else {
            known.expect_tools_of(lists.naming);
        }
    }
    warnings.extend(unmatched(policy, &known));
    let given: HashSet<_> = policy.warnings.iter().collect();
    warnings.retain(|warning| !given.contains(warning));
    for report in reports {
        // A report begins as the warning about the same pattern does, and says more.
        warnings.retain(|warning| !report.sentence.starts_with(warning));
        warnings.extend((!report.withholds).then_some(report.sentence));
    }
    warnings
}

/// Returns a warning for each pattern in `list` that cannot match.
fn check_list(
    key: &str,
    list: &Patterns,
    can_include: impl Fn(&str) -> bool,
    can_exclude: impl Fn(&str) -> bool,
) -> Vec<String> {
    let included = list
        .included()
        .filter(|pattern| *pattern != "*" && !can_include(pattern))
        .map(str::to_owned);
    let excluded = list
        .excluded()
        .filter(|pattern| !can_exclude(pattern))
        .map(|pattern| format!("!{pattern}"));
    included
        .chain(excluded)
        .map(|pattern| format!("{key}: {pattern:?} matches no tool"))
        .collect()
}

/// Checks every list that knows tools by their public names.
fn unmatched(policy: &Policy, known: &KnownTools) -> Vec<String> {
    // Thousands of keys may have the same few patterns.
    let answers = RefCell::new(HashMap::<String, bool>::new());
    let can_give = |pattern: &str| {
        let earlier = answers.borrow().get(pattern).copied();
        earlier.unwrap_or_else(|| {
            let answer = known.can_give(pattern);
            answers.borrow_mut().insert(pattern.into(), answer);
            answer
        })
    };
    let can_take = |pattern: &str| known.can_take(pattern);
    let granting = |key: &str, list: &Patterns| check_list(key, list, can_give, can_take);
    let restricting = |key: &str, list: &Patterns| check_list(key, list, can_take, can_take);
    let mut warnings = Vec::new();
    for grant in &policy.grants {
        warnings.extend(granting(&format!("{}.tools", grant.key), &grant.tools));
    }
    for rule in &policy.rules {
        warnings.extend(restricting(&format!("{}.tools", rule.key), &rule.tools));
        if let Some(after) = &rule.after {
            warnings.extend(restricting(&format!("{}.after", rule.key), &after.tools));
        }
    }
    for (key, view) in policy.all_views() {
        warnings.extend(granting(&format!("{key}.tools"), &view.tools));
        warnings.extend(granting(&format!("{key}.always"), &view.always));
    }
    let settings = &policy.settings;
    warnings.extend(restricting("tools.disabled", &settings.tools.disabled));
    let limited: Vec<_> = settings.rate_limit.tools.keys().cloned().collect();
    warnings.extend(granting("rate_limit.tools", &limited.into()));
    warnings
}

/// Checks an upstream's `tools` and `overrides`, which know tools by the upstream's own names.
fn unmatched_in_upstream(policy: &Policy, lists: &Lists) -> Vec<String> {
    let naming = lists.naming;
    let all = || lists.every_tool();
    let upstreams = &policy.spec.upstreams;
    let Some(upstream) = naming.upstream().and_then(|name| upstreams.get(name)) else {
        return Vec::new();
    };
    let means_a_tool =
        |pattern: &str| all().any(|tool| naming.means(pattern, &tool.own_name, tool.name()));
    let key = format!("upstreams.{}", naming.source);
    let tools_key = format!("{key}.tools");
    let mut warnings = check_list(&tools_key, &upstream.tools, means_a_tool, means_a_tool);
    for name in upstream.overrides.keys() {
        if all().all(|tool| tool.own_name != *name) {
            warnings.push(format!("{key}.overrides: {name:?} matches no tool"));
        }
    }
    warnings
}
