//! Finds the patterns in the settings that match no tool, as a mistyped one does.

use super::{Gateway, Snapshot};
use crate::settings::{Patterns, Settings, ToolName, matches, may_match_under};
use crate::sources::mcp::{Catalog, Phase, prefix_of};
use crate::tools::portable_name;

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
        self.listed.iter().any(|tool| matches(pattern, tool.public))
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
    let snapshot = Snapshot::new(settings.clone(), &Default::default());
    let mut known = built_in_tools(&snapshot);
    let enabled = settings
        .upstreams
        .iter()
        .filter(|(_, upstream)| !upstream.disabled);
    known.open_prefixes = enabled
        .map(|(name, upstream)| prefix_of(name, upstream))
        .collect();
    settings
        .notes
        .iter()
        .cloned()
        .chain(unmatched(settings, &known))
        .collect()
}

impl Gateway {
    /// What the upstreams' lists show of the settings, beyond `settings_warnings`.
    pub fn catalog_warnings(&self) -> Vec<String> {
        let snapshot = self.snapshot();
        let catalog = self.upstreams.catalog();
        let mut known = built_in_tools(&snapshot);
        let mut warnings =
            disabled_only_among_built_in(&snapshot.settings.tools.disabled, &known, &catalog);
        known
            .listed
            .extend(catalog.tools.iter().map(|tool| tool.name()));
        known
            .left_out
            .extend(
                catalog
                    .filtered_tools
                    .iter()
                    .map(|(public, spelled_out)| ToolName {
                        public,
                        spelled_out,
                    }),
            );
        for member in &catalog.members {
            if member.server.state.borrow().phase == Phase::Ready {
                let key = format!("upstreams.{}.tools", member.server.name);
                warnings.extend(
                    member
                        .unmatched_patterns()
                        .iter()
                        .map(|pattern| no_match(&key, pattern)),
                );
            } else {
                known.open_prefixes.push(member.prefix.clone());
            }
        }
        warnings.extend(unmatched(&snapshot.settings, &known));
        let said_already = settings_warnings(&snapshot.settings);
        warnings.retain(|warning| !said_already.contains(warning));
        warnings
    }
}

fn built_in_tools(snapshot: &Snapshot) -> KnownTools<'_> {
    let names = snapshot
        .registry
        .definitions()
        .map(|tool| ToolName::from(&*tool.name));
    let (listed, left_out) = names.partition(|name| snapshot.is_enabled(name.public));
    KnownTools {
        listed,
        left_out,
        ..KnownTools::default()
    }
}

fn no_match(key: &str, pattern: &str) -> String {
    format!("{key}: {pattern:?} matches no tool")
}

fn unmatched(settings: &Settings, known: &KnownTools) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut check = |key: &str, list: &Patterns, can_match: &dyn Fn(&str) -> bool| {
        let included = list
            .included()
            .filter(|pattern| *pattern != "*" && !can_match(pattern));
        warnings.extend(included.map(|pattern| no_match(key, pattern)));
        let excluded = list.excluded().filter(|pattern| !known.can_take(pattern));
        warnings.extend(excluded.map(|pattern| no_match(key, &format!("!{pattern}"))));
    };
    for grant in settings.grants() {
        check(&format!("{}.tools", grant.key), grant.tools, &|pattern| {
            known.can_give(pattern)
        });
    }
    check("tools.disabled", &settings.tools.disabled, &|pattern| {
        known.can_take(pattern)
    });
    let limited = Patterns::from(
        settings
            .rate_limit
            .tools
            .keys()
            .cloned()
            .collect::<Vec<_>>(),
    );
    check("rate_limit.tools", &limited, &|pattern| {
        known.can_give(pattern)
    });
    warnings
}

/// A pattern that matches a built-in tool applies to no other, which surprises unless it is plain `*` or one name.
fn disabled_only_among_built_in(
    disabled: &Patterns,
    built_in: &KnownTools,
    catalog: &Catalog,
) -> Vec<String> {
    let partial = disabled
        .included()
        .filter(|pattern| *pattern != "*" && pattern.contains('*'));
    let warning = |pattern: &str| {
        let spared = &catalog
            .tools
            .iter()
            .find(|tool| tool.name().fits(pattern))?
            .key;
        Some(format!(
            "tools.disabled: {pattern:?} matches a built-in tool, so it spares {spared}. Add its prefix"
        ))
    };
    partial
        .filter(|pattern| built_in.can_take(pattern))
        .filter_map(warning)
        .collect()
}
