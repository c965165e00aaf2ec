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

/// The client for services that the operator named. It is built on first use, as loading certificates is slow.
pub fn client() -> Result<&'static Client, String> {
    static CLIENT: LazyLock<Result<Client, String>> =
        LazyLock::new(|| builder().build().map_err(|e| cause(&e)));
    CLIENT.as_ref().map_err(Clone::clone)
}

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

/// Another party's error as one line of at most `limit` characters, without any secret of ours that it repeats.
pub fn quote(text: &str, limit: usize) -> String {
    excerpt(&crate::settings::scrub(text), limit)
}

/// Another party's text as one line of at most `limit` characters.
pub fn excerpt(text: &str, limit: usize) -> String {
    let words = text
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty());
    let mut chars = words
        .flat_map(|word| " ".chars().chain(word.chars()))
        .skip(1);
    let mut line: String = chars.by_ref().take(limit).collect();
    line.extend(chars.next().map(|_| '…'));
    line
}
