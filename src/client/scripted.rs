//! A server in memory, for tests on a paused clock.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Error;
use super::inbox::Receiver;
use super::outgoing::Outgoing;
use crate::protocol::Json;

/// A server that answers the handshake, `ping` and `tools/list`, and leaves the rest to the test.
#[derive(Default)]
pub struct Server {
    pub state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub is_down: bool,
    pub is_mute: bool,
    pub tools: Vec<Value>,
    /// When each attempt to connect was made.
    pub attempts: Vec<Instant>,
    pub received: Vec<Value>,
    connection: Option<Arc<Receiver>>,
}

/// The client's end of a connection.
pub struct Link(Arc<Server>, Arc<Receiver>);

impl Server {
    pub(super) fn accept(self: &Arc<Self>, receiver: Arc<Receiver>) -> Result<Link, Error> {
        let mut state = self.state.lock();
        state.attempts.push(Instant::now());
        if state.is_down {
            return Err(Error::Unreachable("it is down".into()));
        }
        state.connection = Some(receiver.clone());
        Ok(Link(self.clone(), receiver))
    }

    /// Sends a message on the newest connection.
    pub fn say(&self, message: Value) {
        self.connection().receive(message.into(), None);
    }

    /// Breaks the newest connection.
    pub fn crash(&self) {
        self.connection()
            .pending
            .close(Error::Lost("it crashed".into()));
    }

    /// Returns the messages of this method that the client has sent.
    pub fn sent(&self, method: &str) -> Vec<Value> {
        let mut received = self.state.lock().received.clone();
        received.retain(|message| message["method"] == method);
        received
    }

    fn connection(&self) -> Arc<Receiver> {
        self.state.lock().connection.clone().unwrap()
    }
}

impl Link {
    pub(super) fn send(&self, outgoing: &Outgoing) -> Result<(), Error> {
        let Self(server, receiver) = self;
        if outgoing
            .request
            .is_some_and(|id| !receiver.pending.mark_sent(id))
        {
            return Ok(());
        }
        let message = Json::parse(outgoing.body.clone()).unwrap().to_value();
        let mut state = server.state.lock();
        state.received.push(message.clone());
        let result = match message["method"].as_str() {
            _ if state.is_mute => return Ok(()),
            Some("initialize") => {
                json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} } })
            }
            Some("ping") => json!({}),
            Some("tools/list") => json!({ "tools": state.tools }),
            _ => return Ok(()),
        };
        drop(state);
        receiver.receive(
            json!({ "id": message["id"], "result": result }).into(),
            None,
        );
        Ok(())
    }
}
