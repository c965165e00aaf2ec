//! The legacy HTTP+SSE transport: one stream brings every message, and names the URL for our POSTs.

use std::sync::Arc;

use reqwest::Method;
use reqwest::header::{self, HeaderMap};
use url::Url;

use super::events::{Events, Position};
use super::http::{self, JSON};
use super::inbox::Receiver;
use super::outgoing::Outgoing;
use super::{Error, Remote};
use crate::limits::task;
use crate::text::quote;

/// An open stream, and the endpoint to which our messages are posted.
pub struct Legacy {
    remote: Remote,
    receiver: Arc<Receiver>,
    pub endpoint: Url,
}

impl Legacy {
    /// Opens the stream, and waits for it to name its endpoint.
    pub async fn open(remote: &Remote, receiver: Arc<Receiver>) -> Result<Self, Error> {
        let remote = remote.for_new_session();
        let response = remote
            .open_stream(remote.url.clone(), HeaderMap::new())
            .await?;
        let base = response.url().clone();
        let mut events = Events::of(response, Position::default());
        let endpoint = read_endpoint(&mut events, &receiver, &base).await?;
        task::spawn(read_until_closed(events, receiver.clone()));
        Ok(Self {
            remote,
            receiver,
            endpoint,
        })
    }

    /// Posts a message. Its reply comes on the stream.
    pub async fn send(&self, message: &Outgoing) -> Result<(), Error> {
        if let Some(id) = message.request {
            self.remote.check_retry_after()?;
            if !self.receiver.pending.mark_sent(id) {
                return Ok(());
            }
        }
        let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, JSON)]);
        let response = self
            .remote
            .send(
                Method::POST,
                self.endpoint.clone(),
                &headers,
                Some(&message.body),
            )
            .await?;
        if response.status() == 404 && !message.is_initialize {
            return Err(Error::Forgotten);
        }
        // Reading even a success to its end frees the connection for the next message.
        let is_taken = response.status().is_success();
        let (error, _) = http::read_failure(response).await;
        if is_taken { Ok(()) } else { Err(error) }
    }
}

async fn read_endpoint(events: &mut Events, receiver: &Receiver, base: &Url) -> Result<Url, Error> {
    while let Ok(mut event) = events.next(receiver, None).await {
        if event.name != "endpoint" {
            continue;
        }
        let named = String::from_utf8_lossy(event.data.so_far());
        let endpoint = base
            .join(named.trim())
            .ok()
            .filter(|endpoint| endpoint.origin() == base.origin());
        return endpoint.ok_or_else(|| {
            let place = quote(named.split('?').next().unwrap_or_default(), 100);
            Error::NotMcp(format!(
                "its stream names an endpoint on another origin, {place}"
            ))
        });
    }
    Err(Error::NotMcp("its stream names no endpoint".into()))
}

/// Delivers events until the connection is closed. If the stream ends first, that closes it.
async fn read_until_closed(mut events: Events, receiver: Arc<Receiver>) {
    let reading = async {
        loop {
            match events.next(&receiver, None).await {
                Ok(event) => event.deliver().await,
                Err(why) => return receiver.pending.close(why),
            }
        }
    };
    receiver.pending.closed.run_until_cancelled(reading).await;
}
