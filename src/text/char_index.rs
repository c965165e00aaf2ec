//! Finds a character in a long text by its number, so that paging through the text is linear.

const STEP: usize = 4096;

/// A sparse index from character numbers to byte offsets. Each method must be given the text from
/// which the index was built.
pub struct CharIndex {
    /// The byte offset of every `STEP`th character, from the first.
    offsets: Vec<usize>,
    /// How many characters the text has.
    pub length: usize,
}

impl CharIndex {
    /// Builds the index of a text.
    pub fn of(text: &str) -> Self {
        let step = |offset: &usize| Some(offset + bytes_of(&text[*offset..], STEP));
        let offsets = std::iter::successors(Some(0), step);
        Self {
            offsets: offsets.take_while(|offset| *offset < text.len()).collect(),
            length: text.chars().count(),
        }
    }

    /// Returns up to `count` characters, starting at character number `start`.
    pub fn slice<'a>(&self, text: &'a str, start: usize, count: usize) -> &'a str {
        let near = self.offsets.get(start / STEP).map_or("", |at| &text[*at..]);
        let rest = &near[bytes_of(near, start % STEP)..];
        &rest[..bytes_of(rest, count)]
    }

    /// Counts the characters before this byte offset.
    pub fn count_before(&self, text: &str, byte: usize) -> usize {
        let steps = self.offsets.partition_point(|offset| *offset <= byte);
        let steps = steps.saturating_sub(1);
        let near = self.offsets.get(steps).map_or("", |at| &text[*at..byte]);
        steps * STEP + near.chars().count()
    }
}

/// Returns the length in bytes of a text's first `count` characters.
fn bytes_of(text: &str, count: usize) -> usize {
    let mut letters = text.chars();
    if let Some(last) = count.checked_sub(1) {
        letters.nth(last);
    }
    text.len() - letters.as_str().len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn it_finds_what_counting_from_the_start_finds(
            piece in "[aé😀]{0,4}",
            start in prop_oneof![0..5 * STEP, STEP - 1..STEP + 2, Just(4 * STEP)],
            count in 0..2 * STEP,
        ) {
            let text = piece.repeat(STEP);
            let index = CharIndex::of(&text);
            let expected: String = text.chars().skip(start).take(count).collect();
            prop_assert_eq!(index.slice(&text, start, count), expected);
            let byte = bytes_of(&text, start);
            prop_assert_eq!(index.count_before(&text, byte), start.min(index.length));
        }
    }
}
