//! Sends a request under its `Screening`: records what the caller is given, and asks the hooks about
//! the result. The masks apply at the exit.

use super::{exposure, hooks, send};
use crate::gateway::exit::{Cleared, Exit};
use crate::gateway::scope::RequestScope;
use crate::gateway::screening::Screening;
use crate::gateway::target::Route;
use crate::protocol::shape::tool_error;
use crate::protocol::{Json, Request, method};
use crate::sources::Failure;
use crate::telemetry::{Outcome, Record};

/// Hands a request to one source, and returns what may leave of its answer.
pub async fn send(
    route: &Route,
    request: &Request,
    screening: &Screening<'_>,
    scope: &RequestScope<'_>,
    exit: &Exit,
    record: &Record,
) -> Result<Cleared, Failure> {
    let caller = &scope.context.caller;
    let source_exit = exit.for_source(route, screening, caller, scope.snapshot);
    let sending = send::send(route, request, scope, &source_exit, record);
    let mut answer = match &screening.provenance {
        None => sending.await,
        Some(provenance) => {
            let recorded = async {
                let store = scope.gateway.control.store();
                exposure::record(provenance, caller, &store).await?;
                scope.context.check_still_permitted()?;
                exposure::renew_during(sending, provenance, caller, &store).await?
            };
            Box::pin(recorded).await
        }
    };
    for rule in &screening.hooked {
        let Some(result) = result_in(&answer, request) else {
            break;
        };
        let mut arguments = request.arguments();
        exit.params(&mut arguments);
        let tool = tool_of(request, route, scope);
        let asking = hooks::ask_about_result(rule, &tool, arguments, result, scope);
        let withheld = "the call has run, but its result is withheld";
        let replacement = Box::pin(asking)
            .await
            .map_err(|it| it.into_failure(withheld, record))?;
        if let Some(replacement) = replacement {
            let replaced = with_result(answer, replacement.into(), request);
            answer = Ok(source_exit.mask(replaced, caller).await);
        }
    }
    answer
}

/// Returns the tool's result in an answer. What a source says of its failure counts as one.
fn result_in(answer: &Result<Cleared, Failure>, request: &Request) -> Option<Json> {
    let is_a_result = [method::CALL_TOOL, method::TASK_RESULT].contains(&&*request.method);
    match answer {
        Ok(result) if is_a_result => Some(result.json().clone()),
        Ok(task) if request.params.has("taskId") => {
            let task = task.json().object()?;
            let error = || {
                task.get("error")
                    .map(|error| tool_error(&error.to_string()))
            };
            task.get("result").cloned().or_else(error)
        }
        Err(Failure::Answered { message, .. } | Failure::Message(Outcome::ToolError, message))
            if is_a_result =>
        {
            Some(tool_error(message))
        }
        Err(Failure::Protocol(Outcome::Error, error)) if is_a_result => {
            Some(tool_error(&Json::from(error.clone()).to_string()))
        }
        _ => None,
    }
}

fn with_result(answer: Result<Cleared, Failure>, result: Json, request: &Request) -> Json {
    let is_in_a_task = request.params.has("taskId") && request.method != method::TASK_RESULT;
    let task = answer.ok().filter(|_| is_in_a_task);
    let Some(mut task) = task.and_then(|it| Json::from(it).into_object()) else {
        return result;
    };
    if task.remove("error").is_some() {
        task.set("status", "completed");
    }
    task.with("result", result).into()
}

/// A task's id does not say which tool has made it, so a hook is given a pattern for them all.
fn tool_of(request: &Request, route: &Route, scope: &RequestScope<'_>) -> String {
    if request.method == method::CALL_TOOL {
        return request.subject().unwrap_or_default().into();
    }
    let naming = scope
        .snapshot
        .policy
        .namings
        .running
        .get(route.mount.name());
    format!("{}*", naming.map_or("", |naming| &naming.prefix))
}
