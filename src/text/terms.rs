//! Finds the terms by which texts are compared: stemmed words, and pairs of characters in scripts
//! without spaces.

use std::collections::HashSet;
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};

const MAX_WORD_BYTES: usize = 60;

static STOP_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    "a about also am an and are as at be been but by can could did do does for from had has have \
     he her his how i if in into is it its me my of on or our s she should so t than that the \
     their them then there these they this to was we were what when where which who why will with \
     would you your"
        .split(' ')
        .collect()
});

/// Whether the character is Thai, Lao, Tibetan, Myanmar, Khmer, kana or Han.
pub fn is_unspaced(character: char) -> bool {
    matches!(
        character,
        '\u{e00}'..='\u{109f}'
            | '\u{1780}'..='\u{17ff}'
            | '\u{3040}'..='\u{30ff}'
            | '\u{3400}'..='\u{9fff}'
    )
}

/// Whether a list of words, separated by spaces, has this word in any case.
pub fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ')
        .any(|entry| entry.eq_ignore_ascii_case(word))
}

/// Calls `each` with every term but the most common English words.
pub fn for_each(text: &str, each: impl FnMut(&str)) {
    visit(text, false, |_| true, each);
}

/// Calls `each` with the terms of the words that are `worth_stemming`. Stop words are left out
/// unless `keep_stop_words` is set.
pub(super) fn visit(
    text: &str,
    keep_stop_words: bool,
    worth_stemming: impl Fn(&str) -> bool,
    mut each: impl FnMut(&str),
) {
    let stemmer = Stemmer::create(Algorithm::English);
    let lower = text.to_lowercase();
    for word in lower.split(|c: char| !c.is_alphanumeric() || is_unspaced(c)) {
        if (1..=MAX_WORD_BYTES).contains(&word.len())
            && worth_stemming(word)
            && (keep_stop_words || !STOP_WORDS.contains(word))
        {
            each(&stemmer.stem(word));
        }
    }
    let unspaced_runs = lower.split(|c| !is_unspaced(c));
    for run in unspaced_runs.filter(|run| !run.is_empty()) {
        let starts = run.char_indices().map(|(start, _)| start);
        let ends = starts.clone().skip(2).chain([run.len()]);
        for (start, end) in starts.zip(ends) {
            each(&run[start..end]);
        }
    }
}
