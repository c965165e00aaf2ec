//! Finds a Social Security number of the United States. It has no check digit, so nine digits with
//! no hyphens count only after a word that says what they are.

use std::ops::Range;

use super::digits::{group_at, has_cue, is_part_of_an_id, may_end, separator_at};

const CUES: [&str; 2] = ["ssn", "social"];

/// Returns the number that begins with this run of digits.
pub fn at(text: &[u8], run: &Range<usize>, label: &str) -> Option<Range<usize>> {
    let start = run.start;
    let (group, serial, has_hyphens) = match run.len() {
        9 => (start + 3..start + 5, start + 5..run.end, false),
        3 => {
            let (first, length) = separator_at(text, run.end)?;
            let group = group_at(text, run.end + length, 2)?;
            let (second, length) = separator_at(text, group.end)?;
            let serial = group_at(text, group.end + length, 4)?;
            (first == second && group.len() == 2 && serial.len() == 4).then_some(())?;
            (group, serial, first == b'-')
        }
        _ => return None,
    };
    let range = start..serial.end;
    let is_ever_issued = !matches!(&text[start..start + 3], b"000" | b"666" | [b'9', ..])
        && text[group] != *b"00"
        && text[serial] != *b"0000";
    let looks_like_one = has_hyphens && is_ever_issued && !is_part_of_an_id(text, &range);
    let is_one = looks_like_one || has_cue(text, start, label, &CUES);
    (is_one && may_end(text, range.end)).then_some(range)
}
