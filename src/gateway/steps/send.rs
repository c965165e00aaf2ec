//! Hands a request to its source, and brings the answer back through the exit.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use super::reply;
use crate::gateway::exit::{Cleared, SourceExit};
use crate::gateway::rewrite;
use crate::gateway::scope::RequestScope;
use crate::gateway::target::Route;
use crate::protocol::{Request, method};
use crate::sources::{Failure, Job};
use crate::telemetry::{Outcome, Record};

/// Hands a request to one source, under the source's own names and within its time limit.
pub async fn send(
    route: &Route,
    request: &Request,
    scope: &RequestScope<'_>,
    exit: &SourceExit,
    record: &Record,
) -> Result<Cleared, Failure> {
    let mount = &route.mount;
    let caller = &scope.context.caller;
    let context = exit.relayed(scope.context);
    let time_limit = mount.time_limits.of(&route.own_name);
    let deadline = time_limit.start(request);
    let mut own_request = rewrite::request(request, route, &exit.task_ids);
    let start_span = || record.start_client_span(&mut own_request);
    let span = mount.traits.is_external.then(start_span).flatten();
    let job = Job {
        request: own_request,
        context: &context,
        deadline: &deadline,
        decided_on: &route.part.listing,
        runner: scope.runner,
    };
    let handling = AssertUnwindSafe(mount.source.handle(job));
    let told =
        |outcome, what: &str| Failure::Message(outcome, format!("{} {what}", subject(request)));
    let panicked = |_| {
        let what = format!("failed with an internal error (request {})", record.id);
        told(Outcome::Panic, &what)
    };
    let answer = tokio::select! {
        biased;
        handled = handling.catch_unwind() => handled.map_err(panicked).flatten(),
        expiry = deadline.expired() => {
            Err(told(Outcome::Timeout, &time_limit.explain(request, expiry)))
        }
        () = caller.revoked.cancelled() => Err(Failure::revoked()),
    };
    if let Some(mut span) = span {
        span.set("toolgate.source", &*mount.traits.origin);
        span.set_outcome(reply::outcome_of(&answer));
        if let Err(Failure::Protocol(_, error)) = &answer {
            span.set_error_code(error.code());
        }
    }
    exit.answer(answer, request, route, caller).await
}

/// What a sentence calls the request.
fn subject(request: &Request) -> String {
    match request.subject() {
        Some(tool) if request.method == method::CALL_TOOL => format!("Tool {tool}"),
        _ => "The request".into(),
    }
}
