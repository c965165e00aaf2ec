//! Finds the name that a mistyped one was meant to be.

/// No real name is longer, and comparing takes time by the product of the lengths.
const MAX_COMPARED_CHARS: usize = 128;

/// Returns the name that is most like `written`. Of several that are equally so, it is the first.
pub fn nearest<'a>(written: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let written = comparable(written);
    let rated = names.into_iter().map(|name| {
        let likeness = strsim::normalized_damerau_levenshtein(&written, &comparable(name));
        (likeness, name)
    });
    let best = rated.reduce(|best, next| if next.0 > best.0 { next } else { best });
    best.map(|(_, name)| name)
}

/// A name without its case and punctuation.
pub struct Skeleton(Vec<char>);

impl Skeleton {
    /// That of this name.
    pub fn of(name: &str) -> Self {
        let letters = comparable(name);
        Self(letters.chars().filter(|it| it.is_alphanumeric()).collect())
    }

    /// Whether this is a real name, but for one letter that is added, lost, wrong or out of turn.
    pub fn looks_like(&self, real: &Self) -> bool {
        // Short names such as `id` and `ip` differ by one letter without any slip.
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
        Skeleton::of(written).looks_like(&Skeleton::of(real))
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_slip_is_one_edit(written in "[ab]{3,6}", real in "[ab]{4,5}") {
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
    }

    #[test]
    fn only_a_slip_looks_like_a_name() {
        for written in ["olderThan", "older-than", "older_then", "OLDER_THAN"] {
            assert!(looks_like(written, "older_than"), "{written}");
        }
        assert!(looks_like("ID", "id"));
        assert!(!looks_like("ip", "id"));
        assert!(!looks_like("newer_than", "older_than"));
    }
}
