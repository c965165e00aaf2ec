//! What we know of the client behind a request.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::{Downstream, Era, Request, RpcError, code, method};

/// A client, as far as its request and its session show it.
#[derive(Clone)]
pub struct ClientProfile {
    pub id: ClientId,
    pub era: Era,
    pub capabilities: Capabilities,
    pub logs: LogWish,
    /// `None` for a client that is known only for the length of one request.
    pub session: Option<SessionLink>,
}

impl ClientProfile {
    /// A client inside this process, such as the agent. It declares nothing.
    pub fn local(caller: CallerId) -> Self {
        Self {
            id: ClientId::new(caller),
            era: Era::Modern,
            capabilities: Capabilities::default(),
            logs: LogWish::None,
            session: None,
        }
    }
}

/// Tells callers apart for good. A key's name may be reissued, and its new holder must get none of
/// the old holder's sessions, tasks or results.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CallerId {
    pub name: Arc<str>,
    /// A key's hash, or an issuer and subject. An anonymous caller has none.
    pub identity: Option<Arc<str>>,
}

impl CallerId {
    /// The person who started this process.
    pub fn local() -> Self {
        Self {
            name: "local".into(),
            identity: None,
        }
    }

    /// What signed state is bound to, so that it opens only for this purpose and this caller.
    pub fn binding<'a>(&'a self, purpose: &'a str) -> [&'a str; 3] {
        let identity = self.identity.as_deref().unwrap_or_default();
        [purpose, &self.name, identity]
    }
}

/// Tells clients apart. Two requests with no session never count as one client.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClientId {
    /// A client chooses its session id, so that alone proves nothing.
    pub caller: CallerId,
    pub random: u128,
}

impl ClientId {
    /// A client of this caller's that has not been seen before.
    pub fn new(caller: CallerId) -> Self {
        Self {
            caller,
            random: rand::random(),
        }
    }
}

/// The way to a client outside any request of its own.
#[derive(Clone)]
pub struct SessionLink {
    pub downstream: Arc<dyn Downstream>,
    /// Fires when the client ends its session.
    pub ended: CancellationToken,
}

/// What a client has declared that it can do, with the parts that we do not know.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Capabilities(Arc<Map<String, Value>>);

impl Capabilities {
    /// The extension that 2026-07-28 has for tasks.
    pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

    /// What the agent declares to another server, so that a rule there can ask its user.
    pub fn of_the_agent() -> Self {
        Self::default().edited(|all| drop(all.insert("elicitation".into(), json!({}))))
    }

    /// Whether nothing is declared.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One capability's details, if it is declared.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|details| !details.is_null())
    }

    /// Whether this extension is declared.
    pub fn has_extension(&self, name: &str) -> bool {
        self.get("extensions")
            .is_some_and(|extensions| extensions.get(name).is_some())
    }

    /// The capabilities after a change.
    pub fn edited(&self, edit: impl FnOnce(&mut Map<String, Value>)) -> Self {
        let mut edited = self.clone();
        edit(Arc::make_mut(&mut edited.0));
        edited
    }

    /// The capabilities without one of them.
    pub fn without(&self, name: &str) -> Self {
        if self.0.contains_key(name) {
            self.edited(|all| drop(all.shift_remove(name)))
        } else {
            self.clone()
        }
    }

    /// A text that is the same for equal capabilities, in whichever order they were written.
    pub fn fingerprint(&self) -> String {
        let mut sorted = Value::Object((*self.0).clone());
        sorted.sort_all_objects();
        sorted.to_string()
    }

    /// Refuses a question that the client has not said that it can answer.
    pub fn check(&self, question: &Request) -> Result<(), RpcError> {
        let feature = question.method.split('/').next().unwrap_or_default();
        if !["sampling", "elicitation", "roots", "tasks"].contains(&feature) {
            return Ok(());
        }
        let can_answer = self.get(feature).is_some_and(|details| {
            if question.method != method::ELICIT {
                true
            } else if question.params.says("mode", "url") {
                details.get("url").is_some()
            } else {
                // A client that names no mode takes forms.
                details.get("form").is_some() || details.get("url").is_none()
            }
        });
        if can_answer {
            return Ok(());
        }
        let message = format!("The client has not declared this kind of {feature}");
        let required = json!({ "requiredCapabilities": { feature: {} } });
        Err(RpcError::new(code::METHOD_NOT_FOUND, message).with_data(required))
    }
}

/// The severities of a log message, from the lowest.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

/// Which log messages a client is sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogWish {
    None,
    /// The client has a session and has set no level, so each server decides.
    ServersChoice,
    From(LogLevel),
}

impl LogWish {
    /// Whether the client wants a message of this level.
    pub fn admits(self, level: Option<LogLevel>) -> bool {
        match self {
            Self::None => false,
            Self::ServersChoice => true,
            Self::From(lowest) => level.is_none_or(|level| level >= lowest),
        }
    }
}
