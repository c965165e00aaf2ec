//! Keeps the pages that could be read next, and picks those that promise most.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::text::rank::rarity;
use crate::text::terms::Query;
use crate::web::page::{Link, Page, without_fragment};

const MAX_CANDIDATES: usize = 20_000;
const MAX_LABELS_PER_PAGE: usize = 64;
const NOT_PAGES: &str = "7z avi bz2 css deb dmg eot epub exe gif gz ico iso jar jpeg jpg js mov \
                         mp3 mp4 msi png rpm svg tar tgz ttf wasm webm webp whl woff woff2 xz zip";
/// The strength of a site's own index, which is the strongest kind of hub.
const INDEX_STRENGTH: f64 = 0.5;

/// Words that mark a page which leads to many others, and how strongly.
struct Hub {
    words: &'static str,
    strength: f64,
}

const HUBS: [Hub; 3] = [
    Hub {
        words: "contents toc sitemap llms",
        strength: INDEX_STRENGTH,
    },
    Hub {
        words: "reference docs documentation manual guide guides api library",
        strength: 0.35,
    },
    Hub {
        words: "tutorial tutorials faq faqs help howto howtos learn overview topics",
        strength: 0.25,
    },
];
/// Pages that mention everything and explain nothing.
const HISTORY: &str = "changelog changes whatsnew releases genindex _sources login signup";

/// How far from its starting URL a search may go.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// The whole host.
    Site,
    /// Only what is under the starting URL's folder.
    Folder,
}

impl Scope {
    /// Whether a search that began at `start` may read `url`.
    pub fn holds(self, start: &Url, url: &Url) -> bool {
        let is_same_site = bare_host(start) == bare_host(url) && start.port() == url.port();
        is_same_site
            && (self == Self::Site || format!("{}/", url.path()).starts_with(&folder(start)))
    }
}

fn bare_host(url: &Url) -> Option<&str> {
    url.host_str().map(|host| host.trim_start_matches("www."))
}

fn folder(url: &Url) -> String {
    let (parent, last) = url.path().rsplit_once('/').unwrap_or_default();
    let is_file = last
        .rsplit_once('.')
        .is_some_and(|(_, extension)| extension.starts_with(char::is_alphabetic));
    if last.is_empty() || is_file {
        format!("{parent}/")
    } else {
        format!("{parent}/{last}/")
    }
}

/// One name for the ways to write a page's URL.
fn key(url: &str) -> &str {
    let url = without_fragment(url)
        .split_once("://")
        .map_or(url, |(_, rest)| rest)
        .trim_start_matches("www.");
    url.trim_end_matches(".md")
        .trim_end_matches("/index.html")
        .trim_end_matches('/')
}

/// A set of the query's terms, a bit for each.
type Terms = u64;

/// How much each of the query's terms says, by how rare it is among the labels of links.
struct TermWeights {
    weights: Vec<f64>,
    total: f64,
}

impl TermWeights {
    /// The part of the query that these terms make up, from 0 to 1.
    fn share(&self, terms: Terms) -> f64 {
        self.weights
            .iter()
            .enumerate()
            .filter(|(term, _)| has_term(terms, *term))
            .map(|(_, weight)| weight / self.total)
            .sum()
    }
}

fn has_term(terms: Terms, term: usize) -> bool {
    terms >> term & 1 == 1
}

/// A page that is linked to, and not yet read.
struct Candidate {
    url: Url,
    /// Of two equal pages, the one that was found first wins.
    order: usize,
    in_path: Terms,
    /// For each different label that leads here.
    in_labels: Vec<Terms>,
    /// In the title of a page that links here.
    in_referrer: Terms,
    hub_strength: f64,
    /// Below 1 for a page that is less likely to be wanted, whatever its words.
    fit: f64,
}

