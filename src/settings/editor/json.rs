//! Finds the servers in an editor's JSON, which may have comments and trailing commas.

use std::path::Path;

use jsonc_parser::ast::{self, Object};
use jsonc_parser::{CollectOptions, ParseOptions, ParseResult, parse_to_ast};
use serde_json::{Map, Value};

use crate::settings::{Mistake, Variables, mistake};

/// The keys under which editors keep their servers.
const WRAPPERS: [&str; 3] = ["mcpServers", "servers", "context_servers"];
const NO_SERVERS: &str =
    "expected an object of servers by name, such as one under \"mcpServers\" or \"servers\"";

/// The parts of an editor's file that toolgate uses.
pub struct EditorFile {
    pub entries: Vec<Entry>,
    /// The defaults of VS Code's inputs, each under `input:ID`.
    pub input_defaults: Variables,
    /// Names the projects whose servers are not used.
    pub note: Option<String>,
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
    /// A list elsewhere in the file turns it off.
    pub is_turned_off: bool,
    /// VS Code's `sandbox` beside `servers`, which holds for each server with `sandboxEnabled`.
    pub files_sandbox: Option<Value>,
}

/// Parses JSON as editors write it. The parser's whole message is not passed on, since it may quote
/// a secret.
pub fn parse_editors_json<'a>(
    text: &'a str,
    collected: &CollectOptions,
) -> Result<ParseResult<'a>, Mistake> {
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_hexadecimal_numbers: false,
        ..ParseOptions::default()
    };
    parse_to_ast(text, collected, &options).map_err(|error| {
        let line = error.line_display();
        mistake!("line {line} is not valid JSON: {}", error.kind())
    })
}

/// Reads an editor's file, or says why it holds no servers. `folder` chooses among its projects.
pub fn parse(text: &str, folder: &Path) -> Result<EditorFile, Mistake> {
    let parsed = parse_editors_json(text, &CollectOptions::default())?;
    let Some(ast::Value::Object(root)) = &parsed.value else {
        return Err(NO_SERVERS.into());
    };

    // VS Code's user settings keep `servers` and `inputs` under `mcp`.
    let tops = [Some(root), root.get_object("mcp")].into_iter().flatten();
    let wrapped: Vec<_> = tops.clone().flat_map(wrapped_servers).collect();
    let mut servers: Vec<_> = wrapped.iter().flat_map(|it| members(it)).collect();
    if wrapped.is_empty() && describes_a_package(root) {
        let why = "it describes a package, as a registry's server.json does, and does not set up a \
                   server. Give the package's command or URL under \"mcpServers\"";
        return Err(why.into());
    }
    if wrapped.is_empty() && members(root).any(|(_, node)| is_server(node)) {
        servers.extend(members(root).filter(|(_, node)| node.as_object().is_some()));
    }
    let (of_the_project, note) = of_projects(root, folder);
    servers.retain(|(name, _)| of_the_project.iter().all(|(other, _)| other != name));
    servers.extend(of_the_project);
    if !servers.iter().any(|(_, node)| names_a_target(node)) {
        return Err(mistake!(
            "it gives no server: {}",
            note.as_deref().unwrap_or(NO_SERVERS)
        ));
    }
    let mut entries = Vec::new();
    for (name, node) in servers {
        add(name, node, &mut entries);
    }
    for entry in &mut entries {
        entry.is_turned_off = is_turned_off(&entry.name, root, folder);
    }
    let sandbox = tops.clone().find_map(|top| top.get("sandbox"));
    for entry in entries.iter_mut().filter(|_| !wrapped.is_empty()) {
        entry.files_sandbox = sandbox.map(|property| to_json(&property.value));
    }
    let inputs = tops.filter_map(|top| top.get_array("inputs"));
    let inputs = inputs.flat_map(|list| &list.elements);
    Ok(EditorFile {
        entries,
        input_defaults: inputs.filter_map(input_default).collect(),
        note,
    })
}

