//! Where tools come from: another server, or this gateway on behalf of a caller.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::JsonObject;
use serde_json::{Value, json};

use crate::auth::Caller;
use crate::client::{self, Client};
use crate::gateway::{Call, Gateway};
use crate::protocol::progress::ProgressSender;
use crate::telemetry::{Outcome, Record};

pub enum ToolSource {
    Server {
        client: Client,
        patience: Duration,
    },
    /// Within an HTTP `request`, each call counts against the caller's request limit, as if it had been sent alone.
    Gateway {
        gateway: Arc<Gateway>,
        caller: Caller,
        request: Option<Arc<Record>>,
    },
}

async fn within<T>(
    patience: Duration,
    work: impl Future<Output = Result<T, client::Error>>,
) -> Result<T, String> {
    tokio::time::timeout(patience, work)
        .await
        .unwrap_or(Err(client::Error::Timeout(patience)))
        .map_err(|error| match error {
            client::Error::Rpc(_) => error.to_string(),
            _ => format!("The server failed: {error}"),
        })
}

impl ToolSource {
    pub async fn tools(&self) -> Result<Vec<Value>, String> {
        match self {
            Self::Server { client, patience } => {
                within(*patience, async {
                    match client.list("tools/list", "tools").await {
                        Err(client::Error::Rpc(_)) if client.capabilities["tools"].is_null() => {
                            Ok(Vec::new())
                        }
                        listed => listed,
                    }
                })
                .await
            }
            Self::Gateway {
                gateway, caller, ..
            } => Ok(gateway
                .list_tools(caller)
                .await
                .iter()
                .map(|tool| json!(tool))
                .collect()),
        }
    }

    /// A tool's own error is an `Ok` with `isError`.
    pub async fn call(
        &self,
        name: &str,
        arguments: JsonObject,
        progress: Option<ProgressSender>,
    ) -> Result<Value, String> {
        let (gateway, caller, request) = match self {
            Self::Server { client, patience } => {
                return within(
                    *patience,
                    client.request(
                        "tools/call",
                        json!({ "name": name, "arguments": arguments }),
                        progress,
                    ),
                )
                .await;
            }
            Self::Gateway {
                gateway,
                caller,
                request,
            } => (gateway, caller, request),
        };
        let record = request
            .as_ref()
            .map_or_else(|| Record::new("command", None), Record::part);
        record.set_method("tools/call", Some(name));
        if request.is_some()
            && let Err((_, message)) = gateway
                .spend(&gateway.snapshot(), caller, NonZeroU32::MIN)
                .await
        {
            record.set_outcome(Outcome::RateLimited);
            return Err(message);
        }
        let result = gateway
            .call_tool(
                caller,
                &record,
                Call {
                    name: name.into(),
                    arguments,
                    progress,
                    ..Call::default()
                },
            )
            .await;
        let mut result = json!(result.map_err(|error| error.message)?);
        result
            .as_object_mut()
            .map(|fields| fields.shift_remove("resultType"));
        Ok(result)
    }

    /// Ends every child, the gateway's too, so it is only for a source that has its gateway to itself.
    pub async fn close(&self) {
        match self {
            Self::Server { client, .. } => client.close().await,
            Self::Gateway { gateway, .. } => gateway.upstreams.shut_down().await,
        }
    }
}

/// A result as text, for a reader who takes nothing else.
pub fn result_text(result: &Value) -> String {
    let block = |block: &Value| {
        let field = |name: &str| block[name].as_str().or(block["resource"][name].as_str());
        let about = [field("type"), field("mimeType"), field("uri")]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>();
        field("text").map_or_else(|| format!("[{}]", about.join(" ")), str::to_owned)
    };
    let blocks: Vec<String> = result["content"]
        .as_array()
        .into_iter()
        .flatten()
        .map(block)
        .collect();
    match result.get("structuredContent") {
        Some(structured) if blocks.is_empty() => structured.to_string(),
        _ => blocks.join("\n"),
    }
}
