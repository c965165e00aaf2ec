//! The cookies of one session, by which a balancer may keep it on one replica.
//!
//! reqwest's own `cookies` feature would parse the URL of every request a second time.

use cookie_store::{CookieStore, RawCookie};
use parking_lot::Mutex;
use reqwest::header::{self, HeaderMap, HeaderValue};
use url::Url;

/// What a server has set so far. Most set nothing, and then there is no store.
#[derive(Default)]
pub struct Cookies(Mutex<Option<CookieStore>>);

impl Cookies {
    /// Keeps the cookies of a response from `url`.
    pub fn remember(&self, headers: &HeaderMap, url: &Url) {
        for line in headers.get_all(header::SET_COOKIE) {
            let cookie = RawCookie::parse(String::from_utf8_lossy(line.as_bytes()).into_owned());
            let mut store = self.0.lock();
            let store = store.get_or_insert_default();
            store.store_response_cookies(cookie.into_iter(), url);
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
