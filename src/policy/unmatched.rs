//! Finds the patterns in the settings that match no tool, as a mistyped one does.

use super::{Policy, Report};
use crate::catalog::{Entry, Lists, Naming};
use crate::settings::{Patterns, ToolName, may_match_under};
use crate::tools::{self, portable_name};

/// The tools that a pattern could match, as far as they are known.
#[derive(Default)]
struct KnownTools<'a> {
    /// Those that some caller can be given.
    listed: Vec<ToolName<'a>>,
    /// Those that the settings leave out.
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

    /// For a pattern that gives or limits tools, which knows them by their public names alone.
    fn can_give(&self, pattern: &str) -> bool {
        let is_portable = pattern
            .split('*')
            .all(|part| part.is_empty() || portable_name(part) == part);
        self.listed.iter().any(|tool| tool.is_called(pattern))
            || (is_portable && self.may_appear(pattern))
    }

    /// For a pattern that takes tools away.
    fn can_take(&self, pattern: &str) -> bool {
        self.listed
            .iter()
            .chain(&self.left_out)
            .any(|tool| tool.fits(pattern))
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
    for tool in settings.declarations() {
        let name = ToolName::from(tool.name);
        if policy.namings.declared.keeps(tool.name, name) {
            known.listed.push(name);
        } else {
            known.left_out.push(name);
        }
        let problem = declared_problem(tool.name, policy);
        warnings.extend(problem.map(|why| format!("{}: {why}", tool.key)));
    }
    for naming in policy.namings.running.values() {
        known.expect_tools_of(naming);
    }
    warnings.extend(unmatched(policy, &known));
    warnings
}

/// Says why the command or request of this name cannot be called as things stand.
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
    warnings.retain(|warning| !policy.warnings.contains(warning));
    for report in reports {
        // A report begins as the warning about the same pattern does, and says more.
        warnings.retain(|warning| !report.sentence.starts_with(warning));
        warnings.extend((!report.withholds).then_some(report.sentence));
    }
    warnings
}

/// A warning for each pattern in `list` that cannot match, whether it includes or excludes.
fn check(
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

fn unmatched(policy: &Policy, known: &KnownTools) -> Vec<String> {
    let settings = &policy.settings;
    let can_give = |pattern: &str| known.can_give(pattern);
    let can_take = |pattern: &str| known.can_take(pattern);
    let limited = Patterns::from(
        settings
            .rate_limit
            .tools
            .keys()
            .cloned()
            .collect::<Vec<_>>(),
    );
    let in_grants = policy.spec.grants().flat_map(|grant| {
        check(
            &format!("{}.tools", grant.key),
            grant.tools,
            can_give,
            can_take,
        )
    });
    let in_rules = policy.rules.iter().flat_map(|rule| {
        check(
            &format!("{}.tools", rule.key),
            &rule.tools,
            can_take,
            can_take,
        )
    });
    let in_views = policy.all_views().flat_map(|(key, view)| {
        let lists = [("tools", view.tools), ("always", view.always)];
        lists
            .map(|(name, list)| check(&format!("{key}.{name}"), &list, can_give, can_take))
            .concat()
    });
    in_grants
        .chain(in_rules)
        .chain(in_views)
        .chain(check(
            "tools.disabled",
            &settings.tools.disabled,
            can_take,
            can_take,
        ))
        .chain(check("rate_limit.tools", &limited, can_give, can_take))
        .collect()
}

fn unmatched_in_upstream(policy: &Policy, lists: &Lists) -> Vec<String> {
    let naming = lists.naming;
    let all = || lists.every_tool();
    let Some(upstream) = naming
        .upstream()
        .and_then(|name| policy.spec.upstreams.get(name))
    else {
        return Vec::new();
    };
    let means_a_tool =
        |pattern: &str| all().any(|tool| naming.means(pattern, &tool.own_name, tool.name()));
    let key = format!("upstreams.{}", naming.source);
    let mut warnings = check(
        &format!("{key}.tools"),
        &upstream.tools,
        means_a_tool,
        means_a_tool,
    );
    for name in upstream.overrides.keys() {
        if all().all(|tool| tool.own_name != *name) {
            warnings.push(format!("{key}.overrides: {name:?} matches no tool"));
        }
    }
    warnings
}
