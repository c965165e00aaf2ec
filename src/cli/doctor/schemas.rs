//! Finds what clients and model APIs are reported to reject in a tool's definition.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::Value;

use crate::tools::portable_name;

const NOT_AN_OBJECT: &str = "an input schema that is not an object, which the SDKs reject";
const BOOLEAN_SCHEMA: &str = "a schema of `true`, which the TypeScript SDK rejects";
const UNIONS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
const CLIENTS_PREFIX: &str = "mcp__toolgate__";
const MAX_WHOLE_NAME: usize = 64;
const TOOLS_NAMED: usize = 5;

/// One problem, and the tools that have it.
pub struct Finding {
    problem: &'static str,
    tools: BTreeSet<String>,
}

impl Finding {
    /// Whether the problem makes some clients reject the whole list.
    pub fn is_fatal(&self) -> bool {
        [NOT_AN_OBJECT, BOOLEAN_SCHEMA].contains(&self.problem)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = self.tools.iter().take(TOOLS_NAMED);
        let names: Vec<&str> = named.map(String::as_str).collect();
        write!(formatter, "{}: {}", self.problem, names.join(", "))?;
        match self.tools.len() - names.len() {
            0 => Ok(()),
            more => write!(formatter, " and {more} more"),
        }
    }
}

/// Finds every problem in a list of tools.
pub fn check(tools: &[Value]) -> Vec<Finding> {
    let mut tools_by_problem = BTreeMap::<&str, BTreeSet<String>>::new();
    let mut names = BTreeSet::new();
    for tool in tools {
        let name = tool["name"].as_str().unwrap_or_default();
        let mut problems = Vec::new();
        check_root(tool, name, &mut problems);
        check_schema(&tool["inputSchema"], &mut problems);
        if !names.insert(name) {
            problems.push("a name that is listed twice");
        }
        for problem in problems {
            tools_by_problem
                .entry(problem)
                .or_default()
                .insert(name.into());
        }
    }
    tools_by_problem
        .into_iter()
        .map(|(problem, tools)| Finding { problem, tools })
        .collect()
}

fn has_any(schema: &Value, keys: &[&str]) -> bool {
    keys.iter().any(|key| schema.get(key).is_some())
}

fn check_root(tool: &Value, name: &str, problems: &mut Vec<&'static str>) {
    let input = &tool["inputSchema"];
    let has_boolean = |schema: &Value| {
        schema["properties"]
            .as_object()
            .is_some_and(|all| all.values().any(Value::is_boolean))
    };
    if input["type"] != "object" {
        problems.push(NOT_AN_OBJECT);
    }
    if has_boolean(input) || has_boolean(&tool["outputSchema"]) {
        problems.push(BOOLEAN_SCHEMA);
    }
    if has_any(input, &UNIONS) {
        problems.push(
            "a union at the root, which Claude rejects. toolgate mends it with \
             schemas = \"portable\"",
        );
    }
    if input.get("properties").is_none() {
        problems.push("no `properties`, which OpenAI and smolagents reject");
    }
    if CLIENTS_PREFIX.len() + name.len() > MAX_WHOLE_NAME {
        problems.push(
            "a name that a client's own prefix, such as mcp__toolgate__, takes past 64 characters. \
             In toolgate, set max_name_length = 49",
        );
    }
    if portable_name(name) != name {
        problems.push(
            "a name with a dot or the like, or over 60 characters, which Claude and Cursor reject",
        );
    }
}

fn check_schema(schema: &Value, problems: &mut Vec<&'static str>) {
    if has_any(schema, &["$ref", "$defs"]) {
        problems.push("`$ref` or `$defs`, which Gemini, n8n and VS Code may reject");
    }
    if has_any(schema, &["anyOf", "oneOf"]) || schema["type"].is_array() {
        problems.push("`anyOf`, `oneOf` or a list of types, which Gemini and Cursor may reject");
    }
    if has_any(schema, &["const", "exclusiveMinimum"]) {
        problems.push("`const` or `exclusiveMinimum`, which Gemini may reject");
    }
    if has_any(schema, &["$schema"]) {
        problems.push("`$schema`, which VS Code and Gemini CLI may reject");
    }
    let format = schema["format"].as_str().unwrap_or_default();
    if format == "uri" || format.starts_with("uint") {
        problems.push("a `format` such as uri or uint32, which Gemini and Ajv may reject");
    }
    if schema["type"] == "array" && !has_any(schema, &["items"]) {
        problems.push("an array with no `items`, which OpenAI rejects");
    }
    let named = ["properties", "$defs"]
        .into_iter()
        .filter_map(|key| schema[key].as_object())
        .flat_map(|all| all.values());
    let branches = UNIONS
        .into_iter()
        .filter_map(|key| schema[key].as_array())
        .flatten();
    for inner in named.chain(branches).chain(schema.get("items")) {
        check_schema(inner, problems);
    }
}
