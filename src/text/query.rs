//! A question as the terms that it is searched by, and where a text has them.

use super::glossary;
use super::terms::{for_each, visit};

/// A set of a query's terms must fit in the bits of a `u64`.
const MAX_WORDS: usize = 56;
const MAX_IDENTIFIERS: usize = 8;
/// A shorter word would be a part of too many others.
const MIN_PART_BYTES: usize = 3;
/// A term within a longer word counts for this part of a whole one.
const PART_STRENGTH: f64 = 0.4;

/// Words that people use to ask. Manuals have few of them, so their rarity would mislead.
const CONVERSATIONAL: &str = "all always another any anything automatically each else even ever every \
                              get give go happen just know let like look make mean much need never one \
                              only other own particular please put really same see several some \
                              something specific still sure take tell thing too try use via want way \
                              whether while without work";
const CONVERSATIONAL_EMPHASIS: f64 = 0.5;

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
pub type Terms = u64;

/// A query's terms: its distinct words in order, their synonyms, and then its identifiers.
pub struct Query {
    pub text: String,
    /// The stems of the words that were asked, and then those of their synonyms.
    words: Vec<String>,
    /// For each of those, the word that was asked.
    asked_for: Vec<usize>,
    /// Such as `core.autocrlf`, in lower case. Their parts are among the words too.
    identifiers: Vec<String>,
    conversational: Terms,
    /// A query such as "with" has no other words to go by.
    keep_common: bool,
}

/// The terms that a short text has.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Found {
    pub exact: Terms,
    /// Whole, or within a longer word.
    pub loose: Terms,
}

impl std::ops::BitOr for Found {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            exact: self.exact | other.exact,
            loose: self.loose | other.loose,
        }
    }
}

impl Found {
    /// Whether the text has nothing of the query.
    pub fn is_empty(self) -> bool {
        self.exact | self.loose == 0
    }

    /// How fully the text has this term, from 0 to 1.
    pub fn strength(self, term: usize) -> f64 {
        let has = |terms: Terms| terms >> term & 1 == 1;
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
        let mut keep_common = true;
        for_each(reworded, |_| keep_common = false);
        let mut words: Vec<String> = Vec::new();
        let add = |word: &str| {
            if words.len() < MAX_WORDS && !words.iter().any(|known| known == word) {
                words.push(word.into());
            }
        };
        visit(reworded, keep_common, |_| true, add);
        let mut conversational = 0;
        for_each(CONVERSATIONAL, |stem| {
            let term = words.iter().position(|word| word == stem);
            conversational |= term.map_or(0, |term| 1 << term);
        });
        Self {
            asked_for: add_synonyms(&mut words, conversational),
            text: text.into(),
            conversational,
            identifiers: identifiers(text),
            words,
            keep_common,
        }
    }

    /// Returns the number of terms.
    pub fn len(&self) -> usize {
        self.words.len() + self.identifiers.len()
    }

    /// Returns the part of its weight that a term keeps, whatever its rarity.
    pub fn emphasis(&self, term: usize) -> f64 {
        let is_conversational = self.conversational >> term & 1 == 1;
        if is_conversational {
            CONVERSATIONAL_EMPHASIS
        } else {
            1.0
        }
    }

    /// Returns the word for which a synonym stands. Any other term stands for itself.
    pub fn asked_for(&self, term: usize) -> usize {
        self.asked_for.get(term).copied().unwrap_or(term)
    }

    /// Whether the term only stands for a word that was asked.
    pub fn is_synonym(&self, term: usize) -> bool {
        self.asked_for(term) != term
    }

    /// Whether any of these terms was asked, and is no mere synonym.
    pub fn has_asked(&self, terms: Terms) -> bool {
        (0..self.len()).any(|term| terms >> term & 1 == 1 && !self.is_synonym(term))
    }

    /// Returns each term, by its number.
    pub fn terms(&self) -> impl Iterator<Item = &str> {
        self.words
            .iter()
            .chain(&self.identifiers)
            .map(String::as_str)
    }

    /// Returns the term of each of the words that `text` has, in the text's order.
    pub fn hits(&self, text: &str) -> Vec<usize> {
        let may_match = |word: &str| self.words.iter().any(|stem| starts_alike(stem, word));
        let mut hits = Vec::new();
        visit(text, self.keep_common, may_match, |stem| {
            hits.extend(self.words.iter().position(|known| known == stem));
        });
        hits
    }

    /// Returns the term of each identifier that `text` has whole, once for each time.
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
    pub fn find(&self, text: &str) -> Found {
        let mut found = Found::default();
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
            let may_be_part = word.len() >= MIN_PART_BYTES && !self.is_synonym(term);
            found.loose |= Terms::from(may_be_part && lower.contains(word)) << term;
        }
        found
    }
}

/// Adds the synonyms that there is room for, and returns the word that each term stands for.
fn add_synonyms(words: &mut Vec<String>, conversational: Terms) -> Vec<usize> {
    let mut asked_for = Vec::from_iter(0..words.len());
    for asked in (0..words.len()).filter(|term| conversational >> term & 1 == 0) {
        for synonym in glossary::synonyms(&words[asked]) {
            if words.len() < MAX_WORDS && !words.contains(synonym) {
                words.push(synonym.clone());
                asked_for.push(asked);
            }
        }
    }
    asked_for
}

/// A stem starts as its word does, which spares most words the stemmer.
fn starts_alike(stem: &str, word: &str) -> bool {
    stem.bytes().zip(word.bytes()).take(2).all(|(a, b)| a == b)
}

/// The words that are joined by `_`, `.`, `::` or `/`, and the options that begin with `--`.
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
        let query = Query::new(query);
        let mut hits = query.hits(text);
        hits.retain(|term| !query.is_synonym(*term));
        hits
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
            Vec::from_iter(query.terms().take(4)),
            ["disabl", "log", "tell", "number"]
        );
        assert!(query.emphasis(2) < query.emphasis(1));
    }

    #[test]
    fn synonyms_never_take_the_place_of_a_word_that_was_asked() {
        let numbers: String = (0..MAX_WORDS - 2)
            .map(|number| format!("{number} "))
            .collect();
        let query = Query::new(&format!("folder {numbers} a_bc"));
        assert_eq!(query.len(), MAX_WORDS + 1);
        assert!((0..query.len()).all(|term| !query.is_synonym(term)));
    }

    #[test]
    fn an_identifier_matches_only_whole() {
        let query = Query::new("Is `max_connections` like core.autoCRLF?");
        let text = "max_connections_x, a_max_connections, max connections, Core.autocrlf.";
        assert_eq!(query.identifier_hits(text), [query.len() - 1]);
    }
}
