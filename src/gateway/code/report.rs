//! Keeps what a script has logged and done, and words its result.

use std::collections::BTreeMap;

use serde_json::json;

use crate::protocol::shape::{text_block, tool_result};
use crate::protocol::{Json, Object};
use crate::scripts::{Fault, Limit};
use crate::settings::Code;
use crate::telemetry::Outcome;

const MAX_LOG_BYTES: usize = 64 << 10;
const MAX_MESSAGE_BYTES: usize = 64 << 10;
/// The blocks that a script may return beside its text.
const MEDIA: [&str; 4] = ["image", "audio", "resource", "resource_link"];

/// What is known of one script.
#[derive(Default)]
pub struct Report {
    log: String,
    /// The calls that may have changed something, by their numbers.
    writes: BTreeMap<u32, String>,
    /// The tools whose calls were cut off.
    unfinished: Vec<String>,
}

impl Report {
    pub fn log(&mut self, line: &str) {
        let room = (MAX_LOG_BYTES + 1).saturating_sub(self.log.len());
        if room > 0 {
            self.log += &line[..line.ceil_char_boundary(room)];
            self.log.push('\n');
        }
    }

    /// Notes how a call has ended that was sent to a tool which is not read-only.
    pub fn note_write(&mut self, id: u32, call: &str, outcome: Outcome) {
        let how = match outcome {
            Outcome::Ok => "ran",
            Outcome::ToolError | Outcome::Error => "ran, and gave an error",
            // A hook or the store can withhold the result of a call that has run.
            Outcome::Refused("hook" | "store_down") => "may have run",
            Outcome::Refused(_) => return,
            _ => "may have run",
        };
        self.writes.insert(id, format!("- {call} {how}"));
    }

    pub fn note_unfinished(&mut self, tool: &str) {
        if !self.unfinished.iter().any(|known| known == tool) {
            self.unfinished.push(tool.into());
        }
    }

    /// Returns the result of a script that has returned.
    pub fn success(self, text: &str, mut media: Vec<Json>) -> Json {
        let is_media = |fields: &Object| MEDIA.iter().any(|kind| fields.has_text("type", kind));
        media.retain(|block| block.object().is_some_and(|it| is_media(&it)));
        let texts = [text_block(text)].into_iter().chain(self.log_block());
        tool_result(texts.chain(media).collect(), None)
    }

    /// Returns the tool error of a script that has failed.
    pub fn failure(self, fault: &Fault, limits: &Code) -> Json {
        let line = fault.line.map(|line| format!(" at line {line}"));
        let cause = cause_of(fault, limits);
        let mut text = format!("The script failed{}: {cause}", line.unwrap_or_default());
        if matches!(fault.limit, Some(Limit::Time)) && !self.unfinished.is_empty() {
            text += &format!(". It was waiting for {}", self.unfinished.join(", "));
        }
        if self.writes.is_empty() {
            text += "\nIt has run no call that changes anything.";
        } else {
            text += "\nThese calls are not read-only, and were not undone. Do not repeat those that ran:";
            text.extend(self.writes.values().flat_map(|line| ["\n", line]));
        }
        let blocks = Vec::from_iter([text_block(&text)].into_iter().chain(self.log_block()));
        let result = Object::default().with("content", blocks);
        result.with("isError", json!(true)).into()
    }

    fn log_block(&self) -> Option<Json> {
        let log = self.log.strip_suffix('\n')?;
        Some(match log.len() > MAX_LOG_BYTES {
            true => text_block(&format!(
                "{log}\n[The log is cut at {MAX_LOG_BYTES} bytes.]"
            )),
            false => text_block(log),
        })
    }
}

fn cause_of(fault: &Fault, limits: &Code) -> String {
    let Some(limit) = fault.limit else {
        return fault.message[..fault.message.floor_char_boundary(MAX_MESSAGE_BYTES)].into();
    };
    let seconds = limits.timeout_secs;
    match limit {
        Limit::Time => format!("it timed out after {seconds} seconds (code.timeout_secs)"),
        Limit::Memory => format!(
            "it ran out of memory, of which it has {} bytes (code.memory_bytes)",
            limits.memory_bytes
        ),
        Limit::Stack => "its recursion is too deep for the stack's limit of 2 MiB".into(),
        Limit::Calls => format!(
            "it may make at most {} calls (code.max_calls)",
            limits.max_calls
        ),
        Limit::Promise => format!(
            "it waits for a promise that nothing can settle, and would only have timed out after \
             {seconds} seconds (code.timeout_secs)"
        ),
    }
}
