//! Holds a site's own search index: which of its links lead to a text that has a word.

use std::collections::HashMap;

/// Nobody searches for a longer word, and it would be copied for each page that has it.
const MAX_WORD_BYTES: usize = 200;

/// Says which of an index's links lead to a text that has a word.
#[derive(Default)]
pub struct WordIndex {
    /// By stem or identifier, the places of the links.
    places: HashMap<Box<str>, Vec<u32>>,
    /// How many different words each of those texts has.
    pub sizes: Vec<u32>,
}

impl WordIndex {
    /// Notes that the text behind a link has a word. Each link's words must come together or once.
    pub fn add(&mut self, word: &str, place: u32) {
        let size = self.sizes.get_mut(place as usize);
        let Some(size) = size.filter(|_| word.len() <= MAX_WORD_BYTES) else {
            return;
        };
        let places = self.places.entry(word.into()).or_default();
        if places.last() != Some(&place) {
            places.push(place);
            *size += 1;
        }
    }

    /// The places of the links whose texts have this term.
    pub fn places_of(&self, term: &str) -> &[u32] {
        // Sphinx's stemmer is older than ours. It cuts a little more, and ends `key` in an `i`.
        let with_i = term.strip_suffix('y').map(|start| format!("{start}i"));
        let shorter = (1..=2).filter_map(|cut| term.get(..term.len().checked_sub(cut)?));
        let shorter = shorter.filter(|start| start.len() >= 5);
        let mut spellings = [term].into_iter().chain(with_i.as_deref()).chain(shorter);
        spellings
            .find_map(|word| self.places.get(word))
            .map_or(&[], Vec::as_slice)
    }

    /// Estimates the memory that it takes.
    pub fn bytes(&self) -> usize {
        let entries = self.places.iter();
        let entries = entries.map(|(word, places)| 64 + word.len() + 4 * places.capacity());
        entries.sum::<usize>() + 4 * self.sizes.len()
    }
}
