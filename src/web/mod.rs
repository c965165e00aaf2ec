//! Reads the web: single pages, whole sites, and search engines.

mod convert;
mod download;
mod html;
mod markdown;
mod page;
mod pdf;
mod robots;
pub mod search;
pub mod site;

use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
pub use page::{Link, Mode, Page, without_fragment};
use url::Url;

use crate::limits::Holder;
use crate::limits::cpu::{self, Lane};
use crate::settings::Fetch;
use crate::text::excerpt;

const CACHE_FOR: Duration = Duration::from_secs(300);

/// Reads pages, and remembers them for a short time.
pub struct Web {
    downloader: download::Downloader,
    pages: Cache<PageKey, Arc<Page>>,
}

#[derive(PartialEq, Eq, Hash)]
struct PageKey {
    url: Url,
    mode: Mode,
}

impl Web {
    /// Starts with an empty cache.
    pub fn new(settings: &Fetch) -> Self {
        let pages = Cache::builder()
            .max_capacity(settings.cache_bytes)
            // The page just read is the one whose next part will be asked for, however rarely it
            // was read before.
            .eviction_policy(moka::policy::EvictionPolicy::lru())
            .weigher(|key: &PageKey, page: &Arc<Page>| {
                let bytes = key.url.as_str().len() + page.bytes();
                bytes.try_into().unwrap_or(u32::MAX)
            })
            .time_to_live(CACHE_FOR)
            .build();
        Self {
            downloader: download::Downloader::new(settings),
            pages,
        }
    }

    /// Reads a page. Callers who ask at once share one download. The error is a sentence for the
    /// caller.
    pub async fn page(&self, url: &Url, mode: Mode, caller: &Holder) -> Result<Arc<Page>, String> {
        let mut url = url.clone();
        url.set_fragment(None);
        let load = Box::pin(async {
            let download = self
                .downloader
                .get(url.clone(), caller, convert::check_type)
                .await?;
            cpu::run(Lane::Computing, caller, move |stop| {
                convert::page(&download, mode, stop)
            })
            .await
            .map(Arc::new)
        });
        let key = PageKey {
            url: url.clone(),
            mode,
        };
        let page = self.pages.try_get_with(key, load).await;
        page.map_err(|why: Arc<String>| {
            format!("Cannot fetch {}: {why}", excerpt(url.as_str(), 200))
        })
    }
}

/// Reads a URL as a model or a person writes it, which may be without its scheme.
pub fn parse_url(text: &str) -> Result<Url, String> {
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
    url.map_err(|error| {
        format!("Invalid argument `url`: expected an absolute http or https URL ({error})")
    })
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