/// Gemini CLI lists the servers that are on or off under `mcp`, and Claude Code in each project.
fn is_turned_off(name: &str, root: &Object, folder: &Path) -> bool {
    let lists_it = |holder: &Object, key: &str| {
        let mut names = holder.get_array(key)?.elements.iter();
        Some(names.any(|it| it.as_string_lit().is_some_and(|it| it.value == name)))
    };
    let by_gemini = root.get_object("mcp").is_some_and(|mcp| {
        lists_it(mcp, "excluded") == Some(true) || lists_it(mcp, "allowed") == Some(false)
    });
    let projects = root.get_object("projects").into_iter().flat_map(members);
    let around = projects.filter(|(path, _)| folder.starts_with(path));
    let nearest = around.max_by_key(|(path, _)| path.len());
    let nearest = nearest.and_then(|(_, project)| project.as_object());
    by_gemini || nearest.and_then(|it| lists_it(it, "disabledMcpServers")) == Some(true)
}

fn describes_a_package(root: &Object) -> bool {
    let has = |key| root.get(key).is_some();
    root.get_string("name").is_some() && (has("version") || has("packages") || has("remotes"))
}

/// Claude Code keeps servers under `projects`, by folder. This returns those of the nearest project
/// around `folder`, and a sentence that names any other projects with servers.
fn of_projects<'a>(
    root: &'a Object<'a>,
    folder: &Path,
) -> (Vec<(&'a str, &'a ast::Value<'a>)>, Option<String>) {
    let mut projects = Vec::new();
    for (path, project) in root.get_object("projects").into_iter().flat_map(members) {
        let servers = project.as_object().into_iter().flat_map(wrapped_servers);
        let servers: Vec<_> = servers.flat_map(members).collect();
        projects.extend((!servers.is_empty()).then_some((path, servers)));
    }
    projects.sort_by_key(|(path, _)| (folder.starts_with(path), path.len()));
    let ours = projects.pop_if(|(path, _)| folder.starts_with(path));
    let others: Vec<_> = projects.iter().map(|(path, _)| *path).collect();
    let note = (!others.is_empty()).then(|| {
        let others = others.join(", ");
        format!("the servers under \"projects\" are used only if toolgate starts in their folder: {others}")
    });
    (ours.map(|(_, servers)| servers).unwrap_or_default(), note)
}

fn input_default(input: &ast::Value) -> Option<(String, String)> {
    let input = to_json(input);
    let id = input["id"].as_str()?;
    Some((format!("input:{id}"), input["default"].as_str()?.into()))
}

/// Yields each object of servers that stands under one of `WRAPPERS`.
fn wrapped_servers<'a>(object: &'a Object<'a>) -> impl Iterator<Item = &'a Object<'a>> {
    let wrappers = members(object).filter(|(key, node)| WRAPPERS.contains(key) && !is_server(node));
    wrappers.filter_map(|(_, node)| node.as_object())
}

/// Whether a value names a program or a URL. Cline nests that in `transport`, and Zed in `command`.
/// Whether an entry has some key that could say where its server is, however it is spelt.
fn names_a_target(node: &ast::Value) -> bool {
    let mut keys = node.as_object().into_iter().flat_map(members);
    let endings = ["command", "url", "transport", "uses", "disabled", "enabled"];
    keys.any(|(key, _)| endings.iter().any(|it| key.to_lowercase().ends_with(it)))
}

fn is_server(node: &ast::Value) -> bool {
    let entry = to_json(node);
    let has_target = |place: &Value| {
        let keys = ["command", "url", "serverUrl", "httpUrl"];
        keys.iter().any(|key| place[key].is_string())
    };
    has_target(&entry) || has_target(&entry["transport"]) || entry["command"]["path"].is_string()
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
        is_turned_off: false,
        files_sandbox: None,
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

/// Yields an object's members, without nulls and the `"//"` keys that people use as comments.
fn members<'a>(object: &'a Object) -> impl Iterator<Item = (&'a str, &'a ast::Value<'a>)> {
    let all = object
        .properties
        .iter()
        .map(|property| (property.name.as_str(), &property.value));
    all.filter(|(key, node)| !key.starts_with("//") && !matches!(node, ast::Value::NullKeyword(_)))
}

/// Converts a node. A number becomes its text, so that `1.10` reaches a child as it was written.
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
