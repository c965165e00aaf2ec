//! The pages that could be read next, and which of them promise most.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::text::rank::rarity;
use crate::text::terms::Query;
use crate::web::Page;
use crate::web::page::without_fragment;

const MAX_CANDIDATES: usize = 20_000;
const NOT_PAGES: &str = "7z avi bz2 css deb dmg eot epub exe gif gz ico iso jar jpeg jpg js mov mp3 mp4 msi png rpm svg \
                         tar tgz ttf wasm webm webp whl woff woff2 xz zip";
/// Words that mark a page which leads to many others, and how strongly.
const HUBS: [(&str, f64); 3] = [
    ("contents toc sitemap llms", 0.5),
    (
        "reference docs documentation manual guide guides api library",
        0.35,
    ),
    (
        "tutorial tutorials faq faqs help howto howtos learn overview topics",
        0.25,
    ),
];
/// Pages that mention everything and explain nothing.
const HISTORY: &str = "changelog changes whatsnew releases genindex _sources login signup";

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// The whole host.
    Site,
    /// Only what is under the starting URL's folder.
    Folder,
}

impl Scope {
    pub fn holds(self, start: &Url, url: &Url) -> bool {
        let site = |url: &Url| {
            (
                url.host_str()
                    .map(|host| host.trim_start_matches("www.").to_owned()),
                url.port(),
            )
        };
        site(start) == site(url)
            && (self == Self::Site || format!("{}/", url.path()).starts_with(&folder(start)))
    }
}

