//! The console's routes for a caller's own clients and keys.

use axum::Json;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::auth::sign_in::{Event, GrantError, NewKey};
use crate::transport::http::Refusal;
use crate::transport::http::extract::{JsonBody, User};

type Reply = Result<Json<Value>, Refusal>;

#[derive(Deserialize)]
pub struct Which {
    id: String,
}

impl From<GrantError> for Refusal {
    fn from(error: GrantError) -> Self {
        let status = match error.code {
            GrantError::UNAVAILABLE => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self::new(status, error.code, error.description)
    }
}

pub async fn list(User(exchange, caller): User) -> Reply {
    Ok(Json(exchange.sign_ins()?.list(&caller).await?.into()))
}

pub async fn end(User(exchange, caller): User, JsonBody(which): JsonBody<Which>) -> Reply {
    let name = exchange.sign_ins()?.end_own(&caller, &which.id).await?;
    exchange.audit_sign_in(Event {
        name: "sign_out",
        caller: caller.name.to_string(),
        person: caller.display_name().map(Into::into),
        client: name,
        reason: Some("it was ended in the console"),
    });
    Ok(Json(json!({})))
}

pub async fn make_key(User(exchange, caller): User, JsonBody(wanted): JsonBody<NewKey>) -> Reply {
    let (name, token) = exchange.sign_ins()?.make_key(&caller, wanted).await?;
    exchange.audit_sign_in(Event {
        name: "sign_in",
        caller: caller.name.to_string(),
        person: caller.display_name().map(Into::into),
        client: name.clone(),
        reason: Some("a key was made in the console"),
    });
    Ok(Json(json!({ "name": name, "token": token })))
}
