//! The fifth step: hands a request to its source, and waits for the result.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use super::journey::{Journey, Route};
use super::tasks::TaskIds;
use super::{exit, record, rewrite};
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
    let mask = route.mask(journey);
    let context = exit::relayed(journey.context, &ids, &mask);
    let time_limit = mount.time_limits.of(&route.own_name);
    let deadline = time_limit.start(request);
    let mut own_request = rewrite::request(request, route, &ids);
    let start_span = || journey.record.start_client_span(&mut own_request);
    let span = mount.is_outside().then(start_span).flatten();
    let handling = AssertUnwindSafe(mount.source.handle(own_request, &context, &deadline));
    let told = |outcome, what: &str| Failure::Told(outcome, format!("{} {what}", subject(request)));
    let panicked = |_| {
        let id = &journey.record.id;
        told(
            Outcome::Panic,
            &format!("failed with an internal error (request {id})"),
        )
    };
    let outcome = tokio::select! {
        biased;
        handled = handling.catch_unwind() => handled.map_err(panicked).flatten(),
        expiry = deadline.expired() => {
            Err(told(Outcome::Timeout, &time_limit.explain(request, expiry)))
        }
        () = context.caller.revoked.cancelled() => {
            let revoked = RpcError::new(code::REVOKED, "The key was revoked");
            Err(Failure::Protocol(Outcome::Cancelled, revoked))
        }
    };
    if let Some(mut span) = span {
        span.set("toolgate.source", mount.origin());
        span.set_outcome(record::outcome_of(&outcome));
        if let Err(Failure::Protocol(_, error)) = &outcome {
            span.set_error_code(error.code());
        }
    }
    let result = outcome.map_err(|failure| exit::mask_failure(failure, &mask))?;
    let mut result = exit::mask_result(result, &mask, &context.caller.name).await;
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
