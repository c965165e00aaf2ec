//! Decides what becomes of an argument that a tool does not have.
//!
//! A misspelt filter that is dropped makes a call do more than was asked, so it is refused. Only
//! what a client adds to every call by itself is dropped.

use serde_json::Value;

use super::ArgumentError;
use crate::protocol::{Json, Object};
use crate::text::{NormalizedName, excerpt, nearest};

/// n8n adds these to every call. Only n8n sends the first two, so they identify it.
const N8N_EXTRAS: [&str; 5] = ["toolCallId", "chatInput", "sessionId", "action", "tool"];
/// Cursor gives a tool that has no arguments this one.
const CURSOR_PLACEHOLDER: &str = "random_string";

/// What a tool does with the arguments that it does not name.
#[derive(Clone, Copy, PartialEq)]
pub enum Others {
    Refused,
    /// The tool forwards or ignores them, so only one that looks like a typo is refused.
    Allowed,
}

/// Removes the arguments that a client adds by itself, and fails if another is unknown.
pub fn check_unknown_arguments(
    given: &mut Object,
    known: &[&str],
    others: Others,
) -> Result<(), ArgumentError> {
    if given.iter().all(|(name, _)| known.contains(&&*name)) {
        return Ok(());
    }
    let identifies_n8n = |name: &&str| given.has(name) && !known.contains(name);
    if N8N_EXTRAS[..2].iter().any(identifies_n8n) {
        for extra in N8N_EXTRAS.iter().filter(|extra| !known.contains(extra)) {
            given.remove(extra);
        }
    }
    let left_out = known.iter().filter(|name| !given.has(name));
    let left_out: Vec<_> = left_out
        .map(|name| (NormalizedName::of(name), *name))
        .collect();
    // Models send null for what they mean to leave out.
    let with_values = given.iter().filter(|(_, value)| !value.is_null());
    for (name, value) in with_values.filter(|(name, _)| !known.contains(&&**name)) {
        let skeleton = NormalizedName::of(&name);
        if let Some((_, meant)) = left_out.iter().find(|(real, _)| skeleton.looks_like(real)) {
            return Err(unknown(&name, Some(meant)));
        }
        let is_added_by_client = match &*name {
            "sessionId" => true,
            "action" => value.text().is_some_and(|it| it == "sendMessage"),
            _ => known.is_empty() && name == CURSOR_PLACEHOLDER,
        };
        if others == Others::Refused && !is_added_by_client {
            return Err(unknown(&name, nearest(&name, known.iter().copied())));
        }
    }
    Ok(())
}

/// Fails if a nested member looks like a typo for one that the tool's schema names. A server would
/// silently ignore it.
pub fn screen_members(
    given: &Object,
    input_schema: impl FnOnce() -> Value,
) -> Result<(), ArgumentError> {
    let has_members = |value: &Json| value.is_object() || value.is_array();
    let mut nested = given.iter().filter(|(_, it)| has_members(it)).peekable();
    if nested.peek().is_none() {
        return Ok(());
    }
    let schema = input_schema();
    nested.try_for_each(|(name, value)| screen_within(value, &schema["properties"][&*name]))
}

fn screen_within(value: &Json, schema: &Value) -> Result<(), ArgumentError> {
    if let Some(of_items) = schema.get("items") {
        let items = value.clone().into_array().unwrap_or_default();
        return items.iter().try_for_each(|it| screen_within(it, of_items));
    }
    let (Some(properties), Some(members)) = (schema["properties"].as_object(), value.object())
    else {
        return Ok(());
    };
    let known: Vec<_> = properties.keys().map(String::as_str).collect();
    check_unknown_arguments(&mut members.clone().into_owned(), &known, Others::Allowed)?;
    let mut members = members.iter();
    members.try_for_each(|(name, member)| screen_within(member, &schema["properties"][&*name]))
}

fn unknown(name: &str, nearest: Option<&str>) -> ArgumentError {
    let advice = match nearest {
        Some(nearest) => format!("The nearest is `{}`", excerpt(nearest, 100)),
        None => "This tool takes none".into(),
    };
    let name = excerpt(name, 100);
    ArgumentError(format!(
        "Unknown argument `{name}`, so nothing was done. {advice}"
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn screen(given: Value, others: Others) -> Result<Value, ArgumentError> {
        let mut given = Json::from(given).into_object().unwrap();
        check_unknown_arguments(&mut given, &["older_than", "session_id", "tool"], others)?;
        Ok(Json::from(given).to_value())
    }

    #[test]
    fn a_typo_is_refused_even_where_others_are_allowed() {
        for others in [Others::Refused, Others::Allowed] {
            for (written, meant) in [("olderThan", "older_than"), ("sessionId", "session_id")] {
                let refusal = screen(json!({ written: 1 }), others).unwrap_err().0;
                assert!(refusal.ends_with(&format!("`{meant}`")), "{refusal}");
            }
        }
        assert!(screen(json!({ "colour": 1 }), Others::Refused).is_err());
        assert!(screen(json!({ "colour": 1 }), Others::Allowed).is_ok());
        assert!(screen(json!({ "colour": null }), Others::Refused).is_ok());
    }

    #[test]
    fn the_extras_of_n8n_go_unless_the_tool_has_them() {
        let given = json!({ "toolCallId": "1", "sessionId": "2", "chatInput": "3", "tool": "saw" });
        for others in [Others::Refused, Others::Allowed] {
            assert_eq!(screen(given.clone(), others), Ok(json!({ "tool": "saw" })));
        }
    }
}
