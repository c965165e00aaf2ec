//! Finds the servers in an editor's JSON, which may have comments and trailing commas.

use jsonc_parser::ast::{self, Object};
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use serde_json::{Map, Value};

use crate::settings::Variables;

/// The keys under which editors keep their servers. VS Code's user settings nest `servers` in
/// `mcp`.
const WRAPPERS: [&str; 5] = [
    "mcpServers",
    "servers",
    "context_servers",
    "mcp_servers",
    "mcp",
];
const NO_SERVERS: &str =
    "expected an object of servers by name, such as one under \"mcpServers\" or \"servers\"";

/// What an editor's file holds for us.
pub struct EditorFile {
    pub entries: Vec<Entry>,
    /// The defaults of VS Code's inputs, each under `input:ID`.
    pub input_defaults: Variables,
}

/// One server, as its editor wrote it.
pub struct Entry {
    pub name: String,
    pub value: Value,
    /// Its keys whose meaning is unclear, because they or a key inside them are given twice with
    /// different values.
    pub ambiguous_keys: Vec<String>,
    /// Another, different entry has the same name.
    pub has_namesake: bool,
}

/// Reads an editor's file, or says why it holds no servers.
pub fn parse(text: &str) -> Result<EditorFile, String> {
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_hexadecimal_numbers: false,
        ..ParseOptions::default()
    };
    let parsed = parse_to_ast(text, &CollectOptions::default(), &options).map_err(|error| {
        let line = error.line_display();
        format!("line {line} is not valid JSON: {}", error.kind())
    })?;
    let Some(ast::Value::Object(root)) = &parsed.value else {
        return Err(NO_SERVERS.into());
    };

    let mut entries = Vec::new();
    if !collect_wrapped(root, &mut entries) {
        if !members(root).any(|(_, node)| is_server(node)) {
            return Err(NO_SERVERS.into());
        }
        for (name, node) in members(root).filter(|(_, node)| node.as_object().is_some()) {
            add(name, node, &mut entries);
        }
    }
    Ok(EditorFile {
        entries,
        input_defaults: input_defaults(root),
    })
}

fn input_defaults(root: &Object) -> Variables {
    let at_top = root.get_array("inputs");
    let in_mcp = root
        .get_object("mcp")
        .and_then(|mcp| mcp.get_array("inputs"));
    let mut defaults = Variables::new();
    for list in at_top.into_iter().chain(in_mcp) {
        for input in list.elements.iter().map(to_json) {
            if let Some(id) = input["id"].as_str()
                && let Some(default) = input["default"].as_str()
            {
                defaults.insert(format!("input:{id}"), default.into());
            }
        }
    }
    defaults
}

/// Adds the servers under every wrapper in `object`, and says whether it has a wrapper.
fn collect_wrapped(object: &Object, entries: &mut Vec<Entry>) -> bool {
    let mut has_wrapper = false;
    for (key, node) in members(object) {
        if !WRAPPERS.contains(&key) || is_server(node) {
            continue;
        }
        match node {
            ast::Value::Object(servers) => {
                if key != "mcp" || !collect_wrapped(servers, entries) {
                    members(servers).for_each(|(name, server)| add(name, server, entries));
                }
            }
            // Continue lists its servers, each with its name inside.
            ast::Value::Array(servers) => {
                for (number, server) in (1..).zip(&servers.elements) {
                    let name = to_json(server)["name"]
                        .as_str()
                        .map_or_else(|| format!("server{number}"), str::to_owned);
                    add(&name, server, entries);
                }
            }
            _ => continue,
        }
        has_wrapper = true;
    }
    has_wrapper
}

fn is_server(node: &ast::Value) -> bool {
    let entry = to_json(node);
    let places = [&entry, &entry["transport"]];
    let says_where = |place: &&Value| {
        ["command", "url", "serverUrl", "httpUrl"]
            .iter()
            .any(|key| place[key].is_string())
    };
    places.iter().any(says_where)
        || entry["command"].is_array()
        || entry["command"]["path"].is_string()
}

fn add(name: &str, node: &ast::Value, entries: &mut Vec<Entry>) {
    let value = to_json(node);
    if let Some(namesake) = entries.iter_mut().find(|entry| entry.name == name) {
        namesake.has_namesake |= namesake.value != value;
        return;
    }
    let ambiguous_keys = node.as_object().map(ambiguous_keys).unwrap_or_default();
    entries.push(Entry {
        name: name.into(),
        value,
        ambiguous_keys,
        has_namesake: false,
    });
}

fn ambiguous_keys(object: &Object) -> Vec<String> {
    let mut seen = Map::new();
    let mut ambiguous = Vec::new();
    for (key, node) in members(object) {
        let value = to_json(node);
        let differs = seen
            .insert(key.into(), value.clone())
            .is_some_and(|earlier| earlier != value);
        let is_ambiguous = |inner: &Object| !ambiguous_keys(inner).is_empty();
        if differs || node.as_object().is_some_and(is_ambiguous) {
            ambiguous.push(key.to_owned());
        }
    }
    ambiguous
}

/// An object's members, without nulls and the `"//"` keys that people use as comments.
fn members<'a>(object: &'a Object) -> impl Iterator<Item = (&'a str, &'a ast::Value<'a>)> {
    let all = object
        .properties
        .iter()
        .map(|property| (property.name.as_str(), &property.value));
    all.filter(|(key, node)| !key.starts_with("//") && !matches!(node, ast::Value::NullKeyword(_)))
}

/// A number keeps its spelling, since it may be bound for an argument or a variable.
fn to_json(node: &ast::Value) -> Value {
    match node {
        ast::Value::StringLit(text) => text.value.as_ref().into(),
        ast::Value::NumberLit(number) => number.value.into(),
        ast::Value::BooleanLit(flag) => flag.value.into(),
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::Array(array) => array.elements.iter().map(to_json).collect(),
        ast::Value::Object(object) => members(object)
            .map(|(key, node)| (key, to_json(node)))
            .collect(),
    }
}
