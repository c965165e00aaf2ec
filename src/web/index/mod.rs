//! Reads the files in which sites list their own pages: sitemaps, and their generators' search
//! indexes.

mod sections;
mod sitemap;
mod sphinx;

use std::collections::HashMap;

use url::Url;

use super::page::Page;

/// Nobody searches for a longer word, and it would be copied for each page that has it.
const MAX_WORD_BYTES: usize = 200;

/// Reads a file by its name. It is `None` for any other file, and for one that cannot be
/// understood.
pub fn read(url: &Url, body: &[u8]) -> Option<Page> {
    // A script holds its index as one JSON object.
    let json = || {
        let start = body.iter().position(|byte| *byte == b'{')?;
        body.get(start..=body.iter().rposition(|byte| *byte == b'}')?)
    };
    match url.path().rsplit('/').next()? {
        "searchindex.js" => sphinx::read(url, json()?),
        "search_index.json" => sections::read(url, &url.join("..").ok()?, json()?),
        "search_index.js" => sections::read(url, url, json()?),
        name if name.ends_with(".xml") => Some(sitemap::read(url, &String::from_utf8_lossy(body))),
        _ => None,
    }
}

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
    fn add(&mut self, word: &str, place: u32) {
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
