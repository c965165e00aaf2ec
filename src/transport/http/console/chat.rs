//! The routes of the console's chat.

use axum::Json;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::json;

use crate::agent::Reply;
use crate::auth::Replica;
use crate::console::{self, Ticket, Turn};
use crate::gateway::take_slot;
use crate::protocol::payload;
use crate::transport::http::body::Received;
use crate::transport::http::extract::User;
use crate::transport::http::{Refusal, events, replicas};

/// One turn of the agent, as a stream of events.
pub async fn turn(User(exchange, caller): User, request: Request) -> Result<Response, Refusal> {
    let settings = &exchange.snapshot.settings;
    let agent = console::agent(settings)
        .map_err(|why| Refusal::new(StatusCode::FORBIDDEN, "chat_off", why.to_string()))?;
    let (parts, body) = request.into_parts();
    let mut received = Received::read(&exchange, &caller, &parts.headers, body).await?;
    let (json, values) = payload::read_json(received.bytes.clone(), &settings.server)?;
    received.charge_values(values, &exchange)?;
    let malformed = "Expected a prompt, and the messages that the last turn gave";
    let turn = Turn::read(&json).ok_or_else(|| Refusal::malformed(malformed))?;

    let gateway = exchange.app.gateway.clone();
    let full = |_| {
        Refusal::busy(
            "overloaded",
            "too many calls are in flight (server.max_in_flight)",
        )
    };
    let slot = take_slot(&gateway, &exchange.snapshot, &caller).map_err(full)?;
    let held = [slot, received.memory];
    let questions = exchange.app.chat_questions.clone();
    let steps = turn.run(agent, gateway, questions, caller, exchange.record.clone());
    let response = events::respond(steps.map(move |step| {
        let _held_until_the_stream_ends = &held;
        format!("data: {step}\n\n").into()
    }));
    Ok(events::after_the_proxy(response, &parts.headers).await)
}

/// The user's reply to a question of a running turn, on this replica or another.
pub async fn reply(User(exchange, caller): User, request: Request) -> Result<Response, Refusal> {
    #[derive(Deserialize)]
    struct Given {
        id: String,
        reply: Reply,
    }
    let (parts, body) = request.into_parts();
    let received = Received::read(&exchange, &caller, &parts.headers, body).await?;
    let Given { id, reply } = received.parse()?;
    let elsewhere =
        || Refusal::not_found(format!("This server did not ask that. {}", Replica::ADVICE));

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
        return Err(Refusal::not_found(
            "This question no longer waits for a reply",
        ));
    }
    Ok(Json(json!({})).into_response())
}
