//! Looks up synonyms: the words that people and tools use for the same thing.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::text::terms;

/// Each line is a set of words that can stand for one another.
const SETS: &str = include_str!("vocabulary.txt");

static SYNONYMS: LazyLock<HashMap<String, Vec<String>>> = LazyLock::new(|| {
    let mut synonyms = HashMap::<String, Vec<String>>::new();
    for line in SETS.lines() {
        let mut set = Vec::new();
        terms::for_each(line, |term| set.push(term.to_owned()));
        for term in &set {
            let others = set.iter().filter(|other| *other != term);
            synonyms
                .entry(term.clone())
                .or_default()
                .extend(others.cloned());
        }
    }
    synonyms
});

/// Returns the stems that can stand for this one.
pub fn synonyms(term: &str) -> impl Iterator<Item = &'static str> + use<> {
    SYNONYMS.get(term).into_iter().flatten().map(String::as_str)
}
