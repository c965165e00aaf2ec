//! The audit's records and totals, for an admin and for the console's Activity page.

use axum::extract::Query;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use tokio::sync::Semaphore;

use super::console::require_enabled;
use super::media::JSON;
use super::{CurrentExchange, Exchange, Refusal};
use crate::audit::{self, Archive, Filter, SearchError};
use crate::auth::Caller;

/// Searches leave the store's other connections to logins.
static SEARCHES: Semaphore = Semaphore::const_new(2);

fn filter(caller: &Caller, uri: &Uri) -> Result<Filter, Refusal> {
    Refusal::unless_admin(caller)?;
    match Query::try_from_uri(uri) {
        Ok(Query(filter)) => Ok(filter),
        Err(rejection) => Err(SearchError::Filter(rejection.body_text()).into()),
    }
}

impl From<SearchError> for Refusal {
    fn from(error: SearchError) -> Self {
        match error {
            SearchError::Filter(why) => Self::new(StatusCode::BAD_REQUEST, "malformed", why),
            SearchError::Store(why) => {
                let message = format!("The audit cannot be read: {why}");
                Self::new(StatusCode::SERVICE_UNAVAILABLE, "audit_down", message)
            }
        }
    }
}

async fn page(archive: &Archive, filter: &Filter) -> Result<String, Refusal> {
    let _turn = SEARCHES.acquire().await;
    Ok(audit::page(archive, filter).await?)
}

async fn sums(archive: &Archive, filter: &Filter) -> Result<Response, Refusal> {
    let _turn = SEARCHES.acquire().await;
    Ok(Json(audit::totals(archive, filter).await?).into_response())
}

/// `GET /admin/audit`.
pub async fn records(
    Extension(exchange): CurrentExchange,
    Extension(caller): Extension<Caller>,
    uri: Uri,
) -> Result<Response, Refusal> {
    let filter = filter(&caller, &uri)?;
    let page = page(&Archive::Stored(exchange.app.gateway.store()), &filter).await?;
    Ok(([(header::CONTENT_TYPE, JSON)], page).into_response())
}

/// `GET /admin/audit/totals`.
pub async fn totals(
    Extension(exchange): CurrentExchange,
    Extension(caller): Extension<Caller>,
    uri: Uri,
) -> Result<Response, Refusal> {
    let filter = filter(&caller, &uri)?;
    sums(&Archive::Stored(exchange.app.gateway.store()), &filter).await
}

/// The audit if it is on, and else the latest calls.
fn activity_archive(exchange: &Exchange) -> Result<Archive, Refusal> {
    require_enabled(exchange)?;
    exchange.record.set_probe();
    Ok(match exchange.snapshot.audit {
        Some(_) => Archive::Stored(exchange.app.gateway.store()),
        None => Archive::recent(),
    })
}

/// A page of the console's Activity.
pub async fn activity(
    Extension(exchange): CurrentExchange,
    Extension(caller): Extension<Caller>,
    uri: Uri,
) -> Result<Response, Refusal> {
    let filter = filter(&caller, &uri)?;
    let page = page(&activity_archive(&exchange)?, &filter).await?;
    let is_audited = exchange.snapshot.audit.is_some();
    let body = format!(r#"{{"audited":{is_audited},"page":{page}}}"#);
    Ok(([(header::CONTENT_TYPE, JSON)], body).into_response())
}

/// The totals of the console's Activity.
pub async fn activity_totals(
    Extension(exchange): CurrentExchange,
    Extension(caller): Extension<Caller>,
    uri: Uri,
) -> Result<Response, Refusal> {
    let filter = filter(&caller, &uri)?;
    sums(&activity_archive(&exchange)?, &filter).await
}
