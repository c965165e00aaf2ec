//! Downloads a URL that a caller or a page gave, and is the only way to do so. Every hop is
//! guarded, and size and time are bounded.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use moka::future::Cache;
use reqwest::{Client, Response, header};
use url::Url;

use super::error::LoadError;
use super::format::check_type;
use super::robots::{self, Robots};
use crate::limits::{Holder, SlotGuard, Slots};
use crate::outbound::{Guard, cause, redirect};
use crate::settings::{Fetch, secs};

const MAX_REDIRECTS: usize = 10;
const MAX_ROBOTS_REDIRECTS: usize = 5;
/// All downloads in flight share this many times `fetch.max_bytes`, and at least `MIN_MEMORY`.
const LARGEST_AT_ONCE: usize = 8;
const MIN_MEMORY: usize = 64 << 20;
const ACCEPT: &str = "text/html, application/xhtml+xml, text/markdown;q=0.9, */*;q=0.8";

/// A whole response, which counts against the memory for downloads until it is dropped.
pub struct Download {
    /// The body came from here, after any redirects.
    pub url: Url,
    pub redirects: usize,
    pub content_type: Option<mime::Mime>,
    pub body: Vec<u8>,
    _memory: SlotGuard,
}

/// Holds what all downloads share: the client, the guard, each site's robots.txt, and memory.
pub struct Downloader {
    settings: Fetch,
    guard: Guard,
    client: OnceLock<Result<Client, LoadError>>,
    robots: Cache<String, Arc<Robots>>,
    memory: Slots,
}

impl Downloader {
    /// Makes a downloader. Its client is built on first use.
    pub fn new(settings: &Fetch) -> Self {
        let robots = Cache::builder()
            .max_capacity(8 << 20)
            .weigher(|origin: &String, robots: &Arc<Robots>| {
                (256 + origin.len() + robots.bytes()) as u32
            })
            .time_to_live(Duration::from_secs(3600))
            .build();
        let guard = Guard::new(&settings.allow_networks);
        Self {
            settings: settings.clone(),
            guard,
            client: OnceLock::new(),
            robots,
            memory: Slots::default(),
        }
    }

    /// Downloads a URL. A content type that cannot be read is refused before its body is.
    pub async fn get(&self, url: Url, caller: &Holder) -> Result<Download, LoadError> {
        let seconds = self.settings.timeout_secs;
        let timed_out = || format!("it timed out after {seconds} seconds (fetch.timeout_secs)");
        tokio::time::timeout(secs(seconds), self.download(url, caller))
            .await
            .map_err(|_| LoadError::other(timed_out()))?
    }

    async fn download(&self, url: Url, caller: &Holder) -> Result<Download, LoadError> {
        let (mut response, redirects) = self.follow_redirects(url).await?;
        if !response.status().is_success() {
            return Err(LoadError::Status(response.status()));
        }
        let content_type = response
            .headers()
            .get(header::CONTENT_TYPE)
            .and_then(|kind| media_type(kind.to_str().ok()?));
        if let Some(kind) = &content_type {
            check_type(kind)?;
        }

        let limit = self.settings.max_bytes;
        let too_large = || format!("it is larger than {limit} bytes (fetch.max_bytes)");
        if response.content_length().unwrap_or(0) > limit as u64 {
            return Err(LoadError::other(too_large()));
        }
        let (body, memory) = self.read_past(&mut response, limit, caller).await?;
        if body.len() > limit {
            return Err(LoadError::other(too_large()));
        }
        Ok(Download {
            url: response.url().clone(),
            redirects,
            content_type,
            body,
            _memory: memory,
        })
    }

    /// Returns the last response, and the number of redirects that led to it.
    async fn follow_redirects(&self, mut url: Url) -> Result<(Response, usize), LoadError> {
        for hop in 0..=MAX_REDIRECTS {
            let response = match self.send_if_allowed(&url).await {
                Ok(response) => response,
                Err(error) if hop == 0 => return Err(error),
                Err(error) => return Err(error.after_redirect(&url)),
            };
            match redirect(&response) {
                Some(next) => url = next,
                None => return Ok((response, hop)),
            }
        }
        Err(LoadError::Other(format!(
            "it redirects in a loop, or more than {MAX_REDIRECTS} times"
        )))
    }

