//! The last step: notes how a request ended, and gives a failure the form that its method calls
//! for.

use serde_json::json;

use crate::protocol::shape::tool_error;
use crate::protocol::{Answer, Json, Request, RpcError, code, method};
use crate::secrets::scrub;
use crate::sources::Failure;
use crate::telemetry::{Outcome, Record};
use crate::text::excerpt;

/// The answer for the client.
pub fn conclude(outcome: Result<Json, Failure>, request: &Request, record: &Record) -> Answer {
    let is_tool_call = request.method == method::CALL_TOOL;
    let (outcome, answer) = match outcome {
        Ok(result) if is_tool_error(&result) => (Outcome::ToolError, Ok(result)),
        Ok(result) => (Outcome::Ok, Ok(result)),
        // We offer completions for all sources, and one that has none simply suggests nothing.
        Err(failure) if request.method == method::COMPLETE && lacks_the_method(&failure) => (
            Outcome::Ok,
            Ok(json!({ "completion": { "values": [] } }).into()),
        ),
        Err(Failure::Upstream { message, reason }) => {
            record.set_reason(&scrub(&reason));
            let told = Failure::Told(Outcome::UpstreamError, message);
            return conclude(Err(told), request, record);
        }
        Err(Failure::Answered { message, reason }) => {
            record.set_reason(&reason);
            return conclude(Err(Failure::refusal(message)), request, record);
        }
        Err(Failure::Told(outcome, message)) if is_tool_call => (outcome, Ok(tool_error(&message))),
        Err(Failure::NotMine) if is_tool_call => (Outcome::UnknownTool, Err(not_found(request))),
        Err(Failure::NotMine) => (Outcome::Error, Err(not_found(request))),
        Err(Failure::Told(outcome, message)) => (outcome, Err(RpcError::internal(message))),
        Err(Failure::Protocol(outcome, error)) => (outcome, Err(error)),
    };
    record.set_outcome(outcome);
    answer
}

/// How a source has dealt with a request.
pub fn outcome_of(handled: &Result<Json, Failure>) -> Outcome {
    match handled {
        Ok(result) if is_tool_error(result) => Outcome::ToolError,
        Ok(_) => Outcome::Ok,
        Err(Failure::Told(outcome, _) | Failure::Protocol(outcome, _)) => *outcome,
        Err(Failure::Upstream { .. }) => Outcome::UpstreamError,
        Err(Failure::Answered { .. }) => Outcome::ToolError,
        Err(Failure::NotMine) => Outcome::Error,
    }
}

/// Whether a tool's result says that the tool failed.
fn is_tool_error(result: &Json) -> bool {
    result
        .object()
        .is_some_and(|fields| fields.get("isError").is_some_and(Json::is_true))
}

fn lacks_the_method(failure: &Failure) -> bool {
    match failure {
        Failure::NotMine => true,
        Failure::Protocol(_, error) => error.code() == code::METHOD_NOT_FOUND,
        Failure::Told(..) | Failure::Upstream { .. } | Failure::Answered { .. } => false,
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
        _ => RpcError::invalid_params(
            "Task not found. A task's id is for its caller alone, and outlives a restart only \
             with server.state_secret",
        ),
    }
}
