//! Calls an HTTP API for a tool. OpenAPI upstreams and declared requests share this.

pub mod form;
mod reply;
pub mod style;
pub mod target;

use std::sync::Arc;

use bytes::Bytes;
pub use reply::result_of;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use serde_json::{Value, json};
use url::Url;

use crate::auth::accounts::{Account, Bearer};
use crate::client::Error;
use crate::outbound::{self, Connector};
use crate::tools::ArgumentError;

const MAX_REDIRECTS: usize = 5;

/// A request that is ready to be sent.
pub struct Call {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Body>,
    /// The query parameters from the settings, which are added again after a redirect.
    pub fixed_query: Vec<(String, String)>,
}

/// A request's body.
pub struct Body {
    pub media_type: String,
    pub bytes: Bytes,
}

impl Call {
    /// Sends the request, and follows redirects within its origin. A redirect to another origin is
    /// returned as the response, since that origin must not see the credentials.
    pub async fn send(
        mut self,
        connector: &Connector,
        account: Option<&Arc<Account>>,
    ) -> Result<Response, Error> {
        let mut response = self.send_hop(connector, account).await?;
        for _ in 0..MAX_REDIRECTS {
            let next = outbound::redirect(&response);
            let Some(next) = next.filter(|next| next.origin() == self.url.origin()) else {
                break;
            };
            self.redirect(response.status(), next);
            let sent = self.send_hop(connector, account).await;
            response = sent.map_err(Error::into_unretryable)?;
        }
        Ok(response)
    }

    /// Sends one request of a redirect chain. After a token refresh, only this request is repeated.
    async fn send_hop(
        &self,
        connector: &Connector,
        account: Option<&Arc<Account>>,
    ) -> Result<Response, Error> {
        match account {
            Some(account) => {
                account
                    .send(|bearer| self.send_once(connector, bearer))
                    .await
            }
            None => self.send_once(connector, None).await,
        }
    }

    async fn send_once(
        &self,
        connector: &Connector,
        bearer: Option<Bearer>,
    ) -> Result<Response, Error> {
        let client = connector.client(&self.url);
        let client = client.map_err(|why| Error::Unreachable(why.to_string()))?;
        let mut headers = self.headers.clone();
        headers.extend(bearer.map(|bearer| (header::AUTHORIZATION, bearer.header)));
        let bytes = self.body.as_ref().map(|body| body.bytes.clone());
        if let Some(Body { media_type, .. }) = &self.body
            && let Ok(value) = HeaderValue::from_str(media_type)
            // A multipart body cannot be read without its own boundary.
            && (!headers.contains_key(header::CONTENT_TYPE) || media_type.starts_with("multipart/"))
        {
            headers.insert(header::CONTENT_TYPE, value);
        }
        // Some servers answer 411 unless an empty body has its length.
        if bytes.is_some() || [Method::POST, Method::PUT, Method::PATCH].contains(&self.method) {
            let length = bytes.as_ref().map_or(0, Bytes::len);
            headers.insert(header::CONTENT_LENGTH, length.into());
        }
        let request = client.request(self.method.clone(), self.url.clone());
        let request = request.headers(headers).body(bytes.unwrap_or_default());
        Ok(request.send().await?)
    }

    fn redirect(&mut self, status: StatusCode, next: Url) {
        let switches_to_get = match status.as_u16() {
            303 => self.method != Method::HEAD,
            301 | 302 => self.method == Method::POST,
            _ => false,
        };
        if switches_to_get {
            self.method = Method::GET;
            self.body = None;
        }
        self.url.set_path(next.path());
        self.url.set_query(next.query());
        for (name, value) in &self.fixed_query {
            if next.query_pairs().all(|(kept, _)| kept != **name) {
                self.url.query_pairs_mut().append_pair(name, value);
            }
        }
    }
}

/// Converts an argument to a header's value.
pub fn header_value(name: &HeaderName, text: &str) -> Result<HeaderValue, ArgumentError> {
    HeaderValue::from_bytes(text.trim_matches([' ', '\t']).as_bytes()).map_err(|_| {
        ArgumentError::new(format!(
            "The value for the header {name} may hold no line end or control character"
        ))
    })
}

/// Returns the tool annotations that follow from an HTTP method. A POST may add or destroy, so it
/// keeps the default `destructiveHint`, which is true.
pub fn annotations(method: &Method) -> Value {
    let mut hints = json!({
        "readOnlyHint": method.is_safe(),
        "idempotentHint": method.is_idempotent(),
    });
    if *method != Method::POST {
        hints["destructiveHint"] = (!method.is_safe()).into();
    }
    hints
}
