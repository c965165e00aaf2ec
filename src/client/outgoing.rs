//! A message on its way to a server.

use bytes::Bytes;
use reqwest::header::HeaderMap;

use crate::protocol::{Json, Message, RequestId, method};

/// A message that is ready to leave.
pub struct Outgoing {
    /// Our id for it, if it is a request.
    pub request: Option<i64>,
    pub is_initialize: bool,
    /// Its JSON, on one line.
    pub body: Bytes,
    /// Further headers, which only Streamable HTTP sends.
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
