//! Holds a site's own search index: which of its links lead to a text that has a word.

use std::collections::HashMap;

/// Nobody searches for a longer word, and it would be copied for each page that has it.
const MAX_WORD_BYTES: usize = 200;

/// An inverted index from words to the links of a page.
#[derive(Default)]
pub struct WordIndex {
    /// For each stem or identifier, the positions of the links whose texts have it.
    positions: HashMap<Box<str>, Vec<u32>>,
    /// For each link, the number of distinct words in its text.
    pub sizes: Vec<u32>,
}

impl WordIndex {
    /// Records that the text behind a link has a word. A repeat is detected only if no other link
    /// has added the word in between.
    pub fn add(&mut self, word: &str, position: u32) {
        let size = self.sizes.get_mut(position as usize);
        let Some(size) = size.filter(|_| word.len() <= MAX_WORD_BYTES) else {
            return;
        };
        let positions = self.positions.entry(word.into()).or_default();
        if positions.last() != Some(&position) {
            positions.push(position);
            *size += 1;
        }
    }

    /// Returns the positions of the links whose texts have this term.
    pub fn positions_of(&self, term: &str) -> &[u32] {
        // Sphinx's stemmer is older than ours. It cuts a little more, and ends `key` in an `i`.
        let with_i = term.strip_suffix('y').map(|start| format!("{start}i"));
        let shorter = (1..=2).filter_map(|cut| term.get(..term.len().checked_sub(cut)?));
        let shorter = shorter.filter(|start| start.len() >= 5);
        let mut spellings = [term].into_iter().chain(with_i.as_deref()).chain(shorter);
        spellings
            .find_map(|word| self.positions.get(word))
            .map_or(&[], Vec::as_slice)
    }

    /// Estimates the memory that it takes.
    pub fn bytes(&self) -> usize {
        let entries = self.positions.iter();
        let entries = entries.map(|(word, positions)| 64 + word.len() + 4 * positions.capacity());
        entries.sum::<usize>() + 4 * self.sizes.len()
    }
}
