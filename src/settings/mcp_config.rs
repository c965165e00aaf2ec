//! Reads the servers file of Claude Desktop, Cursor, Cline or VS Code as `[upstreams]`.

use std::collections::BTreeMap;
use std::path::Path;

use jsonc_parser::{CollectOptions, ParseOptions, ast, parse_to_ast};
use serde_json::{Map, Value};

use super::load::read;
use super::{Launch, Settings, Upstream, Variables, dotenv, is_loopback, lenient};

const SAME_NAME: [&str; 10] =
    ["command", "args", "env", "cwd", "url", "headers", "disabled", "prefix", "tools", "timeout_secs"];
/// These steer only the editor that wrote the file.
const EDITORS_OWN: [&str; 8] =
    ["autoApprove", "alwaysAllow", "description", "name", "gallery", "version", "dev", "trust"];

/// Adds the file's servers to `settings`. The error lists every mistake.
pub fn add(path: &Path, settings: &mut Settings, variables: &Variables) -> Result<(), Vec<String>> {
    let at = |problem: String| format!("{}: {problem}", path.display());
    let servers = servers(&read(path).map_err(|problem| vec![problem])?).map_err(|problem| vec![at(problem)])?;

    let absolute = std::path::absolute(path).unwrap_or_default();
    let folder =
        absolute.ancestors().skip(1).find(|folder| !folder.ends_with(".vscode") && !folder.ends_with(".cursor"));
    let mut variables = variables.clone();
    variables.extend(folder.map(|folder| ("workspaceFolder".into(), folder.display().to_string())));

    let mut mistakes = Vec::new();
    for (name, entry) in servers {
        let mut ignored = Vec::new();
        match upstream(&name, entry, &variables, &mut ignored) {
            Err(problems) => mistakes.extend(problems.into_iter().map(at)),
            Ok(upstream) if is_this_gateway(&upstream, path, settings) => {
                settings.notes.push(at(format!("{name} is this gateway itself, and is left out")));
            }
            Ok(upstream) => {
                settings
                    .notes
                    .extend(ignored.iter().map(|key| at(format!("{name}.{key} is not known, and is ignored"))));
                if settings.upstreams.insert(name.clone(), upstream).is_some() {
                    mistakes.push(at(format!("{name} is also in [upstreams]. Rename one of them")));
                }
            }
        }
    }
    if mistakes.is_empty() { Ok(()) } else { Err(mistakes) }
}

fn servers(text: &str) -> Result<Map<String, Value>, String> {
    let options =
        ParseOptions { allow_missing_commas: false, allow_hexadecimal_numbers: false, ..ParseOptions::default() };
    let parsed = parse_to_ast(text, &CollectOptions::default(), &options);
    let parsed =
        parsed.map_err(|error| format!("line {} is not valid JSON: {}", error.line_display(), error.kind()))?;
    let file = parsed.value.map(json).transpose()?.unwrap_or_default();
    let mut tables =
        [&file["mcpServers"], &file["servers"], &file["mcp"]["servers"]].into_iter().filter(|table| !table.is_null());
    match (tables.next(), tables.next()) {
        (Some(Value::Object(servers)), None) => Ok(servers.clone()),
        _ => Err("expected one object of servers by name, under \"mcpServers\" or \"servers\"".into()),
    }
}

/// A number keeps its spelling, since it may be bound for an argument or a variable.
fn json(node: ast::Value) -> Result<Value, String> {
    Ok(match node {
        ast::Value::StringLit(text) => text.value.into(),
        ast::Value::NumberLit(number) => number.value.into(),
        ast::Value::BooleanLit(flag) => flag.value.into(),
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::Array(array) => array.elements.into_iter().map(json).collect::<Result<_, _>>()?,
        ast::Value::Object(object) => {
            let mut entries = Map::new();
            for property in object.properties {
                let name = property.name.into_string();
                if entries.insert(name.clone(), json(property.value)?).is_some() && !name.starts_with("//") {
                    return Err(format!("{name:?} is given twice in one object"));
                }
            }
            entries.retain(|name, value| !value.is_null() && !name.starts_with("//"));
            entries.into()
        }
    })
}

fn upstream(
    name: &str,
    entry: Value,
    variables: &Variables,
    ignored: &mut Vec<String>,
) -> Result<Upstream, Vec<String>> {
    let mistake = |problem: String| vec![format!("{name}: {problem}")];
    let Value::Object(entry) = entry else { return Err(mistake("expected an object".into())) };
    let (mut ours, mut env_file) = (Map::new(), None);
    for (key, value) in entry {
        let text = value.as_str().unwrap_or_default().to_lowercase();
        let (key, value) = match key.as_str() {
            "args" if !value.is_array() => return Err(mistake("args must be a list".into())),
            key if SAME_NAME.contains(&key) => (key, value),
            "serverUrl" | "httpUrl" => ("url", value),
            "enabled" if value == false => ("disabled", true.into()),
            "type" | "transport" | "transportType" if text != "stdio" => {
                ("transport", if text.contains("http") { "auto".into() } else { value })
            }
            // Cline counts seconds, up to an hour. The others count milliseconds, from a second.
            "timeout" => {
                ("timeout_secs", text.parse::<u64>().map_or(value, |n| if n > 3600 { n / 1000 } else { n }.into()))
            }
            "envFile" => {
                env_file = Some(value.as_str().unwrap_or_default().to_owned());
                continue;
            }
            "disabledTools" if value.get(0).is_some() => {
                return Err(mistake("disabledTools is not supported. List the tools to keep in \"tools\"".into()));
            }
            "type" | "transport" | "transportType" | "enabled" | "disabledTools" => continue,
            key => {
                ignored.extend((!EDITORS_OWN.contains(&key)).then(|| key.to_owned()));
                continue;
            }
        };
        ours.insert(key.into(), value);
    }
    let mut read_back: BTreeMap<String, Upstream> = lenient::read(Value::from_iter([(name, Value::from(ours))]))?;
    let mut upstream = read_back.remove(name).unwrap_or_default();
    upstream.resolve(variables).map_err(mistake)?;
    if let (Some(path), Some(Launch::Command { env, .. })) = (env_file, &mut upstream.launch) {
        let text =
            super::upstream::expand(&path, variables).and_then(|path| read(Path::new(&path))).map_err(mistake)?;
        *env = dotenv::parse(&text)
            .map_err(|why| mistake(format!("envFile: {why}")))?
            .into_iter()
            .chain(env.clone())
            .collect();
    }
    Ok(upstream)
}

/// An editor's file often lists toolgate too, which would then start or list itself without end.
fn is_this_gateway(upstream: &Upstream, file: &Path, settings: &Settings) -> bool {
    match &upstream.launch {
        Some(Launch::Command { args, .. }) => {
            let joined = args.iter().filter_map(|arg| arg.strip_prefix("--mcp-config="));
            let apart = args.windows(2).filter(|pair| pair[0] == "--mcp-config").map(|pair| pair[1].as_str());
            joined.chain(apart).any(|named| Path::new(named).canonicalize().ok() == file.canonicalize().ok())
        }
        Some(Launch::Url { url, .. }) => {
            let (url, server) = (url.url(), &settings.server);
            server.transport == super::Transport::Http
                && url.host_str().is_some_and(is_loopback)
                && url.port() == Some(server.port)
        }
        None => false,
    }
}
