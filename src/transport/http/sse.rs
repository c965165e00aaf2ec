//! The legacy HTTP+SSE transport: `GET /sse` opens a stream, and `POST /messages` feeds its session.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use axum::Extension;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::middleware::body::Payload;
use super::{App, Current, Refusal};
use crate::auth::Caller;
use crate::server::{Handler, Session, Visit, message};

/// The open streams by session id, each with the name of the caller that opened it.
#[derive(Default)]
pub struct Streams(Mutex<HashMap<String, Owned>>);

type Owned = (Arc<str>, Arc<Session>);

/// Dropping it, as a disconnect does, ends the session and its calls.
struct Open {
    app: Arc<App>,
    id: String,
    caller: Caller,
    session: Arc<Session>,
    lines: mpsc::Receiver<String>,
    _slot: crate::limits::Held,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.app.streams.0.lock().remove(&self.id);
    }
}

impl Open {
    async fn next(mut self) -> Option<(Event, Self)> {
        let drained = async {
            self.app.gateway.closing.cancelled().await;
            self.session.settled().await;
        };
        let line = tokio::select! {
            biased;
            () = self.caller.lapsed() => None,
            line = self.lines.recv() => line,
            () = drained => None,
        };
        Some((Event::default().event("message").data(line?), self))
    }
}

pub async fn open(
    Extension(exchange): Current,
    Extension(caller): Extension<Caller>,
) -> Result<Response, Refusal> {
    let (app, limit) = (
        exchange.app.clone(),
        exchange.snapshot.settings.server.max_streams,
    );
    let id = hex::encode(rand::random::<[u8; 16]>());
    let full = || {
        Refusal::busy(
            "streams",
            &format!("{limit} streams are open (server.max_streams)"),
        )
    };
    let _slot = app.gateway.streams.take(1, limit).ok_or_else(full)?;
    let (session, lines) = Session::start(Handler {
        gateway: app.gateway.clone(),
    });
    let session = Arc::new(session);
    app.streams
        .0
        .lock()
        .insert(id.clone(), (caller.name.clone(), session.clone()));

    // Relative, so that it keeps a proxy's path prefix.
    let replica = &exchange.snapshot.settings.server.replica_name;
    let affinity = if replica.is_empty() {
        String::new()
    } else {
        format!("&replica={replica}")
    };
    let endpoint = Event::default()
        .event("endpoint")
        .data(format!("messages?session_id={id}{affinity}"));
    Ok(respond(stream::iter([endpoint]).chain(stream::unfold(
        Open {
            app,
            id,
            caller,
            session,
            lines,
            _slot,
        },
        Open::next,
    ))))
}

/// A stream of events that proxies neither buffer nor take for idle.
pub fn respond(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    let events = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default());
    ([("x-accel-buffering", "no")], events).into_response()
}

pub async fn post(Extension(exchange): Current, request: Request) -> Result<Response, Refusal> {
    let (mut parts, _) = request.into_parts();
    let payload: Payload = parts.extensions.remove().ok_or_else(Refusal::internal)?;
    let visit: Visit = parts.extensions.remove().ok_or_else(Refusal::internal)?;
    let mut query = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
    let stream = query
        .find(|(name, _)| name == "session_id")
        .and_then(|(_, id)| exchange.app.streams.0.lock().get(&*id).cloned());
    let Some((_, session)) = stream.filter(|(owner, _)| *owner == visit.caller.name) else {
        let text = "This caller has no open stream with that session_id. Open GET /sse again. Replicas need affinity for this transport";
        return Err(Refusal::new(StatusCode::NOT_FOUND, "no_session", text)
            .with_id(message::id(&payload.json)));
    };
    session.submit(payload.json, visit).await;
    Ok((StatusCode::ACCEPTED, "Accepted").into_response())
}
