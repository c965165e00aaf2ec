//! Picks a text's most central sentences.
//!
//! A sentence's centrality is the sum of its cosine similarities to all the others. That equals its
//! product with the sum of their vectors, so no pair is ever compared and the work is linear.

use std::collections::{BTreeMap, HashMap};

use tokio_util::sync::CancellationToken;

use super::{sentences, terms};

/// A sentence is a repeat if its similarity to a chosen one is above this.
const REPEAT_SIMILARITY: f64 = 0.8;
/// The score of a sentence that may not be chosen again.
const TAKEN: f64 = -1.0;

/// The weight of each of a sentence's terms, by the term's number.
type Vector = BTreeMap<usize, f64>;

/// Returns up to `count` sentences, in their order in the text. It gives up at `stop`.
pub fn central<'a>(text: &'a str, count: usize, stop: &CancellationToken) -> Vec<&'a str> {
    let sentences = sentences::split(text);
    if sentences.len() <= count {
        return sentences;
    }
    let vectors = tf_idf_vectors(&sentences, stop);
    let mut scores = centralities(&vectors);
    let mut chosen = BTreeMap::new();
    while chosen.len() < count
        && !stop.is_cancelled()
        && let Some(best) = best_remaining(&scores)
    {
        chosen.insert(best, sentences[best]);
        for (index, score) in scores.iter_mut().enumerate() {
            if sentences[index] == sentences[best] {
                *score = TAKEN;
            } else if *score > 0.0 {
                *score *= novelty(&vectors[index], &vectors[best]);
            }
        }
    }
    chosen.into_values().collect()
}

fn centralities(vectors: &[Vector]) -> Vec<f64> {
    let mut totals = vec![0.0; term_count(vectors)];
    for (&term, weight) in vectors.iter().flatten() {
        totals[term] += weight;
    }
    let centrality = |(index, vector): (usize, &Vector)| {
        let shared: f64 = vector
            .iter()
            .map(|(&term, weight)| weight * (totals[term] - weight))
            .sum();
        // Early sentences gain, since writers put the point first. Headings and fragments lose.
        let earliness = 1.0 + 0.3 / (index + 1) as f64;
        let fullness = (vector.len() as f64 / 4.0).min(1.0);
        shared * earliness * fullness
    };
    vectors.iter().enumerate().map(centrality).collect()
}

/// Returns the index of the best sentence that is not taken. Of equal ones, the first wins.
fn best_remaining(scores: &[f64]) -> Option<usize> {
    (0..scores.len())
        .rev()
        .filter(|&index| scores[index] >= 0.0)
        .max_by(|&a, &b| scores[a].total_cmp(&scores[b]))
}

/// The share of its score that a sentence keeps once `chosen` is in the summary.
fn novelty(sentence: &Vector, chosen: &Vector) -> f64 {
    let similarity: f64 = sentence
        .iter()
        .filter_map(|(term, weight)| Some(weight * chosen.get(term)?))
        .sum();
    if similarity > REPEAT_SIMILARITY {
        0.0
    } else {
        1.0 - similarity / 2.0
    }
}

/// Joins sentences as a paragraph. One with no closing mark, such as a heading, ends its line.
pub fn join(sentences: &[&str]) -> String {
    let gap = |sentence: &str| match sentence.chars().next_back() {
        Some('。' | '！' | '？' | '」' | '』') => "",
        Some(last) if last.is_alphanumeric() => "\n",
        _ => " ",
    };
    sentences
        .iter()
        .flat_map(|sentence| [sentence, gap(sentence)])
        .collect::<String>()
        .trim_end()
        .to_owned()
}

/// Returns a TF-IDF vector of length 1 for each sentence.
fn tf_idf_vectors(sentences: &[&str], stop: &CancellationToken) -> Vec<Vector> {
    let mut vectors = term_frequencies(sentences, stop);
    let mut document_frequency = vec![0.0; term_count(&vectors)];
    for (&term, _) in vectors.iter().flatten() {
        document_frequency[term] += 1.0;
    }
    for vector in &mut vectors {
        for (&term, weight) in vector.iter_mut() {
            *weight =
                weight.sqrt() * (1.0 + sentences.len() as f64 / document_frequency[term]).ln();
        }
        let squares: f64 = vector.values().map(|weight| weight * weight).sum();
        let length = squares.sqrt();
        vector.values_mut().for_each(|weight| *weight /= length);
    }
    vectors
}

/// Counts each sentence's terms, which are numbered from 0 as they first appear.
fn term_frequencies(sentences: &[&str], stop: &CancellationToken) -> Vec<Vector> {
    let mut numbers: HashMap<String, usize> = HashMap::new();
    let mut vectors = Vec::new();
    for sentence in sentences.iter().take_while(|_| !stop.is_cancelled()) {
        let mut vector = Vector::new();
        terms::for_each(sentence, |term| {
            let next = numbers.len();
            let number = *numbers.entry(term.into()).or_insert(next);
            *vector.entry(number).or_default() += 1.0;
        });
        vectors.push(vector);
    }
    vectors
}

fn term_count(vectors: &[Vector]) -> usize {
    let highest = vectors.iter().flat_map(Vector::keys).max();
    highest.map_or(0, |term| term + 1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_summary_is_a_subsequence_of_the_sentences(
            text in "((Cats|Dogs|The) (eat|run|fish| ){0,4}\\. ){1,12}",
            count in 1..5_usize,
        ) {
            let summary = central(&text, count, &CancellationToken::new());
            let mut all = sentences::split(&text).into_iter();
            prop_assert!((1..=count).contains(&summary.len()));
            prop_assert!(summary.iter().all(|sentence| all.any(|other| other == *sentence)));
        }
    }
}
