//! One search: it downloads in rounds, so that each round can use what the last one found.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::frontier::Frontier;
use super::maps::Maps;
use super::meaning::Meaning;
use super::passages::{self, ReadPage};
use super::{Scope, answer};
use crate::limits::Holder;
use crate::limits::cpu::{self, Lane};
use crate::settings::Embeddings;
use crate::text::query::Query;
use crate::web::{FetchError, Mode, Page, Purpose, Web};

const MAIN_TEXT: Purpose = Purpose::Text(Mode::Main);
/// A round starts this many downloads.
const ROUND: usize = 3;
/// A page slower than this finishes beside the next round.
const ROUND_TIME: Duration = Duration::from_secs(3);
/// With embeddings, this many links are compared with the query before the first round.
const COMPARED_AT_FIRST: usize = 128;
/// This many more are compared before each later round.
const COMPARED_IN_A_ROUND: usize = 32;

/// How much a search may read.
#[derive(Clone, Copy)]
pub struct Budget {
    pages: usize,
    /// For pages, maps, robots.txt and redirects together, whether or not the cache answers them.
    requests: usize,
}

impl Budget {
    /// The budget for this many pages, or the usual one.
    pub fn of(max_pages: Option<usize>) -> Self {
        Self {
            pages: max_pages.unwrap_or(27),
            requests: max_pages.map_or(30, |_| usize::MAX),
        }
    }
}

/// Who searches, and with what.
#[derive(Clone, Copy)]
pub struct Seeker<'a> {
    pub web: &'a Web,
    pub embeddings: &'a Embeddings,
    pub caller: &'a Holder,
    pub deadline: Instant,
    /// It gets the number of pages tried, the most that will be, and the last one's URL.
    pub report: &'a (dyn Fn(usize, usize, &Url) + Sync),
}

/// The outcome of one download.
struct Loaded {
    asked: Url,
    purpose: Purpose,
    page: Result<Arc<Page>, FetchError>,
}

/// The query has no words.
#[derive(Debug, thiserror::Error)]
#[error("Invalid argument `query`: expected some words to search for")]
pub struct EmptyQuery;

/// One query's search, with the pages that it has read so far.
pub struct Research<'a> {
    seeker: Seeker<'a>,
    query: Arc<Query>,
    meaning: Option<Meaning<'a>>,
    budget: Budget,
    /// When reading must end, so that the caller gets what was found rather than a time-out.
    reading_deadline: Instant,
    pages: Vec<ReadPage>,
    read: HashSet<Url>,
    pages_begun: usize,
    pages_ended: usize,
    requests: usize,
    /// The most redirects that a download has taken. Each further one is expected to take as many.
    longest_chain: usize,
    first_failure: Option<FetchError>,
    is_out_of_time: bool,
}

impl<'a> Research<'a> {
    /// Prepares a search.
    pub async fn new(seeker: Seeker<'a>, query: &str, budget: Budget) -> Result<Self, EmptyQuery> {
        let query = Arc::new(Query::new(query));
        if query.len() == 0 {
            return Err(EmptyQuery);
        }
        let time = seeker.deadline - Instant::now();
        let meaning = Meaning::of(&query.text, seeker.embeddings);
        Ok(Self {
            meaning: tokio::time::timeout(time / 5, meaning).await.ok().flatten(),
            reading_deadline: seeker.deadline - (time / 5).min(Duration::from_secs(10)),
            seeker,
            query,
            budget,
            pages: Vec::new(),
            read: HashSet::new(),
            pages_begun: 0,
            pages_ended: 0,
            // The first is for robots.txt.
            requests: 1,
            longest_chain: 0,
            first_failure: None,
            is_out_of_time: false,
        })
    }

    /// Reads `start`, its site's maps, and the pages that these promise most of.
    pub async fn crawl(&mut self, start: &Url, scope: Scope) {
        let mut frontier = Frontier::new(start, scope, self.query.clone());
        let Some(first) = self.read_all(vec![start.clone()]).await else {
            return;
        };
        let first = first.into_iter().next();
        let first = first.unwrap_or_else(|| Arc::new(Page::plain(start, String::new())));
        frontier.add_start(&first.url);
        self.read
            .iter()
            .chain([start])
            .for_each(|url| frontier.mark_taken(url));
        let sitemaps = self.seeker.web.downloader.sitemaps(&first.url).await;
        let maps = Maps::of(&first, sitemaps, &mut frontier);
        let frontier = self.add_links(frontier, first).await;
        let frontier = self.explore(frontier, maps).await;
        let weights = frontier.term_weights();
        for page in &mut self.pages {
            let said = [&page.asked, &page.page.url]
                .into_iter()
                .find_map(|url| frontier.candidate(url));
            if let Some(candidate) = said {
                page.note_labels(candidate, &weights);
            }
        }
    }

    /// Reads these pages, and follows no link. It is `None` if the time has run out.
    pub async fn read_all(&mut self, urls: Vec<Url>) -> Option<Vec<Arc<Page>>> {
        let loading = urls.into_iter().map(|url| self.begin(url, MAIN_TEXT));
        let mut loading: FuturesUnordered<_> = loading.collect();
        let mut pages = Vec::new();
        while let Ok(next) = timeout_at(self.reading_deadline, loading.next()).await {
            let Some(loaded) = next else {
                return Some(pages);
            };
            pages.extend(self.finish(loaded).await);
        }
        self.is_out_of_time = true;
        None
    }

