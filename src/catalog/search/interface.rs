//! `find_tools` and `call_tool` as a model sees them. The agent offers the same two.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::protocol::shape::{text_block, tool_result};
use crate::protocol::{Json, Object};
use crate::text::excerpt;
use crate::tools::{ArgumentError, Others, check_unknown_arguments, convert_argument};

/// The tool that searches.
pub const FIND_TOOLS: &str = "find_tools";
/// The tool that calls what was found.
pub const CALL_TOOL: &str = "call_tool";
/// The tool that runs a script.
pub const RUN_CODE: &str = "run_code";
/// The tool that gives the rest of a result that was cut.
pub const READ_RESULT: &str = "read_result";
/// The tools that a view may add.
pub const OWN_TOOLS: [&str; 4] = [FIND_TOOLS, CALL_TOOL, RUN_CODE, READ_RESULT];
const DEFAULT_LIMIT: usize = 5;
const MAX_LIMIT: usize = 50;
const MAX_QUERY_CHARS: usize = 2000;
const MAX_SERVERS_NAMED: usize = 100;
const NO_MATCH: &str = "No tool matches. Try other words.";
const SUGGESTIONS: usize = 3;

/// Returns the definition of `find_tools`, given how many tools each server has and which tool
/// runs them.
pub fn find_definition(servers: &BTreeMap<&str, usize>, runner: &str) -> Value {
    let total: usize = servers.values().sum();
    let names = servers.keys().take(MAX_SERVERS_NAMED);
    let mut names: Vec<_> = names.map(|name| excerpt(name, 60)).collect();
    if servers.len() > names.len() {
        names.push(format!("and {} more", servers.len() - names.len()));
    }
    let description = format!(
        "Finds tools for a task, among {total} tools of these servers: {}. Say what you want to \
         do. Then run a tool that fits with {runner}.",
        names.join(", ")
    );
    json!({
        "name": FIND_TOOLS,
        "description": description,
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": { "type": "string", "description": "The task, in a few words." },
                "limit": {
                    "type": "integer", "minimum": 1, "maximum": MAX_LIMIT, "default": DEFAULT_LIMIT,
                },
            },
            "required": ["query"],
        },
        "annotations": { "readOnlyHint": true, "openWorldHint": false },
    })
}

/// Returns the definitions of `find_tools` and `call_tool`.
pub fn definitions(servers: &BTreeMap<&str, usize>, is_read_only: bool) -> [Value; 2] {
    let arguments = json!({
        "type": "object",
        "description": "As that tool's inputSchema describes them.",
        "properties": {},
        "additionalProperties": {},
    });
    let call = json!({
        "name": CALL_TOOL,
        "description": format!("Runs a tool that {FIND_TOOLS} has given, and returns its result."),
        "inputSchema": {
            "type": "object",
            "properties": { "name": { "type": "string" }, "arguments": arguments },
            "required": ["name"],
        },
        "annotations": { "readOnlyHint": is_read_only },
    });
    [find_definition(servers, CALL_TOOL), call]
}

/// What a call of `find_tools` asks.
pub struct Search {
    pub query: String,
    pub limit: usize,
}

impl Search {
    /// Reads the arguments of `find_tools`.
    pub fn read(arguments: &Object) -> Result<Self, ArgumentError> {
        let query = arguments
            .text("query")
            .filter(|query| !query.trim().is_empty());
        let query = query.ok_or_else(|| {
            ArgumentError::missing("query").with_advice("say what you want to do")
        })?;
        if query.chars().nth(MAX_QUERY_CHARS).is_some() {
            let expected = format!("at most {MAX_QUERY_CHARS} characters");
            return Err(ArgumentError::unexpected("query", &expected));
        }
        let limit = whole_number(arguments, "limit")?.unwrap_or(DEFAULT_LIMIT);
        if !(1..=MAX_LIMIT).contains(&limit) {
            let expected = format!("an integer from 1 to {MAX_LIMIT}");
            return Err(ArgumentError::unexpected("limit", &expected));
        }
        Ok(Self {
            query: query.into(),
            limit,
        })
    }

    /// Makes the result of `find_tools` from the definitions that were found.
    pub fn result(tools: Vec<Json>, ranking: &str) -> Json {
        let advice = tools.is_empty().then(|| text_block(NO_MATCH));
        let found = Json::from(
            Object::default()
                .with("tools", tools)
                .with("ranking", ranking),
        );
        let content: Vec<_> = [text_block(&found.to_string())]
            .into_iter()
            .chain(advice)
            .collect();
        tool_result(content, Some(found))
    }

    /// Makes the result of `find_tools` in a code view.
    pub fn result_as_code(signatures: &[String]) -> Json {
        let text = match signatures {
            [] => NO_MATCH.into(),
            _ => signatures.join("\n\n"),
        };
        tool_result(vec![text_block(&text)], None)
    }
}

/// Reads an optional argument that is a whole number, even in quotes.
pub fn whole_number(arguments: &Object, name: &str) -> Result<Option<usize>, ArgumentError> {
    let Some(given) = arguments.get(name).filter(|value| !value.is_null()) else {
        return Ok(None);
    };
    let given: Value = given.read().unwrap_or_default();
    let number = convert_argument(&given, &json!({ "type": "integer" })).unwrap_or(given);
    let number = number.as_u64().and_then(|number| number.try_into().ok());
    number
        .map(Some)
        .ok_or_else(|| ArgumentError::unexpected(name, "a whole number"))
}

/// Reads the tool's name and arguments from a call of `call_tool`. The arguments may be JSON text.
pub fn read_call(outer: &Object) -> Result<(String, Object), ArgumentError> {
    let screened =
        check_unknown_arguments(&mut outer.clone(), &["name", "arguments"], Others::Refused);
    let advice = "The tool's own arguments go inside `arguments`";
    screened.map_err(|error| ArgumentError(format!("{error}. {advice}")))?;
    let name = outer
        .text("name")
        .ok_or_else(|| ArgumentError::missing("name").with_advice("the tool to run"))?;
    let given = outer.get("arguments").filter(|value| !value.is_null());
    let arguments = match given.map(|value| (value, value.text())) {
        None => Some(Object::default()),
        Some((_, Some(text))) if text.trim().is_empty() => Some(Object::default()),
        Some((_, Some(text))) => Json::parse(text.into_owned().into())
            .ok()
            .and_then(Json::into_object),
        Some((value, None)) => value.clone().into_object(),
    };
    let arguments = arguments.ok_or_else(|| ArgumentError::unexpected("arguments", "an object"))?;
    Ok((name.into(), arguments))
}

/// Says that there is no such tool, and names the nearest of these.
pub fn unknown_tool(wanted: &str, names: &[String]) -> String {
    let wanted = excerpt(wanted, 128);
    let lower = wanted.to_lowercase();
    // A model often leaves the server's prefix out.
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let own = name.split_once("__").map_or(&*name, |(_, own)| own);
        strsim::normalized_levenshtein(&lower, &name)
            .max(strsim::normalized_levenshtein(&lower, own))
    };
    let mut rated: Vec<_> = names
        .iter()
        .map(|name| (likeness(name), name.as_str()))
        .collect();
    rated.sort_by(|a, b| b.0.total_cmp(&a.0));
    let nearest: Vec<_> = rated
        .iter()
        .take(SUGGESTIONS)
        .map(|(_, name)| *name)
        .collect();
    if nearest.is_empty() {
        return format!("Unknown tool: {wanted}");
    }
    format!(
        "Unknown tool: {wanted}. The nearest are: {}. Or use {FIND_TOOLS}",
        nearest.join(", ")
    )
}
