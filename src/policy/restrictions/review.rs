//! Checks the restrictions against the sources' lists, and says which tools are withheld.

use super::finding::{self, Cause, Finding, Report};
use super::{History, Restrictions, arguments, patterns};
use crate::auth::Caller;
use crate::catalog::{Entry, Lists, Naming, Namings};
use crate::policy::Rule;

impl Restrictions {
    /// Returns the restrictions that match nothing in these lists. The rest go into `history`.
    pub fn review(
        &self,
        rules: &[Rule],
        namings: &Namings,
        all: &[Lists],
        history: &mut History,
    ) -> Vec<Finding> {
        let mut findings = patterns::review(self, &namings.absent, all, history);
        for rule in rules {
            findings.extend(arguments::review(rule, &namings.absent, all));
        }
        findings
    }

    /// Whether a restriction or a rule could be about a tool of this source.
    pub fn may_concern(&self, rules: &[Rule], naming: &Naming) -> bool {
        let may_cover = |rule: &Rule| {
            let tools = rule.tools.with_implied_star();
            tools.included().any(|pattern| naming.may_have(pattern))
        };
        self.places.keys().any(|it| it.may_match_in(naming)) || rules.iter().any(may_cover)
    }
}

impl Report {
    /// Returns a report for each finding, and for the tools that a rule's `under` cannot bound.
    pub fn all(findings: &[Finding], rules: &[Rule], all: &[Lists]) -> Vec<Self> {
        let mut reports: Vec<_> = findings.iter().map(Finding::report).collect();
        for rule in rules {
            // A misspelt argument escapes its rule too, and has been reported as that.
            let is_reported = |finding: &Finding| finding.key == rule.key && finding.withholds();
            if !findings.iter().any(is_reported) {
                let report = |lists: &Lists| arguments::report_escapes(rule, lists);
                reports.extend(all.iter().filter_map(report));
            }
        }
        reports
    }
}

/// Says why a tool that the caller's grant allows is withheld. `rules` are those that apply to it.
pub fn withholding(
    findings: &[Finding],
    rules: &[&Rule],
    caller: &Caller,
    naming: &Naming,
    tool: &Entry,
) -> Option<Cause> {
    if tool.connects.is_some() {
        return None;
    }
    if let Some(finding) = finding::against(findings, caller, naming, tool) {
        return Some(finding.cause());
    }
    let mut with_under = rules.iter().filter(|rule| rule.has_under());
    with_under.find_map(|rule| arguments::escapes_under(rule, tool))
}
