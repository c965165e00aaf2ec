//! The one way to download a URL that a caller or a page gave: guarded on every hop, and bounded in size and time.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use moka::future::Cache;
use reqwest::{Client, Response, header};
use url::Url;

use super::guard::Guard;
use super::robots::{self, Robots};
use crate::limits::{Held, Slots};
use crate::outbound::{self, cause, redirect};
use crate::settings::{Fetch, secs};
use crate::text::excerpt;

const MAX_REDIRECTS: usize = 10;
/// All downloads in flight share the room of this many of the largest, and at least `MIN_MEMORY`.
const LARGEST_AT_ONCE: usize = 8;
const MIN_MEMORY: usize = 64 << 20;
const ACCEPT: &str = "text/html, application/xhtml+xml, text/markdown;q=0.9, */*;q=0.8";

pub struct Download {
    /// After redirects.
    pub url: Url,
    pub content_type: Option<mime::Mime>,
    pub body: Vec<u8>,
    _memory: Held,
}

pub struct Downloader {
    settings: Fetch,
    guard: Guard,
    client: OnceLock<Result<Client, String>>,
    robots: Cache<String, Arc<Robots>>,
    memory: Slots,
}

impl Downloader {
    pub fn new(settings: &Fetch) -> Self {
        let robots = Cache::builder()
            .max_capacity(8 << 20)
            .weigher(|origin: &String, robots: &Arc<Robots>| {
                (256 + origin.len() + robots.bytes()) as u32
            })
            .time_to_live(Duration::from_secs(3600))
            .build();
        let guard = Guard(settings.allow_networks.as_slice().into());
        Self {
            settings: settings.clone(),
            guard,
            client: OnceLock::new(),
            robots,
            memory: Slots::default(),
        }
    }

    /// `readable` may refuse a content type before the body is read.
    pub async fn get(
        &self,
        url: Url,
        readable: impl Fn(&mime::Mime) -> Result<(), String>,
    ) -> Result<Download, String> {
        let download = async {
            let mut response = self.follow(url).await?;
            if !response.status().is_success() {
                return Err(format!("the server answered HTTP {}", response.status()));
            }
            let content_type = response
                .headers()
                .get(header::CONTENT_TYPE)
                .and_then(|kind| media_type(kind.to_str().ok()?));
            content_type.as_ref().map(readable).transpose()?;
            let limit = self.settings.max_bytes;
            let too_large = || format!("it is larger than {limit} bytes (fetch.max_bytes)");
            if response
                .content_length()
                .is_some_and(|length| length > limit as u64)
            {
                return Err(too_large());
            }
            let (body, _memory) = self.read_past(&mut response, limit).await?;
            let url = response.url().clone();
            if body.len() > limit {
                Err(too_large())
            } else {
                Ok(Download {
                    url,
                    content_type,
                    body,
                    _memory,
                })
            }
        };
        let seconds = self.settings.timeout_secs;
        let timed_out = |_| format!("it timed out after {seconds} seconds (fetch.timeout_secs)");
        tokio::time::timeout(secs(seconds), download)
            .await
            .map_err(timed_out)?
    }

    async fn follow(&self, mut url: Url) -> Result<Response, String> {
        for hop in 0..=MAX_REDIRECTS {
            let step = async {
                self.guard.check(&url)?;
                if self.settings.respect_robots && !self.robots_of(&url).await?.allows(&url) {
                    return Err("the site's robots.txt forbids it (fetch.respect_robots)".into());
                }
                self.send(&url).await
            };
            let after_redirect =
                |why| format!("it redirects to {}, and {why}", excerpt(url.as_str(), 200));
            let response = step
                .await
                .map_err(|why| if hop == 0 { why } else { after_redirect(why) })?;
            match redirect(&response) {
                Some(next) => url = next,
                None => return Ok(response),
            }
        }
        Err(format!(
            "it redirects in a loop, or more than {MAX_REDIRECTS} times"
        ))
    }

    async fn send(&self, url: &Url) -> Result<Response, String> {
        // A proxy would resolve names itself, past the guard.
        let builder = || {
            outbound::builder()
                .no_proxy()
                .dns_resolver(self.guard.clone())
                .pool_max_idle_per_host(4)
        };
        let client = self
            .client
            .get_or_init(|| builder().build().map_err(|error| cause(&error)))
            .as_ref()?;
        client
            .get(url.clone())
            .header(header::ACCEPT, ACCEPT)
            .send()
            .await
            .map_err(|error| cause(&error))
    }

    /// Reads to the end, or to the first chunk past `limit`, counted after decompression.
    async fn read_past(
        &self,
        response: &mut Response,
        limit: usize,
    ) -> Result<(Vec<u8>, Held), String> {
        let budget = self
            .settings
            .max_bytes
            .saturating_mul(LARGEST_AT_ONCE)
            .max(MIN_MEMORY);
        let busy = "too many large pages are being read at once. Try again shortly";
        let (mut body, mut memory) = (Vec::new(), self.memory.take(0, usize::MAX).ok_or(busy)?);
        while body.len() <= limit
            && let Some(chunk) = response
                .chunk()
                .await
                .map_err(|error| format!("the reply broke off: {}", cause(&error)))?
        {
            memory
                .grow_to(body.len() + chunk.len(), budget)
                .then_some(())
                .ok_or(busy)?;
            body.extend_from_slice(&chunk);
        }
        Ok((body, memory))
    }

    async fn robots_of(&self, page: &Url) -> Result<Arc<Robots>, String> {
        let load = async {
            let mut response = self
                .send(
                    &page
                        .join("/robots.txt")
                        .map_err(|error| error.to_string())?,
                )
                .await?;
            for _ in 0..5 {
                let Some(next) = redirect(&response).filter(|next| self.guard.check(next).is_ok())
                else {
                    break;
                };
                let Ok(next) = self.send(&next).await else {
                    break;
                };
                response = next;
            }
            match response.status() {
                status if status.is_server_error() => Err(format!(
                    "the site's robots.txt answered HTTP {status}, which allows nothing (fetch.respect_robots)"
                )),
                status if status.is_success() => {
                    let (body, _memory) = self.read_past(&mut response, robots::MAX_BYTES).await?;
                    Ok(Arc::new(Robots::parse(&String::from_utf8_lossy(&body))))
                }
                _ => Ok(Arc::default()),
            }
        };
        self.robots
            .try_get_with(page.origin().ascii_serialization(), load)
            .await
            .map_err(Arc::unwrap_or_clone)
    }
}

/// A malformed parameter does not hide the type.
fn media_type(header: &str) -> Option<mime::Mime> {
    header
        .parse()
        .ok()
        .or_else(|| header.split([';', ',']).next()?.trim().parse().ok())
}
