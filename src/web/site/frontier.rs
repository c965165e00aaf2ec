//! Keeps the pages that could be read next, and picks those that promise most.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use url::Url;

use super::candidate::{Candidate, Label};
use super::editions::Edition;
use super::hubs;
use super::scope::{Scope, is_page, key};
use crate::text::query::{Found, Query};
use crate::text::weights::Weights;
use crate::web::page::{Link, Page, without_fragment};

const MAX_CANDIDATES: usize = 20_000;
/// Each index or table of contents that is read leaves the next this part of its worth.
const HUB_DECAY: f64 = 0.75;

/// The pages of one search that are known.
pub struct Frontier {
    query: Arc<Query>,
    /// The starting URL, and where it redirected to.
    starts: Vec<Url>,
    scope: Scope,
    edition: Edition,
    /// Of two equal pages, the one that was found first wins.
    candidates: Vec<Candidate>,
    /// Each candidate's place, by the key of any of its URLs. `None` is for a URL that is not
    /// wanted.
    places: HashMap<String, Option<usize>>,
    /// The same, by what its editions have in common.
    editions: HashMap<String, usize>,
    /// The links that have been taken in, since a menu repeats them on every page.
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
            places: HashMap::new(),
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

    /// Keeps a page from being offered.
    pub fn mark_taken(&mut self, url: &Url) {
        if let Some(place) = self.place_of(url.as_str()) {
            self.candidates[place].is_taken = true;
        }
    }

    /// Whether a URL is on the site, and in the edition, that is searched.
    pub fn is_on_site(&self, url: &Url) -> bool {
        self.is_within(Scope::Site, url) && !self.edition.excludes(&url.path().to_lowercase())
    }

    fn is_within(&self, scope: Scope, url: &Url) -> bool {
        self.starts.iter().any(|start| scope.holds(start, url))
    }

    /// Takes in the links of a page or a map.
    pub fn add(&mut self, page: &Page) {
        let in_referrer = self.query.find(&page.title);
        let places: Vec<_> = page
            .links
            .iter()
            .map(|link| self.add_link(link, in_referrer))
            .collect();
        for (place, score) in places.into_iter().zip(self.text_matches(page)) {
            if let Some(candidate) = place.map(|place| &mut self.candidates[place]) {
                candidate.text_match = candidate.text_match.max(score);
            }
        }
    }

    /// By a search index, how well the text behind each of its links matches, with 1 for the best.
    fn text_matches(&self, index: &Page) -> Vec<f64> {
        let sizes = &index.words.sizes;
        let usual_size = sizes.iter().copied().map(f64::from).sum::<f64>() / sizes.len() as f64;
        let places = self.query.terms().map(|term| index.words.places_of(term));
        let places: Vec<_> = places.collect();
        let holding = |term: usize| places[term].len().min(sizes.len());
        let weights = Weights::new(&self.query, sizes.len(), holding);
        let mut found = vec![Found::default(); sizes.len()];
        for (term, places) in places.iter().enumerate() {
            for place in *places {
                found[*place as usize].exact |= 1 << term;
            }
        }
        // A long text has most words by chance.
        let score = |(found, size): (Found, &u32)| {
            weights.share(found) / (1.0 + 0.1 * f64::from(*size) / usual_size)
        };
        let scores: Vec<_> = found.into_iter().zip(sizes).map(score).collect();
        let best = scores.iter().copied().fold(f64::EPSILON, f64::max);
        scores
            .iter()
            .map(|score| (score / best).powf(1.5))
            .collect()
    }

