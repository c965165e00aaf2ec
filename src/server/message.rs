//! Checks a client's bytes against the limits, and reads them as JSON-RPC.

use rmcp::model::ErrorCode;
use serde_json::{Value, json};

use crate::settings::Server;
use crate::telemetry::Record;

/// serde_json's own limit.
const MAX_DEPTH: usize = 128;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Invalid {
    #[error("The message is larger than {0} bytes (server.max_body_bytes)")]
    TooManyBytes(usize),
    #[error("The message holds more than {0} JSON values (server.max_json_values)")]
    TooManyValues(usize),
    #[error("The batch holds more than {0} messages (server.max_batch)")]
    TooManyMessages(usize),
    #[error("The JSON is nested to the limit of {MAX_DEPTH} levels or past it")]
    TooDeep,
    #[error("The message is not JSON: {0}")]
    NotJson(String),
    #[error("The message is not JSON-RPC: {problem}")]
    NotJsonRpc { problem: &'static str, id: Value },
}

impl Invalid {
    pub fn is_too_large(&self) -> bool {
        matches!(
            self,
            Self::TooManyBytes(_) | Self::TooManyValues(_) | Self::TooManyMessages(_)
        )
    }

    pub fn cause(&self) -> &'static str {
        if self.is_too_large() {
            "too_large"
        } else {
            "malformed"
        }
    }

    pub fn reply(&self) -> Value {
        match self {
            Self::NotJsonRpc { id, .. } => {
                error_reply(id, ErrorCode::INVALID_REQUEST, &self.to_string())
            }
            _ if self.is_too_large() => {
                error_reply(&Value::Null, ErrorCode(413), &self.to_string())
            }
            _ => error_reply(&Value::Null, ErrorCode::PARSE_ERROR, &self.to_string()),
        }
    }
}

pub fn error_reply(id: &Value, code: ErrorCode, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code.0, "message": message } })
}

/// Counts the values without building them, since a tree takes a hundred times the room of its text.
pub fn count_values(bytes: &[u8], limits: &Server) -> Result<usize, Invalid> {
    let (mut values, mut depth) = (1, 0_usize);
    let (mut in_string, mut escaped, mut just_opened) = (false, false, false);
    for &byte in bytes {
        if in_string {
            (in_string, escaped) = (escaped || byte != b'"', !escaped && byte == b'\\');
        } else if !byte.is_ascii_whitespace() {
            values += usize::from(byte == b',' || (just_opened && !matches!(byte, b']' | b'}')));
            (in_string, just_opened) = (byte == b'"', matches!(byte, b'[' | b'{'));
            depth = (depth + usize::from(just_opened))
                .saturating_sub(usize::from(matches!(byte, b']' | b'}')));
            if depth >= MAX_DEPTH {
                return Err(Invalid::TooDeep);
            }
        }
    }
    if values > limits.max_json_values {
        Err(Invalid::TooManyValues(limits.max_json_values))
    } else {
        Ok(values)
    }
}

/// The values of a message or batch that had `values`, once its arguments that were sent as JSON text are read too.
pub fn count_with_text_arguments(
    json: &Value,
    values: usize,
    limits: &Server,
) -> Result<usize, Invalid> {
    let messages = json
        .as_array()
        .map_or(std::slice::from_ref(json), Vec::as_slice);
    let mut total = values;
    for text in messages
        .iter()
        .filter_map(|message| message["params"]["arguments"].as_str())
    {
        total += count_values(text.as_bytes(), limits)? - 1;
    }
    if total > limits.max_json_values {
        Err(Invalid::TooManyValues(limits.max_json_values))
    } else {
        Ok(total)
    }
}

pub fn parse_json(bytes: &[u8]) -> Result<Value, Invalid> {
    serde_json::from_slice(bytes).map_err(|error| Invalid::NotJson(error.to_string()))
}

/// Checks one message, or a batch as a whole. A batch's members are checked one by one, as each gets its own reply.
pub fn check(json: &Value, limits: &Server) -> Result<(), Invalid> {
    match json {
        Value::Array(batch) if batch.len() > limits.max_batch => {
            Err(Invalid::TooManyMessages(limits.max_batch))
        }
        Value::Array(batch) if batch.iter().any(Value::is_object) => Ok(()),
        Value::Array(_) => Err(Invalid::NotJsonRpc {
            problem: "the batch holds no message",
            id: Value::Null,
        }),
        message => check_one(message),
    }
}

pub fn check_one(message: &Value) -> Result<(), Invalid> {
    let is_reply = message.get("result").or(message.get("error")).is_some();
    let problem = if message["jsonrpc"] != "2.0" {
        "expected an object with \"jsonrpc\": \"2.0\""
    } else if !message["method"].is_string() && !is_reply {
        "\"method\" must be a string"
    } else if message.get("id").is_some() && id(message).is_null() {
        "\"id\" must be a string or an integer"
    } else if !matches!(
        message["params"],
        Value::Null | Value::Object(_) | Value::Array(_)
    ) {
        "\"params\" must be an object"
    } else {
        return Ok(());
    };
    Err(Invalid::NotJsonRpc {
        problem,
        id: id(message).clone(),
    })
}

/// The id to answer with, or null.
pub fn id(message: &Value) -> &Value {
    message
        .get("id")
        .filter(|id| id.is_string() || id.is_i64())
        .unwrap_or(&Value::Null)
}

/// Puts the method and the tool in the log. They come from the body: older revisions do not check the headers.
pub fn describe(message: &Value, record: &Record) {
    let method = if message.is_array() {
        Some("batch")
    } else {
        message["method"].as_str()
    };
    if let Some(method) = method {
        record.set_method(
            method,
            message["params"]["name"]
                .as_str()
                .filter(|_| method == "tools/call"),
        );
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn any_json() -> impl Strategy<Value = Value> {
        let text = || r#"[a,:"\\\[\]{} ]{0,6}"#;
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<i32>().prop_map(Value::from),
            text().prop_map(Value::from)
        ];
        leaf.prop_recursive(4, 40, 5, move |inner| {
            let entries = prop::collection::vec((text(), inner.clone()), 0..5);
            prop_oneof![
                prop::collection::vec(inner, 0..5).prop_map(Value::from),
                entries.prop_map(Value::from_iter)
            ]
        })
    }

    fn nodes(value: &Value) -> usize {
        1 + match value {
            Value::Array(items) => items.iter().map(nodes).sum(),
            Value::Object(entries) => entries.values().map(nodes).sum(),
            _ => 0,
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn the_count_is_the_size_of_the_tree(value in any_json()) {
            for text in [format!("{value}"), format!("{value:#}")] {
                prop_assert_eq!(count_values(text.as_bytes(), &Server::default()), Ok(nodes(&value)));
            }
        }
    }

    #[test]
    fn the_depth_limit_is_the_parsers() {
        for depth in [MAX_DEPTH - 1, MAX_DEPTH] {
            let text = "[".repeat(depth) + &"]".repeat(depth);
            assert_eq!(
                count_values(text.as_bytes(), &Server::default()).is_ok(),
                parse_json(text.as_bytes()).is_ok()
            );
        }
    }
}
