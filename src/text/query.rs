//! Splits a search query into terms, and finds those terms in texts.

use super::terms::{for_each, visit};

/// A set of a query's terms must fit in the bits of a `u64`.
const MAX_WORDS: usize = 56;
const MAX_IDENTIFIERS: usize = 8;
/// A word matches inside longer words only if it has this many bytes.
const MIN_PART_BYTES: usize = 3;
/// A term within a longer word counts for this part of a whole one.
const PART_STRENGTH: f64 = 0.4;

/// Filler words of questions. Manuals have few of them, so their IDF would overrate them.
const FILLER_WORDS: &str = "\
    all always another any anything automatically each else even ever every get give go happen \
    just know let like look make mean much need never one only other own particular please put \
    really same see several some something specific still sure take tell thing too try use via \
    want way whether while without work";
const FILLER_EMPHASIS: f64 = 0.5;

/// Phrases of a question, each with the word that manuals have for it.
const PHRASES: [(&str, &str); 12] = [
    (" turn on ", " enable "),
    (" switch on ", " enable "),
    (" turn off ", " disable "),
    (" switch off ", " disable "),
    (" find out ", " find "),
    (" set up ", " setup "),
    (" get rid of ", " remove "),
    (" how many ", " number "),
    (" default value ", " default "),
    (" instead of ", " "),
    (" at once ", " "),
    (" at the same time ", " "),
];

/// A set of a query's terms, with a bit for each.
pub type TermSet = u64;

/// A query's terms: its distinct words in order, and then its identifiers.
pub struct Query {
    pub text: String,
    /// The stems of the words.
    words: Vec<String>,
    /// Such as `core.autocrlf`, in lower case. Their parts are among the words too.
    identifiers: Vec<String>,
    fillers: TermSet,
    /// Whether stop words count as terms. They do if the query has no others, such as "with".
    keep_stop_words: bool,
}

/// The terms that a short text has.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct TermMatches {
    pub exact: TermSet,
    /// The terms that occur as a whole word, or inside a longer one.
    pub loose: TermSet,
}

impl std::ops::BitOr for TermMatches {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            exact: self.exact | other.exact,
            loose: self.loose | other.loose,
        }
    }
}

impl TermMatches {
    /// Whether the text has nothing of the query.
    pub fn is_empty(self) -> bool {
        self.exact | self.loose == 0
    }

    /// Returns how fully the text has this term, from 0 to 1.
    pub fn strength(self, term: usize) -> f64 {
        let has = |terms: TermSet| terms >> term & 1 == 1;
        match (has(self.exact), has(self.loose)) {
            (true, _) => 1.0,
            (false, true) => PART_STRENGTH,
            (false, false) => 0.0,
        }
    }
}

impl Query {
    /// Reads a query. Common words count only if it has no others.
    pub fn new(text: &str) -> Self {
        let lower = format!(" {} ", text.to_lowercase().replace('?', " "));
        let reworded = &PHRASES
            .iter()
            .fold(lower, |text, (phrase, word)| text.replace(phrase, word));
        let mut keep_stop_words = true;
        for_each(reworded, |_| keep_stop_words = false);
        let mut words: Vec<String> = Vec::new();
        let add = |word: &str| {
            if words.len() < MAX_WORDS && !words.iter().any(|known| known == word) {
                words.push(word.into());
            }
        };
        visit(reworded, keep_stop_words, |_| true, add);
        let mut fillers = 0;
        for_each(FILLER_WORDS, |stem| {
            let term = words.iter().position(|word| word == stem);
            fillers |= term.map_or(0, |term| 1 << term);
        });
        Self {
            text: text.into(),
            fillers,
            identifiers: identifiers(text),
            words,
            keep_stop_words,
        }
    }

    /// Returns the number of terms.
    pub fn len(&self) -> usize {
        self.words.len() + self.identifiers.len()
    }

    /// Returns the factor for a term's weight, which is below 1 for a filler word.
    pub fn emphasis(&self, term: usize) -> f64 {
        let is_filler = self.fillers >> term & 1 == 1;
        if is_filler { FILLER_EMPHASIS } else { 1.0 }
    }

