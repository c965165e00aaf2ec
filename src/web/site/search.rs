//! Runs one search of a site. It downloads in rounds, so that each round can follow the links that
//! the last one found.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::embedding::QueryEmbedding;
use super::frontier::Frontier;
use super::maps::Maps;
use super::passages::ReadPage;
use super::{Scope, answer};
use crate::limits::Holder;
use crate::limits::cpu::{self, Lane};
use crate::settings::Embeddings;
use crate::text::query::Query;
use crate::web::{FetchError, Mode, Page, Purpose, Web};

const MAIN_TEXT: Purpose = Purpose::Text(Mode::Main);
const DOWNLOADS_PER_ROUND: usize = 3;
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
    /// This counts pages, maps, robots.txt and redirects, even if the cache answers them.
    requests: usize,
}

impl Budget {
    /// Returns the budget for this many pages, or the default one.
    pub fn of(max_pages: Option<usize>) -> Self {
        Self {
            pages: max_pages.unwrap_or(27),
            requests: max_pages.map_or(30, |_| usize::MAX),
        }
    }
}

/// The services, the caller and the deadline of a search.
#[derive(Clone, Copy)]
pub struct SearchContext<'a> {
    pub web: &'a Web,
    pub embeddings: &'a Embeddings,
    pub caller: &'a Holder,
    pub deadline: Instant,
    /// Reports progress: the number of pages tried, the most that will be, and the last one's URL.
    pub report: &'a (dyn Fn(usize, usize, &Url) + Sync),
}

/// The outcome of one download.
struct Loaded {
    requested: Url,
    purpose: Purpose,
    page: Result<Arc<Page>, FetchError>,
}

/// The query has no words.
#[derive(Debug, thiserror::Error)]
#[error("Invalid argument `query`: expected some words to search for")]
pub struct EmptyQuery;

/// One query's search, with the pages that it has read so far.
pub struct SiteSearch<'a> {
    context: SearchContext<'a>,
    query: Arc<Query>,
    embedding: Option<QueryEmbedding<'a>>,
    budget: Budget,
    /// When reading must end, so that the caller gets what was found rather than a time-out.
    reading_deadline: Instant,
    pages: Vec<ReadPage>,
    read_urls: HashSet<Url>,
    pages_started: usize,
    pages_finished: usize,
    requests: usize,
    /// The most redirects that a download has taken. Each further one is expected to take as many.
    most_redirects: usize,
    first_failure: Option<FetchError>,
    is_out_of_time: bool,
}

impl<'a> SiteSearch<'a> {
    /// Prepares a search.
    pub async fn new(
        context: SearchContext<'a>,
        query: &str,
        budget: Budget,
    ) -> Result<Self, EmptyQuery> {
        let query = Arc::new(Query::new(query));
        if query.len() == 0 {
            return Err(EmptyQuery);
        }
        let time = context.deadline - Instant::now();
        let embedding = QueryEmbedding::of(&query.text, context.embeddings);
        Ok(Self {
            embedding: tokio::time::timeout(time / 5, embedding)
                .await
                .ok()
                .flatten(),
            reading_deadline: context.deadline - (time / 5).min(Duration::from_secs(10)),
            context,
            query,
            budget,
            pages: Vec::new(),
            read_urls: HashSet::new(),
            pages_started: 0,
            pages_finished: 0,
            // The request for robots.txt is counted in advance.
            requests: 1,
            most_redirects: 0,
            first_failure: None,
            is_out_of_time: false,
        })
    }

    /// Reads `start`, its site's maps, and then the most relevant pages that these link to.
    pub async fn crawl(&mut self, start: &Url, scope: Scope) {
        let mut frontier = Frontier::new(start, scope, self.query.clone());
        let Some(first) = self.read_all(vec![start.clone()]).await else {
            return;
        };
        let first = first.into_iter().next();
        let first = first.unwrap_or_else(|| Arc::new(Page::plain(start, String::new())));
        frontier.add_start(&first.url);
        self.read_urls
            .iter()
            .chain([start])
            .for_each(|url| frontier.mark_taken(url));
        let sitemaps = self.context.web.downloader.sitemaps(&first.url).await;
        let maps = Maps::of(&first, sitemaps, &mut frontier);
        let frontier = self.add_links(frontier, first).await;
        let frontier = self.explore(frontier, maps).await;
        let weights = frontier.term_weights();
        for page in &mut self.pages {
            let candidate = [&page.requested, &page.page.url]
                .into_iter()
                .find_map(|url| frontier.candidate(url));
            if let Some(candidate) = candidate {
                page.credit_labels(candidate, &weights);
            }
        }
    }

    /// Reads these pages, and follows no link. Returns `None` if the time runs out.
    pub async fn read_all(&mut self, urls: Vec<Url>) -> Option<Vec<Arc<Page>>> {
        let loading = urls
            .into_iter()
            .map(|url| self.start_download(url, MAIN_TEXT));
        let mut loading: FuturesUnordered<_> = loading.collect();
        let mut pages = Vec::new();
        while let Ok(next) = timeout_at(self.reading_deadline, loading.next()).await {
            let Some(loaded) = next else {
                return Some(pages);
            };
            pages.extend(self.finish_download(loaded).await);
        }
        self.is_out_of_time = true;
        None
    }

