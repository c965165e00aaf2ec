//! The words that manuals have for those that people ask with, across software in general.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::terms;

/// Each line has a word that a person might ask with, a colon, and the words of manuals for it.
const ENTRIES: &str = include_str!("glossary.txt");

static SYNONYMS: LazyLock<HashMap<String, Vec<String>>> = LazyLock::new(|| {
    let mut synonyms = HashMap::<String, Vec<String>>::new();
    for (asked, in_manuals) in ENTRIES.lines().filter_map(|line| line.split_once(':')) {
        terms::for_each(asked, |stem| {
            let known = synonyms.entry(stem.to_owned()).or_default();
            terms::for_each(in_manuals, |synonym| known.push(synonym.to_owned()));
        });
    }
    synonyms
});

/// Returns the stems that a manual may have in place of this one.
pub fn synonyms(stem: &str) -> &'static [String] {
    SYNONYMS.get(stem).map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_gives_synonyms_for_one_word() {
        for line in ENTRIES.lines() {
            let (asked, _) = line.split_once(": ").expect(line);
            let mut stems = Vec::new();
            terms::for_each(asked, |stem| stems.push(stem.to_owned()));
            assert!(
                stems.len() == 1 && !synonyms(&stems[0]).is_empty(),
                "{line}"
            );
        }
    }
}
