//! Holds the agent's questions until the browser replies, which it does in a request of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::agent::{Question, Reply, User};
use crate::auth::{Caller, Replica};
use crate::control::Snapshot;
use crate::protocol::CallerId;

/// A question with no reply after this long counts as refused.
const LONGEST_WAIT: Duration = Duration::from_secs(600);
const PURPOSE: &str = "chat question";

/// The questions that wait in this process. A running turn has at most one.
#[derive(Default)]
pub struct OpenQuestions(Mutex<HashMap<u64, oneshot::Sender<Reply>>>);

/// What a question's id holds. It is signed, so that only the caller who was asked can reply.
#[derive(Deserialize, Serialize)]
pub struct Ticket {
    pub replica: Replica,
    pub number: u64,
}

impl Ticket {
    /// Opens an id that this caller was given.
    pub fn open(id: &str, caller: &Caller, snapshot: &Snapshot) -> Option<Self> {
        snapshot.signer.open(id, &caller.id().binding(PURPOSE)).ok()
    }
}

impl OpenQuestions {
    /// Hands a reply to the question of this number, and returns whether that still waited.
    pub fn reply(&self, number: u64, reply: Reply) -> bool {
        let waiting = self.0.lock().remove(&number);
        waiting.is_some_and(|waiting| waiting.send(reply).is_ok())
    }
}

/// The person at the page that reads one turn's events.
pub struct PageUser {
    pub open: Arc<OpenQuestions>,
    pub snapshot: Arc<Snapshot>,
    pub caller: CallerId,
    pub events: mpsc::UnboundedSender<Value>,
}

impl User for PageUser {
    fn ask(&self, question: Question) -> BoxFuture<'_, Reply> {
        async move {
            let ticket = Ticket {
                replica: Replica::this_one(&self.snapshot.settings.server),
                number: rand::random(),
            };
            let (sender, reply) = oneshot::channel();
            self.open.0.lock().insert(ticket.number, sender);
            let _waiting = Waiting {
                open: &self.open,
                number: ticket.number,
            };
            let binding = self.caller.binding(PURPOSE);
            let mut event = json!(question);
            event["type"] = "question".into();
            event["id"] = self.snapshot.signer.seal(&ticket, &binding, None).into();
            let _ = self.events.send(event);
            match timeout(LONGEST_WAIT, reply).await {
                Ok(Ok(reply)) => reply,
                _ => Reply::No,
            }
        }
        .boxed()
    }
}

/// Removes a question from `OpenQuestions` when its turn no longer waits for it.
struct Waiting<'a> {
    open: &'a OpenQuestions,
    number: u64,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.open.0.lock().remove(&self.number);
    }
}
