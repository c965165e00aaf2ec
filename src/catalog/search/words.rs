//! Ranks tools by BM25 over their names, prose, arguments and server, with a word's synonyms
//! counting for less than the word itself.

use std::collections::{BinaryHeap, HashMap};

use serde_json::Value;

use super::vocabulary;
use crate::text::weights::idf;
use crate::text::{shorten, terms};

const BM25_K1: f32 = 1.6;
const BM25_B: f32 = 0.6;
const NAME_WEIGHT: f32 = 3.0;
const SERVER_WEIGHT: f32 = 1.0;
/// A description's start says what the tool does, and the rest mostly how.
const LEAD_WEIGHT: f32 = 1.5;
const REST_WEIGHT: f32 = 0.5;
const ARGUMENT_WEIGHT: f32 = 0.4;
const SYNONYM_WEIGHT: f32 = 0.6;
const LEAD_BYTES: usize = 200;
const MAX_FIELD_BYTES: usize = 2000;
const MAX_QUERY_TERMS: usize = 64;

/// The searchable text of one tool.
pub struct Card {
    pub name: String,
    title: String,
    server: String,
    description: String,
    argument_names: String,
    /// The arguments' names, descriptions and `enum` values.
    arguments: String,
}

impl Card {
    /// Extracts the text from a tool's definition.
    pub fn of(tool: &Value, server: &str) -> Self {
        let text = |value: &Value| {
            shorten(value.as_str().unwrap_or_default(), MAX_FIELD_BYTES).into_owned()
        };
        let mut argument_names = Vec::new();
        let mut arguments = String::new();
        for (name, schema) in tool["inputSchema"]["properties"]
            .as_object()
            .into_iter()
            .flatten()
        {
            argument_names.push(name.as_str());
            let choices = schema["enum"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str);
            let prose = shorten(
                schema["description"].as_str().unwrap_or_default(),
                LEAD_BYTES,
            );
            arguments.extend(
                [name.as_str(), &prose]
                    .into_iter()
                    .chain(choices)
                    .flat_map(|words| [words, " "]),
            );
        }
        Self {
            name: text(&tool["name"]),
            title: text(tool.get("title").unwrap_or(&tool["annotations"]["title"])),
            server: server.into(),
            description: text(&tool["description"]),
            argument_names: shorten(&argument_names.join(" "), LEAD_BYTES).into(),
            arguments: shorten(&arguments, MAX_FIELD_BYTES).into(),
        }
    }

    /// Returns the text that is embedded for the tool.
    pub fn embedding_text(&self) -> String {
        let as_words = |names: &str| split_camel_case(names).replace(['_', '-'], " ");
        let heading = as_words(&format!("{} {}", self.server, self.name));
        let description = shorten(&self.description, 2 * LEAD_BYTES);
        let arguments = as_words(&self.argument_names);
        let prose = format!("{} {description} {arguments}", self.title);
        format!("{}: {}", heading.trim(), prose.trim())
    }
}

/// Puts a space into `getUser` and `HTMLPage`.
fn split_camel_case(text: &str) -> String {
    let letters: Vec<char> = text.chars().collect();
    let mut split = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let before = index.checked_sub(1).map_or(' ', |before| letters[before]);
        let after = letters.get(index + 1).copied().unwrap_or(' ');
        let ends_capitals = before.is_uppercase() && after.is_lowercase() && after != 's';
        if letter.is_uppercase() && (before.is_lowercase() || ends_capitals) {
            split.push(' ');
        }
        split.push(*letter);
    }
    split
}

/// Calls `each` with every term of a text. A name such as GitHub counts both whole and in its
/// parts.
fn for_each_term(text: &str, mut each: impl FnMut(&str)) {
    terms::for_each(text, &mut each);
    for word in text.split(|letter: char| !letter.is_alphanumeric()) {
        if word.chars().skip(1).any(char::is_uppercase) {
            let parts = split_camel_case(word);
            if parts.len() > word.len() {
                terms::for_each(&parts, &mut each);
            }
        }
    }
}

/// Calls `each` with every two neighbouring words joined, since people write "check out" for
/// `checkout`.
fn for_each_compound(text: &str, mut each: impl FnMut(&str)) {
    let words = text.split(|letter: char| !letter.is_alphanumeric());
    let words: Vec<_> = words.take(MAX_QUERY_TERMS).collect();
    for pair in words.windows(2) {
        terms::for_each(&pair.concat(), &mut each);
    }
}

/// An inverted index of one source's tools.
pub struct WordIndex {
    /// For each term, the position of each tool that has it, and its weighted frequency there.
    postings: HashMap<Box<str>, Vec<(u32, f32)>>,
    lengths: Vec<f32>,
}

