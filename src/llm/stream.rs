//! Puts a streamed chat completion together, as the choice that a whole reply would have had.

use std::io;
use std::time::Duration;

use futures_util::TryStreamExt;
use reqwest::Response;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use tokio::time::timeout;
use tokio_util::io::StreamReader;

use super::error::{LlmError, reported_error};

/// Each token comes in some 200 bytes of JSON.
const MAX_STREAM_BYTES: u64 = 32 << 20;
const TEXTS: [&str; 3] = ["content", "refusal", "reasoning_content"];

/// Reads the stream to its end. `on_text` gets each piece of the text.
pub async fn read_choice(
    response: Response,
    longest_silence: Duration,
    on_text: &(dyn Fn(&str) + Sync),
) -> Result<Value, LlmError> {
    let body = response.bytes_stream().map_err(io::Error::other);
    let broke_off = || LlmError::Other("its reply broke off".into());
    let mut lines = StreamReader::new(body).take(MAX_STREAM_BYTES).lines();
    let mut choice = Choice::default();
    let silent = || LlmError::Other(format!("its reply stopped for {longest_silence:?}"));
    loop {
        let line = timeout(longest_silence, lines.next_line()).await;
        let Some(line) = line.map_err(|_| silent())?.map_err(|_| broke_off())? else {
            break;
        };
        let Some(data) = line.strip_prefix("data:").map(str::trim) else {
            continue;
        };
        if data == "[DONE]" {
            return Ok(choice.into_value());
        }
        let chunk: Value = serde_json::from_str(data).unwrap_or_default();
        if let Some(error) = reported_error(&chunk) {
            return Err(error);
        }
        let piece = &chunk["choices"][0];
        choice.add(piece);
        let text = text_of(&piece["delta"]["content"]);
        if !text.is_empty() {
            on_text(&text);
        }
    }
    let has_finished = choice.finish_reason.is_some();
    has_finished
        .then(|| choice.into_value())
        .ok_or_else(broke_off)
}

/// Content is a string or, as Mistral sends it, a list of parts of which some are text.
pub fn text_of(content: &Value) -> String {
    let parts = content.as_array().into_iter().flatten();
    let texts = parts.map(|part| &part["text"]).chain([content]);
    texts.filter_map(Value::as_str).collect()
}

#[derive(Default)]
struct Choice {
    /// In the order of `TEXTS`.
    texts: [String; 3],
    reasoning_details: Vec<Value>,
    calls: Vec<Call>,
    finish_reason: Option<String>,
}

struct Call {
    /// Its first piece, which has its id and whatever else the server wants back.
    first: Value,
    name: String,
    arguments: String,
}

impl Choice {
    fn add(&mut self, piece: &Value) {
        let delta = &piece["delta"];
        for (key, text) in TEXTS.into_iter().zip(&mut self.texts) {
            *text += &text_of(&delta[key]);
        }
        let list = |key: &str| delta[key].as_array().into_iter().flatten();
        list("reasoning_details").for_each(|piece| self.add_to_reasoning(piece));
        list("tool_calls")
            .filter(|call| call.is_object())
            .for_each(|call| self.add_to_call(call));
        if let Some(reason) = piece["finish_reason"].as_str() {
            self.finish_reason = Some(reason.into());
        }
    }

    /// Joins the pieces of one block of reasoning, since its signature holds only for the whole.
    /// An encrypted block comes whole.
    fn add_to_reasoning(&mut self, piece: &Value) {
        let goes_on = |block: &&mut Value| {
            block["index"] == piece["index"]
                && block["type"] == piece["type"]
                && piece["data"].is_null()
        };
        let block = self.reasoning_details.iter_mut().rfind(goes_on);
        let Some((block, fields)) = block.and_then(Value::as_object_mut).zip(piece.as_object())
        else {
            return self.reasoning_details.push(piece.clone());
        };
        for (key, value) in fields.iter().filter(|(_, it)| !it.is_null() && **it != "") {
            match (block.get_mut(key), value.as_str()) {
                (Some(Value::String(text)), Some(more)) if key == "text" || key == "summary" => {
                    *text += more;
                }
                _ => _ = block.insert(key.clone(), value.clone()),
            }
        }
    }

