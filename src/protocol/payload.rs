//! Checks a client's bytes against the limits, and reads them as a message or a batch.

use bytes::Bytes;

use super::json::ParseError;
use super::message::Malformed;
use super::{Json, Message, RequestId, RpcError, code, quirks};
use crate::settings::Server;

/// The limit of serde_json, which reads the arguments of our own tools.
const MAX_DEPTH: usize = 128;

/// What a client sent in one body or line.
pub enum Payload {
    Single(Message),
    /// Each member gets a reply of its own, so one that is invalid costs the others nothing.
    Batch(Vec<Result<Message, Invalid>>),
}

/// Why a client's bytes were refused.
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
    NotJson(ParseError),
    #[error("The message is not JSON-RPC: {problem}")]
    NotJsonRpc {
        problem: &'static str,
        id: Option<RequestId>,
    },
}

impl Invalid {
    /// Whether the message passed a limit, rather than being malformed.
    pub fn is_too_large(&self) -> bool {
        matches!(
            self,
            Self::TooManyBytes(_) | Self::TooManyValues(_) | Self::TooManyMessages(_)
        )
    }

    /// A word for the log and the metrics.
    pub fn cause(&self) -> &'static str {
        if self.is_too_large() {
            "too_large"
        } else {
            "malformed"
        }
    }

    /// The id of the refused request, if that could be read.
    pub fn id(&self) -> Option<RequestId> {
        match self {
            Self::NotJsonRpc { id, .. } => id.clone(),
            _ => None,
        }
    }

    pub fn error(&self) -> RpcError {
        let code = match self {
            Self::NotJsonRpc { .. } => code::INVALID_REQUEST,
            _ if self.is_too_large() => code::TOO_LARGE,
            _ => code::PARSE_ERROR,
        };
        RpcError::new(code, self.to_string())
    }
}

/// Reads a body or a line. It also gives the number of JSON values, which its memory grows with.
pub fn read(bytes: Bytes, limits: &Server) -> Result<(Payload, usize), Invalid> {
    let (json, mut values) = read_json(bytes, limits)?;
    let payload = if json.is_array() {
        let members = json.into_array().unwrap_or_default();
        Payload::Batch(read_batch(members, limits, &mut values)?)
    } else {
        Payload::Single(read_message(json, limits, &mut values)?)
    };
    Ok((payload, values))
}

/// Reads a body that is JSON but not JSON-RPC, within the same limits.
pub fn read_json(bytes: Bytes, limits: &Server) -> Result<(Json, usize), Invalid> {
    if bytes.len() > limits.max_body_bytes {
        return Err(Invalid::TooManyBytes(limits.max_body_bytes));
    }
    let mut values = 0;
    count_values(&bytes, limits, &mut values)?;
    // PowerShell and .NET put a byte-order mark before their JSON.
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let json = Json::parse(bytes.slice_ref(json)).map_err(Invalid::NotJson)?;
    Ok((json, values))
}

fn read_batch(
    members: Vec<Json>,
    limits: &Server,
    values: &mut usize,
) -> Result<Vec<Result<Message, Invalid>>, Invalid> {
    if members.len() > limits.max_batch {
        return Err(Invalid::TooManyMessages(limits.max_batch));
    }
    if !members.iter().any(Json::is_object) {
        return Err(Invalid::NotJsonRpc {
            problem: "the batch holds no message",
            id: None,
        });
    }
    let read_member = |member| match read_message(member, limits, values) {
        Err(too_large) if too_large.is_too_large() => Err(too_large),
        member => Ok(member),
    };
    members.into_iter().map(read_member).collect()
}

fn read_message(json: Json, limits: &Server, values: &mut usize) -> Result<Message, Invalid> {
    let fields = json.into_object().unwrap_or_default();
    let id = fields.get("id").cloned();
    let invalid = |problem| Invalid::NotJsonRpc {
        problem,
        id: id.as_ref().and_then(|id| id.read().ok()),
    };
    if !fields.has_text("jsonrpc", "2.0") {
        return Err(invalid("expected an object with \"jsonrpc\": \"2.0\""));
    }
    let mut message = Message::read(fields).map_err(|Malformed(problem)| invalid(problem))?;
    if let Message::Request(_, request) = &mut message {
        // A model API hands its client the arguments as JSON text, and some clients pass that on.
        if let Some(text) = request.params.text("arguments").map(String::from) {
            // The object takes the place of the string, which has been counted.
            *values -= 1;
            count_values(text.as_bytes(), limits, values)?;
            quirks::read_arguments(request, text);
        }
        quirks::normalize(request);
    }
    Ok(message)
}

/// Adds the number of values in `json` to `values`, and checks the limits on that and on depth. It
/// builds no tree, which would take a hundred times the memory of its text.
fn count_values(json: &[u8], limits: &Server, values: &mut usize) -> Result<(), Invalid> {
    *values += 1;
    let mut depth = 0_usize;
    let mut has_just_opened = false;
    let mut bytes = json.iter().filter(|byte| !byte.is_ascii_whitespace());
    while let Some(&byte) = bytes.next() {
        let closes = matches!(byte, b']' | b'}');
        *values += usize::from(byte == b',' || (has_just_opened && !closes));
        has_just_opened = matches!(byte, b'[' | b'{');
        depth = (depth + usize::from(has_just_opened)).saturating_sub(usize::from(closes));
        if depth >= MAX_DEPTH {
            return Err(Invalid::TooDeep);
        }
        if byte == b'"' {
            while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(&b'\\') {
                bytes.next();
            }
        }
    }
    if *values > limits.max_json_values {
        return Err(Invalid::TooManyValues(limits.max_json_values));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    fn count(text: &str) -> Result<usize, Invalid> {
        read_json(text.to_owned().into(), &Server::default()).map(|(_, values)| values)
    }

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
                prop_assert_eq!(count(&text), Ok(nodes(&value)));
            }
        }
    }

    #[test]
    fn the_depth_limit_is_that_of_serde_json() {
        for depth in [MAX_DEPTH - 1, MAX_DEPTH] {
            let text = "[".repeat(depth) + &"]".repeat(depth);
            assert_eq!(
                count(&text).is_ok(),
                serde_json::from_str::<Value>(&text).is_ok()
            );
        }
    }
}
