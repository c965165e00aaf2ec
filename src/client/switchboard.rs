//! Hands each incoming message to the request that waits for it, whatever the transport.

use std::collections::HashMap;

use parking_lot::Mutex;
use rmcp::model::{ErrorCode, ErrorData};
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use super::Error;
use crate::progress::ProgressSender;

type Answer = Result<Value, Error>;

#[derive(Default)]
struct State {
    last_id: u64,
    waiting: HashMap<u64, (oneshot::Sender<Answer>, Option<ProgressSender>)>,
    why_closed: Option<Error>,
}

#[derive(Default)]
pub struct Switchboard {
    state: Mutex<State>,
    pub max_bytes: usize,
    pub changed: Notify,
    pub closed: CancellationToken,
}

impl Switchboard {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, ..Self::default() }
    }

    /// The most to read of one message, which wraps its result in a little more.
    pub fn max_message(&self) -> usize {
        self.max_bytes.saturating_add(64 << 10)
    }

    /// A new request's id, which is its progress token too, and where its answer will come.
    pub fn expect(&self, progress: Option<ProgressSender>) -> Result<(u64, oneshot::Receiver<Answer>), Error> {
        let (mut state, (sender, receiver)) = (self.state.lock(), oneshot::channel());
        if let Some(why) = &state.why_closed {
            return Err(Error::Unreachable(why.to_string()));
        }
        state.last_id += 1;
        let id = state.last_id;
        state.waiting.insert(id, (sender, progress));
        Ok((id, receiver))
    }

    pub fn is_waiting(&self, id: u64) -> bool {
        self.state.lock().waiting.contains_key(&id)
    }

    /// Returns whether it was still unanswered.
    pub fn forget(&self, id: u64) -> bool {
        self.state.lock().waiting.remove(&id).is_some()
    }

    pub fn answer(&self, id: u64, answer: Answer) {
        if let Some((sender, _)) = self.state.lock().waiting.remove(&id) {
            let _ = sender.send(answer);
        }
    }

    /// Returns our reply, if the message is a request from the server.
    #[must_use]
    pub fn receive(&self, mut message: Value) -> Option<Value> {
        let number = |id: &Value| id.as_u64().or_else(|| id.as_str()?.parse().ok());
        match (message["method"].as_str(), message.get("id")) {
            (Some("ping"), Some(id)) => return Some(json!({ "jsonrpc": "2.0", "id": id, "result": {} })),
            (Some(_), Some(id)) => {
                let error = json!({ "code": -32601, "message": "toolgate offers no sampling, elicitation or roots" });
                return Some(json!({ "jsonrpc": "2.0", "id": id, "error": error }));
            }
            (Some("notifications/progress"), None) => {
                let (id, report) = (number(&message["params"]["progressToken"])?, message["params"].take());
                let _ = self.state.lock().waiting.get(&id)?.1.as_ref()?.try_send(serde_json::from_value(report).ok()?);
            }
            (Some(method), None) if method.ends_with("/list_changed") || method.ends_with("/acknowledged") => {
                self.changed.notify_one();
            }
            (None, Some(id)) => {
                let id = number(id)?;
                match message.get("error").filter(|error| !error.is_null()) {
                    Some(error) => self.answer(id, Err(rpc_error(error))),
                    None => self.answer(id, Ok(message.get_mut("result")?.take())),
                }
            }
            _ => {}
        }
        None
    }

    /// Fails every request that waits, and every later one.
    pub fn close(&self, why: Error) {
        let mut state = self.state.lock();
        let why = state.why_closed.get_or_insert(why).clone();
        for (_, (sender, _)) in state.waiting.drain() {
            let _ = sender.send(Err(why.clone().in_mid_call()));
        }
        self.closed.cancel();
    }

    pub async fn ended(&self) -> Error {
        self.closed.cancelled().await;
        self.state.lock().why_closed.clone().unwrap_or(Error::Forgotten)
    }
}

pub fn rpc_error(error: &Value) -> Error {
    let code =
        error["code"].as_i64().and_then(|code| code.try_into().ok()).map_or(ErrorCode::INTERNAL_ERROR, ErrorCode);
    let message = error["message"].as_str().or(error.as_str()).unwrap_or("no message").to_owned();
    Error::Rpc(Box::new(ErrorData::new(code, message, error.get("data").cloned())))
}
