//! What the gateway and a script's process say to each other.
//!
//! Each message is two lines of JSON: a head, and a body that is passed on as it stands.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::protocol::Json;

/// The head of the gateway's first message, whose body is the script's `args`.
#[derive(Deserialize, Serialize)]
pub struct Order {
    /// The readings of the code. The first that is valid JavaScript is run.
    pub readings: Vec<String>,
    pub lines: usize,
    pub limits: Limits,
    pub only_checks: bool,
}

/// The limits that the process keeps itself, so that they end the script at the line concerned.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Limits {
    pub cpu_secs: u32,
    pub memory_bytes: usize,
    pub max_calls: usize,
    pub max_parallel: usize,
}

/// What a call gives a script.
pub enum Reply {
    Value(Json),
    /// A string, which is parsed if it is JSON.
    Text(Json),
    Error(String),
}

/// The head of a reply.
#[derive(Deserialize, Serialize)]
pub struct ReplyHead {
    pub id: u32,
    pub form: String,
}

/// The head of a message from the process.
#[derive(Deserialize, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Head {
    Call { id: u32, tool: String },
    Log,
    Return { blocks: Vec<serde_json::Value> },
    Fail(Fault),
}

/// A message from the process.
pub enum Said {
    /// The arguments are not checked yet.
    Call {
        id: u32,
        tool: String,
        arguments: Bytes,
    },
    Log(String),
    /// The returned value as text, and the images and resources that it held.
    Return(String, Vec<Json>),
    Fail(Fault),
}

/// Why a script has failed.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Fault {
    pub limit: Option<Limit>,
    pub message: String,
    pub line: Option<usize>,
}

/// A limit that a script can reach.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Limit {
    Time,
    Memory,
    Stack,
    Calls,
    /// It waits for a promise that nothing can settle.
    Promise,
}

impl From<Limit> for Fault {
    fn from(limit: Limit) -> Self {
        Self {
            limit: Some(limit),
            ..Self::default()
        }
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self {
            message,
            ..Self::default()
        }
    }
}

/// Returns the bytes of a message.
pub fn message(head: &impl Serialize, body: &Json) -> Vec<Bytes> {
    body.framed(&format!("{}\n", Json::of(head)), "\n")
}

impl Reply {
    pub(super) fn into_message(self, id: u32) -> Vec<Bytes> {
        let (form, body) = match self {
            Self::Value(value) => ("value", value),
            Self::Text(text) => ("text", text),
            Self::Error(why) => ("error", why.as_str().into()),
        };
        let form = form.into();
        message(&ReplyHead { id, form }, &body)
    }
}

impl Said {
    pub(super) fn read(head: &[u8], body: Vec<u8>) -> Option<Self> {
        let text = |body: Vec<u8>| Some(Json::parse(body.into()).ok()?.text()?.into_owned());
        Some(match serde_json::from_slice(head).ok()? {
            Head::Call { id, tool } => Self::Call {
                id,
                tool,
                arguments: body.into(),
            },
            Head::Log => Self::Log(text(body)?),
            Head::Return { blocks } => {
                Self::Return(text(body)?, blocks.into_iter().map(Json::from).collect())
            }
            Head::Fail(fault) => Self::Fail(fault),
        })
    }
}