impl Candidate {
    /// How likely the page is to hold the answer, or to lead to it.
    fn promise(&self, weights: &TermWeights, hub_weight: f64) -> f64 {
        let labels = self.in_labels.iter();
        let best_label = labels
            .clone()
            .map(|terms| weights.share(terms | self.in_path))
            .fold(0.0, f64::max);
        let all_labels = weights.share(labels.fold(self.in_path, |all, terms| all | terms));
        let path = weights.share(self.in_path);
        let referrer = weights.share(self.in_referrer);
        let relevance = best_label + 0.4 * all_labels + 0.3 * path + 0.15 * referrer;
        (relevance + hub_weight * self.hub_strength) * self.fit
    }
}

/// The pages of one search that are known, and not yet read.
pub struct Frontier {
    query: Arc<Query>,
    /// The starting URL, and where it redirected to.
    starts: Vec<Url>,
    scope: Scope,
    candidates: BTreeMap<String, Candidate>,
    taken: HashSet<String>,
    hubs_taken: i32,
    labels_seen: usize,
    /// For each of the query's terms, how many of those labels held it.
    labels_holding: Vec<usize>,
}

impl Frontier {
    /// Starts with no candidates. The caller reads `start` itself.
    pub fn new(start: &Url, scope: Scope, query: Arc<Query>) -> Self {
        Self {
            starts: vec![start.clone()],
            scope,
            candidates: BTreeMap::new(),
            taken: HashSet::from([key(start.as_str()).to_owned()]),
            hubs_taken: 0,
            labels_seen: 0,
            labels_holding: vec![0; query.len()],
            query,
        }
    }

