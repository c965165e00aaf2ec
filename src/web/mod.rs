//! Reads the web: single pages, whole sites, and search engines.

mod convert;
mod download;
mod error;
mod format;
mod html;
mod index;
mod markdown;
mod page;
mod pdf;
mod robots;
pub mod search;
pub mod site;
mod word_index;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use error::FetchError;
use error::LoadError;
use moka::future::Cache;
pub use page::{Link, Mode, Page, without_fragment};
use reqwest::StatusCode;
use url::Url;

use crate::limits::Holder;
use crate::limits::cpu::{self, Lane};
use crate::settings::Fetch;
use crate::text::excerpt;

const PAGE_TTL: Duration = Duration::from_secs(300);
const MAP_TTL: Duration = Duration::from_secs(3600);
const MAX_REFRESHES: usize = 5;

/// Reads pages, and remembers them for a short time.
pub struct Web {
    downloader: download::Downloader,
    pages: Cache<PageKey, Arc<Page>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct PageKey {
    url: Url,
    purpose: Purpose,
}

/// What a download is converted to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Purpose {
    Text(Mode),
    /// Only the links of a search index, table of contents or sitemap. A map that the site does not
    /// have counts as empty, so that its absence is cached too.
    Map,
}

struct Lifetimes;

impl moka::Expiry<PageKey, Arc<Page>> for Lifetimes {
    fn expire_after_create(&self, key: &PageKey, _: &Arc<Page>, _: Instant) -> Option<Duration> {
        Some(if key.purpose == Purpose::Map {
            MAP_TTL
        } else {
            PAGE_TTL
        })
    }
}

impl Web {
    /// Starts with an empty cache.
    pub fn new(settings: &Fetch) -> Self {
        let pages = Cache::builder()
            .max_capacity(settings.cache_bytes)
            // The default policy may turn away a new page, whose next part is about to be asked
            // for.
            .eviction_policy(moka::policy::EvictionPolicy::lru())
            .weigher(|key: &PageKey, page: &Arc<Page>| {
                let bytes = key.url.as_str().len() + page.bytes();
                bytes.try_into().unwrap_or(u32::MAX)
            })
            .expire_after(Lifetimes)
            .build();
        Self {
            downloader: download::Downloader::new(settings),
            pages,
        }
    }

    /// Reads a page. Callers who ask at once share one download.
    pub async fn page(
        &self,
        url: &Url,
        mode: Mode,
        caller: &Holder,
    ) -> Result<Arc<Page>, FetchError> {
        self.cached(url, Purpose::Text(mode), caller).await
    }

    async fn cached(
        &self,
        url: &Url,
        purpose: Purpose,
        caller: &Holder,
    ) -> Result<Arc<Page>, FetchError> {
        let mut url = url.clone();
        url.set_fragment(None);
        let key = PageKey { url, purpose };
        let load = Box::pin(self.follow_refreshes(&key, caller));
        let page = self.pages.try_get_with(key.clone(), load).await;
        page.map_err(|cause| FetchError {
            url: excerpt(key.url.as_str(), 200),
            cause,
        })
    }

    async fn follow_refreshes(
        &self,
        key: &PageKey,
        caller: &Holder,
    ) -> Result<Arc<Page>, LoadError> {
        let mut page = self.load(&key.url, key.purpose, caller).await?;
        let mut refreshes = 0;
        while let Some(target) = &page.hints.moved_to {
            if refreshes == MAX_REFRESHES {
                return Err(LoadError::Other(format!(
                    "it redirects in a loop, or more than {MAX_REFRESHES} times by a refresh"
                )));
            }
            let next = self.load(target, key.purpose, caller).await;
            let mut next = next.map_err(|error| error.after_redirect(target))?;
            next.redirects += page.redirects + 1;
            page = next;
            refreshes += 1;
        }
        Ok(Arc::new(page))
    }

    async fn load(&self, url: &Url, purpose: Purpose, caller: &Holder) -> Result<Page, LoadError> {
        let download = match self.downloader.get(url.clone(), caller).await {
            Err(LoadError::Status(StatusCode::NOT_FOUND | StatusCode::GONE))
                if purpose == Purpose::Map =>
            {
                return Ok(Page::plain(url, String::new()));
            }
            other => other?,
        };
        let redirects = download.redirects;
        let converting = cpu::run(Lane::Computing, caller, move |stop| match purpose {
            Purpose::Text(mode) => convert::page(&download, mode, stop),
            Purpose::Map => convert::map(&download, stop),
        });
        Ok(Page {
            redirects,
            ..converting.await?
        })
    }
}

/// The argument `url` of a tool is not a URL.
#[derive(Debug, thiserror::Error)]
#[error("Invalid argument `url`: expected an absolute http or https URL ({0})")]
pub struct InvalidUrl(url::ParseError);

/// Reads a URL as a model or a person writes it, which may be without its scheme.
pub fn parse_url(text: &str) -> Result<Url, InvalidUrl> {
    let text = text.trim().trim_start_matches('<').trim_end_matches('>');
    let after_colon = text
        .split(['/', '?'])
        .next()
        .and_then(|first| Some(first.split_once(':')?.1));
    let has_scheme = after_colon.is_some_and(|rest| rest.parse::<u16>().is_err());
    let url = if has_scheme || text.starts_with('/') {
        text.parse()
    } else {
        format!("https://{text}").parse()
    };
    url.map_err(InvalidUrl)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_url_without_a_scheme_is_https() {
        let read = |text| super::parse_url(text).map(String::from).ok();
        assert_eq!(read(" a.test/x:y ").unwrap(), "https://a.test/x:y");
        assert_eq!(read("a.test:8443").unwrap(), "https://a.test:8443/");
        assert_eq!(read("<file:///x>").unwrap(), "file:///x");
        assert_eq!((read("/docs"), read("two words")), (None, None));
    }
}
