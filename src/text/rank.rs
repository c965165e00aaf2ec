//! BM25 over passages, with extra weight for a heading and for words that stand together as in the query.

use super::terms::Query;

const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.5;
const HEADING_WEIGHT: f64 = 2.5;

/// What ranking needs to know of one passage.
pub struct Counts {
    frequency: Vec<f64>,
    /// Whether each term is directly followed by the query's next.
    followed: Vec<bool>,
    length: f64,
}

impl Counts {
    /// `context` is what the passage stands under, such as its page's title.
    pub fn new(query: &Query, context: &str, heading: &str, body: &str) -> Self {
        let (mut frequency, mut followed) = (vec![0.0; query.len()], vec![false; query.len()]);
        for (text, weight) in [(heading, HEADING_WEIGHT), (body, 1.0)] {
            for clause in text.split(['\n', ';']).flat_map(|line| line.split(". ")) {
                let hits = query.hits(clause);
                hits.iter().for_each(|&term| frequency[term] += weight);
                hits.windows(2)
                    .filter(|pair| pair[0] + 1 == pair[1])
                    .for_each(|pair| followed[pair[0]] = true);
            }
        }
        if frequency.iter().any(|&count| count > 0.0) {
            query
                .hits(context)
                .into_iter()
                .for_each(|term| frequency[term] += 0.7);
        }
        // A scrap of text does not win by being short.
        Self {
            frequency,
            followed,
            length: body.len().max(250) as f64,
        }
    }

    pub fn has_terms(&self) -> bool {
        self.frequency.iter().any(|&count| count > 0.0)
    }
}

/// How much a term says when `holding` of `total` texts have it.
pub fn rarity(holding: usize, total: usize) -> f64 {
    (1.0 + (total as f64 - holding as f64 + 0.5) / (holding as f64 + 0.5)).ln()
}

/// A score for each passage, which is 0 if it has none of the terms.
pub fn scores(passages: &[&Counts]) -> Vec<f64> {
    let terms = passages.first().map_or(0, |first| first.frequency.len());
    let holding = |term: usize| {
        passages
            .iter()
            .filter(|passage| passage.frequency[term] > 0.0)
            .count()
    };
    let weights: Vec<f64> = (0..terms)
        .map(|term| rarity(holding(term), passages.len()))
        .collect();
    let usual_length =
        passages.iter().map(|passage| passage.length).sum::<f64>() / passages.len().max(1) as f64;
    let score = |passage: &&Counts| {
        let damping =
            SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * passage.length / usual_length);
        let of_term = |term: usize| {
            let frequency = passage.frequency[term];
            let together = if passage.followed[term] {
                0.2 * (weights[term] + weights[term + 1])
            } else {
                0.0
            };
            weights[term] * frequency * (SATURATION + 1.0) / (frequency + damping) + together
        };
        (0..terms).map(of_term).sum()
    };
    passages.iter().map(score).collect()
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
