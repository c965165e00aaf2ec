//! Turns a panic into a 500, so that it costs one request and not its connection.

use std::panic::AssertUnwindSafe;

use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;

use crate::transport::http::Refusal;

/// Answers with an internal error if `answering` panics.
pub fn catch(answering: impl Future<Output = Response>) -> impl Future<Output = Response> {
    let caught = AssertUnwindSafe(answering).catch_unwind();
    caught.map(|outcome| outcome.unwrap_or_else(|_| Refusal::internal().into_response()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_handler_that_panics_gives_500() {
        let response = catch(async { panic!("private detail") }).await;
        assert_eq!(response.status(), 500);
    }
}
