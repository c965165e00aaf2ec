//! Turns a panic into a 500, so that it costs one request and not its connection.

use std::panic::AssertUnwindSafe;

use axum::Router;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use tower::ServiceExt;

use crate::transport::http::Refusal;

/// Has the routes answer a request, and answers with an internal error if they panic.
pub async fn catch(routes: Router, request: Request) -> Response {
    match AssertUnwindSafe(routes.oneshot(request))
        .catch_unwind()
        .await
    {
        Ok(Ok(response)) => response,
        Err(_) => Refusal::internal().into_response(),
    }
}

#[cfg(test)]
mod tests {
    use axum::http::StatusCode;

    use super::*;

    #[tokio::test]
    async fn a_handler_that_panics_gives_500() {
        let routes = Router::new().fallback(async || -> StatusCode { panic!("private detail") });
        let response = catch(routes, Request::default()).await;
        assert_eq!(response.status(), StatusCode::INTERNAL_SERVER_ERROR);
    }
}
