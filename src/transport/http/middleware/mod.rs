//! The layers around the routes, a file for each. `super::answer` and `super::routes` give their order.
//!
//! Each is an async function of a request and of the service inside it. axum's `from_fn` would box
//! that service and each future, and take the request apart and together again.

pub mod auth;
pub mod logging;
pub mod origin;
pub mod panic;
pub mod rate_limit;
pub mod view;

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use tower::{Service, ServiceExt, service_fn};

use super::{Exchange, Refusal};

/// What a layer hands its request on to.
pub trait Next:
    Service<Request, Response = Response, Error = Infallible, Future: Send + 'static>
    + Clone
    + Send
    + Sync
    + 'static
{
    /// Answers the request.
    fn run(self, request: Request) -> impl Future<Output = Response> + Send {
        self.oneshot(request).map(|Ok(response)| response)
    }
}

impl<S> Next for S where
    S: Service<Request, Response = Response, Error = Infallible, Future: Send + 'static>
        + Clone
        + Send
        + Sync
        + 'static
{
}

/// The service that sends each request through `layer`, which may hand it on to `next`.
pub fn around<S: Next, F>(
    next: S,
    layer: impl Fn(Request, S) -> F + Copy + Send + Sync + 'static,
) -> impl Next
where
    F: Future<Output = Result<Response, Refusal>> + Send + 'static,
{
    service_fn(move |request| {
        let answering = layer(request, next.clone());
        answering.map(|answer| Ok(answer.unwrap_or_else(Refusal::into_response)))
    })
}

/// The `Exchange` that the logging layer has given this request.
pub fn exchange_of(request: &Request) -> Result<&Arc<Exchange>, Refusal> {
    request.extensions().get().ok_or_else(Refusal::internal)
}