impl WordIndex {
    /// Indexes these tools.
    pub fn new(cards: &[Card]) -> Self {
        let mut postings = HashMap::<Box<str>, Vec<(u32, f32)>>::new();
        let mut lengths = Vec::new();
        for (position, card) in (0..).zip(cards) {
            let description = card.description.as_str();
            let lead_end = description.floor_char_boundary(LEAD_BYTES);
            let lead_end = description[lead_end..]
                .find(' ')
                .map_or(description.len(), |gap| lead_end + gap);
            let (lead, rest) = description.split_at(lead_end);
            let mut length = 0.0;
            for (text, weight) in [
                (&*card.name, NAME_WEIGHT),
                (&*card.title, LEAD_WEIGHT),
                (&*card.server, SERVER_WEIGHT),
                (lead, LEAD_WEIGHT),
                (rest, REST_WEIGHT),
                (&*card.arguments, ARGUMENT_WEIGHT),
            ] {
                for_each_term(text, |term| {
                    length += weight;
                    let tools = postings.entry(term.into()).or_default();
                    match tools.last_mut().filter(|(last, _)| *last == position) {
                        Some((_, frequency)) => *frequency += weight,
                        None => tools.push((position, weight)),
                    }
                });
            }
            lengths.push(length);
        }
        Self { postings, lengths }
    }

    fn postings_of(&self, term: &str) -> &[(u32, f32)] {
        self.postings.get(term).map_or(&[], Vec::as_slice)
    }
}

/// Returns a score for each tool of each index, which is 0 if it has no term of the query.
pub fn score_all(indexes: &[&WordIndex], query: &str) -> Vec<Vec<f32>> {
    let lengths = indexes.iter().flat_map(|index| &index.lengths);
    let total = lengths.clone().count();
    let average_length = lengths.sum::<f32>() / total.max(1) as f32;
    let idf_of = |term: &str| {
        let document_frequency = indexes
            .iter()
            .map(|index| index.postings_of(term).len())
            .sum();
        idf(document_frequency, total) as f32
    };
    let mut wanted: Vec<String> = Vec::new();
    for_each_term(query, |term| {
        if wanted.len() < MAX_QUERY_TERMS && wanted.iter().all(|known| known != term) {
            wanted.push(term.into());
        }
    });

    let is_known = |term: &str| {
        indexes
            .iter()
            .any(|index| !index.postings_of(term).is_empty())
    };
    for_each_compound(query, |term| {
        if is_known(term) && wanted.iter().all(|known| known != term) {
            wanted.push(term.into());
        }
    });

    let mut scores: Vec<_> = indexes
        .iter()
        .map(|index| vec![0.0; index.lengths.len()])
        .collect();
    let mut best = Vec::new();
    for term in &wanted {
        // A rare synonym must not outweigh the common word that was asked for.
        let own_idf = idf_of(term);
        let synonyms =
            vocabulary::synonyms(term).filter(|other| wanted.iter().all(|known| known != other));
        let synonyms = synonyms.map(|other| (other, SYNONYM_WEIGHT * idf_of(other).min(own_idf)));
        let alternatives: Vec<_> = synonyms.chain([(term.as_str(), own_idf)]).collect();
        for (index, scores) in indexes.iter().zip(&mut scores) {
            best.clear();
            best.resize(scores.len(), 0.0_f32);
            for (alternative, weight) in &alternatives {
                for &(position, frequency) in index.postings_of(alternative) {
                    let length = index.lengths[position as usize] / average_length;
                    let damping = BM25_K1 * (1.0 - BM25_B + BM25_B * length);
                    let so_far = &mut best[position as usize];
                    *so_far = so_far.max(weight * frequency / (frequency + damping));
                }
            }
            scores
                .iter_mut()
                .zip(&best)
                .for_each(|(score, more)| *score += more);
        }
    }
    scores
}

/// Yields the index and the position of each tool that has a score, best first.
pub fn best_first(scores: &[Vec<f32>]) -> impl Iterator<Item = (usize, usize)> + use<> {
    let mut heap = BinaryHeap::new();
    for (index, scores) in scores.iter().enumerate() {
        let found = scores.iter().enumerate().filter(|(_, score)| **score > 0.0);
        // Positive numbers are in the same order as their bits.
        heap.extend(
            found.map(|(position, score)| (score.to_bits(), std::cmp::Reverse((index, position)))),
        );
    }
    std::iter::from_fn(move || heap.pop().map(|(_, place)| place.0))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_beats_a_synonym_and_that_beats_nothing() {
        let names = ["sendMail", "deleteBranch", "remove_branch", "list_branches"];
        let index = WordIndex::new(&names.map(|name| Card::of(&json!({ "name": name }), "")));
        let ranked = best_first(&score_all(&[&index], "Remove the branch"));
        let ranked: Vec<_> = ranked.map(|(_, position)| names[position]).collect();
        assert_eq!(ranked, ["remove_branch", "deleteBranch", "list_branches"]);
    }
}
