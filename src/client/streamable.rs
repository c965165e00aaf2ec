//! Streamable HTTP: a POST for each message, answered by JSON or a stream. Older revisions may keep
//! a session.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response};
use url::Url;

use super::Error;
use super::http::{self, EVENT_STREAM, JSON, Remote};
use super::inbox::Receiver;
use super::outgoing::Outgoing;
use crate::protocol::{Json, Message, Request, RequestId, headers, method};

const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
/// A body that is still arriving is searched for complete messages only while it is this small.
const SMALL_BODY_BYTES: usize = 64 << 10;

/// A server's endpoint, and our session there.
pub struct Streamable {
    remote: Remote,
    receiver: Arc<Receiver>,
    session: Mutex<Session>,
}

#[derive(Clone)]
struct Session {
    /// Where redirects last led.
    url: Url,
    /// Its id and revision, once they are agreed.
    headers: HeaderMap,
}

impl Streamable {
    /// Nothing is sent until the first message.
    pub fn new(remote: &Remote, receiver: Arc<Receiver>) -> Self {
        let session = Mutex::new(Session {
            url: remote.url.clone(),
            headers: HeaderMap::new(),
        });
        Self {
            remote: remote.clone(),
            receiver,
            session,
        }
    }

    /// Names this revision in every later request.
    pub fn agree(&self, revision: &str) {
        if let Ok(revision) = HeaderValue::from_str(revision) {
            self.session
                .lock()
                .headers
                .insert(headers::VERSION, revision);
        }
    }

    /// Whether the server has given us a session id.
    pub fn has_session(&self) -> bool {
        self.session.lock().headers.contains_key(headers::SESSION)
    }

    /// Posts a message, and reads the reply if it is a request.
    pub async fn send(&self, message: &Outgoing) -> Result<(), Error> {
        if message
            .request
            .is_some_and(|id| !self.receiver.pending.mark_sent(id))
        {
            return Ok(());
        }
        let response = self.post(message).await?;
        if !response.status().is_success() {
            return Err(Box::pin(self.explain(message, response)).await);
        }
        self.remember(message, &response);
        match message.request {
            Some(id) if http::is_stream(&response) => self.read_stream(response, Some(id)).await,
            Some(id) if response.status() != 202 => self.read_json(response, id).await,
            _ => Ok(()),
        }
    }

