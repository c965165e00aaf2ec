//! Accepts connections within their limit, and drains them at shutdown.

use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::http::Request;
use bytes::Bytes;
use futures_util::FutureExt;
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::App;
use super::connections::{Activity, Busy, Connections, Watched};
use super::routes::{answer, routes};
use super::state::Peer;
use crate::control::Reloader;
use crate::gateway::Gateway;
use crate::limits::task;
use crate::server::Server;
use crate::settings::{self, secs};

const MAX_HEADER_BYTES: usize = 32 << 10;
/// Connections let in past the limit when none is idle, so that a probe still gets its answer.
const SPARE: usize = 16;
/// How long a new connection may take to send its first bytes before it counts as idle.
const FIRST_BYTES: Duration = Duration::from_millis(500);

/// Listens at the settings' host and port.
pub async fn bind(settings: &settings::Server) -> io::Result<TcpListener> {
    let addresses = tokio::net::lookup_host((settings.bind_host(), settings.port)).await?;
    let address = addresses
        .min_by_key(|address| address.is_ipv6())
        .ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// Serves until `stop`, then drains.
pub async fn serve(
    listener: TcpListener,
    gateway: Arc<Gateway>,
    reloader: Arc<Reloader>,
    stop: CancellationToken,
) {
    // A reload may change the shutdown times, so each is read when it begins.
    let settings = || gateway.snapshot().settings.server.clone();
    let closing = gateway.closing.clone();
    let app = Arc::new(App {
        server: Server::new(gateway.clone()),
        gateway: gateway.clone(),
        reloader,
        legacy_streams: Default::default(),
        chat_questions: Default::default(),
        body_memory: Default::default(),
        draining: stop.clone(),
    });
    let acceptor = Arc::new(Acceptor {
        routes: routes(),
        connections: Connections::default(),
        tasks: TaskTracker::new(),
        limit: connection_limit(settings().max_connections),
        app,
    });
    let sweeper = task::spawn(acceptor.clone().sweep());

    let delay = async {
        stop.cancelled().await;
        sleep(secs(settings().shutdown_delay_secs)).await;
    };
    tokio::select! { () = acceptor.accept(&listener) => {}, () = delay => {} }
    // Closing the listener would reset the connections that wait in its queue.
    while let Some(Ok((stream, peer))) =
        tokio::task::unconstrained(listener.accept()).now_or_never()
    {
        acceptor.admit(stream, peer.ip());
    }
    drop(listener);

    closing.cancel();
    acceptor.tasks.close();
    if timeout(secs(settings().shutdown_grace_secs), acceptor.tasks.wait())
        .await
        .is_err()
    {
        tracing::warn!(
            connections = acceptor.tasks.len(),
            "server.shutdown_grace_secs is over; cutting what is left"
        );
    }
    sweeper.abort();
}

/// Raises the descriptor limit as far as needed and allowed, and keeps part of it for files and
/// outgoing requests.
fn connection_limit(wanted: usize) -> usize {
    const OTHERS: u64 = 2048;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let needed = (wanted as u64)
        .saturating_add(OTHERS)
        .min(maximum.unwrap_or(u64::MAX));
    let current = current.unwrap_or(u64::MAX);
    let raised = current < needed
        && setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(needed),
                maximum,
            },
        )
        .is_ok();
    let available = if raised { needed } else { current };
    wanted.min(usize::try_from(available - OTHERS.min(available / 4)).unwrap_or(usize::MAX))
}

struct Acceptor {
    app: Arc<App>,
    routes: Router,
    connections: Connections,
    tasks: TaskTracker,
    limit: usize,
}

impl Acceptor {
    async fn accept(self: &Arc<Self>, listener: &TcpListener) {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => self.admit(stream, peer.ip()),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // Most likely out of descriptors.
                Err(_) => {
                    self.connections.close_longest_idle(FIRST_BYTES);
                    sleep(Duration::from_millis(5)).await;
                }
            }
        }
    }

    fn admit(self: &Arc<Self>, stream: TcpStream, address: IpAddr) {
        let open = self.connections.len();
        let is_last_chance = open >= self.limit + SPARE;
        let idle_at_least = if is_last_chance {
            Duration::ZERO
        } else {
            Duration::from_millis(10)
        };
        let is_over_connection_limit =
            open >= self.limit && !self.connections.close_longest_idle(idle_at_least);
        if is_over_connection_limit && is_last_chance {
            return;
        }
        let this = self.clone();
        let activity = self.connections.add();
        self.tasks.spawn(async move {
            let serve = async {
                // hyper's buffers, and the larger future, are made only for a connection that says
                // something.
                let closing = this.app.gateway.closing.child_token();
                let mut first = [0];
                tokio::select! {
                    peeked = stream.peek(&mut first) => if !matches!(peeked, Ok(1)) { return },
                    () = closing.cancelled().then(|()| sleep(FIRST_BYTES)) => return,
                }
                Box::pin(this.converse(
                    stream,
                    Peer {
                        address,
                        is_over_connection_limit,
                    },
                    &activity,
                    closing,
                ))
                .await;
            };
            activity.close.run_until_cancelled(serve).await;
            this.connections.remove(&activity);
        });
    }

    async fn converse(
        &self,
        mut stream: TcpStream,
        peer: Peer,
        activity: &Arc<Activity>,
        closing: CancellationToken,
    ) {
        let _ = stream.set_nodelay(true);
        let service = hyper::service::service_fn(|request: Request<Incoming>| {
            let busy = activity.busy();
            let answering = answer(self.app.clone(), self.routes.clone(), peer, request);
            answering.map(|response| {
                Ok::<_, Infallible>(response.map(|body| Reply { body, _busy: busy }))
            })
        });
        let io = TokioIo::new(Watched {
            stream: &mut stream,
            activity,
        });
        let mut connection = Box::pin(
            http1::Builder::new()
                .max_buf_size(MAX_HEADER_BYTES)
                .max_header_size(MAX_HEADER_BYTES)
                .serve_connection(io, service),
        );
        tokio::select! {
            biased;
            _ = &mut connection => {}
            () = closing.cancelled() => {
                connection.as_mut().graceful_shutdown();
                let _ = (&mut connection).await;
            }
        }
        drop(connection);
        // Closing with a refused body unread would reset the connection, and the client would never
        // see the refusal.
        let linger = if closing.is_cancelled() {
            Duration::from_millis(50)
        } else {
            Duration::from_secs(2)
        };
        let _ = timeout(linger, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    }

    async fn sweep(self: Arc<Self>) {
        loop {
            sleep(Duration::from_millis(500)).await;
            let settings = &self.app.gateway.snapshot().settings.server;
            // Once the listener has closed, half a request is not worth the wait.
            let read_timeout = secs(if self.app.gateway.closing.is_cancelled() {
                2
            } else {
                settings.read_timeout_secs
            });
            self.connections
                .close_expired(read_timeout, secs(settings.idle_timeout_secs));
        }
    }
}

/// A reply that keeps its connection marked busy until its last byte.
struct Reply {
    body: Body,
    _busy: Busy,
}

impl HttpBody for Reply {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
