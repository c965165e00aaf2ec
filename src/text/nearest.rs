//! Finds the name that a mistyped one was meant to be.

use std::collections::BinaryHeap;

/// No real name is longer, and comparing takes time by the product of the lengths.
const MAX_COMPARED_CHARS: usize = 128;
/// Only this many names are compared letter by letter.
const SHORTLIST: usize = 32;

/// Returns the name that is most like `written`. The names are first shortlisted by their letter
/// counts, so this is quick among thousands.
pub fn nearest<'a>(written: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let letters = letter_counts(written);
    let distances = names.into_iter().enumerate().map(|(position, name)| {
        let counts = letter_counts(name).into_iter().zip(letters);
        let differences = counts.map(|(ours, theirs)| u16::from(ours.abs_diff(theirs)));
        (differences.sum::<u16>(), position, name)
    });
    let mut shortlist = BinaryHeap::new();
    for candidate in distances {
        shortlist.push(candidate);
        if shortlist.len() > SHORTLIST {
            shortlist.pop();
        }
    }
    let written = comparable(written);
    let rated = shortlist.into_iter().map(|(_, position, name)| {
        let name_letters = comparable(name);
        let longer = written.len().max(name_letters.len()).max(1);
        let edits = strsim::osa_distance(&written, &name_letters);
        (edits * 1000 / longer, position, name)
    });
    rated.min().map(|(_, _, name)| name)
}

/// Counts each letter of a name, whatever its case. Some rare characters share a count.
fn letter_counts(name: &str) -> [u8; 64] {
    let mut counts = [0; 64];
    for byte in name.bytes().take(MAX_COMPARED_CHARS) {
        counts[usize::from(byte.to_ascii_uppercase() % 64)] += 1;
    }
    counts
}

/// A name without its case and punctuation.
pub struct NormalizedName(Vec<char>);

impl NormalizedName {
    /// Strips a name of its case and punctuation.
    pub fn of(name: &str) -> Self {
        let letters = comparable(name);
        Self(letters.chars().filter(|it| it.is_alphanumeric()).collect())
    }

    /// Whether this name differs from `real` by at most one typo: a letter that is added, missing,
    /// wrong or swapped with its neighbour.
    pub fn looks_like(&self, real: &Self) -> bool {
        // Short names such as `id` and `ip` differ by one letter without any typo.
        if real.0.len() <= 3 {
            return self.0 == real.0;
        }
        match without_common_ends(&self.0, &real.0) {
            ([] | [_], [] | [_]) => true,
            ([first, second], swapped) => swapped == [*second, *first],
            _ => false,
        }
    }
}

fn without_common_ends<'a>(one: &'a [char], other: &'a [char]) -> (&'a [char], &'a [char]) {
    let is_same = |(ours, theirs): &(&char, &char)| ours == theirs;
    let start = one.iter().zip(other).take_while(is_same).count();
    let one = &one[start..];
    let other = &other[start..];
    let from_the_end = one.iter().rev().zip(other.iter().rev());
    let end = from_the_end.take_while(is_same).count();
    (&one[..one.len() - end], &other[..other.len() - end])
}

fn comparable(name: &str) -> String {
    let letters = name.chars().take(MAX_COMPARED_CHARS);
    letters.flat_map(char::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn looks_like(written: &str, real: &str) -> bool {
        NormalizedName::of(written).looks_like(&NormalizedName::of(real))
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_typo_is_one_edit(written in "[ab]{3,6}", real in "[ab]{4,5}") {
            let is_one_edit = strsim::osa_distance(&written, &real) <= 1;
            prop_assert_eq!(looks_like(&written, &real), is_one_edit);
        }
    }

    #[test]
    fn the_nearest_name_is_found() {
        let names = ["u__read", "u__write", "u__write_all"];
        assert_eq!(nearest("u__wirte", names), Some("u__write"));
        assert_eq!(nearest("U__READ", names), Some("u__read"));
        assert_eq!(nearest("anything", []), None);
        let many: Vec<_> = (0..5000).map(|n| format!("delete_thing_{n}")).collect();
        let many = many.iter().map(String::as_str);
        assert_eq!(nearest("delte_thing_4321", many), Some("delete_thing_4321"));
    }

    #[test]
    fn only_a_typo_looks_like_a_name() {
        for written in ["olderThan", "older-than", "older_then", "OLDER_THAN"] {
            assert!(looks_like(written, "older_than"), "{written}");
        }
        assert!(looks_like("ID", "id"));
        assert!(!looks_like("ip", "id"));
        assert!(!looks_like("newer_than", "older_than"));
    }
}
