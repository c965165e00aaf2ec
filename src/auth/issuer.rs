//! Reads what the company's issuer publishes.

use serde_json::Value;
use url::Url;

use super::oauth::{TIMEOUT, metadata_urls, read_json};
use crate::outbound::{self, Connector, cause};
use crate::settings::Endpoint;
use crate::text::quote;

const MAX_REDIRECTS: usize = 5;

/// Why the issuer's metadata cannot be used.
#[derive(thiserror::Error, Debug)]
pub enum BadMetadata {
    #[error("the issuer calls itself {0:?}; oauth.issuer must be exactly that")]
    OtherName(String),
    #[error("its metadata was not found ({0}). Check oauth.issuer, or set oauth.jwks_url")]
    NotFound(String),
}

/// The issuer's metadata, from OpenID Connect's place or else from RFC 8414's.
pub async fn metadata(issuer: &str) -> Result<Value, BadMetadata> {
    let endpoint = Endpoint::try_from(issuer.to_owned());
    let endpoint = endpoint.map_err(|why| BadMetadata::NotFound(why.into()))?;
    let mut problem = String::new();
    for place in metadata_urls(endpoint.url()).into_iter().rev() {
        match get(place).await {
            Ok(found) => match found["issuer"].as_str() {
                Some(own) if own == issuer => return Ok(found),
                Some(own) => return Err(BadMetadata::OtherName(quote(own, 200))),
                None => problem = "the reply names no issuer".into(),
            },
            Err(why) => problem = why,
        }
    }
    Err(BadMetadata::NotFound(problem))
}

/// A JSON document of the issuer's. No redirect may give up TLS, since these say whom to trust.
pub async fn get(mut url: Url) -> Result<Value, String> {
    let connector = Connector::default();
    for _ in 0..=MAX_REDIRECTS {
        let request = connector.client(&url)?.get(url.clone()).timeout(TIMEOUT);
        let response = request.send().await.map_err(|error| cause(&error))?;
        match outbound::redirect(&response) {
            Some(next) if next.scheme() == "https" || next.scheme() == url.scheme() => url = next,
            Some(_) => return Err("it redirects from https to a URL without it".into()),
            None if response.status().is_success() => return read_json(response).await,
            None => return Err(format!("HTTP {}", response.status())),
        }
    }
    Err("it redirects in a loop".into())
}
