//! Refuses the patterns that can match no tool, whatever the upstreams turn out to list.

use super::written::{Pattern, Written};
use crate::settings::{Settings, SettingsError, matches};
use crate::text::nearest;
use crate::tools;

/// Fails with each restriction that names a tool or a prefix which these settings cannot have.
pub fn check_restrictions(settings: &Settings) -> Result<(), SettingsError> {
    let written = Written::before_the_start(settings);
    let declared = settings.declarations().map(|tool| tool.name);
    let our_own: Vec<&str> = tools::NAMES.iter().copied().chain(declared).collect();
    let mut mistakes = Vec::new();
    for (pattern, places) in &written.places {
        let is_ours = our_own.iter().any(|name| matches(pattern.text(), name));
        if is_ours || written.may_be_absent(pattern) {
            continue;
        }
        let advice = advice(pattern, &our_own, &written);
        for place in places {
            let complaint = place.complaint();
            mistakes.push(format!("{complaint}, and no upstream's prefix. {advice}"));
        }
    }
    if mistakes.is_empty() {
        return Ok(());
    }
    mistakes.sort();
    Err(SettingsError(mistakes))
}

/// The prefix may be misspelt, or left out.
fn advice(pattern: &Pattern, our_own: &[&str], written: &Written) -> String {
    let text = pattern.text();
    let own_name = text.split_once("__").map_or(text, |(_, own_name)| own_name);
    let prefixes = written.absent_prefixes();
    let prefixed: Vec<_> = prefixes
        .map(|prefix| format!("{prefix}{own_name}"))
        .collect();
    let names = our_own.iter().copied();
    let names = names.chain(prefixed.iter().map(String::as_str));
    let nearest = nearest(text, names).unwrap_or_default();
    format!("The nearest is {nearest}. A pattern for tools that may come begins with *")
}