    fn add_link(&mut self, link: &Link, in_referrer: Found) -> Option<usize> {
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
        let place = self
            .place_of(address)
            .filter(|_| !hubs::is_nested_map(address))?;
        let candidate = &mut self.candidates[place];
        candidate.in_referrer = candidate.in_referrer | in_referrer;
        if !is_new {
            return Some(place);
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
        Some(place)
    }

    /// The place of a URL's candidate, which is made if there is none and it is wanted.
    fn place_of(&mut self, address: &str) -> Option<usize> {
        let address = without_fragment(address);
        if let Some(known) = self.places.get(key(address)) {
            return *known;
        }
        if self.places.len() >= 2 * MAX_CANDIDATES {
            return None;
        }
        let place = self.add_candidate(address);
        self.places.insert(key(address).into(), place);
        place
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
        let common = format!("{}?{}", key(&common), url.query().unwrap_or_default());
        if let Some(&place) = self.editions.get(&common) {
            let twin = &mut self.candidates[place];
            if edition < twin.edition {
                twin.url = url;
                twin.edition = edition;
            }
            return Some(place);
        }
        // The part of the path that all pages share says nothing of this one.
        let start_folder = super::scope::folder(self.starts.last()?);
        let own_path = path.strip_prefix(&start_folder).unwrap_or(&path);
        let in_path = self.query.find(key(own_path));
        let fit = self.fit(&url, &path);
        self.editions.insert(common, self.candidates.len());
        self.candidates.push(Candidate {
            edition,
            hub_strength: hubs::strength(key(&path).rsplit('/').next().unwrap_or_default()),
            ..Candidate::new(url, in_path, fit)
        });
        Some(self.candidates.len() - 1)
    }

    fn fit(&self, url: &Url, path: &str) -> f64 {
        let mut fit = 1.0;
        if !self.is_within(Scope::Folder, url) {
            fit *= 0.6;
        }
        let is_asked = |word| self.query.has_asked(self.query.find(word).exact);
        if hubs::history_word(path).is_some_and(|word| !is_asked(word)) {
            fit *= 0.4;
        }
        if url.query().is_some() {
            fit *= 0.8;
        }
        fit
    }

    /// Returns up to `count` of the most promising pages, which are not offered again.
    pub fn take(&mut self, count: usize) -> Vec<Url> {
        let mut open = self.open_by_relevance();
        let mut taken = Vec::new();
        while taken.len() < count {
            // Hubs are worth most at first, while few links are known.
            let hub_weight = HUB_DECAY.powi(self.hubs_taken);
            let promise = |(place, relevance): &(usize, f64)| {
                let page = &self.candidates[*place];
                relevance + hub_weight * page.hub_strength * page.fit
            };
            let best =
                (0..open.len()).min_by(|a, b| promise(&open[*b]).total_cmp(&promise(&open[*a])));
            let Some(best) = best else { break };
            let page = &mut self.candidates[open.remove(best).0];
            page.is_taken = true;
            self.hubs_taken += i32::from(page.hub_strength > 0.0);
            taken.push(page.url.clone());
        }
        taken
    }

    /// The place and relevance of each page that has not been taken, the most relevant first.
    fn open_by_relevance(&self) -> Vec<(usize, f64)> {
        let weights = self.term_weights();
        let open = self
            .candidates
            .iter()
            .enumerate()
            .filter(|(_, page)| !page.is_taken);
        let mut open: Vec<_> = open
            .map(|(place, page)| (place, page.relevance(&weights)))
            .collect();
        open.sort_by(|a, b| b.1.total_cmp(&a.1));
        open
    }

    /// The most relevant pages that have not been compared with the query's meaning yet.
    pub fn uncompared(&mut self, count: usize) -> Vec<&mut Candidate> {
        let open = self.open_by_relevance().into_iter().map(|(place, _)| place);
        let open = open.filter(|place| self.candidates[*place].nearness.is_none());
        let wanted: HashSet<_> = open.take(count).collect();
        let all = self.candidates.iter_mut().enumerate();
        all.filter_map(|(place, page)| wanted.contains(&place).then_some(page))
            .collect()
    }

    /// What other pages have said of this one.
    pub fn candidate(&self, url: &Url) -> Option<&Candidate> {
        Some(&self.candidates[(*self.places.get(key(url.as_str()))?)?])
    }

    /// A term says more, the fewer pages are described by it.
    pub fn term_weights(&self) -> Weights {
        Weights::new(&self.query, self.candidates.len(), |term| {
            let has_term = |page: &&Candidate| page.in_any.exact >> term & 1 == 1;
            self.candidates.iter().filter(has_term).count()
        })
    }
}
