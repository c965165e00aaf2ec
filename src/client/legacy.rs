//! The legacy HTTP+SSE transport: one stream brings every message, and names the URL that takes ours.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use reqwest::{Method, header};
use serde_json::Value;
use url::Url;

use super::Error;
use super::http::{self, EVENT_STREAM, Remote};
use super::switchboard::Switchboard;
use crate::outbound::quote;

#[derive(Clone)]
pub struct Legacy {
    remote: Remote,
    pub endpoint: Url,
}

impl Legacy {
    pub async fn open(remote: &Remote, board: Arc<Switchboard>) -> Result<Self, Error> {
        let response = remote
            .send(Method::GET, &remote.url, |request| {
                request.header(header::ACCEPT, EVENT_STREAM)
            })
            .await?;
        if !response.status().is_success() {
            return Err(http::refusal(response).await.0);
        } else if !http::is_stream(&response) {
            return Err(Error::NotMcp("it sends no event stream".into()));
        }
        let (base, mut events) = (response.url().clone(), http::events(response, &board));
        let named = loop {
            let event = events
                .try_next()
                .await?
                .ok_or_else(|| Error::NotMcp("its stream names no endpoint".into()))?;
            if event.event.as_deref() == Some("endpoint") {
                break event.data.unwrap_or_default();
            }
        };
        let endpoint = base
            .join(named.trim())
            .ok()
            .filter(|endpoint| endpoint.origin() == base.origin());
        let elsewhere = || {
            Error::NotMcp(format!(
                "its stream names an endpoint on another origin, {}",
                quote(named.split('?').next().unwrap_or_default(), 100)
            ))
        };
        let link = Self {
            remote: remote.clone(),
            endpoint: endpoint.ok_or_else(elsewhere)?,
        };

        let replies = link.clone();
        tokio::spawn(async move {
            let read = async {
                while let Some(event) = events.next().await {
                    if let Some(reply) =
                        http::message(&event?).and_then(|message| board.receive(message))
                    {
                        replies.send(&reply).await?;
                    }
                }
                Err::<(), _>(Error::Lost("its event stream ended".into()))
            };
            if let Some(Err(why)) = board.closed.run_until_cancelled(read).await {
                board.close(why);
            }
        });
        Ok(link)
    }

    pub async fn send(&self, message: &Value) -> Result<(), Error> {
        let response = self
            .remote
            .send(Method::POST, &self.endpoint, |request| {
                request.json(message)
            })
            .await?;
        if response.status() == 404 && message["method"] != "initialize" {
            return Err(Error::Forgotten);
        }
        // Reading even a success to its end frees the connection for the next message.
        let is_taken = response.status().is_success();
        let (error, _) = http::refusal(response).await;
        if is_taken { Ok(()) } else { Err(error) }
    }
}