    async fn explore(&mut self, mut frontier: Frontier, mut maps: Maps) -> Frontier {
        let mut loading = FuturesUnordered::new();
        loop {
            let cost = 1 + self.most_redirects;
            let affordable = self.budget.requests.saturating_sub(self.requests) / cost;
            let pages_left = self.budget.pages.saturating_sub(self.pages_started);
            let count = DOWNLOADS_PER_ROUND
                .min(2 * DOWNLOADS_PER_ROUND - loading.len())
                .min(affordable.saturating_sub(loading.len() * (cost - 1)));
            let next_maps = match count.min(pages_left) {
                0 => Vec::new(),
                _ => maps.take(&mut frontier, count),
            };
            if next_maps.is_empty() && count.min(pages_left) > 0 {
                self.embed_link_titles(&mut frontier).await;
                let urls = frontier.take(count.min(pages_left));
                loading.extend(
                    urls.into_iter()
                        .map(|url| self.start_download(url, MAIN_TEXT)),
                );
            }
            loading.extend(
                next_maps
                    .into_iter()
                    .map(|url| self.start_download(url, Purpose::Map)),
            );
            if loading.is_empty() {
                return frontier;
            }

            let round_end = self.reading_deadline.min(Instant::now() + ROUND_TIME);
            while let Ok(Some(loaded)) = timeout_at(round_end, loading.next()).await {
                if let Some(page) = self.finish_download(loaded).await {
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

    fn start_download(
        &mut self,
        requested: Url,
        purpose: Purpose,
    ) -> impl Future<Output = Loaded> + use<'a> {
        self.requests += 1;
        self.pages_started += usize::from(purpose != Purpose::Map);
        let SearchContext { web, caller, .. } = self.context;
        async move {
            let page = web.cached(&requested, purpose, caller).await;
            Loaded {
                requested,
                purpose,
                page,
            }
        }
    }

    /// Counts a finished download, and keeps a new page's passages. Returns the page, unless the
    /// download failed.
    async fn finish_download(&mut self, loaded: Loaded) -> Option<Arc<Page>> {
        let Loaded {
            requested,
            purpose,
            page,
        } = loaded;
        let is_map = purpose == Purpose::Map;
        if !is_map {
            self.pages_finished += 1;
            (self.context.report)(self.pages_finished, self.budget.pages, &requested);
        }
        let page = match page {
            Ok(page) => page,
            Err(failure) => {
                self.first_failure.get_or_insert(failure);
                return None;
            }
        };
        self.requests += page.redirects;
        // A redirect of the starting URL does not predict redirects of the site's own links.
        if self.pages_finished > 1 {
            self.most_redirects = self.most_redirects.max(page.redirects);
        }
        if is_map || !self.read_urls.insert(page.url.clone()) {
            return Some(page);
        }
        let query = self.query.clone();
        let page_to_split = page.clone();
        let splitting = move |_: &_| ReadPage::new(requested, page_to_split, &query);
        self.pages
            .push(cpu::run(Lane::Computing, self.context.caller, splitting).await);
        Some(page)
    }

    async fn add_links(&self, mut frontier: Frontier, page: Arc<Page>) -> Frontier {
        let adding = move |_: &_| {
            frontier.add(&page);
            frontier
        };
        cpu::run(Lane::Computing, self.context.caller, adding).await
    }

    async fn embed_link_titles(&mut self, frontier: &mut Frontier) {
        let Some(embedding) = &self.embedding else {
            return;
        };
        let count = if self.pages_started <= 1 {
            COMPARED_AT_FIRST
        } else {
            COMPARED_IN_A_ROUND
        };
        let candidates = frontier.without_similarity(count);
        let titles: Vec<_> = candidates.iter().map(|page| page.title.clone()).collect();
        match timeout_at(self.reading_deadline, embedding.similarity(&titles)).await {
            Ok(Some(all)) => {
                for (page, similarity) in candidates.into_iter().zip(all) {
                    page.similarity = Some(similarity);
                }
            }
            _ => self.embedding = None,
        }
    }

    /// Whether any passage so far has a term of the query.
    pub fn has_results(&self) -> bool {
        self.pages.iter().any(ReadPage::has_terms)
    }

    /// Presents the best passages. It is an error only if no page could be read.
    pub async fn answer(self) -> Result<String, FetchError> {
        if let Some(failure) = self.first_failure.filter(|_| self.pages.is_empty()) {
            return Err(failure);
        }
        let mut ranked = answer::best_first(&self.query, &self.pages);
        if let Some(embedding) = &self.embedding {
            let time = (self.context.deadline - Instant::now()).mul_f64(0.8);
            let _ = tokio::time::timeout(time, answer::rerank(&mut ranked, embedding)).await;
        }
        let mut answer = answer::present(ranked).unwrap_or_else(|| "No results found".into());
        if self.is_out_of_time {
            let count = self.pages.len();
            answer += &format!("\n\n[Time ran out (tools.timeout_secs); pages read: {count}]");
        }
        Ok(answer)
    }
}