    async fn post(&self, message: &Outgoing) -> Result<Response, Error> {
        let mut headers = message.headers.clone();
        headers.insert(
            header::ACCEPT,
            HeaderValue::from_static("application/json, text/event-stream"),
        );
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(JSON));
        self.request(Method::POST, headers, Some(&message.body))
            .await
    }

    async fn request(
        &self,
        method: Method,
        more: HeaderMap,
        body: Option<&Bytes>,
    ) -> Result<Response, Error> {
        let Session { url, mut headers } = self.session.lock().clone();
        headers.extend(more);
        let finish = |request: reqwest::RequestBuilder| match body {
            Some(body) => request.headers(headers.clone()).body(body.clone()),
            None => request.headers(headers.clone()),
        };
        self.remote.send(method, url, finish).await
    }

    fn remember(&self, message: &Outgoing, response: &Response) {
        let mut session = self.session.lock();
        if session.url != *response.url() {
            session.url = response.url().clone();
        }
        if let Some(id) = response
            .headers()
            .get(headers::SESSION)
            .filter(|_| message.is_initialize)
        {
            session.headers.insert(headers::SESSION, id.clone());
        }
    }

    /// The specification says 404 for a forgotten session, and many servers say 400. Either may
    /// also be the outcome of a call that ran, which must not be sent again.
    async fn explain(&self, message: &Outgoing, response: Response) -> Error {
        let status = response.status().as_u16();
        let (error, body) = http::refusal(response).await;
        if !matches!(status, 400 | 404) {
            return error;
        }
        let answer = match body {
            Some(Message::Reply(Some(RequestId::Number(id)), Err(answer)))
                if Some(id) == message.request =>
            {
                Some(answer)
            }
            _ => None,
        };
        let said = error.to_string().to_lowercase();
        let blames_session = said.contains("session") || said.contains("not initialized");
        if self.has_session() && (answer.is_none() || blames_session) {
            let is_plain_404 = status == 404 && answer.is_none();
            if is_plain_404 || self.refuses_a_ping(status).await {
                return Error::Forgotten;
            }
        }
        answer.map_or(error, |answer| Error::Rpc(answer.scrubbed()))
    }

    /// Any live session takes a ping, so a refused one shows that the session is gone.
    async fn refuses_a_ping(&self, status: u16) -> bool {
        let ping = Message::Request(
            RequestId::String("session-probe".into()),
            Request::bare(method::PING),
        );
        self.post(&ping.into())
            .await
            .is_ok_and(|response| response.status() == status)
    }

    /// Reads a JSON reply. Some servers write several messages into one, a line each, as they come.
    async fn read_json(&self, mut response: Response, id: i64) -> Result<(), Error> {
        let limit = &self.receiver.size_limit;
        let length = response
            .content_length()
            .map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        if length.is_some_and(|length| length > limit.of_a_message()) {
            return Err(limit.exceeded());
        }
        let mut body = Vec::with_capacity(length.unwrap_or_default());
        while let Some(chunk) = response.chunk().await.map_err(|error| http::lost(&error))? {
            if body.len() + chunk.len() > limit.of_a_message() {
                return Err(limit.exceeded());
            }
            body.extend_from_slice(&chunk);
            if length.is_none() && body.ends_with(b"}\n") && body.len() < SMALL_BODY_BYTES {
                let (messages, taken) = Json::parse_leading(&Bytes::copy_from_slice(&body));
                // A reply waits for the body's end, which frees the connection for the next
                // request.
                let is_reply =
                    |json: &Json| json.object().is_none_or(|fields| !fields.has("method"));
                if !messages.iter().any(is_reply) {
                    body.drain(..taken);
                    messages
                        .into_iter()
                        .for_each(|json| self.receiver.receive(json, Some(id)));
                }
            }
        }
        let (messages, _) = Json::parse_leading(&body.into());
        messages
            .into_iter()
            .for_each(|json| self.receiver.receive(json, Some(id)));
        if self.receiver.pending.is_waiting(id) {
            return Err(Error::NotMcp("its reply is not JSON-RPC".into()));
        }
        Ok(())
    }

    /// Reads until request `id` is answered or, with no request, to the stream's end.
    async fn read_stream(&self, response: Response, id: Option<i64>) -> Result<(), Error> {
        let ended = || Error::Lost("its event stream ended".into());
        let mut events = http::events(response, &self.receiver.size_limit);
        let mut last_event_id = None;
        let mut retry_millis = 500;
        loop {
            while let Some(mut event) = events.try_next().await? {
                if let Some(message) = http::take_message(&mut event) {
                    self.receiver.receive(message, id);
                }
                last_event_id = event.id.or(last_event_id);
                retry_millis = event.retry.unwrap_or(retry_millis);
                if id.is_some_and(|id| !self.receiver.pending.is_waiting(id)) {
                    // A stream read to its end frees its connection for the next request.
                    tokio::spawn(tokio::time::timeout(Duration::from_secs(1), events.count()));
                    return Ok(());
                }
            }
            // A server that numbers its events may end a reply's stream early, and go on when
            // asked.
            let resume_after = last_event_id
                .as_deref()
                .filter(|_| id.is_some())
                .ok_or_else(ended)?;
            let resume_after = HeaderValue::from_str(resume_after).map_err(|_| ended())?;
            tokio::time::sleep(Duration::from_millis(retry_millis.max(50))).await;
            let resumed = self
                .open_stream(Some(resume_after))
                .await
                .map_err(|_| ended())?;
            events = http::events(resumed, &self.receiver.size_limit);
        }
    }

    async fn open_stream(&self, resume_after: Option<HeaderValue>) -> Result<Response, Error> {
        let mut headers =
            HeaderMap::from_iter([(header::ACCEPT, HeaderValue::from_static(EVENT_STREAM))]);
        headers.extend(resume_after.map(|event_id| (LAST_EVENT_ID, event_id)));
        let response = self.request(Method::GET, headers, None).await?;
        if !response.status().is_success() {
            return Err(http::refusal(response).await.0);
        }
        if !http::is_stream(&response) {
            return Err(Error::NotMcp("it sends no event stream".into()));
        }
        Ok(response)
    }

    /// Reads the stream of unprompted messages to its end.
    pub async fn listen(&self) -> Result<(), Error> {
        let response = self.open_stream(None).await?;
        self.receiver.announcements.note_stream_opened();
        self.read_stream(response, None).await
    }

    /// Tells the server that the session is over.
    pub async fn end_session(&self) {
        if self.has_session() {
            let _ = self.request(Method::DELETE, HeaderMap::new(), None).await;
        }
    }
}
