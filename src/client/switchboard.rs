//! Hands each incoming message to the request that waits for it, whatever the transport.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use rmcp::model::{ErrorCode, ErrorData};
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use super::Error;
use crate::protocol::progress::ProgressSender;
use crate::settings::{scrub, scrub_json};

type Answer = Result<Value, Error>;

/// The largest result that is read. A reload may change it while connections are open.
#[derive(Clone, Default)]
pub struct SizeLimit(Arc<AtomicUsize>);

impl SizeLimit {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(bytes.into()))
    }

    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn set(&self, bytes: usize) {
        self.0.store(bytes, Relaxed);
    }
}

struct Waiting {
    answer: oneshot::Sender<Answer>,
    progress: Option<ProgressSender>,
    is_sent: bool,
}

#[derive(Default)]
struct State {
    last_id: u64,
    waiting: HashMap<u64, Waiting>,
    why_closed: Option<Error>,
}

#[derive(Default)]
pub struct Switchboard {
    state: Mutex<State>,
    pub size_limit: SizeLimit,
    pub changed: Notify,
    pub closed: CancellationToken,
}

impl Switchboard {
    pub fn new(size_limit: SizeLimit) -> Self {
        Self {
            size_limit,
            ..Self::default()
        }
    }

    /// The most to read of one message, which wraps its result in a little more.
    pub fn max_message(&self) -> usize {
        self.size_limit.get().saturating_add(64 << 10)
    }

    /// A new request's id, which is its progress token too, and where its answer will come.
    pub fn expect(
        &self,
        progress: Option<ProgressSender>,
    ) -> Result<(u64, oneshot::Receiver<Answer>), Error> {
        let (mut state, (sender, receiver)) = (self.state.lock(), oneshot::channel());
        if let Some(why) = &state.why_closed {
            return Err(Error::Unreachable(why.to_string()));
        }
        state.last_id += 1;
        let id = state.last_id;
        state.waiting.insert(
            id,
            Waiting {
                answer: sender,
                progress,
                is_sent: false,
            },
        );
        Ok((id, receiver))
    }

    pub fn is_waiting(&self, id: u64) -> bool {
        self.state.lock().waiting.contains_key(&id)
    }

    /// Notes that a request is about to leave. Returns false if nobody waits for it any more, so that it must not.
    pub fn mark_sent(&self, id: u64) -> bool {
        self.state
            .lock()
            .waiting
            .get_mut(&id)
            .map(|waiting| waiting.is_sent = true)
            .is_some()
    }

    /// Returns whether the server has it, and has not answered.
    pub fn forget(&self, id: u64) -> bool {
        self.state
            .lock()
            .waiting
            .remove(&id)
            .is_some_and(|waiting| waiting.is_sent)
    }

    pub fn answer(&self, id: u64, answer: Answer) {
        if let Some(waiting) = self.state.lock().waiting.remove(&id) {
            let _ = waiting.answer.send(answer);
        }
    }

    /// Returns our reply, if the message is a request from the server.
    #[must_use]
    pub fn receive(&self, mut message: Value) -> Option<Value> {
        let number = |id: &Value| id.as_u64().or_else(|| id.as_str()?.parse().ok());
        match (message["method"].as_str(), message.get("id")) {
            (Some("ping"), Some(id)) => {
                return Some(json!({ "jsonrpc": "2.0", "id": id, "result": {} }));
            }
            (Some(_), Some(id)) => {
                let error = json!({ "code": -32601, "message": "toolgate offers no sampling, elicitation or roots" });
                return Some(json!({ "jsonrpc": "2.0", "id": id, "error": error }));
            }
            (Some("notifications/progress"), None) => {
                let (id, report) = (
                    number(&message["params"]["progressToken"])?,
                    message["params"].take(),
                );
                let _ = self
                    .state
                    .lock()
                    .waiting
                    .get(&id)?
                    .progress
                    .as_ref()?
                    .try_send(serde_json::from_value(report).ok()?);
            }
            (Some(method), None)
                if method.ends_with("/list_changed") || method.ends_with("/acknowledged") =>
            {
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
        for (_, waiting) in state.waiting.drain() {
            let _ = waiting.answer.send(Err(why.clone().in_mid_call()));
        }
        self.closed.cancel();
    }

    pub async fn ended(&self) -> Error {
        self.closed.cancelled().await;
        self.state
            .lock()
            .why_closed
            .clone()
            .unwrap_or(Error::Forgotten)
    }
}

pub fn rpc_error(error: &Value) -> Error {
    let code = error["code"]
        .as_i64()
        .and_then(|code| code.try_into().ok())
        .map_or(ErrorCode::INTERNAL_ERROR, ErrorCode);
    let message = scrub(
        error["message"]
            .as_str()
            .or(error.as_str())
            .unwrap_or("no message"),
    )
    .into_owned();
    let mut data = error.get("data").cloned();
    data.iter_mut().for_each(scrub_json);
    Error::Rpc(Box::new(ErrorData::new(code, message, data)))
}
