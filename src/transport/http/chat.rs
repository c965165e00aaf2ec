//! The routes of the console's chat.

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::json;

use super::body::Received;
use super::console::require_enabled;
use super::{CurrentExchange, Refusal, events, replicas};
use crate::agent::Reply;
use crate::auth::{Caller, Replica};
use crate::console::{self, Ticket, Turn};
use crate::protocol::payload;

/// One turn of the agent, as a stream of events.
pub async fn turn(
    Extension(exchange): CurrentExchange,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response, Refusal> {
    require_enabled(&exchange)?;
    let settings = &exchange.snapshot.settings;
    let agent = console::agent(settings)
        .map_err(|why| Refusal::new(StatusCode::FORBIDDEN, "chat_off", why))?;
    let (parts, body) = request.into_parts();
    let mut received = Received::read(&exchange, &caller, &parts.headers, body).await?;
    let (json, values) = payload::read_json(received.bytes.clone(), &settings.server)?;
    received.charge_values(values, &exchange)?;
    let malformed = "Expected a prompt, and the messages that the last turn gave";
    let turn = Turn::read(&json)
        .ok_or_else(|| Refusal::new(StatusCode::BAD_REQUEST, "malformed", malformed))?;

    let gateway = exchange.app.gateway.clone();
    let full = |_| {
        Refusal::busy(
            "overloaded",
            "too many calls are in flight (server.max_in_flight)",
        )
    };
    let held = [
        gateway
            .take_slot(&exchange.snapshot, &caller)
            .map_err(full)?,
        received.memory,
    ];
    let questions = exchange.app.chat_questions.clone();
    let steps = turn.run(agent, gateway, questions, caller, exchange.record.clone());
    let response = events::respond(steps.map(move |step| {
        let _held_until_the_stream_ends = &held;
        format!("data: {step}\n\n").into()
    }));
    Ok(events::after_the_proxy(response, &parts.headers).await)
}

/// The user's reply to a question of a running turn, on this replica or another.
pub async fn reply(
    Extension(exchange): CurrentExchange,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response, Refusal> {
    #[derive(Deserialize)]
    struct Given {
        id: String,
        reply: Reply,
    }
    require_enabled(&exchange)?;
    let (parts, body) = request.into_parts();
    let received = Received::read(&exchange, &caller, &parts.headers, body).await?;
    let Given { id, reply } = serde_json::from_slice(&received.bytes)
        .map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, "malformed", error.to_string()))?;
    let unknown = |message: &str| Refusal::new(StatusCode::NOT_FOUND, "no_route", message);
    let elsewhere = || {
        unknown(&format!(
            "This server did not ask that. {}",
            Replica::ADVICE
        ))
    };

    let ticket = Ticket::open(&id, &caller, &exchange.snapshot).ok_or_else(elsewhere)?;
    if !ticket.replica.is_this_one() {
        let holder = ticket.replica.url_if_other();
        let holder = holder.filter(|_| !replicas::was_forwarded(&parts.headers));
        let holder = holder.ok_or_else(elsewhere)?;
        let route = ["console", "api", "chat", "reply"];
        let body = received.bytes.clone();
        return replicas::forward(&exchange, holder, &route, &parts.headers, body).await;
    }
    if !exchange.app.chat_questions.reply(ticket.number, reply) {
        return Err(unknown("This question no longer waits for a reply"));
    }
    Ok(Json(json!({})).into_response())
}
