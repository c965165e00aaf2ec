//! Ranks passages by BM25, with extra weight for a heading and for words that stand together as in
//! the query.

use super::query::{Query, TermMatches, TermSet};
use super::weights::Weights;

/// A shorter passage counts as this long, so that a scrap of text does not win by being short.
const MIN_LENGTH: usize = 130;
/// A term in a passage's heading counts as this many in its text.
const HEADING_WEIGHT: f64 = 1.3;
/// A term in the page's title or in an outer heading counts as this many in the text.
const CONTEXT_WEIGHT: f64 = 1.1;
/// Two terms that are adjacent as in the query gain this share of their weights.
const PAIR_WEIGHT: f64 = 0.13;
/// BM25's `k1`: the larger, the longer repeats of a term go on counting.
const BM25_K1: f64 = 2.5;
/// BM25's `b`: how much a passage's length counts against it.
const BM25_B: f64 = 0.55;

/// The term frequencies and the length of one passage.
pub struct TermCounts {
    frequency: Vec<f64>,
    /// Whether each term is directly followed by the query's next.
    followed: Vec<bool>,
    length: f64,
}

impl TermCounts {
    /// Counts the query's terms in a passage. `context` has the terms of the page's title and of
    /// the outer headings.
    pub fn new(query: &Query, context: TermMatches, heading: &str, body: &str) -> Self {
        let mut counts = Self {
            frequency: vec![0.0; query.len()],
            followed: vec![false; query.len()],
            length: body.len().max(MIN_LENGTH) as f64,
        };
        let in_heading = query.find(heading);
        counts.add(query, body);
        for (term, frequency) in counts.frequency.iter_mut().enumerate() {
            *frequency += HEADING_WEIGHT * in_heading.strength(term);
        }
        if counts.has_terms() {
            for (term, frequency) in counts.frequency.iter_mut().enumerate() {
                *frequency += CONTEXT_WEIGHT * context.strength(term);
            }
        }
        counts
    }

    fn add(&mut self, query: &Query, text: &str) {
        for clause in text.split(['\n', ';']).flat_map(|line| line.split(". ")) {
            let hits = query.hits(clause);
            for &term in &hits {
                self.frequency[term] += 1.0;
            }
            for pair in hits.windows(2).filter(|pair| pair[0] + 1 == pair[1]) {
                self.followed[pair[0]] = true;
            }
        }
        for term in query.identifier_hits(text) {
            self.frequency[term] += 1.0;
        }
    }

    /// Whether the passage has any term of the query.
    pub fn has_terms(&self) -> bool {
        self.frequency.iter().any(|&count| count > 0.0)
    }

    /// Returns the terms that the passage has whole, or else in part.
    pub fn found(&self) -> TermMatches {
        let mut found = TermMatches::default();
        for (term, &frequency) in self.frequency.iter().enumerate() {
            found.exact |= TermSet::from(frequency >= 1.0) << term;
            found.loose |= TermSet::from(frequency > 0.0) << term;
        }
        found
    }

    fn score(&self, weights: &Weights, average_length: f64) -> f64 {
        let damping = BM25_K1 * (1.0 - BM25_B + BM25_B * self.length / average_length);
        let strength = |term: usize| {
            let frequency = self.frequency[term];
            frequency * (BM25_K1 + 1.0) / (frequency + damping)
        };
        let pairs = (0..self.followed.len()).filter(|&term| self.followed[term]);
        let together = pairs.map(|term| weights.of(term) + weights.of(term + 1));
        weights.score(strength) + PAIR_WEIGHT * together.sum::<f64>()
    }
}

/// Weighs the query's terms by how few of these passages have them.
pub fn weights(query: &Query, passages: &[&TermCounts]) -> Weights {
    Weights::new(query, passages.len(), |term| {
        let has_term = |passage: &&&TermCounts| passage.frequency[term] >= 1.0;
        passages.iter().filter(has_term).count()
    })
}

/// Returns a score for each passage, which is 0 if it has none of the terms.
pub fn scores(weights: &Weights, passages: &[&TermCounts]) -> Vec<f64> {
    let total_length: f64 = passages.iter().map(|passage| passage.length).sum();
    let average_length = total_length / passages.len().max(1) as f64;
    passages
        .iter()
        .map(|passage| passage.score(weights, average_length))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rare_terms_and_headings_count_for_more() {
        let query = Query::new("server timeout");
        let texts = [
            ("Timeout", "server"),
            ("", "timeout server"),
            ("", "server server"),
            ("", "server"),
            ("", "cats"),
        ];
        let counts = texts
            .map(|(heading, body)| TermCounts::new(&query, TermMatches::default(), heading, body));
        let counts = counts.each_ref();
        let scores = scores(&weights(&query, &counts), &counts);
        assert!(
            scores.is_sorted_by(|a, b| a > b) && scores[4] == 0.0,
            "{scores:?}"
        );
    }
}
