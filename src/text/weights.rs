//! Weighs a query's terms by their inverse document frequency (IDF).

use super::query::{Query, TermMatches};

/// A synonym counts for at most this part of the word that was asked.
const SYNONYM_SHARE: f64 = 0.6;

/// The weight of each term. A word and its synonyms count once together, as the best of them.
pub struct Weights {
    by_term: Vec<f64>,
    /// Each word or identifier that was asked, followed by its synonyms.
    groups: Vec<Vec<usize>>,
    total: f64,
}

impl Weights {
    /// Weighs the terms among this many `texts`. `document_frequency` says how many have a term.
    pub fn new(query: &Query, texts: usize, document_frequency: impl Fn(usize) -> usize) -> Self {
        let mut by_term = Vec::new();
        let mut groups = vec![Vec::new(); query.len()];
        for term in 0..query.len() {
            let asked = query.asked_for(term);
            let own = query.emphasis(term) * idf(document_frequency(term), texts);
            by_term.push(match query.is_synonym(term) {
                true => SYNONYM_SHARE * own.min(by_term[asked]),
                false => own,
            });
            groups[asked].push(term);
        }
        groups.retain(|group| !group.is_empty());
        Self {
            total: groups.iter().map(|group| by_term[group[0]]).sum(),
            by_term,
            groups,
        }
    }

    /// Returns one term's weight.
    pub fn of(&self, term: usize) -> f64 {
        self.by_term[term]
    }

    /// Returns the score of a text that has each term with this strength.
    pub fn score(&self, strength: impl Fn(usize) -> f64) -> f64 {
        let best_of = |group: &Vec<usize>| {
            let scores = group.iter().map(|&term| self.of(term) * strength(term));
            scores.fold(0.0, f64::max)
        };
        self.groups.iter().map(best_of).sum()
    }

    /// Returns the part of the query that these terms make up, from 0 to 1.
    pub fn share(&self, found: TermMatches) -> f64 {
        self.score(|term| found.strength(term)) / self.total
    }
}

/// Returns BM25's inverse document frequency of a term that some of `total` texts have.
pub fn idf(document_frequency: usize, total: usize) -> f64 {
    (1.0 + (total as f64 - document_frequency as f64 + 0.5) / (document_frequency as f64 + 0.5))
        .ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_synonym_counts_for_less_than_its_word_and_adds_nothing_to_it() {
        let query = Query::new("folder");
        // The synonyms are far rarer here than the word itself.
        let weights = Weights::new(&query, 100, |term| if term == 0 { 50 } else { 1 });
        let share = |text| weights.share(query.find(text));
        assert_eq!(share("folder"), 1.0);
        assert_eq!(share("folder, directory or dir"), 1.0);
        assert!((share("directory or dir") - SYNONYM_SHARE).abs() < 1e-9);
        assert_eq!(share("cats"), 0.0);
    }
}
