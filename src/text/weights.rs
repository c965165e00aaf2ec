//! Weighs a query's terms by their inverse document frequency (IDF).

use super::query::{Query, TermMatches};

/// The weight of each term.
pub struct Weights {
    by_term: Vec<f64>,
    total: f64,
}

impl Weights {
    /// Weighs the terms among this many `texts`. `document_frequency` says how many have a term.
    pub fn new(query: &Query, texts: usize, document_frequency: impl Fn(usize) -> usize) -> Self {
        let weight = |term| query.emphasis(term) * idf(document_frequency(term), texts);
        let by_term: Vec<f64> = (0..query.len()).map(weight).collect();
        Self {
            total: by_term.iter().sum(),
            by_term,
        }
    }

    /// Returns one term's weight.
    pub fn of(&self, term: usize) -> f64 {
        self.by_term[term]
    }

    /// Returns the score of a text that has each term with this strength.
    pub fn score(&self, strength: impl Fn(usize) -> f64) -> f64 {
        let terms = 0..self.by_term.len();
        terms.map(|term| self.of(term) * strength(term)).sum()
    }

    /// Returns the part of the query that these terms make up, from 0 to 1.
    pub fn share(&self, found: TermMatches) -> f64 {
        self.score(|term| found.strength(term)) / self.total
    }
}

/// Returns BM25's inverse document frequency of a term that some of `total` texts have.
pub fn idf(document_frequency: usize, total: usize) -> f64 {
    let with_term = document_frequency as f64;
    let without_term = total as f64 - with_term;
    (1.0 + (without_term + 0.5) / (with_term + 0.5)).ln()
}
