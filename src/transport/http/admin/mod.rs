//! The routes under `/admin`. Each handler takes an extractor that checks its caller.

pub mod audit;
mod decisions;
mod document;
mod entries;
mod operation;
mod reports;

use std::sync::LazyLock;

use axum::http::{Method, StatusCode};
use axum::{Json, Router};
pub use decisions::APPROVALS_PATH;
use operation::Operation;
use serde_json::{Value, json};

use super::Refusal;
use super::extract::{Admin, User};
use crate::audit::Filter;
use crate::secrets::scrub;

/// Where `toolgate reload` sends its request.
pub const RELOAD_PATH: &str = "/admin/reload";

/// The routes under `/admin`.
pub fn routes() -> Router {
    let add = |router: Router, it: Operation| router.route(&it.path, it.handler);
    operations().into_iter().fold(Router::new(), add)
}

fn operations() -> Vec<Operation> {
    let own = vec![
        Operation::new(Method::POST, RELOAD_PATH, reload)
            .named("reload", "Rereads the settings file. It needs an admin"),
        Operation::new(Method::GET, "/admin/audit", audit::records)
            .named(
                "search_audit",
                "Gives the audit's records, the newest first. It needs an admin",
            )
            .query::<Filter>(),
        Operation::new(Method::GET, "/admin/audit/totals", audit::totals)
            .named(
                "sum_audit",
                "Adds up the audit's tool calls. It needs an admin",
            )
            .query::<Filter>(),
        Operation::new(Method::GET, "/admin/openapi.json", describe)
            .named("describe_api", "Gives this document"),
    ];
    [
        entries::operations(),
        reports::operations(),
        decisions::operations(),
        own,
    ]
    .into_iter()
    .flatten()
    .collect()
}

async fn describe(_: User) -> Json<&'static Value> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(|| document::document(&operations()));
    Json(&DOCUMENT)
}

/// Rereads the settings, and says whether they were taken.
async fn reload(Admin(exchange, admin): Admin) -> Result<Json<Value>, Refusal> {
    let reloader = &exchange.app.reloader;
    let reloaded = reloader.reload(&admin.name, Some(&exchange.record)).await;
    let mut warnings = reloaded.map_err(|refused| {
        let message = format!("{}\n{}", refused.consequence(), refused.mistakes);
        Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, "bad_settings", message)
    })?;
    let snapshot = exchange.app.gateway.snapshot();
    let ((), problems) = tokio::join!(
        snapshot.wait_for_restricted_lists(),
        snapshot.document_problems()
    );
    warnings.extend(problems);
    warnings.extend(snapshot.list_warnings());
    let warnings: Vec<_> = warnings.iter().map(|warning| scrub(warning)).collect();
    let withheld = snapshot.withheld();
    Ok(Json(
        json!({ "status": "reloaded", "warnings": warnings, "withheld": withheld }),
    ))
}
