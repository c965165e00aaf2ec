//! Refuses the patterns that can match no tool, whatever the upstreams turn out to list.

use super::written::{Pattern, Restrictions};
use crate::catalog::Namings;
use crate::settings::{Mistake, matches, mistake};
use crate::text::nearest;

impl Restrictions {
    /// Returns a mistake for each pattern that matches none of our tools and no upstream's prefix.
    pub fn mistakes(&self, our_own: &[&str], namings: &Namings) -> Vec<Mistake> {
        let mut mistakes = Vec::new();
        for (pattern, places) in &self.places {
            let is_ours = our_own.iter().any(|name| matches(pattern.text(), name));
            if is_ours || pattern.may_match_in_any(namings.upstreams()) {
                continue;
            }
            let advice = advice(pattern, our_own, namings);
            for place in places {
                let complaint = place.complaint();
                mistakes.push(mistake!("{complaint}, and no upstream's prefix. {advice}"));
            }
        }
        mistakes
    }
}

/// Suggests the nearest name, assuming that the prefix is misspelt or left out.
fn advice(pattern: &Pattern, our_own: &[&str], namings: &Namings) -> String {
    let text = pattern.text();
    let own_name = text.split_once("__").map_or(text, |(_, own_name)| own_name);
    let prefixes = namings.upstreams().map(|naming| &naming.prefix);
    let prefixed: Vec<_> = prefixes
        .map(|prefix| format!("{prefix}{own_name}"))
        .collect();
    let names = our_own.iter().copied();
    let names = names.chain(prefixed.iter().map(String::as_str));
    let nearest = nearest(text, names).unwrap_or_default();
    format!("The nearest is {nearest}. A pattern for tools that may come begins with *")
}
