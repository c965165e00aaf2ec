//! Finds what clients and model APIs are reported to reject in a tool's definition.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::Value;

use crate::tools::portable_name;

/// What is wrong and for whom, and whether it costs a client the whole list.
type Problem = (&'static str, bool);

pub struct Finding {
    problem: &'static str,
    pub is_fatal: bool,
    tools: BTreeSet<String>,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.tools.iter().take(5).map(String::as_str).collect();
        write!(f, "{}: {}", self.problem, names.join(", "))?;
        if self.tools.len() > names.len() {
            write!(f, " and {} more", self.tools.len() - names.len())
        } else {
            Ok(())
        }
    }
}

pub fn check(tools: &[Value]) -> Vec<Finding> {
    let (mut found, mut names) = (
        BTreeMap::<Problem, BTreeSet<String>>::new(),
        BTreeSet::new(),
    );
    for tool in tools {
        let (name, input) = (
            tool["name"].as_str().unwrap_or_default(),
            &tool["inputSchema"],
        );
        let has_boolean = |schema: &Value| {
            schema["properties"]
                .as_object()
                .is_some_and(|all| all.values().any(Value::is_boolean))
        };
        let mut problems = applying([
            (
                input["type"] != "object",
                (
                    "an input schema that is not an object, which the SDKs reject",
                    true,
                ),
            ),
            (
                has_boolean(input) || has_boolean(&tool["outputSchema"]),
                ("a schema of `true`, which the TypeScript SDK rejects", true),
            ),
            (
                ["anyOf", "oneOf", "allOf"]
                    .iter()
                    .any(|key| input.get(key).is_some()),
                ("a union at the root, which Claude rejects", false),
            ),
            (
                input.get("properties").is_none(),
                ("no `properties`, which OpenAI and smolagents reject", false),
            ),
            (
                portable_name(name) != name,
                (
                    "a name with a dot or the like, or over 60 characters, which Claude and Cursor reject",
                    false,
                ),
            ),
            (!names.insert(name), ("a name that is listed twice", false)),
        ]);
        walk(input, &mut problems);
        for problem in problems {
            found.entry(problem).or_default().insert(name.into());
        }
    }
    found
        .into_iter()
        .map(|((problem, is_fatal), tools)| Finding {
            problem,
            is_fatal,
            tools,
        })
        .collect()
}

fn applying<const N: usize>(rules: [(bool, Problem); N]) -> Vec<Problem> {
    rules
        .into_iter()
        .filter_map(|(applies, problem)| applies.then_some(problem))
        .collect()
}

fn walk(schema: &Value, problems: &mut Vec<Problem>) {
    let has = |keys: &[&str]| keys.iter().any(|key| schema.get(key).is_some());
    problems.extend(applying([
        (
            has(&["$ref", "$defs"]),
            (
                "`$ref` or `$defs`, which Gemini, n8n and VS Code may reject",
                false,
            ),
        ),
        (
            has(&["anyOf", "oneOf"]) || schema["type"].is_array(),
            (
                "`anyOf`, `oneOf` or a list of types, which Gemini and Cursor may reject",
                false,
            ),
        ),
        (
            has(&["const", "exclusiveMinimum"]),
            (
                "`const` or `exclusiveMinimum`, which Gemini may reject",
                false,
            ),
        ),
        (
            has(&["$schema"]),
            ("`$schema`, which VS Code and Gemini CLI may reject", false),
        ),
        (
            schema["format"]
                .as_str()
                .is_some_and(|format| format == "uri" || format.starts_with("uint")),
            (
                "a `format` such as uri or uint32, which Gemini and Ajv may reject",
                false,
            ),
        ),
        (
            schema["type"] == "array" && !has(&["items"]),
            ("an array with no `items`, which OpenAI rejects", false),
        ),
    ]));
    let named = ["properties", "$defs"]
        .into_iter()
        .filter_map(|key| schema[key].as_object())
        .flat_map(|all| all.values());
    let listed = ["anyOf", "oneOf", "allOf"]
        .into_iter()
        .filter_map(|key| schema[key].as_array())
        .flatten();
    named
        .chain(listed)
        .chain(schema.get("items"))
        .for_each(|inner| walk(inner, problems));
}
