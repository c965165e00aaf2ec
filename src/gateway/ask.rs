//! The fifth step: hands a request to its source, and waits for the result.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use super::journey::{Journey, Route};
use super::rewrite;
use super::tasks::TaskIds;
use crate::protocol::{Json, Request, RpcError, code, method};
use crate::sources::Failure;
use crate::telemetry::Outcome;

/// Tries each route until one succeeds. Only a resource can have more than one.
pub async fn first_answer(
    routes: &[Route],
    request: &Request,
    journey: &Journey<'_>,
) -> Result<Json, Failure> {
    let mut first_failure = Failure::NotMine;
    for route in routes {
        match ask_source(route, request, journey).await {
            Ok(result) => return Ok(result),
            Err(failure) if matches!(first_failure, Failure::NotMine) => first_failure = failure,
            Err(_) => {}
        }
    }
    Err(first_failure)
}

/// Hands a request to one source, under the source's own names and within its time limit.
pub async fn ask_source(
    route: &Route,
    request: &Request,
    journey: &Journey<'_>,
) -> Result<Json, Failure> {
    let mount = &route.mount;
    let ids = TaskIds::new(route, journey.context, journey.snapshot);
    let context = ids.relayed(journey.context);
    let time_limit = mount.time_limits.of(&route.own_name);
    let deadline = time_limit.start(request);
    let own_request = rewrite::request(request, route, &ids);
    let handling = AssertUnwindSafe(mount.source.handle(own_request, &context, &deadline));
    let told = |outcome, what: &str| Failure::Told(outcome, format!("{} {what}", subject(request)));
    let panicked = |_| {
        let id = &journey.record.id;
        told(
            Outcome::Panic,
            &format!("failed with an internal error (request {id})"),
        )
    };
    let mut result = tokio::select! {
        biased;
        handled = handling.catch_unwind() => handled.map_err(panicked)??,
        expiry = deadline.expired() => {
            return Err(told(Outcome::Timeout, &time_limit.explain(request, expiry)));
        }
        () = context.caller.revoked.cancelled() => {
            let revoked = RpcError::new(code::REVOKED, "The key was revoked");
            return Err(Failure::Protocol(Outcome::Cancelled, revoked));
        }
    };
    rewrite::result(&mut result, request, route, &ids);
    Ok(result)
}

/// What a sentence calls the request.
fn subject(request: &Request) -> String {
    match request.subject() {
        Some(tool) if request.method == method::CALL_TOOL => format!("Tool {tool}"),
        _ => "The request".into(),
    }
}