    async fn explore(&mut self, mut frontier: Frontier, mut maps: Maps) -> Frontier {
        let mut loading = FuturesUnordered::new();
        loop {
            let cost = 1 + self.longest_chain;
            let affordable = self.budget.requests.saturating_sub(self.requests) / cost;
            let pages_left = self.budget.pages.saturating_sub(self.pages_begun);
            let count = ROUND
                .min(2 * ROUND - loading.len())
                .min(affordable.saturating_sub(loading.len() * (cost - 1)));
            let next_maps = match count.min(pages_left) {
                0 => Vec::new(),
                _ => maps.take(&mut frontier, count),
            };
            if next_maps.is_empty() && count.min(pages_left) > 0 {
                self.compare_links(&mut frontier).await;
                let urls = frontier.take(count.min(pages_left));
                loading.extend(urls.into_iter().map(|url| self.begin(url, MAIN_TEXT)));
            }
            loading.extend(
                next_maps
                    .into_iter()
                    .map(|url| self.begin(url, Purpose::Map)),
            );
            if loading.is_empty() {
                return frontier;
            }

            let round_end = self.reading_deadline.min(Instant::now() + ROUND_TIME);
            while let Ok(Some(loaded)) = timeout_at(round_end, loading.next()).await {
                if let Some(page) = self.finish(loaded).await {
                    maps.note(&page);
                    frontier.mark_taken(&page.url);
                    frontier = self.add_links(frontier, page).await;
                }
            }
            if Instant::now() >= self.reading_deadline {
                self.is_out_of_time = true;
                return frontier;
            }
        }
    }

    fn begin(&mut self, asked: Url, purpose: Purpose) -> impl Future<Output = Loaded> + use<'a> {
        self.requests += 1;
        self.pages_begun += usize::from(purpose != Purpose::Map);
        let Seeker { web, caller, .. } = self.seeker;
        async move {
            let page = web.cached(&asked, purpose, caller).await;
            Loaded {
                asked,
                purpose,
                page,
            }
        }
    }

    /// Keeps a new page's passages. It gives the page, if that has links worth taking in.
    async fn finish(&mut self, loaded: Loaded) -> Option<Arc<Page>> {
        let Loaded {
            asked,
            purpose,
            page,
        } = loaded;
        let is_map = purpose == Purpose::Map;
        if !is_map {
            self.pages_ended += 1;
            (self.seeker.report)(self.pages_ended, self.budget.pages, &asked);
        }
        let page = match page {
            Ok(page) => page,
            Err(failure) => {
                self.first_failure.get_or_insert(failure);
                return None;
            }
        };
        self.requests += page.redirects;
        // That the starting URL redirects says nothing of the site's own links.
        if self.pages_ended > 1 {
            self.longest_chain = self.longest_chain.max(page.redirects);
        }
        if is_map || !self.read.insert(page.url.clone()) {
            return Some(page);
        }
        let query = self.query.clone();
        let to_cut = page.clone();
        let cutting = move |_: &_| passages::of(asked, to_cut, &query);
        self.pages
            .push(cpu::run(Lane::Computing, self.seeker.caller, cutting).await);
        Some(page)
    }

    async fn add_links(&self, mut frontier: Frontier, page: Arc<Page>) -> Frontier {
        let adding = move |_: &_| {
            frontier.add(&page);
            frontier
        };
        cpu::run(Lane::Computing, self.seeker.caller, adding).await
    }

    async fn compare_links(&mut self, frontier: &mut Frontier) {
        let Some(meaning) = &self.meaning else { return };
        let count = if self.pages_begun <= 1 {
            COMPARED_AT_FIRST
        } else {
            COMPARED_IN_A_ROUND
        };
        let candidates = frontier.uncompared(count);
        let titles: Vec<_> = candidates.iter().map(|page| page.title.clone()).collect();
        match timeout_at(self.reading_deadline, meaning.nearness(&titles)).await {
            Ok(Some(all)) => {
                for (page, nearness) in candidates.into_iter().zip(all) {
                    page.nearness = Some(nearness);
                }
            }
            _ => self.meaning = None,
        }
    }

    /// Whether any passage so far has a word that was asked.
    pub fn has_results(&self) -> bool {
        self.pages.iter().any(|page| page.matches(&self.query))
    }

    /// Presents the best passages. It is an error only if no page could be read.
    pub async fn answer(self) -> Result<String, FetchError> {
        if let Some(failure) = self.first_failure.filter(|_| self.pages.is_empty()) {
            return Err(failure);
        }
        let mut ranked = answer::best_first(&self.query, &self.pages);
        if let Some(meaning) = &self.meaning {
            let time = (self.seeker.deadline - Instant::now()).mul_f64(0.8);
            let _ = tokio::time::timeout(time, answer::rerank(&mut ranked, meaning)).await;
        }
        let mut answer = answer::present(ranked).unwrap_or_else(|| "No results found".into());
        if self.is_out_of_time {
            let read = self.pages.len();
            answer += &format!("\n\n[Time ran out (tools.timeout_secs); pages read: {read}]");
        }
        Ok(answer)
    }
}