    async fn send_if_allowed(&self, url: &Url) -> Result<Response, LoadError> {
        self.guard.check(url).map_err(LoadError::other)?;
        if self.settings.respect_robots && !self.robots_of(url).await?.allows(url) {
            return Err(LoadError::other(
                "the site's robots.txt forbids it (fetch.respect_robots)",
            ));
        }
        self.send(url).await
    }

    async fn send(&self, url: &Url) -> Result<Response, LoadError> {
        let build = || self.guard.client(&[]).map_err(LoadError::other);
        let client = self
            .client
            .get_or_init(build)
            .as_ref()
            .map_err(Clone::clone)?;
        client
            .get(url.clone())
            .header(header::ACCEPT, ACCEPT)
            .send()
            .await
            .map_err(|error| LoadError::other(cause(&error)))
    }

    /// Reads to the end, or to the first chunk past `limit`, counted after decompression.
    async fn read_past(
        &self,
        response: &mut Response,
        limit: usize,
        holder: &Holder,
    ) -> Result<(Vec<u8>, SlotGuard), LoadError> {
        let budget = self
            .settings
            .max_bytes
            .saturating_mul(LARGEST_AT_ONCE)
            .max(MIN_MEMORY);
        let busy = "too many large pages are being read at once. Try again shortly";
        let broke_off = |error| LoadError::Other(format!("the reply broke off: {}", cause(&error)));
        let mut body = Vec::new();
        let mut memory = self.memory.empty_share(holder);
        while body.len() <= limit
            && let Some(chunk) = response.chunk().await.map_err(broke_off)?
        {
            if !memory.grow_to(body.len() + chunk.len(), budget) {
                return Err(LoadError::other(busy));
            }
            body.extend_from_slice(&chunk);
        }
        Ok((body, memory))
    }

    /// Returns the sitemaps that a site's robots.txt names, if that file is in the cache.
    pub async fn sitemaps(&self, page: &Url) -> Vec<Url> {
        let origin = page.origin().ascii_serialization();
        let robots = self.robots.get(&origin).await;
        robots
            .map(|robots| robots.sitemaps.clone())
            .unwrap_or_default()
    }

    async fn robots_of(&self, page: &Url) -> Result<Arc<Robots>, LoadError> {
        let origin = page.origin().ascii_serialization();
        self.robots
            .try_get_with(origin, self.download_robots(page))
            .await
            .map_err(Arc::unwrap_or_clone)
    }

    async fn download_robots(&self, page: &Url) -> Result<Arc<Robots>, LoadError> {
        let url = page.join("/robots.txt").map_err(LoadError::other)?;
        let mut response = self.send(&url).await?;
        for _ in 0..MAX_ROBOTS_REDIRECTS {
            if let Some(target) = redirect(&response)
                && self.guard.check(&target).is_ok()
                && let Ok(next) = self.send(&target).await
            {
                response = next;
            } else {
                break;
            }
        }
        let status = response.status();
        if status.is_server_error() {
            return Err(LoadError::Other(format!(
                "the site's robots.txt answered HTTP {status}, which allows nothing \
                 (fetch.respect_robots)"
            )));
        }
        if !status.is_success() {
            return Ok(Arc::default());
        }
        // All callers share the file, so it counts against none of them.
        let holder = Holder::from("robots.txt");
        let (body, _memory) = self
            .read_past(&mut response, robots::MAX_BYTES, &holder)
            .await?;
        Ok(Arc::new(Robots::parse(&String::from_utf8_lossy(&body))))
    }
}

/// Parses a `Content-Type`. If its parameters are malformed, they are dropped.
fn media_type(header: &str) -> Option<mime::Mime> {
    header
        .parse()
        .ok()
        .or_else(|| header.split([';', ',']).next()?.trim().parse().ok())
}
