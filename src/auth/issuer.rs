//! Reads what the company's issuer publishes.

use reqwest::{RequestBuilder, Response};
use serde_json::Value;
use url::Url;

use super::oauth::{OAuthError, TIMEOUT, metadata_urls, read_json};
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
    NotFound(OAuthError),
}

/// The issuer's metadata, from OpenID Connect's place or else from RFC 8414's.
pub async fn metadata(issuer: &str) -> Result<Value, BadMetadata> {
    let endpoint = Endpoint::try_from(issuer.to_owned());
    let endpoint = endpoint.map_err(|why| BadMetadata::NotFound(OAuthError::new(why)))?;
    let mut problem = OAuthError::new("it has no URL");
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
pub async fn get(mut url: Url) -> Result<Value, OAuthError> {
    let connector = Connector::default();
    for _ in 0..=MAX_REDIRECTS {
        let client = connector.client(&url).map_err(OAuthError::new)?;
        let response = send(client.get(url.clone())).await?;
        match outbound::redirect(&response) {
            Some(next) if next.scheme() == "https" || next.scheme() == url.scheme() => url = next,
            Some(_) => return Err("it redirects from https to a URL without it".into()),
            None if response.status().is_success() => return read_json(response).await,
            None => return Err(OAuthError::Other(format!("HTTP {}", response.status()))),
        }
    }
    Err("it redirects in a loop".into())
}

pub async fn send(request: RequestBuilder) -> Result<Response, OAuthError> {
    let sent = request.timeout(TIMEOUT).send().await;
    sent.map_err(|error| OAuthError::new(cause(&error)))
}