fn folder(url: &Url) -> String {
    let (parent, last) = url.path().rsplit_once('/').unwrap_or_default();
    let is_file = last
        .rsplit_once('.')
        .is_none_or(|(_, end)| end.starts_with(char::is_alphabetic))
        && last.contains('.');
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

struct Candidate {
    url: Url,
    order: usize,
    in_path: Terms,
    /// For each different label that leads here.
    in_labels: Vec<Terms>,
    /// In the title of a page that links here.
    in_referrer: Terms,
    hub: f64,
    /// Below 1 for a page that is less likely to be wanted, whatever its words.
    fit: f64,
}

pub struct Frontier {
    query: Arc<Query>,
    /// The starting URL, and where it redirected to.
    starts: Vec<Url>,
    scope: Scope,
    candidates: BTreeMap<String, Candidate>,
    taken: HashSet<String>,
    hubs_taken: i32,
    labels: usize,
    labels_holding: Vec<usize>,
}

impl Frontier {
    pub fn new(start: &Url, scope: Scope, query: Arc<Query>) -> Self {
        let (taken, labels_holding) = (
            [key(start.as_str()).to_owned()].into(),
            vec![0; query.len()],
        );
        Self {
            query,
            starts: vec![start.clone()],
            scope,
            candidates: BTreeMap::new(),
            taken,
            hubs_taken: 0,
            labels: 0,
            labels_holding,
        }
    }

    pub fn skip<'a>(&mut self, urls: impl Iterator<Item = &'a Url>) {
        self.taken
            .extend(urls.map(|url| key(url.as_str()).to_owned()));
    }

    /// Where the site's `llms.txt` may be.
    pub fn indexes(&self) -> Vec<Url> {
        let at = |start: &Url| {
            [folder(start), "/".into()].map(|folder| start.join(&format!("{folder}llms.txt")))
        };
        let mut urls: Vec<Url> = self.starts.iter().flat_map(at).flatten().collect();
        urls.dedup();
        urls
    }

    fn terms(&self, text: &str) -> Terms {
        self.query
            .hits(text)
            .iter()
            .chain(&self.query.parts(text))
            .fold(0, |terms, term| terms | 1 << term)
    }

    pub fn add(&mut self, asked: &Url, page: &Page) {
        if self.starts.first() == Some(asked) && page.url != *asked {
            self.starts.push(page.url.clone());
        }
        for read in [asked, &page.url].map(|url| key(url.as_str())) {
            self.candidates.remove(read);
            self.taken.insert(read.to_owned());
        }
        let in_referrer = self.terms(&page.title);
        for link in page
            .links
            .iter()
            .filter(|link| !self.taken.contains(key(&link.url)))
        {
            let name = key(&link.url);
            if !self.candidates.contains_key(name) {
                let Some(candidate) = self.candidate(without_fragment(&link.url)) else {
                    continue;
                };
                self.candidates.insert(name.to_owned(), candidate);
            }
            let fragment = link
                .url
                .split_once('#')
                .map_or("", |(_, fragment)| fragment);
            let terms = self.terms(&link.text) | self.terms(fragment);
            self.labels += 1;
            self.labels_holding
                .iter_mut()
                .enumerate()
                .for_each(|(term, count)| *count += (terms >> term & 1) as usize);
            let Some(candidate) = self.candidates.get_mut(name) else {
                continue;
            };
            if !candidate.in_labels.contains(&terms) && candidate.in_labels.len() < 64 {
                candidate.in_labels.push(terms);
            }
            candidate.in_referrer |= in_referrer;
            if fragment.is_empty() && link.text.split(' ').count() <= 4 {
                candidate.hub = candidate.hub.max(hub(&link.text));
            }
        }
    }

    fn candidate(&self, url: &str) -> Option<Candidate> {
        let url: Url = url
            .parse()
            .ok()
            .filter(|_| self.candidates.len() < MAX_CANDIDATES)?;
        let path = percent_decode_str(url.path())
            .decode_utf8_lossy()
            .to_lowercase();
        let is_index = path.ends_with("/llms.txt") || path.contains("/_llms/");
        let within = |scope: Scope| self.starts.iter().any(|start| scope.holds(start, &url));
        let is_page = path
            .rsplit_once('.')
            .is_none_or(|(_, end)| !NOT_PAGES.split(' ').any(|known| known == end));
        if !is_page || !within(if is_index { Scope::Site } else { self.scope }) {
            return None;
        }
        let last = key(&path).rsplit('/').next().unwrap_or_default();
        let in_start = self
            .starts
            .iter()
            .fold(0, |terms, start| terms | self.terms(start.path()));
        let is_history = path
            .split(['/', '.', '-'])
            .any(|part| HISTORY.split(' ').any(|word| word == part) && self.terms(part) == 0);
        let fit = [
            (!within(Scope::Folder) && !is_index, 0.6),
            (is_history, 0.4),
            (url.query().is_some(), 0.8),
        ];
        Some(Candidate {
            order: self.labels,
            in_path: self.terms(&path) & !in_start,
            in_labels: Vec::new(),
            in_referrer: 0,
            hub: if is_index { HUBS[0].1 } else { hub(last) },
            fit: fit
                .iter()
                .filter(|(applies, _)| *applies)
                .map(|(_, factor)| factor)
                .product(),
            url,
        })
    }

    /// Removes the most promising pages.
    pub fn take(&mut self, count: usize) -> Vec<Url> {
        let weights: Vec<f64> = self
            .labels_holding
            .iter()
            .map(|&holding| rarity(holding, self.labels))
            .collect();
        let whole: f64 = weights.iter().sum();
        let share = |terms: Terms| {
            weights
                .iter()
                .enumerate()
                .filter(|(term, _)| terms >> term & 1 == 1)
                .map(|(_, weight)| weight / whole)
                .sum::<f64>()
        };
        let next = |_| {
            // Hubs are worth most at first, while few links are known.
            let curiosity = 0.75_f64.powi(self.hubs_taken);
            let promise = |page: &Candidate| {
                let best = page
                    .in_labels
                    .iter()
                    .map(|terms| share(terms | page.in_path))
                    .fold(0.0, f64::max);
                let any = share(
                    page.in_labels
                        .iter()
                        .fold(page.in_path, |all, terms| all | terms),
                );
                (best
                    + 0.4 * any
                    + 0.3 * share(page.in_path)
                    + 0.15 * share(page.in_referrer)
                    + curiosity * page.hub)
                    * page.fit
            };
            let ranked = self
                .candidates
                .iter()
                .map(|(name, page)| (promise(page), page.order, name));
            let name = ranked
                .max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1)))?
                .2
                .clone();
            let page = self.candidates.remove(&name)?;
            self.hubs_taken += i32::from(page.hub > 0.0);
            self.taken.insert(name);
            Some(page.url)
        };
        (0..count).map_while(next).collect()
    }
}

fn hub(name: &str) -> f64 {
    let has = |words: &str| {
        name.split(|c: char| !c.is_alphabetic())
            .any(|part| words.split(' ').any(|word| word.eq_ignore_ascii_case(part)))
    };
    HUBS.iter()
        .find(|(words, _)| has(words))
        .map_or(0.0, |(_, strength)| *strength)
}
