//! Finds the terms by which texts are compared: stemmed words, and pairs of characters in scripts
//! without spaces.

use std::collections::HashSet;
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};

const MAX_WORD_BYTES: usize = 60;
/// A set of a query's terms must fit in the bits of a `u64`.
const MAX_QUERY_TERMS: usize = 64;

static COMMON: LazyLock<HashSet<&str>> = LazyLock::new(|| {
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

/// Calls `each` with every term but the most common English words.
pub fn for_each(text: &str, each: impl FnMut(&str)) {
    visit(text, false, |_| true, each);
}

fn visit(
    text: &str,
    keep_common: bool,
    worth_stemming: impl Fn(&str) -> bool,
    mut each: impl FnMut(&str),
) {
    let stemmer = Stemmer::create(Algorithm::English);
    let lower = text.to_lowercase();
    for word in lower.split(|c: char| !c.is_alphanumeric() || is_unspaced(c)) {
        if (1..=MAX_WORD_BYTES).contains(&word.len())
            && worth_stemming(word)
            && (keep_common || !COMMON.contains(word))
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

/// The distinct terms of a query, in order.
pub struct Query {
    terms: Vec<String>,
    /// A query such as "with" has no other words to go by.
    keep_common: bool,
}

impl Query {
    /// Reads a query. Common words count only if it has no others.
    pub fn new(text: &str) -> Self {
        let mut keep_common = true;
        for_each(text, |_| keep_common = false);
        let mut terms: Vec<String> = Vec::new();
        let add = |term: &str| {
            if terms.len() < MAX_QUERY_TERMS && !terms.iter().any(|known| known == term) {
                terms.push(term.into());
            }
        };
        visit(text, keep_common, |_| true, add);
        Self { terms, keep_common }
    }

    /// Returns the number of terms.
    pub fn len(&self) -> usize {
        self.terms.len()
    }

    /// Returns the longer terms that are part of a word in `text`, as "limit" is of
    /// `setrecursionlimit`.
    pub fn parts(&self, text: &str) -> Vec<usize> {
        let lower = text.to_lowercase();
        (0..self.len())
            .filter(|&index| self.terms[index].len() >= 5 && lower.contains(&self.terms[index]))
            .collect()
    }

    /// Returns the index of each of the query's terms that occurs in `text`, in the text's order.
    pub fn hits(&self, text: &str) -> Vec<usize> {
        // A stem starts as its word does, which spares most words the stemmer.
        let may_match = |word: &str| {
            self.terms
                .iter()
                .any(|term| term.bytes().zip(word.bytes()).take(2).all(|(a, b)| a == b))
        };
        let mut hits = Vec::new();
        visit(text, self.keep_common, may_match, |term| {
            hits.extend(self.terms.iter().position(|known| known == term))
        });
        hits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn word_forms_identifiers_and_unspaced_scripts_match() {
        assert_eq!(
            Query::new("How do I sort the keys?").hits("json.dumps(sort_keys=True) sorted"),
            [0, 1, 0]
        );
        assert_eq!(
            Query::new("数据库").hits("连接PostgreSQL数据库的方法"),
            [0, 1]
        );
        assert_eq!(Query::new("with").hits("The with statement"), [0]);
    }
}
