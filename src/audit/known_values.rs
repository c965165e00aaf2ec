//! The values that were redacted from a call's arguments, which its result may repeat.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::Anchored;
use aho_corasick::automaton::Automaton;
use aho_corasick::nfa::contiguous::NFA;

/// What stands in a record in place of a secret.
pub const REDACTED: &str = "(redacted)";
/// A shorter value is too likely to be in a result by chance.
const SHORTEST_VALUE: usize = 4;
const MAX_BYTES: usize = 32 << 10;
/// After this many matches, the rest of a text is redacted whole. No record keeps that much anyway.
const MAX_PLACES: usize = 16_384;

#[derive(Default)]
pub struct KnownValues {
    values: BTreeSet<String>,
    /// This goes on counting once the values no longer fit.
    bytes: usize,
}

/// Takes the values out of a text.
#[derive(Default)]
pub struct Remover(Option<NFA>);

impl KnownValues {
    /// Notes a text or number that was redacted.
    pub fn add(&mut self, value: &str) {
        if value.len() >= SHORTEST_VALUE && !self.values.contains(value) {
            self.bytes += value.len();
            if self.bytes <= MAX_BYTES {
                self.values.insert(value.into());
            }
        }
    }

    /// `None` if the values were too large to keep, so that no text can be cleared of them.
    pub fn remover(&self) -> Option<Remover> {
        if self.bytes == 0 {
            return Some(Remover::default());
        }
        // The marker is searched for too. A value within a marker then merges with it, and so a
        // text that is cleaned twice does not grow.
        let values = self.values.iter().map(String::as_str).chain([REDACTED]);
        let automaton = NFA::builder().prefilter(false).build(values).ok()?;
        (self.bytes <= MAX_BYTES).then_some(Remover(Some(automaton)))
    }
}

impl Remover {
    /// Puts one marker in place of each run of values that overlap or touch.
    pub fn remove_from<'a>(&self, text: Cow<'a, str>) -> Cow<'a, str> {
        let places = self.0.as_ref().map(|automaton| places(automaton, &text));
        let Some(places) = places.filter(|places| !places.is_empty()) else {
            return text;
        };
        let mut safe = String::new();
        let mut copied = 0;
        for place in places {
            safe += &text[copied..place.start];
            safe += REDACTED;
            copied = place.end;
        }
        (safe + &text[copied..]).into()
    }
}

/// Finds the ranges to redact, with one step for each byte. The library's own search would report
/// every value that ends at a byte, where only the longest matters.
fn places(automaton: &NFA, text: &str) -> Vec<Range<usize>> {
    let Ok(mut state) = automaton.start_state(Anchored::No) else {
        return std::iter::once(0..text.len()).collect();
    };
    let mut places: Vec<Range<usize>> = Vec::new();
    for (byte, end) in text.bytes().zip(1..) {
        state = automaton.next_state(Anchored::No, state, byte);
        if !automaton.is_match(state) {
            continue;
        }
        let longest = automaton.match_pattern(state, 0);
        let mut start = end - automaton.pattern_len(longest);
        while let Some(touching) = places.pop_if(|earlier| earlier.end >= start) {
            start = start.min(touching.start);
        }
        places.push(start..end);
        if places.len() == MAX_PLACES {
            places.push(end..text.len());
            break;
        }
    }
    places
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn without(values: &[impl AsRef<str>], text: &str) -> String {
        let mut known = KnownValues::default();
        values.iter().for_each(|value| known.add(value.as_ref()));
        known.remover().unwrap().remove_from(text.into()).into()
    }

    #[test]
    fn a_value_within_a_marker_is_not_replaced_again() {
        let once = without(&["(red", "ted)", "acte"], "a (red b");
        assert_eq!(once, "a (redacted) b");
        assert_eq!(without(&["(red", "ted)", "acte"], &once), once);
    }

    #[test]
    fn a_text_that_is_full_of_values_loses_its_end_and_leaks_none() {
        let safe = without(&["hush"], &"hush ".repeat(10 * MAX_PLACES));
        assert!(safe.len() < 12 * MAX_PLACES && !safe.contains("hush"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn exactly_the_bytes_of_the_values_go(
            values in prop::collection::vec("[xé]{4,7}", 1..5),
            text in "[xé]{0,12}( [xé]{0,12}){0,3}",
        ) {
            let is_covered = |at: usize| values.iter().any(|value| {
                let mut starts = (at + 1).saturating_sub(value.len())..=at;
                starts.any(|start| text.as_bytes()[start..].starts_with(value.as_bytes()))
            });
            let mut expected = String::new();
            for (at, letter) in text.char_indices() {
                if !is_covered(at) {
                    expected.push(letter);
                } else if !expected.ends_with(REDACTED) {
                    expected += REDACTED;
                }
            }
            prop_assert_eq!(without(&values, &text), expected);
        }
    }
}
