//! Answers the `find` of `read_result`: the places in a long text that have a word.

use regex::RegexBuilder;

use crate::tools::ArgumentError;

const MAX_WANTED_BYTES: usize = 1000;
/// A match is shown with this much on each side, within its line.
const CONTEXT_BYTES: usize = 200;
/// The note at the end takes up to this much.
const NOTE_CHARS: usize = 120;

/// Returns the matches from the character `start` on, in about `limit` characters. Case is ignored.
pub fn find(text: &str, wanted: &str, start: usize, limit: usize) -> Result<String, ArgumentError> {
    let pattern = Some(wanted).filter(|it| it.len() <= MAX_WANTED_BYTES);
    let pattern = pattern.map(|it| {
        RegexBuilder::new(&regex::escape(it))
            .case_insensitive(true)
            .build()
    });
    let too_long = || ArgumentError::unexpected("find", &format!("up to {MAX_WANTED_BYTES} bytes"));
    let pattern = pattern.and_then(Result::ok).ok_or_else(too_long)?;

    let context = CONTEXT_BYTES.min(limit / 4);
    let mut done = text
        .char_indices()
        .nth(start)
        .map_or(text.len(), |(at, _)| at);
    let mut done_chars = start;
    let mut shown = String::new();
    let mut shown_chars = 0;
    while let Some(found) = pattern.find_at(text, done) {
        let earliest = text.ceil_char_boundary(found.start().saturating_sub(context).max(done));
        let before = text[earliest..found.start()].rfind('\n');
        let from = before.map_or(earliest, |at| earliest + at + 1);
        let latest = text.floor_char_boundary(found.end() + context);
        let after = text[found.end()..latest].find('\n');
        let to = after.map_or(latest, |at| found.end() + at);
        let index = done_chars + text[done..from].chars().count();
        let line = format!("[{index}] {}\n", &text[from..to]);
        shown_chars += line.chars().count();
        if !shown.is_empty() && shown_chars + NOTE_CHARS > limit {
            return Ok(format!(
                "{shown}\n[There are more matches. To see them, repeat this call with start_index {index}]"
            ));
        }
        shown += &line;
        done_chars = index + text[from..to].chars().count();
        done = to;
    }
    Ok(match shown.is_empty() {
        true => "The text has no match.".into(),
        false => shown + "\n[That is every match. Each number is a start_index]",
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn each_line_stands_at_its_index(text in "(é|ab|AB| |\n|x{30}){0,80}", start in 0..50_usize) {
            let shown = find(&text, "aB", start, 400).unwrap();
            let rest = String::from_iter(text.chars().skip(start)).to_lowercase();
            prop_assert_eq!(shown.starts_with('['), rest.contains("ab"));
            for (index, line) in shown.lines().filter_map(|it| it.strip_prefix('[')?.split_once("] ")) {
                let there = String::from_iter(text.chars().skip(index.parse().unwrap()));
                prop_assert!(there.starts_with(line) && line.to_lowercase().contains("ab"));
            }
        }
    }
}
