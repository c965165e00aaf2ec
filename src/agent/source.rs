//! Lists and calls the tools of another server, or of this gateway on behalf of a caller.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::HeaderMap;
use rmcp::model::JsonObject;
use serde_json::{Value, json};

use super::AgentError;
use crate::auth::Caller;
use crate::client::{self, Cause, Client, within};
use crate::gateway::{Gateway, dispatch};
use crate::limits::Deadline;
use crate::protocol::shape::RESULT_TYPE;
use crate::protocol::{Capabilities, Downstream, Era, Json, Object, Request, Silent, meta, method};
use crate::sources::RequestContext;
use crate::telemetry::Record;

/// The audit names this client when the operator has called with `--as`.
pub const ACTING_AS_A_KEY: &str = "toolgate --as";
/// The questions of one call may take this long together.
const LONGEST_QUESTIONS: Duration = Duration::from_secs(1800);

/// The tools of a command or of the agent.
pub enum ToolSource {
    Server {
        client: Client,
        /// The time limit for each answer.
        timeout: Duration,
    },
    Gateway {
        gateway: Arc<Gateway>,
        caller: Caller,
        /// Within an HTTP request, each call counts against the caller's request limit, as if it
        /// had been sent alone.
        request: Option<Arc<Record>>,
    },
}

/// Who receives a call's progress or questions while it runs.
pub enum Listener {
    None,
    Progress(Arc<dyn Downstream>),
    Questions(Arc<dyn Downstream>),
}

/// The time that the user takes over a question does not count against `timeout`.
async fn call_server(
    client: &Client,
    mut call: Request,
    listener: Listener,
    timeout: Duration,
) -> Result<Value, AgentError> {
    let mut longest = timeout;
    if let Listener::Questions(_) = listener {
        longest += LONGEST_QUESTIONS;
        if client.era() == Era::Modern {
            let capabilities = Capabilities::of_the_agent().to_json();
            call.params
                .set_within(meta::KEY, meta::CAPABILITIES, capabilities);
        }
    }
    let cause = Cause {
        deadline: Deadline::new(timeout, longest),
        ..Cause::local(listener.into_downstream(), timeout)
    };
    let headers = HeaderMap::new();
    let result = tokio::select! {
        result = client.call(call, &cause, &headers) => result,
        _ = cause.deadline.expired() => Err(client::Error::Timeout(timeout)),
    };
    Ok(result?.to_value())
}

impl Listener {
    fn into_downstream(self) -> Arc<dyn Downstream> {
        match self {
            Self::None => Arc::new(Silent),
            Self::Progress(downstream) | Self::Questions(downstream) => downstream,
        }
    }
}

impl ToolSource {
    /// Returns the tools' definitions.
    pub async fn tools(&self) -> Result<Vec<Value>, AgentError> {
        let tools = match self {
            Self::Server { client, timeout } => {
                let listed = within(*timeout, client.list_tools()).await?;
                if let Some(problem) = listed.problem {
                    tracing::warn!("the server's list is not whole: {problem}");
                }
                listed.items
            }
            Self::Gateway {
                gateway, caller, ..
            } => {
                // The list is not counted as a request, since the one that started the agent was.
                let memory = gateway.result_memory();
                let context = RequestContext::local(caller.clone(), Arc::new(Silent), memory);
                let request = Request::bare(method::LIST_TOOLS);
                let result = dispatch(gateway, request, &context, &Record::unlogged()).await?;
                let tools = result.into_object().unwrap_or_default().remove("tools");
                tools.and_then(Json::into_array).unwrap_or_default()
            }
        };
        Ok(tools.iter().map(Json::to_value).collect())
    }

    /// Calls a tool. A tool's own error is an `Ok` with `isError`.
    pub async fn call(
        &self,
        name: &str,
        arguments: JsonObject,
        listener: Listener,
    ) -> Result<Value, AgentError> {
        let mut params = Object::default()
            .with("name", name)
            .with("arguments", Json::of(&arguments));
        if let Listener::Progress(_) = listener {
            params.set_within(meta::KEY, meta::PROGRESS_TOKEN, json!(1));
        }
        let call = Request::new(method::CALL_TOOL, params);
        match self {
            Self::Server { client, timeout } => call_server(client, call, listener, *timeout).await,
            Self::Gateway {
                gateway,
                caller,
                request,
            } => {
                let record = match request {
                    Some(request) => Record::part(request),
                    None => Record::new("command", None),
                };
                record.set_method(method::CALL_TOOL, Some(name));
                if request.is_none() && !caller.is_local() {
                    record.set_client_name(ACTING_AS_A_KEY.into());
                }
                record.start_span(&call);
                let downstream = listener.into_downstream();
                let context = RequestContext {
                    is_nested: request.is_some(),
                    ..RequestContext::local(caller.clone(), downstream, gateway.result_memory())
                };
                let mut result = dispatch(gateway, call, &context, &record).await?;
                if let Some(fields) = result.object_mut() {
                    fields.remove(RESULT_TYPE);
                }
                Ok(result.to_value())
            }
        }
    }

    /// Ends every child process. That includes a gateway's, so the gateway must not be shared.
    pub async fn close(&self) {
        match self {
            Self::Server { client, .. } => client.close().await,
            Self::Gateway { gateway, .. } => gateway.control.shared.upstreams.shut_down().await,
        }
    }
}

/// Renders a tool's result as plain text.
pub fn result_text(result: &Value) -> String {
    let blocks: Vec<String> = result["content"]
        .as_array()
        .into_iter()
        .flatten()
        .map(block_text)
        .collect();
    match result.get("structuredContent") {
        _ if !blocks.is_empty() => blocks.join("\n"),
        Some(structured) => structured.to_string(),
        // A result of an unknown shape is shown whole.
        None if result.get("content").is_none() => result.to_string(),
        None => String::new(),
    }
}

fn block_text(block: &Value) -> String {
    let field = |name: &str| block[name].as_str().or(block["resource"][name].as_str());
    let about: Vec<&str> = ["type", "mimeType", "uri"]
        .into_iter()
        .filter_map(field)
        .collect();
    field("text").map_or_else(|| format!("[{}]", about.join(" ")), str::to_owned)
}
