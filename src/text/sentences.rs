//! Finds where sentences end.

use super::terms::{is_listed, is_unspaced};

/// Abbreviations that a name or an example follows, so they end no sentence.
const LEADING: &str = "mr mrs ms dr prof st mt gen gov sen rep rev lt col capt sgt hon messrs mme \
                       e.g i.e vs cf approx ca z.b bzw sra";
/// Abbreviations that a number follows.
const NUMBERED: &str = "no nos nr fig figs vol p pp sec ch eq art est jan feb mar apr jun jul aug \
                        sep sept oct nov dec";
/// After an abbreviation such as "Inc." or "U.S.", only these show that a new sentence has begun.
const OPENERS: &str = "the a an he she it they we i you this that these those there but however \
                       in on at his her its their our then after when if";
const COMPANY: &str = "inc ltd co corp jr sr al dept ave";

const STOPS: &str = ".!?…。！？｡।॥؟۔።။។";
/// Quotes and brackets that may follow a sentence's stop.
const CLOSERS: &str = "\"'”’»)]」』）";

/// Returns the sentences of `text`, trimmed, in order.
pub fn split(text: &str) -> Vec<&str> {
    let mut sentences = Vec::new();
    let mut start = 0;
    let mut chars = text.char_indices().peekable();
    let continues_stop = |(_, c): &(usize, char)| STOPS.contains(*c) || CLOSERS.contains(*c);
    while let Some((at, mark)) = chars.next() {
        if STOPS.contains(mark) {
            while chars.next_if(continues_stop).is_some() {}
        } else if mark != '\n' {
            continue;
        }
        let end = chars.peek().map_or(text.len(), |(end, _)| *end);
        let before = &text[start..at];
        let after = &text[end..];
        let ends = match mark {
            '\n' => line_ends_sentence(before, after),
            '.' | '!' | '?' | '…' => stop_ends_sentence(before, mark, after),
            // In Japanese, a particle carries the sentence on past a quotation.
            _ => !after.starts_with(['と', 'っ']) || !text[..end].ends_with(['」', '』']),
        };
        if ends {
            sentences.push(text[start..end].trim());
            start = end;
        }
    }
    sentences.push(text[start..].trim());
    sentences.retain(|sentence| !sentence.is_empty());
    sentences
}

/// Whether a line break ends a sentence. It does at a blank line, a heading or a list item, and not
/// in a line that was only wrapped.
fn line_ends_sentence(before: &str, after: &str) -> bool {
    let next = after.trim_start_matches([' ', '\t', '\r']);
    let line = before.rsplit('\n').next().unwrap_or_default().trim();
    let is_thai_or_lao = |c| ('\u{e00}'..='\u{eff}').contains(&c);
    let is_title = line.len() < 40 && !line.ends_with(',') && next.starts_with(char::is_uppercase);
    starts_block(next) || line.starts_with('#') || is_title || line.ends_with(is_thai_or_lao)
}

/// Whether the text starts with a blank line, a heading, a list item or a table's row.
fn starts_block(text: &str) -> bool {
    let after_digits = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_numbered = after_digits.len() + 2 >= text.len()
        && (after_digits.starts_with(". ") || after_digits.starts_with(") "));
    text.starts_with(['\n', '#', '•', '|'])
        || text.starts_with("- ")
        || text.starts_with("* ")
        || is_numbered
}

fn stop_ends_sentence(before: &str, stop: char, after: &str) -> bool {
    if !after.starts_with(char::is_whitespace) {
        return after.starts_with(is_unspaced) && (stop != '.' || before.ends_with(is_unspaced));
    }
    let next = after
        .trim_start()
        .trim_start_matches(['"', '“', '‘', '(', '\'']);
    let next_word = next
        .split(|c: char| !c.is_alphanumeric())
        .next()
        .unwrap_or_default();
    let word = before
        .rsplit(|c: char| c.is_whitespace() || "(\"“".contains(c))
        .next()
        .unwrap_or_default();
    // Text typed all in lower case still has sentences.
    let is_lower =
        next_word.starts_with(char::is_lowercase) && !next_word.contains(char::is_uppercase);
    if stop != '.' {
        return !is_lower
            || (stop != '…' && !before.trim_start().starts_with(|c: char| !c.is_lowercase()));
    }
    let is_initials = word
        .split('.')
        .all(|part| part.chars().count() == 1 && part.starts_with(char::is_alphabetic));
    let is_list_number = word.len() <= 2
        && word.bytes().all(|byte| byte.is_ascii_digit())
        && before.trim_start() == word;
    let precedes_number =
        is_listed(NUMBERED, word) && next.starts_with(|c: char| c.is_ascii_digit());
    if is_listed(LEADING, word) || is_list_number || precedes_number {
        false
    } else if is_initials || is_listed(COMPANY, word) || word.eq_ignore_ascii_case("ph.d") {
        !is_lower && is_listed(OPENERS, next_word) && !next[next_word.len()..].starts_with('.')
    } else {
        !is_lower || (before.trim_start().starts_with(char::is_lowercase) && word != "etc")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn sentences_end_where_a_reader_would_end_them() {
        for expected in [
            "Dr. Lee met Mr. J. R. Park at 3 p.m. on Jan. 5.| They paid $3.50, e.g. in coins.",
            "Acme Inc. Chairman Wu left the U.S. Senate.| She moved to the U.K.| The end.",
            "\"Why?\" she asked.| \"No.\"| See Fig. 2 at example.com/a.b for more!| Done",
            "A line that was wrapped by a mail program near\r\nParis goes on.|\r\n\r\n# \
             Title|\nBody text.",
            "Steps|\n1. Open it.|\n2. Close it.",
            "今日は晴れです。|「行こう！」と彼は言った。|你好吗？|很好",
            "it was late.| we left.",
            "यह पहला है।| यह दूसरा है।",
        ] {
            assert_eq!(
                split(&expected.replace('|', "")),
                expected.split('|').map(str::trim).collect::<Vec<_>>()
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn no_text_is_lost(text in "(Dr|a|B|1|[.!。」 \n\"é中…-]){0,40}") {
            let visible = |text: &str| text.split_whitespace().collect::<String>();
            prop_assert_eq!(visible(&split(&text).concat()), visible(&text));
        }
    }
}
