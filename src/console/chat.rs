//! Runs one turn of the agent. The browser sends the whole conversation, so any replica can answer.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, Stream, StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::markdown;
use super::questions::{OpenQuestions, PageUser};
use crate::agent::{Agent, AgentError, Answer, Consent, Step, ToolSource};
use crate::auth::Caller;
use crate::gateway::Gateway;
use crate::limits::Holder;
use crate::protocol::Json;
use crate::settings::Settings;
use crate::telemetry::{Outcome, Record};

/// A growing text is rendered again after this pause, and as long again for each 10 kB of it.
const RENDER_PAUSE: Duration = Duration::from_millis(50);

/// Returns the agent, or says why there is none.
pub fn agent(settings: &Settings) -> Result<Agent, AgentError> {
    if !settings.console.chat {
        let why = "Chat is off, since it spends the operator's model credits. \
                   Set console.chat = true to turn it on.";
        return Err(AgentError::new(why));
    }
    let mut agent = Agent::new(settings, None)?;
    agent.model.streams = true;
    Ok(agent)
}

/// A prompt, and the conversation before it.
#[derive(Deserialize)]
pub struct Turn {
    #[serde(default)]
    messages: Vec<Value>,
    prompt: String,
    /// The tools for which the user has said "always" in this conversation.
    #[serde(default)]
    always: Vec<String>,
}

impl Turn {
    /// Reads the browser's request, and refuses one with a `system` message.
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
        questions: Arc<OpenQuestions>,
        caller: Caller,
        record: Arc<Record>,
    ) -> impl Stream<Item = Value> {
        // A turn makes a bounded number of steps, and each reply has a bounded size.
        let (sender, steps) = mpsc::unbounded_channel();
        let renderer = Renderer {
            steps,
            held_back: None,
            text: String::new(),
            next_render: Instant::now(),
            caller: caller.name.clone(),
        };
        let work = async move {
            let user = PageUser {
                open: questions,
                snapshot: gateway.snapshot(),
                caller: caller.id(),
                events: sender.clone(),
            };
            let consent = Arc::new(Consent::new(Some(Arc::new(user))));
            consent.allow(self.always);
            let source = ToolSource::Gateway {
                gateway,
                caller: caller.clone(),
                request: Some(record.clone()),
            };
            let show = |step: Step| drop(sender.send(json!(step)));
            record.set_outcome(Outcome::Cancelled);
            let lapsed = "The key was revoked, or the token has expired.";
            let turn = agent.turn(&source, &consent, &mut self.messages, &self.prompt, &show);
            let answer = tokio::select! {
                answer = turn => answer,
                () = caller.lapsed() => Err(AgentError::new(lapsed)),
            };
            let last_event = match answer {
                Ok(Answer { text, note }) => {
                    record.set_outcome(Outcome::Ok);
                    let messages = self.messages;
                    json!({ "type": "answer", "text": text, "note": note, "messages": messages })
                }
                Err(error) => {
                    record.set_outcome(Outcome::Error);
                    json!({ "type": "error", "text": error.to_string() })
                }
            };
            let _ = sender.send(last_event);
        };
        stream::select(
            stream::unfold(renderer, Renderer::next),
            work.into_stream().flat_map(|()| stream::empty()),
        )
    }
}

/// Turns the steps into the page's events. The pieces of a text become the whole of it, rendered.
struct Renderer {
    steps: mpsc::UnboundedReceiver<Value>,
    /// The step that was found after the last piece of text.
    held_back: Option<Value>,
    text: String,
    next_render: Instant,
    caller: Holder,
}

impl Renderer {
    async fn next(mut self) -> Option<(Value, Self)> {
        let mut step = match self.held_back.take() {
            Some(step) => step,
            None => self.steps.recv().await?,
        };
        if step["type"] == "text" {
            sleep_until(self.next_render).await;
            self.add_pieces(step);
            let pause = RENDER_PAUSE.mul_f32(1.0 + self.text.len() as f32 / 10_000.0);
            self.next_render = Instant::now() + pause;
            let rendered = markdown::render(self.text.clone(), &self.caller).await;
            step = json!({ "type": "text", "text": self.text, "markdown": rendered });
        } else if step["type"] == "answer" {
            let text = step["text"].as_str().unwrap_or_default().to_owned();
            step["markdown"] = markdown::render(text, &self.caller).await.into();
        } else if step["type"] == "call" {
            self.text.clear();
        }
        Some((step, self))
    }

    /// Adds this piece of text, and those that have come after it.
    fn add_pieces(&mut self, first: Value) {
        self.held_back = Some(first);
        while let Some(piece) = self.held_back.take_if(|step| step["type"] == "text") {
            self.text += piece["text"].as_str().unwrap_or_default();
            self.held_back = self.steps.try_recv().ok();
        }
    }
}