    /// Returns the terms. A term's position here is its number everywhere else.
    pub fn terms(&self) -> impl Iterator<Item = &str> {
        self.words
            .iter()
            .chain(&self.identifiers)
            .map(String::as_str)
    }

    /// Returns a term's number for each word of `text` that matches it, in the text's order.
    pub fn hits(&self, text: &str) -> Vec<usize> {
        let may_match = |word: &str| self.words.iter().any(|stem| starts_alike(stem, word));
        let mut hits = Vec::new();
        visit(text, self.keep_stop_words, may_match, |stem| {
            hits.extend(self.words.iter().position(|known| known == stem));
        });
        hits
    }

    /// Returns a term's number for each occurrence of a whole identifier in `text`.
    pub fn identifier_hits(&self, text: &str) -> Vec<usize> {
        if self.identifiers.is_empty() {
            return Vec::new();
        }
        let lower = text.to_lowercase();
        let goes_on = |letter: char| letter.is_alphanumeric() || letter == '_';
        let mut hits = Vec::new();
        for (term, identifier) in (self.words.len()..).zip(&self.identifiers) {
            let whole = lower.match_indices(identifier).filter(|(start, _)| {
                let after = &lower[start + identifier.len()..];
                !lower[..*start].ends_with(goes_on) && !after.starts_with(goes_on)
            });
            hits.extend(whole.map(|_| term));
        }
        hits
    }

    /// Returns the terms of a label or a heading. "limit" is loosely in `setrecursionlimit`.
    pub fn find(&self, text: &str) -> TermMatches {
        let mut found = TermMatches::default();
        for term in self
            .hits(text)
            .into_iter()
            .chain(self.identifier_hits(text))
        {
            found.exact |= 1 << term;
        }
        found.loose = found.exact;
        let lower = text.to_lowercase();
        for (term, word) in self.words.iter().enumerate() {
            let may_be_part = word.len() >= MIN_PART_BYTES;
            found.loose |= TermSet::from(may_be_part && lower.contains(word)) << term;
        }
        found
    }
}

/// Whether a word could have this stem. The check is cheap, and saves stemming most words.
fn starts_alike(stem: &str, word: &str) -> bool {
    stem.bytes().zip(word.bytes()).take(2).all(|(a, b)| a == b)
}

/// Returns the words that are joined by `_`, `.`, `::` or `/`, and the options that begin with
/// `--`.
fn identifiers(text: &str) -> Vec<String> {
    let is_inside = |letter: char| letter.is_ascii_alphanumeric() || "_.:/-".contains(letter);
    let lower = text.to_lowercase();
    let mut found: Vec<String> = Vec::new();
    for run in lower.split(|letter| !is_inside(letter)) {
        let run = run.trim_end_matches(['.', ':', '/', '-']);
        let is_identifier = run.contains(['_', '.', ':', '/']) || run.starts_with("--");
        if is_identifier && run.len() > 3 && !found.iter().any(|known| known == run) {
            found.push(run.into());
        }
    }
    found.truncate(MAX_IDENTIFIERS);
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hits(query: &str, text: &str) -> Vec<usize> {
        Query::new(query).hits(text)
    }

    #[test]
    fn word_forms_and_unspaced_scripts_match() {
        let text = "json.dumps(sort_keys=True) sorted";
        assert_eq!(hits("How do I sort the keys?", text), [0, 1, 0]);
        assert_eq!(hits("数据库", "连接PostgreSQL数据库的方法"), [0, 1]);
        assert_eq!(hits("with", "The with statement"), [0]);
    }

    #[test]
    fn a_question_is_put_in_a_manuals_words() {
        let query = Query::new("Turn off logs, and tell me how many?");
        assert_eq!(
            Vec::from_iter(query.terms()),
            ["disabl", "log", "tell", "number"]
        );
        assert!(query.emphasis(2) < query.emphasis(1));
    }

    #[test]
    fn an_identifier_matches_only_whole() {
        let query = Query::new("Is `max_connections` like core.autoCRLF?");
        let text = "max_connections_x, a_max_connections, max connections, Core.autocrlf.";
        assert_eq!(query.identifier_hits(text), [query.len() - 1]);
    }
}
