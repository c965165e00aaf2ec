//! Reads a tool's arguments from the command line.

use anyhow::{Context, Result, ensure};
use rmcp::model::JsonObject;
use serde_json::Value;

/// How far unions and references are followed in a schema.
const MAX_DEPTH: usize = 6;
const MAX_BRANCHES: usize = 8;

/// Reads one JSON object, or `name=value` pairs, which take their types from the schema.
pub fn read_arguments(given: &[String], schema: &Value) -> Result<JsonObject> {
    if let [json] = given
        && json.trim_start().starts_with(['{', '['])
    {
        return serde_json::from_str(json).context("ARGS is not a JSON object");
    }
    let mut arguments = JsonObject::new();
    for pair in given {
        let (name, text) = pair
            .split_once('=')
            .with_context(|| format!("Expected name=value or one JSON object, not {pair:?}"))?;
        let mut types = Vec::new();
        collect_types(&schema["properties"][name], schema, MAX_DEPTH, &mut types);
        let value = read_value(text, &types).with_context(|| {
            format!("Argument {name} takes {}, not {text:?}", types.join(" or "))
        })?;
        ensure!(
            arguments.insert(name.into(), value).is_none(),
            "Argument {name} is given twice. Write a list as JSON: {name}='[1,2]'"
        );
    }
    Ok(arguments)
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Collects the types that a schema allows, through unions and references.
fn collect_types<'a>(schema: &'a Value, root: &'a Value, depth: usize, types: &mut Vec<&'a str>) {
    let items = |key: &str| schema[key].as_array().into_iter().flatten();
    let named = items("type")
        .chain([&schema["type"]])
        .filter_map(Value::as_str);
    let of_values = items("enum")
        .chain(schema.get("const"))
        .map(|value| -> &str { type_of(value) });
    for kind in named.chain(of_values) {
        if !types.contains(&kind) {
            types.push(kind);
        }
    }
    if depth == 0 {
        return;
    }
    let referred = schema["$ref"]
        .as_str()
        .and_then(|target| root.pointer(target.strip_prefix('#')?));
    let branches = ["anyOf", "oneOf", "allOf"]
        .into_iter()
        .flat_map(items)
        .chain(referred);
    for branch in branches.take(MAX_BRANCHES) {
        collect_types(branch, root, depth - 1, types);
    }
}

/// Reads a value as one of `types`. It stays a string if the schema allows that, unless it is an
/// object and the schema lists `object` first, as that of a file does.
fn read_value(text: &str, types: &[&str]) -> Option<Value> {
    match types {
        ["object", ..] if let Some(object) = read_as(text, "object") => Some(object),
        _ if types.contains(&"string") => Some(text.into()),
        [] => Some(serde_json::from_str(text).unwrap_or_else(|_| text.into())),
        _ => types.iter().find_map(|kind| read_as(text, kind)),
    }
}

fn read_as(text: &str, kind: &str) -> Option<Value> {
    let json = || serde_json::from_str::<Value>(text).ok();
    let trimmed = text.trim();
    match kind {
        "integer" => match trimmed.parse::<i64>() {
            Ok(integer) => Some(integer.into()),
            Err(_) => json().filter(Value::is_u64),
        },
        "number" => json()
            .filter(Value::is_number)
            .or_else(|| serde_json::Number::from_f64(trimmed.parse().ok()?).map(Value::from)),
        "boolean" => trimmed.to_lowercase().parse().ok().map(Value::Bool),
        _ => json().filter(|value| type_of(value) == kind),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn pairs_take_their_types_from_the_schema() {
        let schema = json!({
            "$defs": { "Count": { "type": "integer" } },
            "properties": {
                "text": { "anyOf": [{ "type": "string" }, { "type": "null" }] },
                "count": { "$ref": "#/$defs/Count" },
                "loop": { "$ref": "#/properties/loop" },
                "ratio": { "type": ["number", "null"] },
                "loud": { "type": "boolean" },
                "list": { "type": "array" },
            },
        });
        let read = |line: &str| {
            let pairs: Vec<String> = line.split(' ').map(String::from).collect();
            read_arguments(&pairs, &schema).map(Value::from)
        };
        let expected = json!({
            "text": "007",
            "count": 7,
            "loop": "a=b",
            "ratio": -0.5,
            "loud": true,
            "list": [1],
        });
        assert_eq!(
            read("text=007 count=007 loop=a=b ratio=-.5 loud=True list=[1]").unwrap(),
            expected
        );
        assert_eq!(
            read("count=1.5").unwrap_err().to_string(),
            "Argument count takes integer, not \"1.5\""
        );
        assert!(
            ["ratio=inf", "text", "text=a text=b", "{", "[]"]
                .iter()
                .all(|line| read(line).is_err())
        );
    }
}
