//! The audit's records and totals, for an admin.

use axum::extract::Query;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use tokio::sync::Semaphore;

use super::media::JSON;
use super::{CurrentExchange, Refusal};
use crate::audit::{self, Filter, SearchError};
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

/// `GET /admin/audit`.
pub async fn records(
    Extension(exchange): CurrentExchange,
    Extension(caller): Extension<Caller>,
    uri: Uri,
) -> Result<Response, Refusal> {
    let filter = filter(&caller, &uri)?;
    let _turn = SEARCHES.acquire().await;
    let page = audit::page(&exchange.app.gateway.store(), &filter).await?;
    Ok(([(header::CONTENT_TYPE, JSON)], page).into_response())
}

/// `GET /admin/audit/totals`.
pub async fn totals(
    Extension(exchange): CurrentExchange,
    Extension(caller): Extension<Caller>,
    uri: Uri,
) -> Result<Response, Refusal> {
    let filter = filter(&caller, &uri)?;
    let _turn = SEARCHES.acquire().await;
    let totals = audit::totals(&exchange.app.gateway.store(), &filter).await?;
    Ok(Json(totals).into_response())
}
