//! Keeps the pages that could be read next, and picks the most relevant.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use url::Url;

use super::candidate::{Candidate, Label};
use super::editions::Edition;
use super::hubs;
use super::scope::{Scope, is_page, page_key};
use crate::text::query::{Query, TermMatches};
use crate::text::weights::Weights;
use crate::web::page::{Link, Page, without_fragment};

const MAX_CANDIDATES: usize = 20_000;
/// Each hub page that is read multiplies the bonus of the next one by this.
const HUB_DECAY: f64 = 0.75;

/// The crawl frontier: every page that one search has found a link to.
pub struct Frontier {
    query: Arc<Query>,
    /// The starting URL, and where it redirected to.
    starts: Vec<Url>,
    scope: Scope,
    edition: Edition,
    /// Of two equal pages, the one that was found first wins.
    candidates: Vec<Candidate>,
    /// Each candidate's position, by the `page_key` of any of its URLs. A URL that is not wanted
    /// has `None`.
    positions: HashMap<String, Option<usize>>,
    /// Each candidate's position, by its path without language and version.
    editions: HashMap<String, usize>,
    /// The URL, label and context length of each link so far. A menu repeats its links on every
    /// page, and they count once.
    seen: HashSet<(String, String, usize)>,
    /// The maps that links have named, and that are still to be read.
    pub maps: VecDeque<Url>,
    hubs_taken: i32,
}

impl Frontier {
    /// Starts with no candidates.
    pub fn new(start: &Url, scope: Scope, query: Arc<Query>) -> Self {
        Self {
            starts: vec![start.clone()],
            scope,
            edition: Edition::new(start.path(), &query.text),
            candidates: Vec::new(),
            positions: HashMap::new(),
            editions: HashMap::new(),
            seen: HashSet::new(),
            maps: VecDeque::new(),
            hubs_taken: 0,
            query,
        }
    }

    /// Notes where the starting URL has led.
    pub fn add_start(&mut self, url: &Url) {
        self.starts.push(url.clone());
        self.edition = Edition::new(url.path(), &self.query.text);
    }

    /// Keeps `take` from returning this page.
    pub fn mark_taken(&mut self, url: &Url) {
        if let Some(position) = self.position_of(url.as_str()) {
            self.candidates[position].is_taken = true;
        }
    }

    /// Whether a URL is on the site, and in the edition, that is searched.
    pub fn is_on_site(&self, url: &Url) -> bool {
        self.is_within(Scope::Site, url) && !self.edition.excludes(&url.path().to_lowercase())
    }

    fn is_within(&self, scope: Scope, url: &Url) -> bool {
        self.starts.iter().any(|start| scope.contains(start, url))
    }

    /// Adds the links of a page or a map.
    pub fn add(&mut self, page: &Page) {
        let in_referrer = self.query.find(&page.title);
        let positions: Vec<_> = page
            .links
            .iter()
            .map(|link| self.add_link(link, in_referrer))
            .collect();
        for (position, score) in positions.into_iter().zip(self.text_matches(page)) {
            if let Some(candidate) = position.map(|position| &mut self.candidates[position]) {
                candidate.text_match = candidate.text_match.max(score);
            }
        }
    }

    /// Scores the text behind each link of a site's search index. The best gets 1.
    fn text_matches(&self, index: &Page) -> Vec<f64> {
        let sizes = &index.words.sizes;
        let average_size = sizes.iter().copied().map(f64::from).sum::<f64>() / sizes.len() as f64;
        let positions = self
            .query
            .terms()
            .map(|term| index.words.positions_of(term));
        let positions: Vec<_> = positions.collect();
        let document_frequency = |term: usize| positions[term].len().min(sizes.len());
        let weights = Weights::new(&self.query, sizes.len(), document_frequency);
        let mut found = vec![TermMatches::default(); sizes.len()];
        for (term, positions) in positions.iter().enumerate() {
            for position in *positions {
                found[*position as usize].exact |= 1 << term;
            }
        }
        // A long text has most words by chance.
        let score = |(found, size): (TermMatches, &u32)| {
            weights.share(found) / (1.0 + 0.1 * f64::from(*size) / average_size)
        };
        let scores: Vec<_> = found.into_iter().zip(sizes).map(score).collect();
        let best = scores.iter().copied().fold(f64::EPSILON, f64::max);
        scores
            .iter()
            .map(|score| (score / best).powf(1.5))
            .collect()
    }

    fn add_link(&mut self, link: &Link, in_referrer: TermMatches) -> Option<usize> {
        let (address, fragment) = link.url.split_once('#').unwrap_or((&link.url, ""));
        let is_map =
            hubs::is_nested_map(address) || (fragment.is_empty() && hubs::names_a_map(&link.text));
        let identity = (link.url.clone(), link.text.clone(), link.about.len());
        let is_new = self.seen.insert(identity);
        if is_map
            && is_new
            && let Ok(url) = address.parse()
            && self.is_on_site(&url)
        {
            self.maps.push_back(url);
        }
        let position = self
            .position_of(address)
            .filter(|_| !hubs::is_nested_map(address))?;
        let candidate = &mut self.candidates[position];
        candidate.in_referrer = candidate.in_referrer | in_referrer;
        if !is_new {
            return Some(position);
        }
        candidate.mentions += 1;
        let in_fragment = self.query.find(fragment);
        for text in [&*link.text].into_iter().chain(link.about.lines()) {
            candidate.add_label(Label {
                found: self.query.find(text) | in_fragment,
                words: text.split([' ', '_', '.']).count(),
                fragment: fragment.into(),
            });
        }
        if fragment.is_empty() {
            candidate.in_names = candidate.in_names | self.query.find(&link.text);
            if link.text.split(' ').count() <= 4 {
                candidate.hub_strength = candidate.hub_strength.max(hubs::strength(&link.text));
            }
        }
        if candidate.title.is_empty() {
            candidate.title = format!(
                "{} {}",
                link.text,
                link.about.lines().next().unwrap_or_default()
            );
        }
        Some(position)
    }

