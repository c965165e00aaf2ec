//! What every outgoing HTTP request shares.

mod guard;
mod trust;

use std::error::Error;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

pub use guard::Guard;
use reqwest::{Client, ClientBuilder, Response, header, redirect};
use rustls::pki_types::CertificateDer;
use url::Url;

use crate::settings::is_loopback;

pub const USER_AGENT: &str = concat!("toolgate/", env!("CARGO_PKG_VERSION"));
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For each origin.
pub const MAX_IDLE_CONNECTIONS: usize = 32;

/// Redirects are off: reqwest would carry a header such as `X-API-KEY` to another host.
pub fn builder() -> ClientBuilder {
    Client::builder()
        .user_agent(USER_AGENT)
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS)
        // A reply that waits for memory must neither take much meanwhile, nor use up the window of
        // the connection that it shares.
        .http2_initial_stream_window_size(128 << 10)
        .http2_initial_connection_window_size(1 << 30)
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

/// Chooses the client for each request to a server that the operator named.
#[derive(Clone, Default)]
pub struct Connector {
    /// Clients of its own, if the server has certificates of its own.
    trusting: Option<OwnClients>,
}

#[derive(Clone)]
struct OwnClients {
    usual: Result<Client, String>,
    /// It uses no proxy.
    direct: Result<Client, String>,
}

impl Connector {
    /// For a server for which these certificates are trusted beside the system's.
    pub fn trusting(certificates: &[CertificateDer<'static>]) -> Self {
        let has_own = !certificates.is_empty();
        Self {
            trusting: has_own.then(|| OwnClients {
                usual: trust::client_trusting(builder(), certificates),
                direct: trust::client_trusting(builder().no_proxy(), certificates),
            }),
        }
    }

    /// The client for this URL. No proxy can reach our loopback.
    pub fn client(&self, url: &Url) -> Result<&Client, String> {
        static DIRECT: LazyLock<Result<Client, String>> =
            LazyLock::new(|| build(builder().no_proxy()));
        let is_local = url.host_str().is_some_and(is_loopback);
        match &self.trusting {
            _ if is_local && url.scheme() == "http" => plain_client(),
            Some(own) if is_local => own.direct.as_ref().map_err(String::clone),
            Some(own) => own.usual.as_ref().map_err(String::clone),
            None if is_local => DIRECT.as_ref().map_err(String::clone),
            None => client(),
        }
    }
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

/// The wait that a response's `Retry-After` asks for, as a number or as a date.
pub fn retry_after_secs(response: &Response) -> Option<u64> {
    let value = response.headers().get(header::RETRY_AFTER)?;
    let text = value.to_str().ok()?.trim();
    text.parse().ok().or_else(|| {
        let date = httpdate::parse_http_date(text).ok()?;
        let wait = date.duration_since(SystemTime::now()).ok()?;
        Some(wait.as_secs() + 1)
    })
}

/// The innermost cause of an error. The outer ones say little, and may hold a URL with its secrets.
pub fn cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source())
        .last()
        .unwrap_or(error)
        .to_string()
}
