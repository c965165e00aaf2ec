//! Picks a text's most central sentences.
//!
//! A sentence's centrality is the sum of its cosine similarities to all the others. That equals its product with the
//! sum of their vectors, so no pair is ever compared and the work is linear.

use std::collections::{BTreeMap, HashMap};

use super::{sentences, terms};

/// A sentence this like one already chosen is a repeat.
const SAME: f64 = 0.8;

type Vector = BTreeMap<usize, f64>;

/// Up to `count` sentences, in their order in the text.
pub fn central(text: &str, count: usize) -> Vec<&str> {
    let sentences = sentences::split(text);
    if sentences.len() <= count {
        return sentences;
    }
    let (vectors, terms) = vectors(&sentences);
    let mut whole = vec![0.0; terms];
    vectors
        .iter()
        .flatten()
        .for_each(|(&term, weight)| whole[term] += weight);
    let centrality = |(index, vector): (usize, &Vector)| {
        let shared: f64 = vector
            .iter()
            .map(|(&term, weight)| weight * (whole[term] - weight))
            .sum();
        // Writers put the point first, and a heading or a scrap is no summary.
        shared * (1.0 + 0.3 / (index + 1) as f64) * (vector.len() as f64 / 4.0).min(1.0)
    };
    let mut scores: Vec<f64> = vectors.iter().enumerate().map(centrality).collect();

    let mut chosen = BTreeMap::new();
    while chosen.len() < count {
        let open = (0..sentences.len())
            .rev()
            .filter(|&index| scores[index] >= 0.0);
        let Some(best) = open.max_by(|&a, &b| scores[a].total_cmp(&scores[b])) else {
            break;
        };
        chosen.insert(best, sentences[best]);
        for (index, vector) in vectors.iter().enumerate() {
            let likeness: f64 = vector
                .iter()
                .filter_map(|(term, weight)| Some(weight * vectors[best].get(term)?))
                .sum();
            if sentences[index] == sentences[best] {
                scores[index] = -1.0;
            } else if scores[index] > 0.0 {
                scores[index] *= if likeness > SAME {
                    0.0
                } else {
                    1.0 - likeness / 2.0
                };
            }
        }
    }
    chosen.into_values().collect()
}

/// Sentences as a paragraph. One with no closing mark, such as a heading, ends its line.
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

/// A TF-IDF vector of length 1 for each sentence, and the number of distinct terms.
fn vectors(sentences: &[&str]) -> (Vec<Vector>, usize) {
    let mut ids: HashMap<String, usize> = HashMap::new();
    let count = |sentence: &&str| {
        let mut vector = Vector::new();
        terms::for_each(sentence, |term| {
            let next = ids.len();
            *vector
                .entry(*ids.entry(term.into()).or_insert(next))
                .or_default() += 1.0;
        });
        vector
    };
    let mut vectors: Vec<Vector> = sentences.iter().map(count).collect();
    let mut holding = vec![0.0; ids.len()];
    vectors
        .iter()
        .flatten()
        .for_each(|(&term, _)| holding[term] += 1.0);
    for vector in &mut vectors {
        vector.iter_mut().for_each(|(&term, weight)| {
            *weight = weight.sqrt() * (1.0 + sentences.len() as f64 / holding[term]).ln()
        });
        let length = vector
            .values()
            .map(|weight| weight * weight)
            .sum::<f64>()
            .sqrt();
        vector.values_mut().for_each(|weight| *weight /= length);
    }
    (vectors, ids.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_summary_is_a_subsequence_of_the_sentences(text in "((Cats|Dogs|The) (eat|run|fish| ){0,4}\\. ){1,12}", count in 1..5_usize) {
            let (summary, mut all) = (central(&text, count), sentences::split(&text).into_iter());
            prop_assert!((1..=count).contains(&summary.len()));
            prop_assert!(summary.iter().all(|sentence| all.any(|other| other == *sentence)));
        }
    }
}
