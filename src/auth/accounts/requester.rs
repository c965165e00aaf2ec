//! Sends requests to the URLs that an upstream names. Those on another host pass the address guard.

use std::sync::Arc;

use parking_lot::Mutex;
use reqwest::header::{self, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Response};
use serde_json::Value;
use url::{Host, Url};

use super::Common;
use super::site::{Kind, Site};
use crate::auth::oauth::{OAuthError, TIMEOUT, read_json};
use crate::outbound::{self, Connector, Guard, cause};

const MAX_REDIRECTS: usize = 3;

/// The way to one upstream's issuer.
pub struct Reach {
    pub site: Site,
    pub common: Arc<Common>,
    connector: Connector,
    /// The latest guard, with its client.
    guarded: Mutex<Option<(Guard, Client)>>,
}

impl Reach {
    /// Nothing is sent or looked up yet.
    pub fn new(site: Site, common: &Arc<Common>) -> Self {
        Self {
            connector: Connector::trusting(&site.certificates),
            site,
            common: common.clone(),
            guarded: Mutex::default(),
        }
    }

    /// Refuses plain HTTP beside an upstream that has TLS, since secrets go to these URLs.
    pub fn check_scheme(&self, url: &Url) -> Result<(), OAuthError> {
        let own_urls = &self.site.own_urls;
        let may_be_plain =
            self.site.kind == Kind::ApiByFile || own_urls.iter().any(|own| own.scheme() == "http");
        match url.scheme() {
            "https" => Ok(()),
            "http" if may_be_plain => Ok(()),
            _ => Err(OAuthError::Other(format!(
                "{} is not an https URL",
                shown(url)
            ))),
        }
    }

    /// A request that asks for JSON, and has a time limit.
    pub async fn request(&self, method: Method, url: &Url) -> Result<RequestBuilder, OAuthError> {
        self.check_scheme(url)?;
        let site = &self.site;
        let issuer = site.oauth.issuer.as_ref().map(|issuer| issuer.url());
        let mut chosen = site.own_urls.iter().chain(issuer);
        let is_trusted = site.kind == Kind::ApiByFile || chosen.any(|own| own.host() == url.host());
        let client = if is_trusted {
            self.connector.client(url).map_err(OAuthError::new)?.clone()
        } else {
            self.guarded_client(url).await?
        };
        let request = client.request(method, url.clone()).timeout(TIMEOUT);
        Ok(request.header(header::ACCEPT, HeaderValue::from_static("application/json")))
    }

    async fn guarded_client(&self, url: &Url) -> Result<Client, OAuthError> {
        let mut addresses = Vec::new();
        for own in &self.site.own_urls {
            match own.host() {
                Some(Host::Ipv4(address)) => addresses.push(address.into()),
                Some(Host::Ipv6(address)) => addresses.push(address.into()),
                Some(Host::Domain(name)) => {
                    let found = tokio::net::lookup_host((name, 0)).await;
                    addresses.extend(found.into_iter().flatten().map(|socket| socket.ip()));
                }
                None => {}
            }
        }
        let guard = Guard::clone(&self.common.guard.load()).beside(&addresses);
        guard.check(url)?;
        let mut latest = self.guarded.lock();
        if let Some((_, client)) = latest.as_ref().filter(|(same, _)| *same == guard) {
            return Ok(client.clone());
        }
        let client = guard
            .client(&self.site.certificates)
            .map_err(OAuthError::new)?;
        *latest = Some((guard, client.clone()));
        Ok(client)
    }

    /// The JSON object at a URL, or `None` if the server has none there.
    pub async fn document(&self, url: &Url) -> Result<Option<Value>, OAuthError> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = send(self.request(Method::GET, &url).await?, &url).await?;
            let status = response.status();
            match outbound::redirect(&response) {
                Some(next) => url = next,
                None if status.is_success() => return Ok(read_json(response).await.ok()),
                None if matches!(status.as_u16(), 429 | 502..=504) => {
                    return Err(OAuthError::Other(format!(
                        "{} answered HTTP {status}",
                        shown(&url)
                    )));
                }
                None => break,
            }
        }
        Ok(None)
    }
}

/// Sends a request to `url`. The error names that.
pub async fn send(request: RequestBuilder, url: &Url) -> Result<Response, OAuthError> {
    let sent = request.send().await;
    sent.map_err(|error| {
        OAuthError::Other(format!(
            "{} cannot be reached: {}",
            shown(url),
            cause(&error)
        ))
    })
}

/// A URL for a message, without its credentials and query.
pub fn shown(url: &Url) -> String {
    let host = &url[url::Position::BeforeHost..url::Position::AfterPath];
    crate::text::quote(&format!("{}://{host}", url.scheme()), 200)
}
