//! Connections to one server that is reached by plain HTTP and through no proxy, as a server on the
//! same machine or in the same cluster usually is.
//!
//! reqwest parses each request's URL twice more and clones its stack of layers, which is a quarter
//! of what a forwarded call costs. So these requests go straight to hyper.

use std::collections::VecDeque;
use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use axum::http::{self, HeaderMap, HeaderValue, Method, Uri, header};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::proxy::matcher::Matcher;
use parking_lot::Mutex;
use reqwest::{Body, Response, ResponseBuilderExt};
use tokio::time::{sleep, timeout};
use tower::{ServiceExt, service_fn};
use tower_http::decompression::Decompression;
use url::{Position, Url};

use super::Error;
use super::http::lost;
use crate::limits::task;
use crate::outbound::{CONNECT_TIMEOUT, MAX_IDLE_CONNECTIONS, USER_AGENT, cause};
use crate::settings::is_loopback;

const MAX_IDLE_TIME: Duration = Duration::from_secs(90);
const SWEEP_INTERVAL: Duration = Duration::from_secs(15);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;

type Request = http::Request<Full<Bytes>>;
type Connection = SendRequest<Full<Bytes>>;

/// The connections to one origin.
pub struct PlainPool {
    origin: String,
    host: HeaderValue,
    /// Each has the time at which it was last used. The oldest is first.
    idle: Mutex<VecDeque<(Connection, Instant)>>,
    sweeper: Once,
}

impl PlainPool {
    /// Returns a pool for this URL's origin, unless that needs TLS or a proxy. The URL has no password.
    pub fn for_origin_of(url: &Url) -> Option<Self> {
        let origin = &url[..Position::BeforePath];
        let host = origin.strip_prefix("http://")?;
        let is_direct = is_loopback(url.host_str()?)
            || Matcher::from_system()
                .intercept(&origin.parse().ok()?)
                .is_none();
        is_direct.then_some(Self {
            origin: origin.into(),
            host: host.parse().ok()?,
            idle: Mutex::default(),
            sweeper: Once::new(),
        })
    }

    /// Whether this URL has the pool's origin.
    pub fn serves(&self, url: &Url) -> bool {
        url[..Position::BeforePath] == self.origin
    }

    /// Sends a request, and returns its response as reqwest would.
    pub async fn send(
        self: &Arc<Self>,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response, Error> {
        headers
            .entry(header::HOST)
            .or_insert_with(|| self.host.clone());
        headers
            .entry(header::USER_AGENT)
            .or_insert(const { HeaderValue::from_static(USER_AGENT) });
        headers
            .entry(header::ACCEPT)
            .or_insert(const { HeaderValue::from_static("*/*") });
        let target = url[Position::BeforePath..Position::AfterQuery].parse();
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = method;
        *request.uri_mut() = target.map_err(|error| cannot_connect(&error))?;
        *request.headers_mut() = headers;

        let exchange = service_fn(|request| self.exchange(request));
        let (head, body) = Decompression::new(exchange)
            .oneshot(request)
            .await?
            .into_parts();
        let response = http::Response::builder()
            .status(head.status)
            .url(url.clone());
        let mut response = response
            .body(Body::wrap(body))
            .map_err(|error| lost(&error))?;
        *response.headers_mut() = head.headers;
        Ok(response.into())
    }

    /// The connection comes back to the pool when the response's body is dropped.
    async fn exchange(
        self: &Arc<Self>,
        mut request: Request,
    ) -> Result<
        http::Response<impl hyper::body::Body<Data = Bytes, Error = hyper::Error> + use<>>,
        Error,
    > {
        loop {
            let idle = self.take_idle();
            let was_idle = idle.is_some();
            let mut connection = match idle {
                Some(connection) => connection,
                None => Box::pin(self.connect()).await?,
            };
            match connection.try_send_request(request).await {
                Ok(response) => {
                    let lease = Lease {
                        pool: self.clone(),
                        connection: Some(connection),
                    };
                    return Ok(response.map(|body: Incoming| body.map_err(lease.keeper())));
                }
                // hyper gives a request back only if none of it was written.
                Err(mut failure) => match failure.take_message() {
                    Some(unsent) if was_idle => request = unsent,
                    _ => return Err(lost(&failure.into_error())),
                },
            }
        }
    }

    /// A connection that is closed, or whose last response was not read to its end, is not ready.
    fn take_idle(&self) -> Option<Connection> {
        let mut idle = self.idle.lock();
        let newest = idle
            .iter()
            .rposition(|(connection, _)| connection.is_ready())?;
        idle.remove(newest).map(|(connection, _)| connection)
    }

    async fn connect(self: &Arc<Self>) -> Result<Connection, Error> {
        let origin: Uri = self
            .origin
            .parse()
            .map_err(|error| cannot_connect(&error))?;
        // The connector's own time limit leaves out the lookup of the name.
        let socket = timeout(CONNECT_TIMEOUT, connector().oneshot(origin))
            .await
            .map_err(|_| Error::Unreachable("cannot connect: it timed out".into()))?
            .map_err(|error| cannot_connect(&error))?;
        let (connection, driver) = http1::handshake(socket)
            .await
            .map_err(|error| cannot_connect(&error))?;
        task::spawn(driver);
        self.sweeper
            .call_once(|| drop(task::spawn(close_unused(Arc::downgrade(self)))));
        Ok(connection)
    }
}

/// Its sockets notice within a minute that a server has vanished.
fn connector() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    connector.set_nodelay(true);
    connector.set_keepalive(Some(KEEPALIVE_INTERVAL));
    connector.set_keepalive_interval(Some(KEEPALIVE_INTERVAL));
    connector.set_keepalive_retries(Some(KEEPALIVE_PROBES));
    #[cfg(target_os = "linux")]
    connector.set_tcp_user_timeout(Some(2 * KEEPALIVE_INTERVAL));
    connector
}

/// Closes the connections that have been idle for too long, until the pool is gone.
async fn close_unused(pool: Weak<PlainPool>) {
    loop {
        sleep(SWEEP_INTERVAL).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.idle
            .lock()
            .retain(|(_, since)| since.elapsed() < MAX_IDLE_TIME);
    }
}

fn cannot_connect(error: &(dyn std::error::Error + 'static)) -> Error {
    Error::Unreachable(format!("cannot connect: {}", cause(error)))
}

/// A connection whose response is being read.
struct Lease {
    pool: Arc<PlainPool>,
    connection: Option<Connection>,
}

impl Lease {
    /// A function that changes nothing, and with which a body can own the lease.
    fn keeper(self) -> impl FnMut(hyper::Error) -> hyper::Error {
        move |error| {
            let _kept = &self;
            error
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take().filter(|it| !it.is_closed()) else {
            return;
        };
        let mut idle = self.pool.idle.lock();
        if idle.len() == MAX_IDLE_CONNECTIONS {
            idle.pop_front();
        }
        idle.push_back((connection, Instant::now()));
    }
}
