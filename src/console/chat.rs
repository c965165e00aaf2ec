//! Runs one turn of the agent. The browser sends the whole conversation, so any replica can answer.

use std::sync::Arc;

use futures_util::{FutureExt, Stream, StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::agent::{Agent, Step, ToolSource};
use crate::auth::Caller;
use crate::gateway::Gateway;
use crate::protocol::Json;
use crate::settings::Settings;
use crate::telemetry::{Outcome, Record};

/// Returns the agent, or says why there is none.
pub fn agent(settings: &Settings) -> Result<Agent, String> {
    if !settings.console.chat {
        let why = "Chat is off, since it spends the operator's model credits. \
                   Set console.chat = true to turn it on.";
        return Err(why.into());
    }
    Agent::new(settings, None)
}

/// A prompt, and the conversation before it.
#[derive(Deserialize)]
pub struct Turn {
    #[serde(default)]
    messages: Vec<Value>,
    prompt: String,
}

impl Turn {
    /// Reads what the browser sent. It may not speak as the system.
    pub fn read(json: &Json) -> Option<Self> {
        let has_a_known_role = |message: &Value| {
            matches!(
                message["role"].as_str(),
                Some("user" | "assistant" | "tool")
            )
        };
        json.read()
            .ok()
            .filter(|turn: &Self| turn.messages.iter().all(has_a_known_role))
    }

    /// Streams the turn's steps, and then its answer. It runs as the stream is read, so a
    /// disconnect stops it.
    pub fn run(
        mut self,
        agent: Agent,
        gateway: Arc<Gateway>,
        caller: Caller,
        record: Arc<Record>,
    ) -> impl Stream<Item = Value> {
        // A turn makes a bounded number of steps.
        let (sender, steps) = mpsc::unbounded_channel();
        let work = async move {
            let source = ToolSource::Gateway {
                gateway,
                caller: caller.clone(),
                request: Some(record.clone()),
            };
            let show = |step: Step| drop(sender.send(json!(step)));
            record.set_outcome(Outcome::Cancelled);
            let lapsed = "The key was revoked, or the token has expired.";
            let answer = tokio::select! {
                answer = agent.turn(&source, &mut self.messages, &self.prompt, &show) => answer,
                () = caller.lapsed() => Err(lapsed.into()),
            };
            let last_event = match answer {
                Ok(text) => {
                    record.set_outcome(Outcome::Ok);
                    json!({ "type": "answer", "text": text, "messages": self.messages })
                }
                Err(text) => {
                    record.set_outcome(Outcome::Error);
                    json!({ "type": "error", "text": text })
                }
            };
            let _ = sender.send(last_event);
        };
        stream::select(
            UnboundedReceiverStream::new(steps),
            work.into_stream().flat_map(|()| stream::empty()),
        )
    }
}
