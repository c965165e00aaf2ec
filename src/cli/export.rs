//! `toolgate export` prints the stored entries as settings.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::secret_variables::SecretVariables;
use super::settings_file::{keys_as_toml, table_as_toml};
use super::setup::Setup;
use super::terminal::{note, print};
use crate::policy::stored::{Entry, EntryId, Kind, as_literal, secrets};
use crate::settings::{Variables, change_texts};

/// Prints the entries. A variable stands in for each secret, and a key has its token's hash.
pub(super) fn run(setup: &Setup) -> Result<()> {
    let stored = &setup.policy.stored;
    if let Some(error) = &stored.awaited_because {
        bail!("Cannot read the entries: {error}");
    }
    let mut variables = Variables::new();
    let mut blocked = Vec::new();
    for (id, entry) in stored.of_kind(Kind::Blocks) {
        blocked.push(id.name.to_string());
        blocked.extend(entry.record.aliases.clone());
    }
    if !blocked.is_empty() {
        print(table_as_toml(&["auth"], &json!({ "blocked": blocked }))?)?;
    }
    for (id, entry) in stored
        .entries
        .iter()
        .filter(|(id, _)| id.kind != Kind::Blocks)
    {
        if setup.policy.problems.contains_key(id) {
            note(format_args!(
                "Warning: {id} is not in force as it is written. See `toolgate check`."
            ));
        }
        if entry.content.is_ok() {
            print(as_settings(id, entry, &mut variables)?)?;
        }
    }
    if stored.entries.is_empty() {
        note("The store has no entries for these settings.");
    } else if !variables.is_empty() {
        let names = Vec::from_iter(variables.into_keys()).join(", ");
        note(format_args!(
            "Stored secrets are never printed. These variables stand for them: {names}"
        ));
    }
    Ok(())
}

fn as_settings(id: &EntryId, entry: &Entry, variables: &mut Variables) -> Result<String> {
    let body = &entry.record.body;
    let mut table = secrets::hidden(body);
    let mut secrets = SecretVariables::new(&id.name, variables);
    with_variables("", &mut table, body, &mut secrets);
    let added = secrets.added;
    variables.extend(added);
    for as_it_stands in ["token_sha256", "code"] {
        if let Some(value) = body.get(as_it_stands) {
            table[as_it_stands] = value.clone();
        }
    }
    if table.get("command").is_some() && table.get("sandbox").is_none() {
        table["sandbox"] = true.into();
    }
    if let Some(maker) = entry
        .record
        .maker
        .as_ref()
        .filter(|_| id.kind.is_bound_to_its_maker())
    {
        let maker = &maker.id;
        note(format_args!(
            "Warning: in a file, {id} would no longer share the bounds of {maker}."
        ));
    }
    if id.kind == Kind::Rules {
        table["name"] = json!(id.name);
        return Ok(format!("[[rules]]\n{}", keys_as_toml(&table)?));
    }
    let path: Vec<_> = id.kind.table().split('.').chain([&*id.name]).collect();
    table_as_toml(&path, &table)
}

/// Puts a variable wherever `shown` hides something of `whole`, and escapes all other text.
fn with_variables(label: &str, shown: &mut Value, whole: &Value, secrets: &mut SecretVariables) {
    match shown {
        _ if shown == whole => change_texts(shown, &as_literal),
        Value::Object(members) => {
            for (name, member) in members {
                with_variables(name, member, &whole[name], secrets);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                with_variables(label, item, &whole[index], secrets);
            }
        }
        _ => *shown = secrets.reference(label, &whole.to_string()).into(),
    }
}
