//! Turns how a request ended into the reply that its method calls for, and notes that for the log.

use serde_json::json;

use crate::gateway::cut;
use crate::gateway::exit::{Cleared, Exit};
use crate::gateway::scope::RequestScope;
use crate::gateway::target::{List, OwnTool};
use crate::policy::Provenance;
use crate::protocol::shape::tool_error;
use crate::protocol::{Answer, Json, Request, RpcError, code, method};
use crate::secrets::scrub;
use crate::sources::Failure;
use crate::telemetry::{Outcome, Record};
use crate::text::excerpt;

/// Refuses a result past `server.max_result_bytes`, and cuts one past the view's limit unless it is
/// for a script.
pub fn fit(
    result: Cleared,
    request: &Request,
    provenances: &[Provenance],
    scope: &RequestScope<'_>,
) -> Result<Json, Failure> {
    let result = Json::from(result);
    let limit = scope.snapshot.settings.server.max_result_bytes;
    let tool = request
        .subject()
        .filter(|_| request.method == method::CALL_TOOL);
    let own_tool = tool.and_then(|name| OwnTool::named(&name, scope.view));
    // A client cannot ask for less of a list, and the view's other tools keep to its limits.
    if List::of(&request.method).is_some() || own_tool.is_some_and(|it| it != OwnTool::Run) {
        return Ok(result);
    }
    if result.size() > limit {
        return Err(Failure::too_large(limit));
    }
    if scope.inner_call.is_some() {
        return Ok(result);
    }
    Ok(cut::fit_to_view(result, request, provenances, scope))
}

/// The answer for the client. A failure passes the exit here.
pub fn answer(
    outcome: Result<Json, Failure>,
    request: &Request,
    exit: &Exit,
    record: &Record,
) -> Answer {
    let is_tool_call = request.method == method::CALL_TOOL;
    let failure = match outcome {
        // We offer completions for all sources, and one that has none simply suggests nothing.
        Err(failure) if request.method == method::COMPLETE && lacks_the_method(&failure) => {
            record.set_outcome(Outcome::Ok);
            return Ok(json!({ "completion": { "values": [] } }).into());
        }
        Err(Failure::NotFound) if is_tool_call => {
            Failure::Protocol(Outcome::UnknownTool, not_found(request))
        }
        Err(Failure::NotFound) => not_found(request).into(),
        Err(failure) => failure,
        Ok(result) => {
            record.set_outcome(outcome_of_result(&result));
            return Ok(result);
        }
    };
    let failure = exit.failure(failure);
    record.set_outcome(failure.outcome());
    if let Failure::Upstream { reason, .. } | Failure::Answered { reason, .. } = &failure {
        record.set_reason(&scrub(reason));
    }
    match failure {
        Failure::Protocol(_, error) => Err(error),
        told if is_tool_call => Ok(tool_error(&told.into_error().message())),
        told => Err(told.into_error()),
    }
}

/// The error for a subscription that could not be made.
pub fn subscription_error(failure: Failure) -> RpcError {
    match failure {
        Failure::NotFound => RpcError::invalid_params("No source sends updates of this"),
        other => other.into_error(),
    }
}

/// How a source has dealt with a request.
pub fn outcome_of(handled: &Result<Json, Failure>) -> Outcome {
    handled
        .as_ref()
        .map_or_else(Failure::outcome, outcome_of_result)
}

fn outcome_of_result(result: &Json) -> Outcome {
    let fields = result.object().unwrap_or_default();
    if fields.get("isError").is_some_and(Json::is_true) {
        Outcome::ToolError
    } else {
        Outcome::Ok
    }
}

fn lacks_the_method(failure: &Failure) -> bool {
    match failure {
        Failure::Protocol(_, error) => error.code() == code::METHOD_NOT_FOUND,
        other => matches!(other, Failure::NotFound),
    }
}

fn not_found(request: &Request) -> RpcError {
    let subject = request.subject().unwrap_or_default();
    match request.method.as_str() {
        method::CALL_TOOL => {
            RpcError::invalid_params(format!("Unknown tool: {}", excerpt(&subject, 128)))
        }
        method::GET_PROMPT => {
            RpcError::invalid_params(format!("Unknown prompt: {}", excerpt(&subject, 128)))
        }
        method::READ_RESOURCE => {
            let message = format!("Resource not found: {}", excerpt(&subject, 200));
            RpcError::new(code::RESOURCE_NOT_FOUND, message).with_data(json!({ "uri": subject }))
        }
        method::GET_SKILL => {
            RpcError::invalid_params(format!("Unknown skill: {}", excerpt(&subject, 200)))
        }
        method::READ_DIRECTORY => {
            RpcError::invalid_params(format!("Unknown directory: {}", excerpt(&subject, 200)))
        }
        _ => RpcError::invalid_params(
            "Task not found. A task's id is for its caller alone, and outlives a restart only \
             with server.state_secret",
        ),
    }
}
