//! The cookies of one session, by which a balancer may keep it on one replica.
//!
//! reqwest's own `cookies` feature would parse the URL of every request a second time.

use std::convert::Infallible;

use cookie_store::{CookieStore, RawCookie};
use parking_lot::Mutex;
use reqwest::header::{self, HeaderMap, HeaderValue};
use url::Url;

/// These are the least that RFC 6265 asks a browser to keep for one site.
const MAX_COOKIES: usize = 50;
const MAX_COOKIE_BYTES: usize = 4096;

/// The cookies that a server has set. Most servers set none, and then there is no store.
#[derive(Default)]
pub struct Cookies(Mutex<Option<CookieStore>>);

impl Cookies {
    /// Keeps the cookies of a response from `url`.
    pub fn remember(&self, headers: &HeaderMap, url: &Url) {
        let lines = headers.get_all(header::SET_COOKIE).into_iter();
        for line in lines.filter(|line| line.len() <= MAX_COOKIE_BYTES) {
            let cookie = RawCookie::parse(String::from_utf8_lossy(line.as_bytes()).into_owned());
            let mut store = self.0.lock();
            let store = store.get_or_insert_default();
            store.store_response_cookies(cookie.into_iter(), url);
            if store.iter_any().count() > MAX_COOKIES {
                let kept = store.iter_unexpired().take(MAX_COOKIES).cloned();
                let Ok(fewer) = CookieStore::from_cookies(kept.map(Ok::<_, Infallible>), false);
                *store = fewer;
            }
        }
    }

    /// Adds the cookies for `url` to any that these headers have.
    pub fn add_to(&self, headers: &mut HeaderMap, url: &Url) {
        let Some(store) = &*self.0.lock() else {
            return;
        };
        let kept = store.get_request_values(url);
        let kept = kept.map(|(name, value)| format!("{name}={value}").into_bytes());
        let configured = headers.get_all(header::COOKIE).into_iter();
        let configured = configured.map(|line| line.as_bytes().to_vec());
        let all: Vec<_> = configured.chain(kept).collect();
        if !all.is_empty()
            && let Ok(joined) = HeaderValue::from_bytes(&all.join(b"; ".as_slice()))
        {
            headers.insert(header::COOKIE, joined);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_cannot_make_us_keep_many_or_large_cookies() {
        let url = Url::parse("http://127.0.0.1/mcp").unwrap();
        let cookies = Cookies::default();
        let set = |line: String| {
            let headers = HeaderMap::from_iter([(header::SET_COOKIE, line.parse().unwrap())]);
            cookies.remember(&headers, &url);
        };
        (0..500).for_each(|number| set(format!("c{number}=1")));
        set(format!("large={}", "x".repeat(MAX_COOKIE_BYTES)));
        let mut sent = HeaderMap::new();
        cookies.add_to(&mut sent, &url);
        let sent = sent[header::COOKIE].to_str().unwrap();
        assert!(sent.split("; ").count() == MAX_COOKIES && !sent.contains("large"));
    }
}
