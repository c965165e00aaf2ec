//! The routes at which people decide: an approver about a call, and a manager about a definition.

use axum::Json;
use axum::http::{Method, StatusCode};
use axum::response::Response;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::operation::Operation;
use crate::approvals::{self, Decision, InboxError};
use crate::audit::Entry;
use crate::control::{ReviewError, accept_changes, pending_changes};
use crate::limits::cpu;
use crate::manage::Changes;
use crate::protocol::Object;
use crate::telemetry::Outcome;
use crate::transport::http::Refusal;
use crate::transport::http::extract::{JsonBody, Manager, Name, User};
use crate::transport::http::refusal::json_response;

/// Where `toolgate approvals` sends its requests.
pub const APPROVALS_PATH: &str = "/admin/approvals";

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::new(Method::GET, APPROVALS_PATH, list_approvals).named(
            "list_approvals",
            "Lists the calls that wait for your decision",
        ),
        Operation::new(Method::POST, "/admin/approvals/{name}", decide)
            .named(
                "decide_approval",
                "Approves or rejects the call that has this id",
            )
            .body(Decision::json_schema),
        Operation::new(Method::GET, "/admin/changes", list_changes)
            .named(
                "list_changes",
                "Lists the changed definitions that wait for a review",
            )
            .list_of::<Changes>("changes"),
        Operation::new(Method::POST, "/admin/changes/{name}", accept)
            .named(
                "accept_changes",
                "Accepts an upstream's changed definitions",
            )
            .body(Acceptance::json_schema),
    ]
}

/// The arguments stay the JSON text that they are, so that their numbers keep every digit.
async fn list_approvals(User(exchange, approver): User) -> Result<Response, Refusal> {
    exchange.record.set_probe();
    let store = exchange.app.gateway.control.store();
    let inbox = approvals::list(&approver, &exchange.snapshot, &store).await?;
    let reply = Object::default().with("approvals", inbox.approvals);
    Ok(json_response(
        StatusCode::OK,
        &reply.with("more", json!(inbox.more)).into(),
    ))
}

async fn decide(
    User(exchange, approver): User,
    Name(id): Name,
    JsonBody(decision): JsonBody<Decision>,
) -> Result<Json<Value>, Refusal> {
    let store = exchange.app.gateway.control.store();
    let record = &exchange.record;
    let deciding = approvals::decide(
        &id,
        &decision,
        &approver,
        &exchange.snapshot,
        &store,
        record,
    );
    Ok(Json(json!({ "id": id, "state": deciding.await? })))
}

async fn list_changes(Manager(exchange, manager): Manager) -> Result<Json<Value>, Refusal> {
    exchange.record.set_probe();
    let pending = pending_changes(&exchange.snapshot, |name| manager.grant.manages(name)).await?;
    let changes = cpu::in_place(|| Vec::from_iter(pending.into_iter().map(Changes::from)));
    Ok(Json(json!({ "changes": changes })))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Acceptance {
    /// That of the changes which you have read.
    digest: String,
}

async fn accept(
    Manager(exchange, manager): Manager,
    Name(upstream): Name,
    JsonBody(acceptance): JsonBody<Acceptance>,
) -> Result<Json<Value>, Refusal> {
    if !manager.grant.manages(&upstream) {
        let why = "That upstream is not among the names that you manage";
        return Err(Refusal::new(StatusCode::FORBIDDEN, "not_manager", why));
    }
    let entry = Entry::new("review", &manager.name, Outcome::Ok.name()).within(&exchange.record);
    accept_changes(&exchange.snapshot, &upstream, &acceptance.digest, entry).await?;
    Ok(Json(json!({ "upstream": upstream, "state": "accepted" })))
}

impl From<InboxError> for Refusal {
    fn from(error: InboxError) -> Self {
        let (status, cause) = match error {
            InboxError::NotFound => return Self::not_found(error.to_string()),
            InboxError::LongReason => return Self::malformed(error.to_string()),
            InboxError::Decided => (StatusCode::CONFLICT, "conflict"),
            InboxError::OwnCall | InboxError::NotAnApprover | InboxError::NotInPerson => {
                (StatusCode::FORBIDDEN, "not_approver")
            }
            InboxError::Store(_) => (StatusCode::SERVICE_UNAVAILABLE, "store_down"),
        };
        Self::new(status, cause, error.to_string())
    }
}

impl From<ReviewError> for Refusal {
    fn from(error: ReviewError) -> Self {
        let (status, cause) = match error {
            ReviewError::NotUnderReview(_) => return Self::not_found(error.to_string()),
            ReviewError::Stale(_) => (StatusCode::CONFLICT, "conflict"),
            ReviewError::Store(_) => (StatusCode::SERVICE_UNAVAILABLE, "store_down"),
        };
        Self::new(status, cause, error.to_string())
    }
}
