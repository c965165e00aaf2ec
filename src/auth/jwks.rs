//! The issuer's public keys: cached, and fetched again when a token needs one that we lack.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{DecodingKey, Header};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Mutex, OwnedMutexGuard};
use url::Url;

use super::issuer;
use super::oauth::OAuthError;
use crate::limits::task;
use crate::settings::OAuth;

/// A key that the issuer has withdrawn works for about this long.
const MAX_AGE: Duration = Duration::from_secs(300);
const TIMEOUT: Duration = Duration::from_secs(5);
/// Limits the fetches that tokens with unknown keys cause: three at once, then one in five seconds.
const FETCHES: Quota = Quota::per_minute(NonZeroU32::MIN.saturating_add(11))
    .allow_burst(NonZeroU32::MIN.saturating_add(2));

pub struct KeySet {
    /// Each key, with the JWK that it was read from.
    keys: Vec<(Value, DecodingKey)>,
    fetched: Instant,
}

impl KeySet {
    pub fn count(&self) -> usize {
        self.keys.len()
    }

    pub fn matching(&self, header: &Header) -> impl Iterator<Item = &DecodingKey> {
        let fits = |(jwk, key): &&(Value, DecodingKey)| {
            key.family() == header.alg.family()
                && header.kid.as_ref().is_none_or(|id| jwk["kid"] == *id)
                && jwk.get("alg").is_none_or(|only| *only == json!(header.alg))
        };
        self.keys.iter().filter(fits).map(|(_, key)| key)
    }
}

pub struct Jwks {
    issuer: String,
    keys: ArcSwapOption<KeySet>,
    /// The URL of the keys, once it is known. The lock is held during a fetch.
    url: Arc<Mutex<Option<Url>>>,
    fetch_limiter: DefaultDirectRateLimiter,
    /// Why the latest fetch failed.
    last_error: parking_lot::Mutex<OAuthError>,
}

impl Jwks {
    pub fn new(settings: &OAuth) -> Arc<Self> {
        let url = Arc::new(Mutex::new(
            settings.jwks_url.as_ref().map(|url| url.url().clone()),
        ));
        Arc::new(Self {
            issuer: settings.issuer.clone(),
            keys: ArcSwapOption::empty(),
            url,
            fetch_limiter: RateLimiter::direct(FETCHES),
            last_error: OAuthError::new("").into(),
        })
    }

    /// Old keys still serve while new ones are fetched, and while the issuer is down.
    pub fn current(self: &Arc<Self>) -> Option<Arc<KeySet>> {
        let keys = self.keys.load_full()?;
        if keys.fetched.elapsed() > MAX_AGE
            && let Ok(url_lock) = self.url.clone().try_lock_owned()
            && self.fetch_limiter.check().is_ok()
        {
            task::spawn(self.clone().refresh(url_lock));
        }
        Some(keys)
    }

    /// Fetches the keys, unless they have changed since `seen` or the rate limit forbids it, and
    /// returns the latest. Requests that come during a fetch share it.
    pub async fn newer_than(
        self: &Arc<Self>,
        seen: Option<Arc<KeySet>>,
    ) -> Result<Arc<KeySet>, OAuthError> {
        match self.url.clone().try_lock_owned() {
            Ok(url_lock) => {
                let is_unchanged =
                    self.keys.load().as_ref().map(Arc::as_ptr) == seen.as_ref().map(Arc::as_ptr);
                if is_unchanged && self.fetch_limiter.check().is_ok() {
                    // In a task of its own, so that a client's disconnect does not waste the fetch.
                    let _ = task::spawn(self.clone().refresh(url_lock)).await;
                }
            }
            Err(_) => drop(self.url.lock().await),
        }
        let keys = self.keys.load_full();
        keys.ok_or_else(|| self.last_error.lock().clone())
    }

    async fn refresh(self: Arc<Self>, mut url: OwnedMutexGuard<Option<Url>>) {
        match tokio::time::timeout(TIMEOUT, self.fetch(&mut url))
            .await
            .unwrap_or_else(|_| Err("it timed out".into()))
        {
            Ok(keys) => self.keys.store(Some(Arc::new(KeySet {
                keys,
                fetched: Instant::now(),
            }))),
            Err(error) => {
                tracing::warn!(
                    error = error.to_string(),
                    "the OAuth issuer's keys could not be fetched"
                );
                *self.last_error.lock() = error;
            }
        }
    }

    async fn fetch(&self, url: &mut Option<Url>) -> Result<Vec<(Value, DecodingKey)>, OAuthError> {
        let url = match url {
            Some(known) => known,
            None => url.insert(self.discover().await?),
        };
        // One key of a kind that we do not know must not cost us the others.
        let read = |jwk: &Value| {
            Some((
                jwk.clone(),
                DecodingKey::from_jwk(&Jwk::deserialize(jwk).ok()?).ok()?,
            ))
        };
        let set = issuer::get(url.clone()).await?;
        let listed = set["keys"].as_array().ok_or("the reply is not a JWKS")?;
        Ok(listed
            .iter()
            .filter(|jwk| jwk["use"] != "enc")
            .filter_map(read)
            .take(100)
            .collect())
    }

    async fn discover(&self) -> Result<Url, OAuthError> {
        let found = issuer::metadata(&self.issuer).await?;
        let url = found["jwks_uri"].as_str().and_then(|url| url.parse().ok());
        url.ok_or_else(|| "its metadata has no jwks_uri".into())
    }
}
