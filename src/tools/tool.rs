//! Defines the `Tool` trait, and the types that a tool takes and returns.

use std::fmt::Display;
use std::sync::Arc;

use rmcp::model::JsonObject;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;
use validator::Validate;

use crate::files::Roots;
use crate::limits::Holder;
use crate::protocol::{Downstream, Json, Object, Request, method};
use crate::settings::Settings;
use crate::web::Web;
use crate::web::site::SearchContext;

/// A built-in tool.
pub trait Tool: Send + Sync + 'static {
    const NAME: &str;
    const TITLE: &str;
    /// Tells a model when to use the tool.
    const DESCRIPTION: &str;
    const REACH: Reach;

    /// The arguments. Doc comments and `validate` bounds show in the published schema.
    type Input: DeserializeOwned + JsonSchema + Validate + Send;

    /// Runs the tool. The future is dropped when the call is cancelled or its time is up.
    fn call(
        &self,
        input: Self::Input,
        context: &Context<'_>,
    ) -> impl Future<Output = Result<Output, ToolError>> + Send;

    /// Returns the input schema. Override it if the schema depends on the settings.
    fn input_schema(_: &Settings) -> JsonObject {
        super::schema::of::<Self::Input>()
    }

    /// Returns the output schema. A tool that has one must answer with structured content.
    fn output_schema() -> Option<JsonObject> {
        None
    }
}

/// What a tool touches, which becomes its annotations. No built-in tool changes anything.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Only this process and its files.
    Local,
    /// Sites and services outside.
    Web,
    /// An outside model, where each call may cost money and answer differently.
    Model,
}

/// What tools share for the life of the process.
pub struct Services {
    pub settings: Arc<Settings>,
    pub web: Arc<Web>,
    pub roots: Roots,
}

impl Services {
    /// Builds the services for these settings.
    pub fn new(settings: Arc<Settings>, web: Arc<Web>) -> Self {
        Self {
            roots: Roots::new(&settings.files.roots),
            settings,
            web,
        }
    }
}

/// What a tool is given for one call.
pub struct Context<'a> {
    pub services: &'a Services,
    /// Whose share of the CPU and the memory the call uses.
    pub caller: &'a Holder,
    /// When the call will be cut off.
    pub deadline: tokio::time::Instant,
    /// The client, if it has asked for progress.
    pub progress: Option<&'a dyn Downstream>,
}

impl Context<'_> {
    /// Tells a client that asked for it how far the call has come. `done` must grow from one report
    /// to the next.
    pub fn report(&self, done: usize, total: usize, message: impl ToString) {
        if let Some(client) = self.progress {
            let report = Object::default()
                .with("progress", Json::of(&done))
                .with("total", Json::of(&total))
                .with("message", &*message.to_string());
            client.notify(Request::new(method::PROGRESS, report));
        }
    }

    /// Returns what a search of a site needs from this call.
    pub fn search_context<'a>(
        &'a self,
        report: &'a (dyn Fn(usize, usize, &Url) + Sync),
    ) -> SearchContext<'a> {
        SearchContext {
            web: &self.services.web,
            embeddings: &self.services.settings.embeddings,
            caller: self.caller,
            deadline: self.deadline,
            report,
        }
    }
}

/// A tool's answer. The text holds all of it, since some clients read nothing else.
#[derive(Debug)]
pub struct Output {
    pub text: String,
    pub structured: Option<Value>,
}

impl Output {
    /// Makes an answer that is only text.
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            structured: None,
        }
    }

    /// Makes an answer that has the same JSON as text and as structured content.
    pub fn json(answer: &impl Serialize) -> Result<Self, ToolError> {
        let value = serde_json::to_value(answer)?;
        Ok(Self {
            text: value.to_string(),
            structured: Some(value),
        })
    }
}

/// An argument is missing, unknown or invalid. The message is a sentence for the caller.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct ArgumentError(pub String);

impl ArgumentError {
    /// An error with this whole message.
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }

    /// The named argument has a value that cannot be used.
    pub fn invalid(name: &str, why: impl Display) -> Self {
        Self(format!("Invalid argument `{name}`: {why}"))
    }

    /// The named argument is not what is `expected`.
    pub fn unexpected(name: &str, expected: &str) -> Self {
        Self::invalid(name, format_args!("expected {expected}"))
    }

    /// The named argument is required, and was left out.
    pub fn missing(name: &str) -> Self {
        Self(format!("Missing argument `{name}`"))
    }

    /// The same error, followed by advice.
    pub fn with_advice(self, advice: impl Display) -> Self {
        Self(format!("{self}: {advice}"))
    }
}

/// A tool's failure, as a sentence that a model can act on. Any error converts to it with `?`.
#[derive(Debug, PartialEq)]
pub struct ToolError(pub String);

impl<E: std::fmt::Display> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}
