//! Answers a query from one site, by reading its most promising pages.

mod frontier;
mod passages;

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
use crate::limits::cpu::{self, Lane};
use crate::text::terms::Query;

pub const DEFAULT_PAGES: usize = 12;
/// Pages are read in rounds, so that each round can use the links that the last one found.
const ROUND: usize = 3;
/// A page slower than this finishes beside the next round.
const ROUND_TIME: Duration = Duration::from_secs(3);

pub struct Research<'a> {
    web: &'a Web,
    query: Arc<Query>,
    deadline: Instant,
    /// Gets the number of pages tried, the most that will be, and the last one's URL.
    report: &'a (dyn Fn(usize, usize, &Url) + Sync),
    passages: Vec<Passage>,
    read: HashSet<Url>,
    failures: Vec<String>,
    is_out_of_time: bool,
}

impl<'a> Research<'a> {
    pub fn new(
        web: &'a Web,
        query: &str,
        deadline: Instant,
        report: &'a (dyn Fn(usize, usize, &Url) + Sync),
    ) -> Result<Self, String> {
        let query = Arc::new(Query::new(query));
        if query.len() == 0 {
            return Err("Invalid argument `query`: expected some words to search for".into());
        }
        // The caller gets what was found rather than a time-out.
        let deadline = deadline
            - (deadline - Instant::now())
                .mul_f64(0.2)
                .min(Duration::from_secs(10));
        let (passages, read, failures) = Default::default();
        Ok(Self {
            web,
            query,
            deadline,
            report,
            passages,
            read,
            failures,
            is_out_of_time: false,
        })
    }

    /// Follows links from `start`, and from the site's `llms.txt`, which does not count as a page.
    pub async fn crawl(&mut self, start: &Url, scope: Scope, max_pages: usize) {
        let mut frontier = Frontier::new(start, scope, self.query.clone());
        frontier.skip(self.read.iter());
        self.run(frontier, vec![start.clone()], max_pages, true)
            .await;
    }

    /// Reads these pages, and follows no link.
    pub async fn read(&mut self, urls: Vec<Url>) {
        if let Some(first) = urls.first() {
            let count = urls.len();
            self.run(
                Frontier::new(first, Scope::Site, self.query.clone()),
                urls,
                count,
                false,
            )
            .await;
        }
    }

    async fn run(
        &mut self,
        mut frontier: Frontier,
        mut round: Vec<Url>,
        max_pages: usize,
        follows: bool,
    ) {
        let web = self.web;
        let load = |url: Url, is_probe: bool| async move {
            (web.page(&url, Mode::Main).await, url, is_probe)
        };
        let mut loading: FuturesUnordered<_> = frontier
            .indexes()
            .into_iter()
            .filter(|_| follows)
            .map(|url| load(url, true))
            .collect();
        let (mut started, tried_before) = (0, self.tried());
        while !round.is_empty() || !loading.is_empty() {
            started += round.len();
            loading.extend(round.into_iter().map(|url| load(url, false)));
            let round_end = self.deadline.min(Instant::now() + ROUND_TIME);
            while let Ok(Some((page, url, is_probe))) = timeout_at(round_end, loading.next()).await
            {
                match page {
                    // Some sites answer every path with a page.
                    Ok(page) if is_probe && page.is_html => {}
                    Ok(page) => frontier = self.study(frontier, &url, page, is_probe).await,
                    Err(failure) => self.failures.extend((!is_probe).then_some(failure)),
                }
                if !is_probe {
                    (self.report)(self.tried(), tried_before + max_pages, &url);
                }
            }
            if Instant::now() >= self.deadline {
                self.is_out_of_time = true;
                return;
            }
            round = frontier.take(
                ROUND
                    .min(max_pages - started)
                    .min((2 * ROUND).saturating_sub(loading.len())),
            );
        }
    }

    fn tried(&self) -> usize {
        self.read.len() + self.failures.len()
    }

    async fn study(
        &mut self,
        mut frontier: Frontier,
        asked: &Url,
        page: Arc<Page>,
        is_probe: bool,
    ) -> Frontier {
        let is_new = !is_probe && !self.read.contains(&page.url);
        if !is_probe {
            self.read.insert(if is_new {
                page.url.clone()
            } else {
                asked.clone()
            });
        }
        let (query, asked) = (self.query.clone(), asked.clone());
        let (frontier, passages) = cpu::run(Lane::Computing, move |_| {
            frontier.add(&asked, &page);
            (
                frontier,
                if is_new {
                    passages::of(&page, &query)
                } else {
                    Vec::new()
                },
            )
        })
        .await;
        self.passages.extend(passages);
        frontier
    }

    pub fn has_results(&self) -> bool {
        self.passages.iter().any(Passage::matches)
    }

    /// The best passages. It is an error only if no page could be read.
    pub fn answer(self) -> Result<String, String> {
        if let (true, Some(first)) = (self.read.is_empty(), self.failures.first()) {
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
