//! Reads digits as people write them: in groups, and after a word that says what they are.

use std::ops::Range;

/// A word that says what a number is must end within this many bytes before it.
const CUE_DISTANCE: usize = 32;

/// Returns the next run of digits at or after `from`.
pub fn next_run(text: &[u8], from: usize) -> Option<Range<usize>> {
    const CHUNK: usize = 16;
    // A chunk is looked at whole, which the compiler does in a few instructions.
    let has_no_digit = |chunk: &&[u8; CHUNK]| {
        let bytes = chunk.iter();
        !bytes.fold(false, |seen, byte| seen | byte.is_ascii_digit())
    };
    let (chunks, _) = text.get(from..)?.as_chunks::<CHUNK>();
    let from = from + CHUNK * chunks.iter().take_while(has_no_digit).count();
    let start = from + text[from..].iter().position(u8::is_ascii_digit)?;
    let length = text[start..].iter().take_while(|it| it.is_ascii_digit());
    Some(start..start + length.count())
}

/// Returns the separator at this place as a space, `-` or `.`, with its length. The no-break and
/// thin spaces and the dashes of typeset text count too.
pub fn separator_at(text: &[u8], at: usize) -> Option<(u8, usize)> {
    match text.get(at..)? {
        [plain @ (b' ' | b'-' | b'.'), ..] => Some((*plain, 1)),
        [0xC2, 0xA0, ..] => Some((b' ', 2)),
        [0xE2, 0x80, 0x89 | 0xAF, ..] => Some((b' ', 3)),
        [0xE2, 0x80, 0x90..=0x93, ..] => Some((b'-', 3)),
        _ => None,
    }
}

/// Returns the group of up to `longest` digits at this place. A longer run is no group.
pub fn group_at(text: &[u8], start: usize, longest: usize) -> Option<Range<usize>> {
    let rest = text.get(start..)?.iter().take(longest + 1);
    let length = rest.take_while(|byte| byte.is_ascii_digit()).count();
    (1..=longest)
        .contains(&length)
        .then_some(start..start + length)
}

/// Whether further groups may follow the digits that end here.
pub fn may_go_on(text: &[u8], end: usize) -> bool {
    match separator_at(text, end) {
        Some((_, length)) => matches!(text.get(end + length), Some(b'0'..=b'9' | b'(')),
        None => matches!(text.get(end), Some(b')' | b'(')),
    }
}

/// Whether the digits that start here follow a decimal point.
pub fn is_a_fraction(text: &[u8], start: usize) -> bool {
    matches!(text[..start], [.., b'0'..=b'9', b'.'])
}

/// Whether a number can end here: no letter, digit or decimal fraction follows.
pub fn may_end(text: &[u8], end: usize) -> bool {
    match text[end..] {
        [b'.', b'0'..=b'9', ..] => false,
        [next, ..] => !next.is_ascii_alphanumeric(),
        [] => true,
    }
}

/// Whether a hyphen joins the range to more digits or letters, as in an id or a date.
pub fn is_part_of_an_id(text: &[u8], range: &Range<usize>) -> bool {
    matches!(text[..range.start], [.., before, b'-'] if before.is_ascii_hexdigit())
        || matches!(text[range.end..], [b'-', b'0'..=b'9', ..])
}

/// Whether one of these words begins a word of the label, or of the text just before `start`.
pub fn has_cue(text: &[u8], start: usize, label: &str, words: &[&str]) -> bool {
    let before = &text[start.saturating_sub(CUE_DISTANCE)..start];
    [before, label.as_bytes()].into_iter().any(|place| {
        (0..place.len())
            .filter(|at| begins_a_word(place, *at))
            .any(|at| {
                let begins_with = |word: &&str| {
                    let start = place[at..].get(..word.len());
                    start.is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
                };
                words.iter().any(begins_with)
            })
    })
}

/// A capital after a small letter begins a word too, as in `homePhone`.
fn begins_a_word(text: &[u8], at: usize) -> bool {
    let letter = text[at];
    letter.is_ascii_alphabetic()
        && text[..at].last().is_none_or(|before| {
            !before.is_ascii_alphabetic()
                || (before.is_ascii_lowercase() && letter.is_ascii_uppercase())
        })
}
