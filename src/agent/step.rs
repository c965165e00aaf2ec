//! What the agent reports while a turn runs.

use serde::Serialize;
use serde_json::Value;

/// What a turn is doing. `messages` is the conversation as it stands if the turn is stopped there.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Step<'a> {
    /// The next piece of what the model writes.
    Text {
        text: &'a str,
    },
    Call {
        id: &'a str,
        tool: &'a str,
        arguments: &'a str,
        /// Of the calls that begin together, only the first carries the conversation.
        messages: Option<&'a [Value]>,
    },
    Result {
        id: &'a str,
        tool: &'a str,
        text: &'a str,
        failed: bool,
        messages: &'a [Value],
    },
    Note {
        text: &'a str,
    },
}

/// Takes each step as it happens.
pub type Show<'a> = &'a (dyn Fn(Step) + Sync);
