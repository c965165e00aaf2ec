use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Error, Result};
use indicatif::ProgressBar;
use rmcp::model::JsonObject;
use serde_json::Value;

use super::terminal::{clean, note, print, print_json};
use super::{Setup, connect, usage};
use crate::agent::{ToolSource, result_text};
use crate::outbound::excerpt;
use crate::protocol::progress::{self, Progress};

#[derive(clap::Args)]
pub struct Args {
    /// The tool's name
    tool: String,
    /// One JSON object, or name=value pairs, which take their types from the tool's schema
    #[arg(value_name = "ARGS")]
    arguments: Vec<String>,
    #[command(flatten)]
    server: connect::Args,
    /// Print the whole result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(setup: Setup, args: Args) -> Result<ExitCode> {
    let source = args.server.open(&setup).await?;
    let result = call(&source, &args).await;
    source.close().await;
    let result = result?;
    let failed = result["isError"] == true;
    match (args.json, failed) {
        (true, _) => print_json(&result)?,
        (false, true) => note(result_text(&result)),
        (false, false) => print(result_text(&result))?,
    }
    Ok(if failed {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

async fn call(source: &ToolSource, args: &Args) -> Result<Value> {
    let tools = source.tools().await.map_err(Error::msg)?;
    let schema = tools
        .iter()
        .find(|tool| tool["name"] == args.tool)
        .map_or(&Value::Null, |tool| &tool["inputSchema"]);
    let arguments = read_arguments(&args.arguments, schema).map_err(usage)?;
    if let Some(known) = schema["properties"]
        .as_object()
        .filter(|_| schema.get("additionalProperties").is_none())
    {
        for name in arguments.keys().filter(|name| !known.contains_key(*name)) {
            note(format_args!(
                "Warning: {} has no argument named {name}",
                args.tool
            ));
        }
    }

    // It draws only on a terminal.
    let spinner = ProgressBar::new_spinner();
    let (sender, mut reports) = progress::channel();
    let show = async {
        tokio::time::sleep(Duration::from_millis(300)).await;
        spinner.enable_steady_tick(Duration::from_millis(100));
        while let Some(Progress {
            progress,
            total,
            message,
        }) = reports.recv().await
        {
            let total = total.map(|total| format!("/{total}")).unwrap_or_default();
            spinner.set_message(clean(format_args!(
                "{progress}{total} {}",
                excerpt(&message.unwrap_or_default(), 60)
            )));
        }
        std::future::pending().await
    };
    let result = tokio::select! {
        result = source.call(&args.tool, arguments, (!spinner.is_hidden()).then_some(sender)) => result,
        never = show => never,
    };
    spinner.finish_and_clear();
    result.map_err(Error::msg)
}

fn read_arguments(given: &[String], schema: &Value) -> Result<JsonObject, String> {
    if let [json] = given
        && json.trim_start().starts_with(['{', '['])
    {
        return serde_json::from_str(json)
            .map_err(|error| format!("ARGS is not a JSON object: {error}"));
    }
    let mut arguments = JsonObject::new();
    for pair in given {
        let (name, text) = pair
            .split_once('=')
            .ok_or_else(|| format!("Expected name=value or one JSON object, not {pair:?}"))?;
        let mut types = Vec::new();
        collect_types(&schema["properties"][name], schema, 6, &mut types);
        let value = typed(text, &types)
            .ok_or_else(|| format!("Argument {name} takes {}, not {text:?}", types.join(" or ")))?;
        if arguments.insert(name.into(), value).is_some() {
            return Err(format!(
                "Argument {name} is given twice. Write a list as JSON: {name}='[1,2]'"
            ));
        }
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

/// The types that a schema allows, through unions and references.
fn collect_types<'a>(schema: &'a Value, root: &'a Value, depth: usize, types: &mut Vec<&'a str>) {
    let items = |key: &str| schema[key].as_array().into_iter().flatten();
    let own = items("type")
        .chain([&schema["type"]])
        .filter_map(Value::as_str)
        .chain(
            items("enum")
                .chain(schema.get("const"))
                .map(|value| -> &str { type_of(value) }),
        );
    for kind in own {
        if !types.contains(&kind) {
            types.push(kind);
        }
    }
    let referred = schema["$ref"]
        .as_str()
        .and_then(|target| root.pointer(target.strip_prefix('#')?));
    for inner in items("anyOf")
        .chain(items("oneOf"))
        .chain(items("allOf"))
        .chain(referred)
        .take(8)
        .filter(|_| depth > 0)
    {
        collect_types(inner, root, depth - 1, types);
    }
}

/// Text stays text wherever the schema allows that.
fn typed(text: &str, types: &[&str]) -> Option<Value> {
    let json = || serde_json::from_str::<Value>(text).ok();
    let read = |kind: &&str| match *kind {
        "integer" => text
            .trim()
            .parse::<i64>()
            .map(Value::from)
            .ok()
            .or_else(|| json().filter(Value::is_u64)),
        "number" => json()
            .filter(Value::is_number)
            .or_else(|| serde_json::Number::from_f64(text.trim().parse().ok()?).map(Value::from)),
        "boolean" => text
            .trim()
            .to_lowercase()
            .parse::<bool>()
            .ok()
            .map(Value::from),
        kind => json().filter(|value| type_of(value) == kind),
    };
    match types {
        _ if types.contains(&"string") => Some(text.into()),
        [] => json().or_else(|| Some(text.into())),
        _ => types.iter().find_map(read),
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
            read_arguments(
                &line.split(' ').map(String::from).collect::<Vec<_>>(),
                &schema,
            )
            .map(Value::from)
        };
        let expected = json!({ "text": "007", "count": 7, "loop": "a=b", "ratio": -0.5, "loud": true, "list": [1] });
        assert_eq!(
            read("text=007 count=007 loop=a=b ratio=-.5 loud=True list=[1]"),
            Ok(expected)
        );
        assert_eq!(
            read("count=1.5"),
            Err("Argument count takes integer, not \"1.5\"".into())
        );
        assert!(
            ["ratio=inf", "text", "text=a text=b", "{", "[]"]
                .iter()
                .all(|line| read(line).is_err())
        );
    }
}