    /// Returns the position of a URL's candidate. A new URL gets one, if it is wanted.
    fn position_of(&mut self, address: &str) -> Option<usize> {
        let address = without_fragment(address);
        if let Some(known) = self.positions.get(page_key(address)) {
            return *known;
        }
        if self.positions.len() >= 2 * MAX_CANDIDATES {
            return None;
        }
        let position = self.add_candidate(address);
        self.positions.insert(page_key(address).into(), position);
        position
    }

    fn add_candidate(&mut self, address: &str) -> Option<usize> {
        let url: Url = address.parse().ok()?;
        let path = percent_decode_str(url.path())
            .decode_utf8_lossy()
            .to_lowercase();
        let is_wanted = is_page(&path) && self.is_on_site(&url) && self.is_within(self.scope, &url);
        if !is_wanted || self.candidates.len() >= MAX_CANDIDATES {
            return None;
        }
        let (common, edition) = self.edition.split(&path);
        let common = format!("{}?{}", page_key(&common), url.query().unwrap_or_default());
        if let Some(&position) = self.editions.get(&common) {
            let other_edition = &mut self.candidates[position];
            if edition < other_edition.edition {
                other_edition.url = url;
                other_edition.edition = edition;
            }
            return Some(position);
        }
        // The part of the path that all pages share says nothing of this one.
        let start_folder = super::scope::folder(self.starts.last()?);
        let own_path = path.strip_prefix(&start_folder).unwrap_or(&path);
        let in_path = self.query.find(page_key(own_path));
        let prior = self.prior(&url, &path);
        self.editions.insert(common, self.candidates.len());
        self.candidates.push(Candidate {
            edition,
            hub_strength: hubs::strength(page_key(&path).rsplit('/').next().unwrap_or_default()),
            ..Candidate::new(url, in_path, prior)
        });
        Some(self.candidates.len() - 1)
    }

    fn prior(&self, url: &Url, path: &str) -> f64 {
        let mut prior = 1.0;
        if !self.is_within(Scope::Folder, url) {
            prior *= 0.6;
        }
        let is_asked = |word| self.query.find(word).exact != 0;
        if hubs::low_value_segment(path).is_some_and(|word| !is_asked(word)) {
            prior *= 0.4;
        }
        if url.query().is_some() {
            prior *= 0.8;
        }
        prior
    }

    /// Returns up to `count` of the most promising pages, which are not offered again.
    pub fn take(&mut self, count: usize) -> Vec<Url> {
        let mut open = self.open_by_relevance();
        let mut taken = Vec::new();
        while taken.len() < count {
            // Hubs are worth most at first, while few links are known.
            let hub_weight = HUB_DECAY.powi(self.hubs_taken);
            let priority = |(position, relevance): &(usize, f64)| {
                let page = &self.candidates[*position];
                relevance + hub_weight * page.hub_strength * page.prior
            };
            let best =
                (0..open.len()).min_by(|a, b| priority(&open[*b]).total_cmp(&priority(&open[*a])));
            let Some(best) = best else { break };
            let page = &mut self.candidates[open.remove(best).0];
            page.is_taken = true;
            self.hubs_taken += i32::from(page.hub_strength > 0.0);
            taken.push(page.url.clone());
        }
        taken
    }

    /// Returns the position and relevance of each page that has not been taken, best first.
    fn open_by_relevance(&self) -> Vec<(usize, f64)> {
        let weights = self.term_weights();
        let open = self
            .candidates
            .iter()
            .enumerate()
            .filter(|(_, page)| !page.is_taken);
        let mut open: Vec<_> = open
            .map(|(position, page)| (position, page.relevance(&weights)))
            .collect();
        open.sort_by(|a, b| b.1.total_cmp(&a.1));
        open
    }

    /// Returns the most relevant pages that have no embedding similarity yet.
    pub fn without_similarity(&mut self, count: usize) -> Vec<&mut Candidate> {
        let open = self
            .open_by_relevance()
            .into_iter()
            .map(|(position, _)| position);
        let open = open.filter(|position| self.candidates[*position].similarity.is_none());
        let wanted: HashSet<_> = open.take(count).collect();
        let all = self.candidates.iter_mut().enumerate();
        all.filter_map(|(position, page)| wanted.contains(&position).then_some(page))
            .collect()
    }

    /// Returns the candidate of a URL.
    pub fn candidate(&self, url: &Url) -> Option<&Candidate> {
        Some(&self.candidates[(*self.positions.get(page_key(url.as_str()))?)?])
    }

    /// Weighs each term by how few candidates have it in their paths and labels.
    pub fn term_weights(&self) -> Weights {
        Weights::new(&self.query, self.candidates.len(), |term| {
            let has_term = |page: &&Candidate| page.in_any.exact >> term & 1 == 1;
            self.candidates.iter().filter(has_term).count()
        })
    }
}
