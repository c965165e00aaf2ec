//! What an admin may ask of the running server.

use axum::http::StatusCode;
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::{CurrentExchange, Refusal};
use crate::auth::Caller;
use crate::secrets::scrub;

/// Rereads the settings, and says whether they were taken.
pub async fn reload(
    Extension(exchange): CurrentExchange,
    Extension(caller): Extension<Caller>,
) -> Result<Json<Value>, Refusal> {
    Refusal::unless_admin(&caller)?;
    let reloader = &exchange.app.reloader;
    let reloaded = reloader.reload(&caller.name, Some(&exchange.record)).await;
    let mut warnings = reloaded.map_err(|refused| {
        let message = format!("{}\n{}", refused.consequence(), refused.mistakes);
        Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, "bad_settings", message)
    })?;
    let gateway = &exchange.app.gateway;
    gateway.wait_for_restricted_lists().await;
    warnings.extend(gateway.catalog_warnings());
    let warnings: Vec<_> = warnings.iter().map(|warning| scrub(warning)).collect();
    let withheld = gateway.withheld();
    Ok(Json(
        json!({ "status": "reloaded", "warnings": warnings, "withheld": withheld }),
    ))
}
