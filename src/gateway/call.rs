//! Finds a tool in the caller's scope, and calls it.

use std::num::NonZeroU32;

use futures_util::FutureExt;
use rmcp::model::{CallToolResult, ErrorData, JsonObject};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::guard::{Failure, Guard};
use super::{Gateway, Snapshot};
use crate::auth::Caller;
use crate::limits::Bucket;
use crate::outbound::excerpt;
use crate::protocol::progress::ProgressSender;
use crate::settings::{matches, scrub, scrub_json, secs};
use crate::sources::mcp::{self as upstream, Catalog};
use crate::telemetry::{Outcome, Record};
use crate::tools::{Context, ToolError};

/// A request for a tool or a prompt, or for a resource, whose `name` is its URI.
#[derive(Default)]
pub struct Call {
    pub name: String,
    pub arguments: JsonObject,
    /// What the client put in `_meta` for the server that does the work.
    pub meta: JsonObject,
    pub progress: Option<ProgressSender>,
}

/// An upstream's parameters.
pub(super) fn params(
    key: &str,
    original: &str,
    arguments: Option<JsonObject>,
    meta: JsonObject,
) -> Value {
    let meta = (!meta.is_empty()).then(|| ("_meta", meta.into()));
    [(key, json!(original))]
        .into_iter()
        .chain(arguments.map(|given| ("arguments", given.into())))
        .chain(meta)
        .collect()
}

/// A tool's error may repeat a credential that it was given.
fn scrubbed(result: CallToolResult) -> CallToolResult {
    let mut json = json!(result);
    scrub_json(&mut json);
    serde_json::from_value(json).unwrap_or_else(|error| ToolError::from(error).into_result())
}

impl Gateway {
    /// Dropping the future cancels the call.
    pub async fn call_tool(
        &self,
        caller: &Caller,
        record: &Record,
        call: Call,
    ) -> Result<CallToolResult, ErrorData> {
        record.set_outcome(Outcome::Cancelled);
        let (outcome, reply) = match self.run(caller, record, call).await {
            Ok(result) if result.is_error == Some(true) => {
                (Outcome::ToolError, Ok(scrubbed(result)))
            }
            Ok(result) => (Outcome::Ok, Ok(result)),
            Err(Failure::Tool(outcome, message)) => {
                (outcome, Ok(ToolError(scrub(&message).into()).into_result()))
            }
            Err(Failure::Protocol(outcome, error)) => (outcome, Err(*error)),
        };
        record.set_outcome(outcome);
        reply
    }

    async fn run(
        &self,
        caller: &Caller,
        record: &Record,
        call: Call,
    ) -> Result<CallToolResult, Failure> {
        let (snapshot, name) = (&*self.snapshot(), call.name.as_str());
        let (guard, subject) = (
            Guard {
                gateway: self,
                snapshot,
                caller,
                record,
            },
            ["Tool ", name].concat(),
        );
        let unknown = || {
            let error =
                ErrorData::invalid_params(format!("Unknown tool: {}", excerpt(name, 128)), None);
            Failure::Protocol(Outcome::UnknownTool, error.into())
        };
        // A tool outside the caller's scope looks the same as one that does not exist.
        if !caller.grant.allows_tool(name.into()) {
            return Err(unknown());
        }
        if let Some(tool) = snapshot
            .registry
            .find(name)
            .filter(|_| snapshot.is_enabled(name))
        {
            record.set_tool_is_listed();
            self.check_rate(snapshot, caller, name).await?;
            let deadline = Instant::now() + secs(snapshot.settings.tools.timeout_secs);
            let context = Context {
                services: &snapshot.registry.services,
                deadline,
                progress: call.progress,
            };
            return guard
                .run(&subject, None, tool.call(call.arguments, &context).map(Ok))
                .await;
        }

        let find = |catalog: &Catalog| {
            let listed = catalog.tools.iter().find(|listed| listed.key == name)?;
            caller
                .grant
                .allows_tool(listed.name())
                .then(|| listed.route.clone())
        };
        let route = match find(&self.upstreams.catalog()) {
            Some(route) => route,
            None => find(&*Box::pin(self.upstreams.settled()).await).ok_or_else(unknown)?,
        };
        record.set_tool_is_listed();
        let _counted = route.member.server.calls.token();
        self.check_rate(snapshot, caller, name).await?;
        let params = params("name", &route.original, Some(call.arguments), call.meta);
        let result =
            Box::pin(guard.forward(&subject, &route.member, "tools/call", params, call.progress))
                .await?;
        let invalid = || {
            format!(
                "Upstream {} failed: its result is not valid MCP",
                route.member.server.name
            )
        };
        upstream::tool_result(result)
            .ok_or_else(|| Failure::Tool(Outcome::UpstreamError, invalid()))
    }

    async fn check_rate(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        tool: &str,
    ) -> Result<(), Failure> {
        let limits = &snapshot.settings.rate_limit.tools;
        let by_pattern = || {
            limits
                .iter()
                .filter(|(pattern, _)| matches(pattern, tool))
                .max_by_key(|(pattern, _)| pattern.len())
                .map(|(_, limit)| limit)
        };
        let per_minute = limits.get(tool).or_else(by_pattern).copied().unwrap_or(0);
        let Some(bucket) = Bucket::new(tool, per_minute, per_minute) else {
            return Ok(());
        };
        self.limits.check(&caller.name, bucket, NonZeroU32::MIN).await.map_err(|exceeded| {
            let wait = exceeded.wait_secs();
            let message = format!(
                "Rate limit exceeded: {tool} allows {per_minute} calls a minute (rate_limit.tools). Try again in {wait} seconds"
            );
            Failure::Tool(Outcome::RateLimited, message)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;
    use crate::tools::{Output, Reach, Registry, Services, Tool};

    struct Faulty;

    #[derive(serde::Deserialize, schemars::JsonSchema, validator::Validate)]
    struct Input {
        fail: bool,
    }

    impl Tool for Faulty {
        const NAME: &str = "faulty";
        const TITLE: &str = "Faulty";
        const DESCRIPTION: &str = "Panics when asked to.";
        const REACH: Reach = Reach::Local;
        type Input = Input;

        async fn call(&self, input: Input, _: &Context<'_>) -> Result<Output, ToolError> {
            tokio::task::yield_now().await;
            assert!(!input.fail, "private detail");
            Ok(Output::text("fine"))
        }
    }

    #[tokio::test]
    async fn a_panic_is_a_tool_error_and_frees_its_slot() {
        let mut settings = Settings::default();
        settings.server.max_in_flight = 1;
        let registry = Registry::new(Services::new(&settings)).with(Faulty);
        let gateway = Gateway::with_snapshot(Snapshot {
            settings,
            keys: Default::default(),
            registry,
        });
        let record = Record::new("test", None);
        let call = async |fail: bool| {
            let arguments = serde_json::from_value(json!({ "fail": fail })).unwrap();
            let call = Call {
                name: "faulty".into(),
                arguments,
                ..Call::default()
            };
            json!(
                gateway
                    .call_tool(&Caller::local(), &record, call)
                    .await
                    .unwrap()
            )
        };
        let failed = call(true).await;
        assert_eq!(
            (&failed["isError"], record.outcome()),
            (&json!(true), Outcome::Panic)
        );
        let expected = format!(
            "Tool faulty failed with an internal error (request {})",
            record.id
        );
        assert_eq!(failed["content"][0]["text"], expected);
        assert_eq!(call(false).await["content"][0]["text"], "fine");
    }
}
