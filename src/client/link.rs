//! The three ways to reach a server, behind one type.

use bytes::Bytes;
use reqwest::header::HeaderMap;

use super::Error;
use super::child::Child;
use super::legacy::Legacy;
use super::streamable::Streamable;
use crate::protocol::{Json, Message, RequestId, method};

/// A transport. What arrives on it goes to its `Receiver`.
pub enum Link {
    Child(Child),
    Legacy(Legacy),
    Streamable(Streamable),
    #[cfg(test)]
    Scripted(super::scripted::Link),
}

impl Link {
    /// Sends a message. Over Streamable HTTP this lasts until a request's reply has been read.
    pub async fn send(&self, message: Outgoing) -> Result<(), Error> {
        match self {
            Self::Child(link) => link.send(message).await,
            Self::Legacy(link) => Box::pin(link.send(&message)).await,
            Self::Streamable(link) => Box::pin(link.send(&message)).await,
            #[cfg(test)]
            Self::Scripted(link) => link.send(&message),
        }
    }
}

/// A message that is ready to leave.
pub struct Outgoing {
    /// Our id for it, if it is a request.
    pub request: Option<i64>,
    pub is_initialize: bool,
    /// Its JSON, on one line.
    pub body: Bytes,
    /// Only Streamable HTTP sends these.
    pub headers: HeaderMap,
}

impl From<Message> for Outgoing {
    fn from(message: Message) -> Self {
        let request = match message.request_id() {
            Some(RequestId::Number(id)) => Some(*id),
            _ => None,
        };
        Self {
            request,
            is_initialize: message
                .body()
                .is_some_and(|body| body.method == method::INITIALIZE),
            body: Json::from(message).to_vec().into(),
            headers: HeaderMap::new(),
        }
    }
}
