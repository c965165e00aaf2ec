//! Ranks passages by BM25, with extra weight for a heading and for words that stand together as in
//! the query.

use super::terms::Query;

const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.5;
const HEADING_WEIGHT: f64 = 2.5;
const CONTEXT_WEIGHT: f64 = 0.7;
/// A shorter passage counts as this long, so that a scrap of text does not win by being short.
const MIN_LENGTH: usize = 250;

/// What ranking needs to know of one passage.
pub struct Counts {
    frequency: Vec<f64>,
    /// Whether each term is directly followed by the query's next.
    followed: Vec<bool>,
    length: f64,
}

impl Counts {
    /// Counts the query's terms in a passage. `context` is what the passage stands under, such as
    /// its page's title.
    pub fn new(query: &Query, context: &str, heading: &str, body: &str) -> Self {
        let mut counts = Self {
            frequency: vec![0.0; query.len()],
            followed: vec![false; query.len()],
            length: body.len().max(MIN_LENGTH) as f64,
        };
        counts.add(query, heading, HEADING_WEIGHT);
        counts.add(query, body, 1.0);
        if counts.has_terms() {
            for term in query.hits(context) {
                counts.frequency[term] += CONTEXT_WEIGHT;
            }
        }
        counts
    }

    fn add(&mut self, query: &Query, text: &str, weight: f64) {
        for clause in text.split(['\n', ';']).flat_map(|line| line.split(". ")) {
            let hits = query.hits(clause);
            for &term in &hits {
                self.frequency[term] += weight;
            }
            for pair in hits.windows(2).filter(|pair| pair[0] + 1 == pair[1]) {
                self.followed[pair[0]] = true;
            }
        }
    }

    /// Whether the passage has any term of the query.
    pub fn has_terms(&self) -> bool {
        self.frequency.iter().any(|&count| count > 0.0)
    }

    fn score(&self, weights: &[f64], usual_length: f64) -> f64 {
        let damping =
            SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * self.length / usual_length);
        let term_score = |term: usize| {
            let frequency = self.frequency[term];
            let together = if self.followed[term] {
                0.2 * (weights[term] + weights[term + 1])
            } else {
                0.0
            };
            weights[term] * frequency * (SATURATION + 1.0) / (frequency + damping) + together
        };
        (0..weights.len()).map(term_score).sum()
    }
}

/// Returns how much a term says when `holding` of `total` texts have it.
pub fn rarity(holding: usize, total: usize) -> f64 {
    (1.0 + (total as f64 - holding as f64 + 0.5) / (holding as f64 + 0.5)).ln()
}

/// Returns a score for each passage, which is 0 if it has none of the terms.
pub fn scores(passages: &[&Counts]) -> Vec<f64> {
    let term_count = passages.first().map_or(0, |first| first.frequency.len());
    let weight = |term: usize| {
        let holding = passages
            .iter()
            .filter(|passage| passage.frequency[term] > 0.0);
        rarity(holding.count(), passages.len())
    };
    let weights: Vec<f64> = (0..term_count).map(weight).collect();
    let total_length: f64 = passages.iter().map(|passage| passage.length).sum();
    let usual_length = total_length / passages.len().max(1) as f64;
    passages
        .iter()
        .map(|passage| passage.score(&weights, usual_length))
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
        let counts = texts.map(|(heading, body)| Counts::new(&query, "", heading, body));
        let scores = scores(&counts.iter().collect::<Vec<_>>());
        assert!(
            scores.is_sorted_by(|a, b| a > b) && scores[4] == 0.0,
            "{scores:?}"
        );
    }
}
