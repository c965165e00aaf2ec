//! Finds the patterns in the settings that match no tool, as a mistyped one does.

use super::Gateway;
use super::catalog::{Entry, Lists, Naming, Reserved, prefix_of};
use crate::settings::{Patterns, Settings, ToolName, may_match_under};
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

impl KnownTools<'_> {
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

/// What can be said of the settings before any upstream has answered.
pub fn settings_warnings(settings: &Settings) -> Vec<String> {
    let built_in = tools::NAMES.iter().map(|name| ToolName::from(*name));
    let (mut left_out, mut listed): (Vec<_>, Vec<_>) =
        built_in.partition(|name| settings.tools.disabled.restricts(*name));
    let naming = Naming::of_declared(&Reserved::new(settings));
    let mut problems = Vec::new();
    for tool in settings.declarations() {
        let name = ToolName::from(tool.name);
        if naming.keeps(tool.name, name) {
            listed.push(name);
        } else {
            left_out.push(name);
        }
        let problem = declared_problem(tool.name, settings);
        problems.extend(problem.map(|why| format!("{}: {why}", tool.key)));
    }
    let enabled = settings
        .upstreams
        .iter()
        .filter(|(_, upstream)| !upstream.disabled);
    let new_names = enabled
        .clone()
        .flat_map(|(_, upstream)| upstream.overrides.values());
    listed.extend(
        new_names
            .filter_map(|changes| changes.name.as_deref())
            .map(ToolName::from),
    );
    let open_prefixes = enabled
        .map(|(name, upstream)| prefix_of(name, upstream))
        .collect();
    let known = KnownTools {
        listed,
        left_out,
        open_prefixes,
    };
    settings
        .notes
        .iter()
        .cloned()
        .chain(problems)
        .chain(unmatched(settings, &known))
        .collect()
}

/// Why the command or request of this name cannot be called as things stand.
pub fn declared_problem(name: &str, settings: &Settings) -> Option<String> {
    let naming = Naming::of_declared(&Reserved::new(settings));
    if !naming.keeps(name, name.into()) {
        return None;
    }
    if let Some(owner) = naming.other_owner(name) {
        return Some(format!(
            "it is left out, since its name falls under the prefix of upstream {owner}"
        ));
    }
    settings.commands.get(name)?.plan.obstacle()
}

impl Gateway {
    /// What the upstreams' lists show of the settings, beyond `settings_warnings` and `withheld`.
    pub fn catalog_warnings(&self) -> Vec<String> {
        let snapshot = self.snapshot();
        let settings = &snapshot.settings;
        let mut known = KnownTools::default();
        let mut warnings = Vec::new();
        let all = snapshot.catalog.lists();
        for lists in &all {
            let naming = &lists.mount.naming;
            known.listed.extend(lists.tools().map(Entry::name));
            known
                .left_out
                .extend(lists.filtered_tools().map(Entry::name));
            if !lists.have_arrived {
                known.listed.extend(naming.renamed());
                known.open_prefixes.push(naming.prefix.clone());
            } else if lists.mount.upstream.is_some() {
                warnings.extend(unmatched_in_upstream(settings, lists));
            }
        }
        warnings.extend(unmatched(settings, &known));
        let said_already = settings_warnings(settings);
        warnings.retain(|warning| !said_already.contains(warning));
        for report in self.restriction_reports() {
            // A report begins as the warning about the same pattern does, and says more.
            warnings.retain(|warning| !report.sentence.starts_with(warning));
            warnings.extend((!report.withholds).then_some(report.sentence));
        }
        warnings
    }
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

fn unmatched(settings: &Settings, known: &KnownTools) -> Vec<String> {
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
    let in_grants = settings.grants().flat_map(|grant| {
        check(
            &format!("{}.tools", grant.key),
            grant.tools,
            can_give,
            can_take,
        )
    });
    let in_rules = settings.rules.iter().flat_map(|rule| {
        check(
            &format!("{}.tools", rule.key),
            &rule.tools,
            can_take,
            can_take,
        )
    });
    let in_views = settings.all_views().flat_map(|(key, view)| {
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

fn unmatched_in_upstream(settings: &Settings, lists: &Lists) -> Vec<String> {
    let mount = lists.mount;
    let all = || lists.every_tool();
    let Some(upstream) = settings.upstreams.get(mount.name()) else {
        return Vec::new();
    };
    let means_a_tool =
        |pattern: &str| all().any(|tool| mount.naming.means(pattern, &tool.own_name, tool.name()));
    let key = format!("upstreams.{}", mount.name());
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
