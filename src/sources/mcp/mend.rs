//! What an upstream sends passes through, but for what would make a client reject the whole of it.

use rmcp::model::{CallToolResult, ContentBlock};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub fn tool(mut tool: Value) -> Value {
    let Some(fields) = tool.as_object_mut() else {
        return tool;
    };
    let input = fields.entry("inputSchema").or_insert(json!({}));
    if !input.is_object() {
        *input = json!({});
    }
    input["type"] = json!("object");
    object_schema(input);
    match fields.get_mut("outputSchema") {
        Some(output) if output["type"] == "object" => object_schema(output),
        // Clients older than 2026-07-28 take only an object's schema.
        _ => drop(fields.shift_remove("outputSchema")),
    }
    tool
}

fn object_schema(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else {
        return;
    };
    fields.retain(|key, value| match key.as_str() {
        "properties" => value.is_object(),
        "required" => value
            .as_array()
            .is_some_and(|names| names.iter().all(Value::is_string)),
        _ => true,
    });
    for (_, property) in fields
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
    {
        if !property.is_object() {
            *property = if *property == false {
                json!({ "not": {} })
            } else {
                json!({})
            };
        }
    }
}

/// Reads a definition, without any optional field that is of the wrong type.
pub fn typed<T: DeserializeOwned>(mut item: Value) -> Option<T> {
    loop {
        let error = match serde_path_to_error::deserialize(&item) {
            Ok(definition) => return Some(definition),
            Err(error) => error,
        };
        let serde_path_to_error::Segment::Map { key } = error.path().iter().next()? else {
            return None;
        };
        item.as_object_mut()?.shift_remove(key)?;
    }
}

/// A block of a type that MCP does not have is given as text, since clients would reject the result.
pub fn tool_result(mut result: Value) -> Option<CallToolResult> {
    if let Ok(result) = CallToolResult::deserialize(&result) {
        return Some(result);
    }
    for block in result
        .as_object_mut()?
        .entry("content")
        .or_insert(json!([]))
        .as_array_mut()?
    {
        if ContentBlock::deserialize(&*block).is_err() {
            *block = json!({ "type": "text", "text": block.to_string() });
        }
    }
    serde_json::from_value(result).ok()
}
