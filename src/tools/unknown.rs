//! Decides what becomes of an argument that a tool does not have.
//!
//! A misspelt filter that is dropped makes a call do more than was asked, so it is refused. Only
//! what a client adds to every call by itself is dropped.

use crate::protocol::Object;
use crate::text::{Skeleton, excerpt, nearest};

/// n8n adds these. The first has no other use, and so shows that the rest are n8n's too.
const CLIENT_EXTRAS: [&str; 5] = ["toolCallId", "sessionId", "action", "chatInput", "tool"];
/// Cursor gives a tool that has no arguments this one.
const PLACEHOLDER: &str = "random_string";

/// What a tool does with the arguments that it does not name.
#[derive(Clone, Copy, PartialEq)]
pub enum Others {
    Refused,
    /// It sends them on or ignores them, so only one that looks like a slip is refused.
    Allowed,
}

/// Takes a client's own extras out of `given`, and fails if another argument is unknown.
pub fn screen_arguments(given: &mut Object, known: &[&str], others: Others) -> Result<(), String> {
    if given.iter().all(|(name, _)| known.contains(&&*name)) {
        return Ok(());
    }
    if given.has(CLIENT_EXTRAS[0]) {
        for extra in CLIENT_EXTRAS.iter().filter(|extra| !known.contains(extra)) {
            given.remove(extra);
        }
    }
    let left_out = known.iter().filter(|name| !given.has(name));
    let left_out: Vec<_> = left_out.map(|name| (Skeleton::of(name), *name)).collect();
    // Models send null for what they mean to leave out.
    let with_values = given.iter().filter(|(_, value)| !value.is_null());
    for (name, _) in with_values.filter(|(name, _)| !known.contains(&&**name)) {
        let skeleton = Skeleton::of(&name);
        if let Some((_, meant)) = left_out.iter().find(|(real, _)| skeleton.looks_like(real)) {
            return Err(unknown(&name, Some(meant)));
        }
        let is_a_clients_own =
            CLIENT_EXTRAS.contains(&&*name) || (known.is_empty() && name == PLACEHOLDER);
        if others == Others::Refused && !is_a_clients_own {
            return Err(unknown(&name, nearest(&name, known.iter().copied())));
        }
    }
    Ok(())
}

fn unknown(name: &str, nearest: Option<&str>) -> String {
    let advice = match nearest {
        Some(nearest) => format!("The nearest is `{}`", excerpt(nearest, 100)),
        None => "This tool takes none".into(),
    };
    let name = excerpt(name, 100);
    format!("Unknown argument `{name}`, so nothing was done. {advice}")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::protocol::Json;

    fn screen(given: Value, others: Others) -> Result<Value, String> {
        let mut given = Json::from(given).into_object().unwrap();
        screen_arguments(&mut given, &["older_than", "session_id", "tool"], others)?;
        Ok(Json::from(given).to_value())
    }

    #[test]
    fn a_slip_is_refused_even_where_others_are_allowed() {
        for others in [Others::Refused, Others::Allowed] {
            for (written, meant) in [("olderThan", "older_than"), ("sessionId", "session_id")] {
                let refusal = screen(json!({ written: 1 }), others).unwrap_err();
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
