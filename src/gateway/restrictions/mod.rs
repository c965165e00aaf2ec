//! Keeps a restriction that matches nothing from failing open.
//!
//! A restriction is a rule, a `!pattern` in a grant, a view or an upstream, or a pattern in
//! `tools.disabled`. One that the settings alone show to be mistaken is refused. Any other is held
//! against the upstreams' lists, and while it misses its mark, the tools that it may have meant are
//! withheld from the callers whom it concerns.

mod arguments;
mod finding;
mod patterns;
mod refuse;
mod written;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use finding::Finding;
use futures_util::future::join_all;
use parking_lot::Mutex;
use patterns::History;
pub use refuse::check_restrictions;
use written::Written;

use super::catalog::{Catalog, Entry, Lists, Mount};
use super::{Gateway, Snapshot, rules};
use crate::auth::Caller;
use crate::limits::cpu;
use crate::settings::{Patterns, Rule, Settings};

/// A lock that is held for longer than this is held for a review, which may take a while.
const MOMENT: Duration = Duration::from_micros(500);

/// The restrictions of one set of settings, and what the lists have shown of them.
pub struct Restrictions {
    written: Written,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The catalog's generation from which `findings` were made.
    generation: Option<u64>,
    findings: Arc<[Finding]>,
    history: History,
}

impl Restrictions {
    /// A pattern that has matched under the settings `before` still counts as having matched.
    pub fn new(settings: &Settings, catalog: &Catalog, before: Option<&Self>) -> Self {
        let written = Written::of(settings, catalog);
        let history = before.map(|before| before.state.lock().history.kept_for(&written));
        let state = State {
            history: history.unwrap_or_default(),
            ..State::default()
        };
        Self {
            written,
            state: Mutex::new(state),
        }
    }

    /// The findings are made again only after some source has had a new list.
    fn findings(&self, snapshot: &Snapshot) -> Option<Arc<[Finding]>> {
        if self.written.is_empty() && snapshot.settings.rules.is_empty() {
            return None;
        }
        let generation = Some(snapshot.catalog.generation());
        let state = self.state.try_lock_for(MOMENT);
        let current = state.filter(|state| state.generation == generation);
        let known = current.map(|state| state.findings.clone());
        let findings = known.unwrap_or_else(|| cpu::in_place(|| self.review(snapshot)));
        Some(findings).filter(|findings| !findings.is_empty())
    }

    fn review(&self, snapshot: &Snapshot) -> Arc<[Finding]> {
        let catalog = &snapshot.catalog;
        let mut state = self.state.lock();
        let generation = Some(catalog.generation());
        if state.generation != generation {
            let lists = catalog.lists();
            let mut findings = patterns::review(&self.written, &lists, &mut state.history);
            let rules = snapshot.settings.rules.iter();
            findings.extend(rules.flat_map(|rule| arguments::review(rule, &self.written, &lists)));
            state.findings = findings.into();
            state.generation = generation;
        }
        state.findings.clone()
    }
}

/// Why a tool is withheld.
pub struct Cause {
    /// Where the restriction is set, such as `rules[0]`.
    pub key: String,
    pub sentence: String,
}

/// What is withheld from one caller.
pub struct Withholding<'a> {
    findings: Option<Arc<[Finding]>>,
    /// The caller's rules that keep an argument inside a folder.
    under_rules: Vec<&'a Rule>,
    caller: &'a Caller,
}

impl<'a> Withholding<'a> {
    /// It holds for the lists that have been taken from the sources until now.
    pub fn of(caller: &'a Caller, snapshot: &'a Snapshot) -> Self {
        let is_callers = |rule: &&Rule| rule.has_under() && caller.is_among(&rule.callers);
        Self {
            findings: snapshot.restrictions.findings(snapshot),
            under_rules: snapshot.settings.rules.iter().filter(is_callers).collect(),
            caller,
        }
    }

    /// Why this tool, which the caller's grant allows, is withheld from them.
    pub fn cause(&self, mount: &Mount, tool: &Entry) -> Option<Cause> {
        if tool.connects.is_some() {
            return None;
        }
        let findings = self.findings.as_deref().unwrap_or_default();
        if let Some(finding) = finding::against(findings, self.caller, mount, tool) {
            return Some(finding.cause());
        }
        let rules = self.under_rules.iter();
        let mut rules = rules.filter(|rule| rules::covers(rule, tool));
        rules.find_map(|rule| arguments::escapes_under(rule, tool))
    }
}

/// What the operator is told of a restriction that misses its mark.
pub struct Report {
    /// The upstream whose tools it is about, unless they are our own.
    pub upstream: Option<String>,
    pub sentence: String,
    /// Otherwise it is only a warning.
    pub withholds: bool,
}

impl Gateway {
    /// Waits a bounded time for the first lists of the upstreams that a restriction could be about.
    pub async fn wait_for_restricted_lists(&self) {
        let snapshot = self.snapshot();
        let of_rules = snapshot.settings.rules.iter();
        let of_rules: Vec<_> = of_rules.map(|it| it.tools.starting_from_all()).collect();
        let is_restricted = |mount: &&Arc<Mount>| {
            let mut written = snapshot.restrictions.written.places.keys();
            let mut covered = of_rules.iter().flat_map(Patterns::included);
            written.any(|pattern| pattern.may_match_in(&mount.naming))
                || covered.any(|pattern| mount.naming.may_have(pattern))
        };
        let restricted = snapshot.catalog.mounts.iter().filter(is_restricted);
        let lists: Vec<_> = restricted.map(|mount| mount.settled(None)).collect();
        join_all(lists).await;
    }

    /// Every restriction that misses its mark, as the lists stand now.
    pub fn restriction_reports(&self) -> Vec<Report> {
        let snapshot = self.snapshot();
        let lists = snapshot.catalog.lists();
        let findings = snapshot.restrictions.findings(&snapshot);
        let findings = findings.as_deref().unwrap_or_default();
        let mut reports: Vec<_> = findings.iter().map(Finding::report).collect();
        for rule in &snapshot.settings.rules {
            // A misspelt argument escapes its rule too, and has been reported as that.
            let is_reported = |finding: &Finding| finding.key == rule.key && finding.withholds();
            if !findings.iter().any(is_reported) {
                let report = |lists: &Lists| arguments::report_escapes(rule, lists);
                reports.extend(lists.iter().filter_map(report));
            }
        }
        reports
    }

    /// A sentence for each restriction on whose account tools are withheld.
    pub fn withheld(&self) -> BTreeSet<String> {
        self.withheld_where(|_| true)
    }

    /// Those of them that are about built-in or declared tools. An upstream's are in its status.
    pub fn withheld_of_our_own(&self) -> BTreeSet<String> {
        self.withheld_where(|report| report.upstream.is_none())
    }

    fn withheld_where(&self, is_wanted: fn(&Report) -> bool) -> BTreeSet<String> {
        let reports = self.restriction_reports().into_iter();
        let wanted = reports.filter(|report| report.withholds && is_wanted(report));
        wanted.map(|report| report.sentence).collect()
    }
}
