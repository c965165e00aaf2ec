//! Repairs the parts of a definition for which a client would reject the whole list.

use rmcp::model::JsonObject;
use serde::de::DeserializeOwned;
use serde_json::json;
use serde_path_to_error::Segment;

use super::schema;
use crate::protocol::{Json, Object};

/// The TypeScript SDK accepts a definition without these fields, but not with null in them.
const OPTIONAL: [&str; 17] = [
    "title",
    "description",
    "annotations",
    "icons",
    "_meta",
    "execution",
    "outputSchema",
    "arguments",
    "required",
    "mimeType",
    "size",
    "readOnlyHint",
    "destructiveHint",
    "idempotentHint",
    "openWorldHint",
    "audience",
    "priority",
];

/// Gives a tool the schemas that clients insist on.
pub fn tool(tool: &mut Object) {
    if tool.object_mut("inputSchema").is_none() {
        tool.set("inputSchema", Object::default());
    }
    if let Some(input) = tool.object_mut("inputSchema") {
        if !input.has_text("type", "object") {
            input.set("type", "object");
        }
        schema::repair_root(input);
        if !input.has("properties") {
            input.set("properties", Object::default());
        }
    }
    if let Some(output) = tool
        .object_mut("outputSchema")
        .filter(|output| output.has_text("type", "object"))
    {
        schema::repair_root(output);
    }
}

/// Returns the tool without its output schema, if that is not an object's. Clients before
/// 2026-07-28 accept no other kind.
pub fn tool_for_older_clients(tool: &Object) -> Option<Object> {
    if tool.object("outputSchema")?.has_text("type", "object") {
        return None;
    }
    let mut older = tool.clone();
    older.remove("outputSchema");
    Some(older)
}

/// Drops each optional field that rmcp's type `T` cannot read. Returns false if `T` still cannot
/// read the definition.
pub fn keep_what_is_readable<T: DeserializeOwned>(definition: &mut Object) -> bool {
    definition.remove_nulls(&OPTIONAL);
    if let Some(hints) = definition.object_mut("annotations") {
        hints.remove_nulls(&OPTIONAL);
    }
    if let Some(arguments) = definition.get_mut("arguments") {
        arguments.for_each_item(|argument| {
            if let Some(fields) = argument.object_mut() {
                fields.remove_nulls(&OPTIONAL);
            }
        });
    }
    // Schemas are not checked here: they are large, and `tool` has repaired them.
    let as_checked = |key: &str, value: &Json| {
        if key.ends_with("Schema") && value.is_object() {
            json!({})
        } else {
            value.to_value()
        }
    };
    let mut checked: JsonObject = definition
        .iter()
        .map(|(key, value)| (key.to_string(), as_checked(&key, value)))
        .collect();
    while let Err(error) = serde_path_to_error::deserialize::<_, T>(&checked) {
        let Some(Segment::Map { key }) = error.path().iter().next() else {
            return false;
        };
        if checked.shift_remove(key).is_none() {
            return false;
        }
        definition.remove(key);
    }
    true
}
