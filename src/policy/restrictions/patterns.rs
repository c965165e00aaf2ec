//! Checks the restrictions' patterns against what the upstreams have listed.

use std::collections::BTreeMap;

use super::finding::{Finding, KnownNames, Withheld};
use super::written::{Pattern, Place, Restrictions};
use crate::catalog::{Lists, Naming, Part};
use crate::settings::matches;
use crate::text::{NormalizedName, nearest, quote};

/// For each pattern and upstream, the tools of the last lists in which the pattern matched.
#[derive(Default)]
pub struct History(BTreeMap<Pattern, BTreeMap<String, KnownNames>>);

impl History {
    /// Returns the history of the patterns that are still in the settings after a reload.
    pub fn kept_for(&self, written: &Restrictions) -> Self {
        let mut kept = self.0.clone();
        kept.retain(|pattern, _| written.places.contains_key(pattern));
        Self(kept)
    }
}

/// A pattern that matches no tool of one upstream, wherever the pattern is written.
struct Miss<'a> {
    upstream: &'a str,
    nearest: Option<&'a str>,
    withheld: Withheld,
}

/// Finds the patterns that miss, and notes in the history those that match.
pub fn review(
    written: &Restrictions,
    absent: &[Naming],
    all: &[Lists],
    history: &mut History,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (pattern, places) in &written.places {
        let matched = history.0.entry(pattern.clone()).or_default();
        for miss in misses(pattern, absent, all, matched) {
            findings.extend(places.iter().map(|place| miss.at(place)));
        }
    }
    findings
}

fn misses<'a>(
    pattern: &Pattern,
    absent: &[Naming],
    all: &'a [Lists],
    matched: &mut BTreeMap<String, KnownNames>,
) -> Vec<Miss<'a>> {
    let (upstreams, our_own): (Vec<_>, Vec<_>) = all
        .iter()
        .partition(|lists| lists.naming.upstream().is_some());
    let is_candidate = |lists: &&Lists| pattern.may_match_in(lists.naming);
    let (candidates, others): (Vec<_>, Vec<_>) = upstreams.into_iter().partition(is_candidate);
    matched.retain(|name, _| {
        candidates
            .iter()
            .any(|lists| *lists.naming.source == **name)
    });

    let lost = candidates.iter();
    let lost = lost.filter_map(|lists| lost_match(pattern, lists, matched));
    let lost: Vec<_> = lost.collect();
    let is_ours = matches!(pattern, Pattern::Public(_))
        && our_own.iter().any(|lists| {
            let mut parts = lists.parts.iter();
            parts.any(|part| matches_in(pattern, part, lists))
        });
    let is_proven =
        !pattern.may_match_in_any(absent) && candidates.iter().all(|lists| lists.are_conclusive);
    if is_ours || !matched.is_empty() || !is_proven {
        return lost;
    }
    let has_no_prefix = |lists: &&Lists| lists.naming.prefix.is_empty();
    let may_lack_a_prefix =
        matches!(pattern, Pattern::Public(_)) && candidates.iter().any(has_no_prefix);
    let others = others.into_iter().filter(|_| may_lack_a_prefix);
    let never_matched = |lists: &'a Lists| Miss::new(pattern, lists, Withheld::All);
    let misses = candidates.into_iter().map(never_matched);
    misses
        .chain(others.filter_map(|lists| mistaken_prefix(pattern, lists)))
        .collect()
}

/// Finds the tools that a pattern would match if its prefix were not missing or misspelt. Such a
/// pattern passes the start's checks whenever some upstream has no prefix.
fn mistaken_prefix<'a>(pattern: &Pattern, lists: &'a Lists) -> Option<Miss<'a>> {
    let written = NormalizedName::of(pattern.text());
    let meant = lists.tools().filter(|tool| {
        matches(pattern.text(), &tool.own_name)
            || written.looks_like(&NormalizedName::of(&tool.names.public))
    });
    Some(Miss::new(pattern, lists, Withheld::only(meant)?))
}

/// Records where the pattern matches now. Returns a miss if it once matched, and a newer list has
/// no match but has new tools, since one of those may be the same tool renamed.
fn lost_match<'a>(
    pattern: &Pattern,
    lists: &'a Lists,
    matched: &mut BTreeMap<String, KnownNames>,
) -> Option<Miss<'a>> {
    let parts = lists.parts.iter();
    let (hits, others): (Vec<_>, Vec<_>) = parts.partition(|part| matches_in(pattern, part, lists));
    let upstream = &*lists.naming.source;
    if !hits.is_empty() {
        let known = hits.iter().map(|part| part.own_tool_names());
        matched.insert(upstream.into(), known.collect());
    }
    let new_ones = Withheld::AllBut(matched.get(upstream)?.clone());
    let mut tools = others.iter().flat_map(|part| part.tools.iter());
    let is_lost = lists.are_conclusive && tools.any(|tool| new_ones.includes(tool));
    is_lost.then(|| Miss::new(pattern, lists, new_ones))
}

fn matches_in(pattern: &Pattern, part: &Part, lists: &Lists) -> bool {
    let mut tools = part.every_tool();
    tools.any(|tool| pattern.matches(tool, lists.naming))
}

impl<'a> Miss<'a> {
    fn new(pattern: &Pattern, lists: &'a Lists, withheld: Withheld) -> Self {
        let suspects = lists.every_tool().filter(|tool| withheld.includes(tool));
        let names = suspects.map(|tool| pattern.name_of(tool));
        Self {
            upstream: &*lists.naming.source,
            nearest: nearest(pattern.text(), names),
            withheld,
        }
    }

    fn at(&self, place: &Place) -> Finding {
        let complaint = place.complaint();
        let upstream = self.upstream;
        let whom = place.concerned.in_words();
        let mut sentence = match self.withheld {
            Withheld::AllBut(_) => format!(
                "{complaint} any more, so the tools that upstream {upstream} has gained since are \
                 withheld {whom}"
            ),
            Withheld::Only(_) => format!(
                "{complaint}, so those that it may mean of upstream {upstream} are withheld {whom}"
            ),
            _ => format!("{complaint}, so the tools of upstream {upstream} are withheld {whom}"),
        };
        if let Some(nearest) = self.nearest {
            sentence += &format!(". The nearest is {}", quote(nearest, 100));
        }
        Finding {
            key: place.key.clone(),
            sentence,
            concerned: place.concerned.clone(),
            upstream: Some(upstream.into()),
            withheld: self.withheld.clone(),
        }
    }
}
