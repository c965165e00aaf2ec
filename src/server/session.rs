//! A long-lived conversation with one client, as legacy SSE and stdio have: messages in, lines of JSON out.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, GetExtensions, JsonRpcMessage, RequestId,
    ServerJsonRpcMessage,
};
use rmcp::service::{RunningService, serve_directly};
use rmcp::transport::Transport;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::batch::gather;
use super::message::{self, Invalid};
use super::{Handler, Visit};
use crate::gateway::Gateway;
use crate::telemetry::{Outcome, Record};

const BACKLOG: usize = 16;

/// Where each unanswered request's reply goes.
type Owed = Arc<Mutex<HashMap<RequestId, oneshot::Sender<String>>>>;

/// Dropping it cancels its calls.
pub struct Session {
    gateway: Arc<Gateway>,
    inbox: mpsc::Sender<Box<ClientJsonRpcMessage>>,
    lines: mpsc::Sender<String>,
    owed: Owed,
    replies: TaskTracker,
    greeted: Arc<Notify>,
    _announcer: AbortOnDropHandle<()>,
    _running: RunningService<RoleServer, Handler>,
}

impl Session {
    pub fn start(handler: Handler) -> (Self, mpsc::Receiver<String>) {
        let ((inbox, messages), (lines, output)) = (mpsc::channel(BACKLOG), mpsc::channel(BACKLOG));
        let (gateway, owed, greeted) = (
            handler.gateway.clone(),
            Owed::default(),
            Arc::new(Notify::new()),
        );
        let announce = announce_changes(
            greeted.clone(),
            gateway.upstreams.changed.subscribe(),
            lines.clone(),
        );
        let _announcer = AbortOnDropHandle::new(tokio::spawn(announce));
        // With no enforced handshake, a client may probe with one revision and carry on with another.
        let _running = serve_directly(
            handler,
            Channels {
                messages,
                lines: lines.clone(),
                owed: owed.clone(),
            },
            None,
        );
        (
            Self {
                gateway,
                inbox,
                lines,
                owed,
                replies: TaskTracker::new(),
                greeted,
                _announcer,
                _running,
            },
            output,
        )
    }

    /// Takes a message or a batch, whose reply comes later as one line.
    pub async fn submit(&self, json: Value, visit: Visit) {
        // A notification or a cancelled request has no reply.
        let reply = if let Value::Array(batch) = json {
            let mut members = Vec::new();
            for member in batch {
                let reply = self.dispatch(&member, visit.member(&member)).await;
                members.push((
                    message::id(&member).clone(),
                    reply.map(Result::unwrap_or_default),
                ));
            }
            gather(
                members,
                self.gateway.snapshot().settings.server.max_result_bytes,
            )
            .left_future()
        } else {
            self.dispatch(&json, visit)
                .await
                .map(Result::ok)
                .right_future()
        };
        let lines = self.lines.clone();
        self.replies.spawn(async move {
            if let Some(line) = reply.await {
                let _ = lines.send(line).await;
            }
        });
    }

    pub async fn refuse(&self, invalid: &Invalid, record: &Record) {
        record.set_outcome(Outcome::Refused(invalid.cause()));
        let _ = self.lines.send(invalid.reply().to_string()).await;
    }

    /// Waits until every request so far has been answered.
    pub async fn settled(&self) {
        self.replies.close();
        self.replies.wait().await;
    }

    async fn dispatch(&self, json: &Value, visit: Visit) -> oneshot::Receiver<String> {
        let (reply, receiver) = oneshot::channel();
        let refuse = |reply: oneshot::Sender<String>, invalid: Invalid| {
            visit.record.set_outcome(Outcome::Refused(invalid.cause()));
            let _ = reply.send(invalid.reply().to_string());
        };
        let invalid = |problem| Invalid::NotJsonRpc {
            problem,
            id: message::id(json).clone(),
        };
        let typed = || {
            ClientJsonRpcMessage::deserialize(json)
                .map_err(|_| invalid("its parameters have the wrong shape"))
        };
        let mut message = match message::check_one(json).and_then(|()| typed()) {
            Ok(message) => Box::new(message),
            Err(invalid) => {
                refuse(reply, invalid);
                return receiver;
            }
        };
        match &mut *message {
            JsonRpcMessage::Request(request) => match self.owed.lock().entry(request.id.clone()) {
                Entry::Occupied(_) => {
                    refuse(
                        reply,
                        invalid("another request with this id is still running"),
                    );
                    return receiver;
                }
                Entry::Vacant(entry) => {
                    entry.insert(reply);
                    request.request.extensions_mut().insert(visit);
                }
            },
            JsonRpcMessage::Notification(notification) => {
                if let ClientNotification::InitializedNotification(_) = &notification.notification {
                    self.greeted.notify_one();
                }
                if let ClientNotification::CancelledNotification(cancelled) =
                    &notification.notification
                    && let Some(id) = &cancelled.params.request_id
                {
                    self.owed.lock().remove(id);
                }
            }
            _ => {}
        }
        let _ = self.inbox.send(message).await;
        receiver
    }
}

/// A client that has shaken hands is told unasked. One of 2026-07-28 subscribes instead.
async fn announce_changes(
    greeted: Arc<Notify>,
    mut changes: watch::Receiver<()>,
    lines: mpsc::Sender<String>,
) {
    greeted.notified().await;
    changes.mark_unchanged();
    while changes.changed().await.is_ok() {
        for list in ["tools", "prompts", "resources"] {
            let _ = lines
                .send(json!({ "jsonrpc": "2.0", "method": format!("notifications/{list}/list_changed") }).to_string())
                .await;
        }
    }
}

struct Channels {
    messages: mpsc::Receiver<Box<ClientJsonRpcMessage>>,
    lines: mpsc::Sender<String>,
    owed: Owed,
}

impl Transport<RoleServer> for Channels {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let answers = match &message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        let reply = answers.map(|id| self.owed.lock().remove(id));
        let (line, lines) = (serde_json::to_string(&message), self.lines.clone());
        async move {
            match reply {
                Some(Some(reply)) => drop(reply.send(line?)),
                Some(None) => {}
                None => lines
                    .send(line?)
                    .await
                    .map_err(|_| io::ErrorKind::BrokenPipe)?,
            }
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.messages.recv().await.map(|message| *message)
    }

    async fn close(&mut self) -> io::Result<()> {
        self.owed.lock().clear();
        Ok(())
    }
}
