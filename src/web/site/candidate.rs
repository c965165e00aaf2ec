//! What is known of a page before it is read, and how much that promises.

use url::Url;

use crate::text::query::Found;
use crate::text::weights::Weights;

const MAX_LABELS: usize = 200;
/// Titles on one site are about this near to any question about it.
const CHANCE_NEARNESS: f64 = 0.3;

/// Something that another page calls this one, or a place in it.
#[derive(PartialEq)]
pub struct Label {
    pub found: Found,
    pub words: usize,
    pub fragment: String,
}

impl Label {
    /// A label that says little else counts for more than a sentence.
    pub fn focus(&self) -> f64 {
        let matched = f64::from(self.found.loose.count_ones());
        let share = (matched / self.words.max(1) as f64).min(1.0);
        1.0 - 0.4 * (1.0 - share.sqrt())
    }
}

/// A page that is linked to.
pub struct Candidate {
    pub url: Url,
    /// Its first label, by which it is compared with the query's meaning.
    pub title: String,
    /// Its rank among its translations and versions.
    pub edition: Vec<u16>,
    pub is_taken: bool,
    /// In its path, and in the labels of the page as a whole.
    pub in_names: Found,
    pub in_any: Found,
    pub labels: Vec<Label>,
    /// In the title of a page that links here.
    pub in_referrer: Found,
    /// How many different links lead here.
    pub mentions: u32,
    /// How well its text matches by the site's search index, from 0 to 1.
    pub text_match: f64,
    /// How near its title is to the query's meaning, from 0 to 1.
    pub nearness: Option<f64>,
    pub hub_strength: f64,
    /// Below 1 for a page that is less likely to be wanted, whatever its words.
    pub fit: f64,
}

impl Candidate {
    /// A page of which nothing is known yet but its address.
    pub fn new(url: Url, in_path: Found, fit: f64) -> Self {
        Self {
            url,
            title: String::new(),
            edition: Vec::new(),
            is_taken: false,
            in_names: in_path,
            in_any: in_path,
            labels: Vec::new(),
            in_referrer: Found::default(),
            mentions: 0,
            text_match: 0.0,
            nearness: None,
            hub_strength: 0.0,
            fit,
        }
    }

    /// Keeps a label, if it has a term of the query and says something new.
    pub fn add_label(&mut self, label: Label) {
        self.in_any = self.in_any | label.found;
        if !label.found.is_empty()
            && self.labels.len() < MAX_LABELS
            && !self.labels.contains(&label)
        {
            self.labels.push(label);
        }
    }

    /// How likely the page is to hold the answer.
    pub fn relevance(&self, weights: &Weights) -> f64 {
        let of_label = |label: &Label| weights.share(label.found | self.in_names) * label.focus();
        let best_label = self.labels.iter().map(of_label).fold(0.0, f64::max);
        let popularity = f64::from(self.mentions).ln_1p();
        let relevance = best_label
            + 0.4 * weights.share(self.in_any)
            + 0.4 * weights.share(self.in_names)
            + 0.1 * weights.share(self.in_referrer)
            + self.text_match
            + self
                .nearness
                .map_or(0.0, |near| (near - CHANCE_NEARNESS).max(0.0))
            + 0.04 * popularity;
        relevance * self.fit
    }
}
