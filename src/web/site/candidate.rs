//! Estimates a page's relevance before it is read, from the links that lead to it.

use url::Url;

use crate::text::query::TermMatches;
use crate::text::weights::Weights;

const MAX_LABELS: usize = 200;
/// Any title on a site is about this similar to any question about the site.
const BASELINE_SIMILARITY: f64 = 0.3;

/// The text of a link to a page, or to a fragment of it.
#[derive(PartialEq)]
pub struct Label {
    pub found: TermMatches,
    pub words: usize,
    pub fragment: String,
}

impl Label {
    /// Returns a factor from 0.6 to 1, which is highest if the label has only the query's words.
    pub fn focus(&self) -> f64 {
        let matched = f64::from(self.found.loose.count_ones());
        let share = (matched / self.words.max(1) as f64).min(1.0);
        1.0 - 0.4 * (1.0 - share.sqrt())
    }
}

/// A page that is linked to.
pub struct Candidate {
    pub url: Url,
    /// The first label of a link to the page. Its embedding is compared with the query's.
    pub title: String,
    /// Its rank among its translations and versions.
    pub edition: Vec<u16>,
    pub is_taken: bool,
    /// The terms in the page's path, and in the labels of links that have no fragment.
    pub in_names: TermMatches,
    /// The terms in the page's path, and in any label.
    pub in_any: TermMatches,
    pub labels: Vec<Label>,
    /// The terms in the titles of the pages that link here.
    pub in_referrer: TermMatches,
    /// How many different links lead here.
    pub mentions: u32,
    /// How well its text matches by the site's search index, from 0 to 1.
    pub text_match: f64,
    /// The similarity of its title's embedding to the query's, from 0 to 1.
    pub similarity: Option<f64>,
    pub hub_strength: f64,
    /// A factor that is below 1 for a page that is seldom wanted, such as a changelog.
    pub prior: f64,
}

impl Candidate {
    /// Makes a candidate of which only the address is known.
    pub fn new(url: Url, in_path: TermMatches, prior: f64) -> Self {
        Self {
            url,
            title: String::new(),
            edition: Vec::new(),
            is_taken: false,
            in_names: in_path,
            in_any: in_path,
            labels: Vec::new(),
            in_referrer: TermMatches::default(),
            mentions: 0,
            text_match: 0.0,
            similarity: None,
            hub_strength: 0.0,
            prior,
        }
    }

    /// Keeps a label, if it has a term of the query and is not a repeat.
    pub fn add_label(&mut self, label: Label) {
        self.in_any = self.in_any | label.found;
        if !label.found.is_empty()
            && self.labels.len() < MAX_LABELS
            && !self.labels.contains(&label)
        {
            self.labels.push(label);
        }
    }

    /// Estimates how likely the page is to hold the answer.
    pub fn relevance(&self, weights: &Weights) -> f64 {
        let of_label = |label: &Label| weights.share(label.found | self.in_names) * label.focus();
        let best_label = self.labels.iter().map(of_label).fold(0.0, f64::max);
        let popularity = f64::from(self.mentions).ln_1p();
        let relevance = best_label
            + 0.4 * weights.share(self.in_any)
            + 0.4 * weights.share(self.in_names)
            + 0.1 * weights.share(self.in_referrer)
            + self.text_match
            + self.similarity.map_or(0.0, |similarity| {
                (similarity - BASELINE_SIMILARITY).max(0.0)
            })
            + 0.04 * popularity;
        relevance * self.prior
    }
}
