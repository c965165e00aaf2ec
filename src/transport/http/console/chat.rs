//! One turn of the agent, as a stream of events. The browser sends the whole conversation, so any replica can answer.

use axum::Extension;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use axum::response::sse::Event;
use futures_util::{FutureExt, StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::agent::{Agent, Step, ToolSource};
use crate::auth::Caller;
use crate::settings::Settings;
use crate::telemetry::Outcome;
use crate::transport::http::middleware::{body, compat};
use crate::transport::http::{Current, Refusal, sse};

#[derive(Deserialize)]
struct Turn {
    #[serde(default)]
    messages: Vec<Value>,
    prompt: String,
}

/// The agent, or why there is none.
pub fn agent(settings: &Settings) -> Result<Agent, String> {
    if !settings.console.chat {
        return Err(
            "Chat is off, since it spends the operator's model credits. Set console.chat = true to turn it on.".into(),
        );
    }
    Agent::new(settings, None)
}

pub(in crate::transport::http) async fn turn(
    Extension(exchange): Current,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response, Refusal> {
    super::enabled(&exchange)?;
    let agent = agent(&exchange.snapshot.settings)
        .map_err(|why| Refusal::new(StatusCode::FORBIDDEN, "chat_off", why))?;
    compat::check_content_type(request.headers())?;
    let (payload, memory) = body::read(&exchange, request.into_body()).await?;
    let is_valid = |turn: &Turn| {
        turn.messages.iter().all(|message| {
            matches!(
                message["role"].as_str(),
                Some("user" | "assistant" | "tool")
            )
        })
    };
    let Some(Turn {
        mut messages,
        prompt,
    }) = serde_json::from_value(payload.json).ok().filter(is_valid)
    else {
        return Err(Refusal::new(
            StatusCode::BAD_REQUEST,
            "malformed",
            "Expected a prompt, and the messages that the last turn gave",
        ));
    };
    let (gateway, record) = (exchange.app.gateway.clone(), exchange.record.clone());
    let full = |_| {
        Refusal::busy(
            "overloaded",
            "too many calls are in flight (server.max_in_flight)",
        )
    };
    let slot = gateway.admit(&exchange.snapshot).map_err(full)?;

    // A turn makes a bounded number of events. It runs as part of the reply, so a disconnect stops it.
    let (sender, events) = mpsc::unbounded_channel();
    let work = async move {
        let _held = (slot, memory);
        let source = ToolSource::Gateway {
            gateway,
            caller: caller.clone(),
            request: Some(record.clone()),
        };
        let show = |step: Step| drop(sender.send(json!(step)));
        record.set_outcome(Outcome::Cancelled);
        let answer = tokio::select! {
            answer = agent.turn(&source, &mut messages, &prompt, &show) => answer,
            () = caller.lapsed() => Err("The key was revoked, or the token has expired.".into()),
        };
        let (outcome, last) = match answer {
            Ok(text) => (
                Outcome::Ok,
                json!({ "type": "answer", "text": text, "messages": messages }),
            ),
            Err(text) => (Outcome::Error, json!({ "type": "error", "text": text })),
        };
        record.set_outcome(outcome);
        let _ = sender.send(last);
    };
    let events =
        UnboundedReceiverStream::new(events).map(|event| Event::default().data(event.to_string()));
    Ok(sse::respond(stream::select(
        events,
        work.map(|()| stream::empty()).flatten_stream(),
    )))
}
