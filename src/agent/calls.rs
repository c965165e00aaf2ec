//! Reads the calls that a model asks for in one step, and runs them together.

use std::collections::HashSet;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rmcp::model::JsonObject;
use serde_json::{Value, json};

use super::step::{Show, Step};
use super::tools::OfferedTools;
use super::{AgentError, ToolSource, history, result_text};
use crate::llm;
use crate::tools::portable_name;

const MAX_CALLS_IN_A_STEP: usize = 16;
/// What the model is told of a call whose turn was stopped before the result came.
const NO_RESULT: &str = "The user stopped this call before its result came. It may have run, so \
                         do not repeat it unless they ask for that.";

/// A call as the model asked for it.
pub struct ToolCall {
    id: String,
    name: String,
    /// The arguments as the model wrote them.
    written: String,
    arguments: Result<JsonObject, AgentError>,
}

/// Returns the assistant's message for the conversation, and the calls that it asks for.
pub fn read(choice: &Value) -> (Value, Vec<ToolCall>) {
    let listed = choice["message"]["tool_calls"].as_array();
    let listed = listed.into_iter().flatten();
    let usable = listed.filter(|call| call["function"].is_object());
    let mut kept: Vec<_> = usable.take(MAX_CALLS_IN_A_STEP).cloned().collect();
    let mut ids = HashSet::new();
    let calls = kept.iter_mut().map(|call| normalize(call, &mut ids));
    let calls = calls.collect();

    let text = llm::text(choice);
    let mut message = json!({ "role": "assistant", "content": text, "tool_calls": kept });
    // Some reasoning models refuse to go on without their own reasoning.
    for key in ["reasoning_content", "reasoning_details"] {
        let reasoning = &choice["message"][key];
        if !reasoning.is_null() {
            message[key] = reasoning.clone();
        }
    }
    (message, calls)
}

/// Reads a call and corrects it in place, since servers refuse a history that holds a malformed
/// one. It gets a new id if it has none, or one of the `ids` that are taken.
fn normalize(call: &mut Value, ids: &mut HashSet<String>) -> ToolCall {
    let id = match call["id"].as_str() {
        Some(id) if !id.is_empty() && ids.insert(id.into()) => id.to_owned(),
        _ => format!("{:09}", rand::random_range(0..1_000_000_000)),
    };
    let function = &call["function"];
    let name = function["name"].as_str().unwrap_or_default().to_owned();
    let written = match &function["arguments"] {
        Value::String(text) if !text.trim().is_empty() => text.clone(),
        Value::String(_) | Value::Null => "{}".into(),
        other => other.to_string(),
    };
    let arguments = serde_json::from_str::<JsonObject>(&written).map_err(|error| {
        AgentError(format!(
            "The arguments are not a valid JSON object ({error}). Call the tool again. You sent: \
             {written}"
        ))
    });
    let valid_arguments = if arguments.is_ok() { &written } else { "{}" };
    call["id"] = json!(id);
    call["type"] = json!("function");
    call["function"] = json!({ "name": portable_name(&name), "arguments": valid_arguments });
    ToolCall {
        id,
        name,
        written,
        arguments,
    }
}

/// Runs the calls together. Each has a placeholder in the conversation until its result comes, so
/// the future may be dropped at any moment.
pub async fn run_all(
    calls: Vec<ToolCall>,
    source: &ToolSource,
    tools: &OfferedTools,
    conversation: &mut Vec<Value>,
    show: Show<'_>,
) {
    let first_place = conversation.len();
    let mut running = FuturesUnordered::new();
    for call in &calls {
        conversation.push(json!({ "role": "tool", "tool_call_id": call.id, "content": NO_RESULT }));
    }
    for (index, call) in calls.iter().enumerate() {
        show(Step::Call {
            id: &call.id,
            tool: &call.name,
            arguments: &call.written,
            messages: (index == 0).then_some(conversation),
        });
        running.push(async move { (index, run(call, source, tools).await) });
    }
    while let Some((index, outcome)) = running.next().await {
        let failed = outcome.is_err();
        let text = history::clip(&outcome.unwrap_or_else(|why| why.to_string()), calls.len());
        let lead = if failed { "Error: " } else { "" };
        conversation[first_place + index]["content"] = format!("{lead}{text}").into();
        show(Step::Result {
            id: &calls[index].id,
            tool: &calls[index].name,
            text: &text,
            failed,
            messages: conversation,
        });
    }
}

/// Returns the result's text. A result with `isError` is an error.
async fn run(
    call: &ToolCall,
    source: &ToolSource,
    tools: &OfferedTools,
) -> Result<String, AgentError> {
    let arguments = call.arguments.clone()?;
    let result = tools.call(source, &call.name, arguments).await?;
    let text = result_text(&result);
    if result["isError"] == true {
        return Err(AgentError(text));
    }
    Ok(text)
}