    /// Keeps these pages from becoming candidates.
    pub fn skip<'a>(&mut self, urls: impl Iterator<Item = &'a Url>) {
        self.taken
            .extend(urls.map(|url| key(url.as_str()).to_owned()));
    }

    /// Returns the URLs at which the site's `llms.txt` may be.
    pub fn indexes(&self) -> Vec<Url> {
        let mut urls = Vec::new();
        for start in &self.starts {
            urls.extend(start.join(&format!("{}llms.txt", folder(start))));
            urls.extend(start.join("/llms.txt"));
        }
        urls.dedup();
        urls
    }

    fn terms(&self, text: &str) -> Terms {
        let hits = self.query.hits(text);
        let parts = self.query.parts(text);
        hits.iter()
            .chain(&parts)
            .fold(0, |terms, term| terms | 1 << term)
    }

    /// Takes in the links of a page that was read from the URL `asked`.
    pub fn add(&mut self, asked: &Url, page: &Page) {
        if self.starts.first() == Some(asked) && page.url != *asked {
            self.starts.push(page.url.clone());
        }
        for read in [asked, &page.url].map(|url| key(url.as_str())) {
            self.candidates.remove(read);
            self.taken.insert(read.to_owned());
        }
        let in_referrer = self.terms(&page.title);
        for link in &page.links {
            self.add_link(link, in_referrer);
        }
    }

    fn add_link(&mut self, link: &Link, in_referrer: Terms) {
        let name = key(&link.url);
        if self.taken.contains(name) {
            return;
        }
        if !self.candidates.contains_key(name) {
            let Some(candidate) = self.new_candidate(without_fragment(&link.url)) else {
                return;
            };
            self.candidates.insert(name.to_owned(), candidate);
        }
        let (_, fragment) = link.url.split_once('#').unwrap_or_default();
        let terms = self.terms(&link.text) | self.terms(fragment);
        self.count_label(terms);

        let Some(candidate) = self.candidates.get_mut(name) else {
            return;
        };
        if !candidate.in_labels.contains(&terms) && candidate.in_labels.len() < MAX_LABELS_PER_PAGE
        {
            candidate.in_labels.push(terms);
        }
        candidate.in_referrer |= in_referrer;
        if fragment.is_empty() && link.text.split(' ').count() <= 4 {
            candidate.hub_strength = candidate.hub_strength.max(hub_strength(&link.text));
        }
    }

    fn count_label(&mut self, terms: Terms) {
        self.labels_seen += 1;
        for (term, count) in self.labels_holding.iter_mut().enumerate() {
            *count += usize::from(has_term(terms, term));
        }
    }

    /// It is `None` for a URL that is out of scope or no page, and when there is no more room.
    fn new_candidate(&self, url: &str) -> Option<Candidate> {
        if self.candidates.len() >= MAX_CANDIDATES {
            return None;
        }
        let url: Url = url.parse().ok()?;
        let path = percent_decode_str(url.path())
            .decode_utf8_lossy()
            .to_lowercase();
        let scope = if is_index(&path) {
            Scope::Site
        } else {
            self.scope
        };
        if !is_page(&path) || !self.is_within(scope, &url) {
            return None;
        }
        let hub_strength = if is_index(&path) {
            INDEX_STRENGTH
        } else {
            hub_strength(key(&path).rsplit('/').next().unwrap_or_default())
        };
        let in_start = self
            .starts
            .iter()
            .fold(0, |terms, start| terms | self.terms(start.path()));
        Some(Candidate {
            order: self.labels_seen,
            in_path: self.terms(&path) & !in_start,
            in_labels: Vec::new(),
            in_referrer: 0,
            hub_strength,
            fit: self.fit(&url, &path),
            url,
        })
    }

    fn is_within(&self, scope: Scope, url: &Url) -> bool {
        self.starts.iter().any(|start| scope.holds(start, url))
    }

    fn fit(&self, url: &Url, path: &str) -> f64 {
        let is_unasked_history =
            |part: &str| HISTORY.split(' ').any(|word| word == part) && self.terms(part) == 0;
        let mut fit = 1.0;
        if !self.is_within(Scope::Folder, url) && !is_index(path) {
            fit *= 0.6;
        }
        if path.split(['/', '.', '-']).any(is_unasked_history) {
            fit *= 0.4;
        }
        if url.query().is_some() {
            fit *= 0.8;
        }
        fit
    }

    /// Removes and returns up to `count` of the most promising pages.
    pub fn take(&mut self, count: usize) -> Vec<Url> {
        let weights = self.term_weights();
        (0..count).map_while(|_| self.take_best(&weights)).collect()
    }

    fn term_weights(&self) -> TermWeights {
        let weights: Vec<f64> = self
            .labels_holding
            .iter()
            .map(|&holding| rarity(holding, self.labels_seen))
            .collect();
        let total = weights.iter().sum();
        TermWeights { weights, total }
    }

    fn take_best(&mut self, weights: &TermWeights) -> Option<Url> {
        struct Ranked<'a> {
            name: &'a str,
            promise: f64,
            order: usize,
        }

        // Hubs are worth most at first, while few links are known.
        let hub_weight = 0.75_f64.powi(self.hubs_taken);
        let ranked = self.candidates.iter().map(|(name, page)| Ranked {
            name,
            promise: page.promise(weights, hub_weight),
            order: page.order,
        });
        let best =
            ranked.max_by(|a, b| a.promise.total_cmp(&b.promise).then(b.order.cmp(&a.order)))?;
        let name = best.name.to_owned();
        let page = self.candidates.remove(&name)?;
        self.hubs_taken += i32::from(page.hub_strength > 0.0);
        self.taken.insert(name);
        Some(page.url)
    }
}

fn is_index(path: &str) -> bool {
    path.ends_with("/llms.txt") || path.contains("/_llms/")
}

fn is_page(path: &str) -> bool {
    path.rsplit_once('.')
        .is_none_or(|(_, extension)| !NOT_PAGES.split(' ').any(|known| known == extension))
}

fn hub_strength(name: &str) -> f64 {
    let is_named = |hub: &&Hub| {
        let is_hub_word = |part: &str| {
            hub.words
                .split(' ')
                .any(|word| word.eq_ignore_ascii_case(part))
        };
        name.split(|c: char| !c.is_alphabetic()).any(is_hub_word)
    };
    HUBS.iter().find(is_named).map_or(0.0, |hub| hub.strength)
}
