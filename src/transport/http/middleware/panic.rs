//! Turns a panic into a 500, so that it costs one request and not its connection.

use std::panic::AssertUnwindSafe;

use axum::extract::Request;
use axum::response::Response;
use futures_util::FutureExt;

use super::Next;
use crate::transport::http::Refusal;

/// Answers with an internal error if anything inside it panics.
pub async fn layer(request: Request, next: impl Next) -> Result<Response, Refusal> {
    let answering = AssertUnwindSafe(next.run(request)).catch_unwind();
    answering.await.map_err(|_| Refusal::internal())
}

#[cfg(test)]
mod tests {
    use axum::Router;
    use axum::http::StatusCode;

    use super::super::around;
    use super::*;

    #[tokio::test]
    async fn a_handler_that_panics_gives_500() {
        let routes = Router::new().fallback(async || -> StatusCode { panic!("private detail") });
        let response = around(routes, layer).run(Request::default()).await;
        assert_eq!(response.status(), StatusCode::INTERNAL_SERVER_ERROR);
    }
}
