//! What an admin may ask of the running server.

use axum::http::StatusCode;
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::{CurrentExchange, Refusal};
use crate::auth::Caller;

/// Rereads the settings, and says whether they were taken.
pub async fn reload(
    Extension(exchange): CurrentExchange,
    Extension(caller): Extension<Caller>,
) -> Result<Json<Value>, Refusal> {
    Refusal::unless_admin(&caller)?;
    let reloader = &exchange.app.reloader;
    match reloader.reload(&caller.name, Some(&exchange.record)).await {
        Ok(warnings) => Ok(Json(json!({ "status": "reloaded", "warnings": warnings }))),
        Err(mistakes) => {
            let message =
                format!("The settings were not taken, and the old ones stay in force:\n{mistakes}");
            Err(Refusal::new(
                StatusCode::UNPROCESSABLE_ENTITY,
                "bad_settings",
                message,
            ))
        }
    }
}
