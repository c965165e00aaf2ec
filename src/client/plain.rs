//! Requests to one server that is reached by plain HTTP and through no proxy, as a server on the
//! same machine or in the same cluster usually is.
//!
//! reqwest parses each request's URL twice more and clones its stack of layers, which is a quarter
//! of what a forwarded call costs. So these requests go straight to the client that it builds on.

use std::time::Duration;

use axum::http::{self, HeaderMap, HeaderName, HeaderValue, Method, Uri, header};
use bytes::Bytes;
use http_body_util::Full;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use reqwest::{Body, Response, ResponseBuilderExt};
use tokio::net::TcpStream;
use tower::timeout::Timeout;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt, service_fn};
use tower_http::decompression::Decompression;
use url::{Position, Url};

use super::Error;
use super::http::lost;
use crate::outbound::{CONNECT_TIMEOUT, MAX_IDLE_CONNECTIONS, USER_AGENT, cause};
use crate::settings::is_loopback;

const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;

type Connector = BoxCloneSyncService<Uri, TokioIo<TcpStream>, BoxError>;

/// The client for one origin.
pub struct PlainClient {
    origin: String,
    default_headers: [(HeaderName, HeaderValue); 3],
    /// Nearly every request goes to this URL, so it is parsed once.
    usual: (Url, Uri),
    client: Client<Connector, Full<Bytes>>,
}

impl PlainClient {
    /// Returns a client for this URL's origin, unless that needs TLS or a proxy. The URL has no
    /// password.
    pub fn for_origin_of(url: &Url) -> Option<Self> {
        let origin = &url[..Position::BeforePath];
        let host = origin.strip_prefix("http://")?;
        let proxy = Matcher::from_system().intercept(&origin.parse().ok()?);
        if proxy.is_some() && !is_loopback(url.host_str()?) {
            return None;
        }
        let client = Client::builder(TokioExecutor::new())
            .set_host(false)
            .pool_timer(TokioTimer::new())
            .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS)
            .build(connector(origin.parse().ok()?));
        Some(Self {
            origin: origin.into(),
            default_headers: [
                (header::HOST, host.parse().ok()?),
                (header::USER_AGENT, HeaderValue::from_static(USER_AGENT)),
                (header::ACCEPT, HeaderValue::from_static("*/*")),
            ],
            usual: (url.clone(), uri_of(url).ok()?),
            client,
        })
    }

    /// Whether this URL has the client's origin.
    pub fn serves(&self, url: &Url) -> bool {
        url[..Position::BeforePath] == self.origin
    }

    /// Sends a request, and returns its response as reqwest would.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response, Error> {
        for (name, value) in &self.default_headers {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        let (usual_url, usual_uri) = &self.usual;
        let mut request = http::Request::new(Full::new(body));
        *request.method_mut() = method;
        *request.uri_mut() = if url == usual_url {
            usual_uri.clone()
        } else {
            uri_of(url)?
        };
        *request.headers_mut() = headers;

        let exchange = service_fn(|request| self.client.request(request));
        let (head, body) = match Decompression::new(exchange).oneshot(request).await {
            Ok(response) => response.into_parts(),
            Err(error) if error.is_connect() => return Err(cannot_connect(&error)),
            Err(error) => return Err(lost(&error)),
        };
        let response = http::Response::builder().status(head.status);
        let response = response.url(url.clone()).body(Body::wrap(body));
        let mut response = response.map_err(|error| lost(&error))?;
        *response.headers_mut() = head.headers;
        Ok(response.into())
    }
}

/// The pool hashes a URI's host a byte at a time, four times for each request. So the URI gets a
/// one-letter host, and the connector and the `Host` header have the real one.
fn uri_of(url: &Url) -> Result<Uri, Error> {
    let target = &url[Position::BeforePath..Position::AfterQuery];
    let parsed = format!("http://a{target}").parse();
    parsed.map_err(|error| cannot_connect(&error))
}

/// Its sockets notice within a minute that a server has vanished.
fn connector(origin: Uri) -> Connector {
    let mut connector = HttpConnector::new();
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    connector.set_nodelay(true);
    connector.set_keepalive(Some(KEEPALIVE_INTERVAL));
    connector.set_keepalive_interval(Some(KEEPALIVE_INTERVAL));
    connector.set_keepalive_retries(Some(KEEPALIVE_PROBES));
    #[cfg(target_os = "linux")]
    connector.set_tcp_user_timeout(Some(2 * KEEPALIVE_INTERVAL));
    // The connector's own time limit leaves out the lookup of the name.
    let timed = Timeout::new(connector, CONNECT_TIMEOUT);
    Connector::new(timed.map_request(move |_| origin.clone()))
}

fn cannot_connect(error: &(dyn std::error::Error + 'static)) -> Error {
    Error::Unreachable(format!("cannot connect: {}", cause(error)))
}
