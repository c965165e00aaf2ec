//! Answers a query from one site, by reading its most promising pages.

mod frontier;
mod passages;
mod pieces;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use frontier::Frontier;
pub use frontier::Scope;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use passages::Passage;
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::{Mode, Page, Web};
use crate::limits::Holder;
use crate::limits::cpu::{self, Lane};
use crate::text::terms::Query;

/// A search reads this many pages unless its caller says otherwise.
pub const DEFAULT_PAGES: usize = 12;
/// Pages are read in rounds, so that each round can use the links that the last one found.
const ROUND: usize = 3;
/// A page slower than this finishes beside the next round.
const ROUND_TIME: Duration = Duration::from_secs(3);

/// Gets the number of pages tried, the most that will be, and the last one's URL.
type Report<'a> = &'a (dyn Fn(usize, usize, &Url) + Sync);

/// Why a URL is downloaded.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// It may hold the answer.
    Page,
    /// It may be the site's `llms.txt`, of which only the links are used.
    Index,
}

/// The outcome of one download.
struct Loaded {
    asked: Url,
    purpose: Purpose,
    page: Result<Arc<Page>, String>,
}

async fn load(web: &Web, caller: &Holder, asked: Url, purpose: Purpose) -> Loaded {
    let page = web.page(&asked, Mode::Main, caller).await;
    Loaded {
        asked,
        purpose,
        page,
    }
}

/// One query's search, with the passages that it has found so far.
pub struct Research<'a> {
    web: &'a Web,
    caller: &'a Holder,
    query: Arc<Query>,
    deadline: Instant,
    report: Report<'a>,
    passages: Vec<Passage>,
    read: HashSet<Url>,
    failures: Vec<String>,
    is_out_of_time: bool,
}

impl<'a> Research<'a> {
    /// Prepares a search that ends before `deadline`. It fails if the query has no words.
    pub fn new(
        web: &'a Web,
        caller: &'a Holder,
        query: &str,
        deadline: Instant,
        report: Report<'a>,
    ) -> Result<Self, String> {
        let query = Arc::new(Query::new(query));
        if query.len() == 0 {
            return Err("Invalid argument `query`: expected some words to search for".into());
        }
        // The caller gets what was found rather than a time-out.
        let margin = (deadline - Instant::now())
            .mul_f64(0.2)
            .min(Duration::from_secs(10));
        Ok(Self {
            web,
            caller,
            query,
            deadline: deadline - margin,
            report,
            passages: Vec::new(),
            read: HashSet::new(),
            failures: Vec::new(),
            is_out_of_time: false,
        })
    }

    /// Follows links from `start`, and from the site's `llms.txt`, which does not count as a page.
    pub async fn crawl(&mut self, start: &Url, scope: Scope, max_pages: usize) {
        let mut frontier = Frontier::new(start, scope, self.query.clone());
        frontier.skip(self.read.iter());
        let indexes = frontier.indexes();
        self.run(frontier, indexes, vec![start.clone()], max_pages)
            .await;
    }

    /// Reads these pages, and follows no link.
    pub async fn read(&mut self, urls: Vec<Url>) {
        if let Some(first) = urls.first() {
            let count = urls.len();
            let frontier = Frontier::new(first, Scope::Site, self.query.clone());
            self.run(frontier, Vec::new(), urls, count).await;
        }
    }

    async fn run(
        &mut self,
        mut frontier: Frontier,
        indexes: Vec<Url>,
        mut round: Vec<Url>,
        max_pages: usize,
    ) {
        let web = self.web;
        let caller = self.caller;
        let mut loading = FuturesUnordered::new();
        loading.extend(
            indexes
                .into_iter()
                .map(|url| load(web, caller, url, Purpose::Index)),
        );
        let most_tried = self.tried() + max_pages;
        let mut started = 0;
        while !round.is_empty() || !loading.is_empty() {
            started += round.len();
            loading.extend(
                round
                    .into_iter()
                    .map(|url| load(web, caller, url, Purpose::Page)),
            );
            let round_end = self.deadline.min(Instant::now() + ROUND_TIME);
            while let Ok(Some(loaded)) = timeout_at(round_end, loading.next()).await {
                let Loaded {
                    asked,
                    purpose,
                    page,
                } = loaded;
                match page {
                    // Some sites answer every path with a page.
                    Ok(page) if purpose == Purpose::Index && page.is_html => {}
                    Ok(page) => frontier = self.study(frontier, &asked, page, purpose).await,
                    Err(failure) if purpose == Purpose::Page => self.failures.push(failure),
                    Err(_) => {}
                }
                if purpose == Purpose::Page {
                    (self.report)(self.tried(), most_tried, &asked);
                }
            }
            if Instant::now() >= self.deadline {
                self.is_out_of_time = true;
                return;
            }
            let free_slots = (2 * ROUND).saturating_sub(loading.len());
            round = frontier.take(ROUND.min(max_pages - started).min(free_slots));
        }
    }

    fn tried(&self) -> usize {
        self.read.len() + self.failures.len()
    }

    /// Adds a page's links to the frontier and, if the page is new, keeps its passages.
    async fn study(
        &mut self,
        mut frontier: Frontier,
        asked: &Url,
        page: Arc<Page>,
        purpose: Purpose,
    ) -> Frontier {
        let is_new = purpose == Purpose::Page && !self.read.contains(&page.url);
        if is_new {
            self.read.insert(page.url.clone());
        } else if purpose == Purpose::Page {
            self.read.insert(asked.clone());
        }
        let query = self.query.clone();
        let asked = asked.clone();
        let (frontier, passages) = cpu::run(Lane::Computing, self.caller, move |_| {
            frontier.add(&asked, &page);
            let passages = if is_new {
                passages::of(&page, &query)
            } else {
                Vec::new()
            };
            (frontier, passages)
        })
        .await;
        self.passages.extend(passages);
        frontier
    }

    /// Whether any passage so far has a term of the query.
    pub fn has_results(&self) -> bool {
        self.passages.iter().any(Passage::matches)
    }

    /// Presents the best passages. It is an error only if no page could be read.
    pub fn answer(self) -> Result<String, String> {
        if self.read.is_empty()
            && let Some(first) = self.failures.first()
        {
            return Err(first.clone());
        }
        let mut answer =
            passages::best(&self.passages).unwrap_or_else(|| "No results found".into());
        if self.is_out_of_time {
            answer += &format!(
                "\n\n[Time ran out (tools.timeout_secs); pages read: {}]",
                self.read.len()
            );
        }
        Ok(answer)
    }
}
