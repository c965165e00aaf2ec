//! What every outgoing HTTP request shares.

use std::error::Error;
use std::sync::LazyLock;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, Response, header, redirect};

pub const USER_AGENT: &str = concat!("toolgate/", env!("CARGO_PKG_VERSION"));

/// Redirects are off: reqwest would carry a header such as `X-API-KEY` to another host.
pub fn builder() -> ClientBuilder {
    Client::builder()
        .user_agent(USER_AGENT)
        .redirect(redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .pool_max_idle_per_host(32)
}

/// The client for services that the operator named. It is built on first use, since loading
/// certificates is slow.
pub fn client() -> Result<&'static Client, String> {
    static CLIENT: LazyLock<Result<Client, String>> = LazyLock::new(|| build(builder()));
    CLIENT.as_ref().map_err(Clone::clone)
}

/// The client for plain HTTP to our own machine or network. It uses no proxy and no certificates.
pub fn plain_client() -> Result<&'static Client, String> {
    static CLIENT: LazyLock<Result<Client, String>> =
        LazyLock::new(|| build(builder().no_proxy().tls_certs_only([])));
    CLIENT.as_ref().map_err(Clone::clone)
}

fn build(builder: ClientBuilder) -> Result<Client, String> {
    builder.build().map_err(|error| cause(&error))
}

/// Why a body could not be read.
#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the reply is larger than {0} bytes")]
    TooLarge(usize),
    #[error("{}", cause(.0))]
    Broken(#[from] reqwest::Error),
}

/// Reads a body of at most `limit` bytes, counted after decompression.
pub async fn read_body(mut response: Response, limit: usize) -> Result<Vec<u8>, BodyError> {
    if response
        .content_length()
        .is_some_and(|length| length > limit as u64)
    {
        return Err(BodyError::TooLarge(limit));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Err(BodyError::TooLarge(limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Where a response redirects to.
pub fn redirect(response: &Response) -> Option<url::Url> {
    let location = response
        .headers()
        .get(header::LOCATION)
        .filter(|_| response.status().is_redirection())?;
    response
        .url()
        .join(&String::from_utf8_lossy(location.as_bytes()))
        .ok()
}

pub fn retry_after_secs(response: &Response) -> Option<u64> {
    response
        .headers()
        .get(header::RETRY_AFTER)?
        .to_str()
        .ok()?
        .trim()
        .parse()
        .ok()
}

/// The innermost cause of an error. The outer ones say little, and may hold a URL with its secrets.
pub fn cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source())
        .last()
        .unwrap_or(error)
        .to_string()
}
