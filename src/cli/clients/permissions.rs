//! Finds what a client's settings say of a server outside its own entry.

use anyhow::{Context, Result};
use serde_json::Value;

use super::client_file::ClientFile;
use super::known::{Client, OUR_NAME, claude_folder};
use crate::settings::{Variables, matches, read_file};

/// Whether the client denies some of a server's tools, or asks before them. That goes by the
/// server's name, so it would not hold behind toolgate.
pub fn restricts_by_name(file: &ClientFile, server: &str, variables: &Variables) -> Result<bool> {
    let root = file.whole()?;
    Ok(match file.client {
        Client::ClaudeCode => {
            let is_off_in = |project: &Value| lists(&project["disabledMcpServers"], server);
            values(&root["projects"]).any(is_off_in) || claude_code_denies(server, variables)?
        }
        Client::Zed => values(&root["agent"]["profiles"]).any(|profile| {
            values(&profile["context_servers"][server]["tools"]).any(|is_on| *is_on == false)
        }),
        Client::GeminiCli => texts(&root["tools"]["exclude"]).any(|tool| tool.contains(server)),
        _ => false,
    })
}

/// Whether the client would not start toolgate, although it has the entry.
pub fn keeps_toolgate_off(file: &ClientFile) -> Result<bool> {
    let root = file.whole()?;
    let entry = &root[file.client.servers_key()][OUR_NAME];
    let allowed = &root["mcp"]["allowed"];
    Ok(entry["disabled"] == true
        || entry["enabled"] == false
        || lists(&root["mcp"]["excluded"], OUR_NAME)
        || (allowed.is_array() && !lists(allowed, OUR_NAME)))
}

fn claude_code_denies(server: &str, variables: &Variables) -> Result<bool> {
    let path = claude_folder(variables)?.join("settings.json");
    if !path.exists() {
        return Ok(false);
    }
    let settings: Value = serde_json::from_str(&read_file(&path)?)
        .with_context(|| format!("{} is not valid JSON", path.display()))?;
    let is_replaced = |letter: char| !letter.is_ascii_alphanumeric() && letter != '-';
    let name = server.replace(is_replaced, "_");
    let names_it = |rule: &str| {
        let rest = rule.strip_prefix("mcp__").unwrap_or_default();
        let pattern = rest.split("__").next().unwrap_or_default();
        let is_its_own = matches(pattern, &name) && !matches(pattern, OUR_NAME);
        is_its_own || rest.starts_with(&format!("{name}__"))
    };
    let permissions = &settings["permissions"];
    let mut rules = texts(&permissions["deny"]).chain(texts(&permissions["ask"]));
    Ok(rules.any(names_it))
}

fn values(object: &Value) -> impl Iterator<Item = &Value> {
    object.as_object().into_iter().flat_map(|it| it.values())
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array()
        .into_iter()
        .flatten()
        .flat_map(Value::as_str)
}

fn lists(list: &Value, name: &str) -> bool {
    texts(list).any(|listed| listed == name)
}
