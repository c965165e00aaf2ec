//! Reads one argument of a call, and finds the ways in which a server could read it otherwise.

use std::collections::HashSet;

use serde_json::Value;

use super::Violation;
use crate::catalog::{Entry, Naming};
use crate::protocol::{Json, Object};
use crate::text::excerpt;

/// A source's tool.
#[derive(Clone, Copy)]
pub struct Tool<'a> {
    pub naming: &'a Naming,
    pub entry: &'a Entry,
    /// Whether its source would refuse a call for having an argument of this name.
    pub refuses_argument: &'a dyn Fn(&str) -> bool,
}

/// Returns an argument's value, or `None` if it is missing or null. The error ends a sentence
/// about the argument.
pub fn sole_value(arguments: &Object, name: &str) -> Result<Option<Value>, &'static str> {
    let mut given = arguments.iter().filter(|(key, _)| key == name);
    match (given.next(), given.next()) {
        (Some(_), Some(_)) => Err("is given twice"),
        (Some((_, value)), None) if !value.is_null() => {
            let tree = value.read().map_err(|_| "cannot be read")?;
            match has_duplicate_keys(value) {
                true => Err("has two members that could be taken for one"),
                false => Ok(Some(tree)),
            }
        }
        _ => Ok(None),
    }
}

/// Refuses another argument that a server could take for the one of this name.
pub fn refuse_lookalikes(arguments: &Object, name: &str, tool: &Entry) -> Result<(), Violation> {
    let folded = fold_key(name);
    for (key, _) in arguments.iter() {
        if key != name && fold_key(&key) == folded && !tool.has_argument(&key) {
            let key = excerpt(&key, 100);
            let why = format!("{key:?} could be taken for `{name}`. Leave it out");
            return Err(Violation::new(why));
        }
    }
    Ok(())
}

/// Refuses a value whose type the tool's schema does not allow. A server may convert `"true"`
/// to `true`, which would get past a rule's `not`.
pub fn check_type(tools_schema: &Object, name: &str, value: &Value) -> Result<(), Violation> {
    let declared = tools_schema.at(&["properties", name]);
    let declared = declared.map(|own| own.to_value()).unwrap_or_default();
    let choices = declared["anyOf"]
        .as_array()
        .map_or(std::slice::from_ref(&declared), Vec::as_slice);
    let kind = type_of(value);
    let is_its_type = |named: &Value| named == kind || (named == "integer" && kind == "number");
    let allows = |choice: &Value| match &choice["type"] {
        Value::Array(named) => named.iter().any(is_its_type),
        named => named.is_null() || is_its_type(named),
    };
    if !choices.iter().any(allows) {
        return Err(Violation::new(format!("the tool takes no {kind} there")));
    }
    Ok(())
}

/// Returns what JSON Schema calls a value's type.
pub fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Returns a key as the most lenient server reads it. Go's parser ignores case, and others take
/// `repoPath` for `repo_path`.
fn fold_key(key: &str) -> String {
    let folded = key.to_uppercase().to_lowercase();
    folded
        .chars()
        .filter(|letter| letter.is_alphanumeric())
        .collect()
}

fn has_duplicate_keys(value: &Json) -> bool {
    if let Some(object) = value.object() {
        let mut seen = HashSet::new();
        let mut members = object.iter();
        return members.any(|(key, member)| {
            !seen.insert(key.to_uppercase().to_lowercase()) || has_duplicate_keys(member)
        });
    }
    value
        .clone()
        .into_array()
        .is_some_and(|items| items.iter().any(has_duplicate_keys))
}

/// Finds a member that the schema does not name, but that a lenient server would take for one that
/// it does.
pub fn misspelt_member<'v>(value: &'v Value, schema: &Value) -> Option<&'v str> {
    let parts = ["allOf", "anyOf", "oneOf"]
        .iter()
        .filter_map(|word| schema[word].as_array());
    let mut parts = parts.flatten().chain(schema.get("not"));
    if let Some(found) = parts.find_map(|part| misspelt_member(value, part)) {
        return Some(found);
    }
    if let Value::Array(items) = value {
        let of_items = schema.get("items")?;
        return items
            .iter()
            .find_map(|item| misspelt_member(item, of_items));
    }
    let named = schema["properties"].as_object()?;
    let folded: HashSet<_> = named.keys().map(|name| fold_key(name)).collect();
    value
        .as_object()?
        .iter()
        .find_map(|(key, member)| match named.get(key) {
            Some(own) => misspelt_member(member, own),
            None => folded.contains(&fold_key(key)).then_some(key.as_str()),
        })
}