    /// Adds a piece of a tool call. Some servers give every call the same index, or none, so a
    /// second name begins a new call.
    fn add_to_call(&mut self, piece: &Value) {
        let name = piece["function"]["name"].as_str().unwrap_or_default();
        let arguments = match &piece["function"]["arguments"] {
            Value::String(text) => text.clone(),
            Value::Null => String::new(),
            whole => whole.to_string(),
        };
        let same_index = self
            .calls
            .iter_mut()
            .rfind(|call| call.first["index"] == piece["index"]);
        let goes_on = |call: &&mut Call| {
            let repeats_itself = piece["index"].is_number()
                && piece["id"] == call.first["id"]
                && !call.arguments.trim_end().ends_with('}');
            name.is_empty() || call.name.is_empty() || repeats_itself
        };
        match same_index.filter(goes_on) {
            Some(call) => {
                call.arguments += &arguments;
                if call.name.is_empty() {
                    call.name = name.into();
                }
            }
            None => self.calls.push(Call {
                first: piece.clone(),
                name: name.into(),
                arguments,
            }),
        }
    }

    fn into_value(self) -> Value {
        let calls = self.calls.into_iter().map(|mut call| {
            call.first["function"] = json!({ "name": call.name, "arguments": call.arguments });
            call.first
                .as_object_mut()
                .map(|fields| fields.remove("index"));
            call.first
        });
        let mut message = json!({ "tool_calls": calls.collect::<Vec<_>>() });
        for (key, text) in TEXTS.into_iter().zip(self.texts) {
            if !text.is_empty() {
                message[key] = text.into();
            }
        }
        if !self.reasoning_details.is_empty() {
            message["reasoning_details"] = self.reasoning_details.into();
        }
        json!({ "message": message, "finish_reason": self.finish_reason })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its index, id, name and arguments.
    type Piece<'a> = (Option<u8>, Option<&'a str>, Option<&'a str>, &'a str);

    fn calls_of(pieces: &[Piece]) -> Vec<String> {
        let mut choice = Choice::default();
        for (index, id, name, arguments) in pieces {
            let function = json!({ "name": name, "arguments": arguments });
            choice.add_to_call(&json!({ "index": index, "id": id, "function": function }));
        }
        let calls = choice.calls.into_iter();
        calls.map(|call| call.name + &call.arguments).collect()
    }

    #[test]
    fn reasoning_is_joined_by_its_index_and_content_may_be_a_list() {
        let thought = |index, text, signature| json!({ "type": "reasoning.text", "index": index, "text": text, "signature": signature });
        let sealed = json!({ "type": "reasoning.encrypted", "index": 0, "data": "x" });
        let mut choice = Choice::default();
        for delta in [
            json!({ "reasoning_details": [thought(0, "One", ""), thought(1, "Other", "")] }),
            json!({ "reasoning_details": [thought(0, " two", "signed"), sealed, sealed] }),
            json!({ "content": [{ "type": "thinking", "thinking": [] }, { "type": "text", "text": "Hel" }] }),
            json!({ "content": "lo" }),
        ] {
            choice.add(&json!({ "delta": delta }));
        }
        let message = &choice.into_value()["message"];
        let expected = json!([
            thought(0, "One two", "signed"),
            thought(1, "Other", ""),
            sealed,
            sealed
        ]);
        assert_eq!(message["reasoning_details"], expected);
        assert_eq!(message["content"], "Hello");
    }

    #[test]
    fn calls_are_kept_apart_however_a_server_numbers_them() {
        let [zero, one] = [Some(0), Some(1)];
        let [x, y, f, g] = ["x", "y", "f", "g"].map(Some);
        for pieces in [
            [
                (zero, x, f, "{"),
                (one, x, g, "{}"),
                (zero, None, None, "}"),
            ],
            [(zero, x, f, "{"), (zero, x, f, "}"), (zero, y, g, "{}")],
            [
                (None, x, f, "{"),
                (None, None, None, "}"),
                (None, x, g, "{}"),
            ],
        ] {
            assert_eq!(calls_of(&pieces), ["f{}", "g{}"]);
        }
    }
}
