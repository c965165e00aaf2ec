//! What every tool call needs: scope, limits, a time limit, a caught panic, and its outcome in the log.

use std::num::NonZeroU32;
use std::panic::AssertUnwindSafe;

use futures_util::{FutureExt, TryFutureExt};
use rmcp::model::{CallToolResult, ErrorCode, ErrorData, JsonObject};
use serde::Serialize;
use tokio::time::Instant;

use super::{Gateway, Snapshot};
use crate::caller::Caller;
use crate::limits::{Bucket, Held};
use crate::outbound::excerpt;
use crate::progress::ProgressSender;
use crate::settings::secs;
use crate::telemetry::{Outcome, Record};
use crate::tools::{Context, ToolError};

/// Our own error codes are the matching HTTP statuses, which lie outside JSON-RPC's reserved range.
const OVERLOADED: ErrorCode = ErrorCode(503);
const REVOKED: ErrorCode = ErrorCode(401);

#[derive(Default)]
pub struct Call {
    pub name: String,
    pub arguments: JsonObject,
    pub progress: Option<ProgressSender>,
}

/// Why a call gave no result of its own.
enum Failure {
    /// The model is told, and can try something else.
    Tool(Outcome, String),
    Protocol(Outcome, ErrorData),
}

impl Gateway {
    /// Dropping the future cancels the call.
    pub async fn call_tool(&self, caller: &Caller, record: &Record, call: Call) -> Result<CallToolResult, ErrorData> {
        record.set_outcome(Outcome::Cancelled);
        let (outcome, reply) = match self.run(caller, record, call).await {
            Ok(result) if result.is_error == Some(true) => (Outcome::ToolError, Ok(result)),
            Ok(result) => (Outcome::Ok, Ok(result)),
            Err(Failure::Tool(outcome, message)) => (outcome, Ok(ToolError(message).into_result())),
            Err(Failure::Protocol(outcome, error)) => (outcome, Err(error)),
        };
        record.set_outcome(outcome);
        reply
    }

    async fn run(&self, caller: &Caller, record: &Record, call: Call) -> Result<CallToolResult, Failure> {
        let snapshot = self.snapshot();
        let Snapshot { settings, .. } = &*snapshot;
        let name = call.name.as_str();
        // A tool outside the caller's scope looks the same as one that does not exist.
        let Some(tool) = self.registry.find(name).filter(|_| snapshot.offers(caller, name)) else {
            let error = ErrorData::invalid_params(format!("Unknown tool: {}", excerpt(name, 128)), None);
            return Err(Failure::Protocol(Outcome::UnknownTool, error));
        };
        self.check_rate(&snapshot, caller, name).await?;

        let deadline = Instant::now() + secs(settings.tools.timeout_secs);
        let context = Context { services: &self.registry.services, deadline, progress: call.progress };
        let work = tool.call(call.arguments, &context).map(Ok);
        self.supervise(&snapshot, caller, record, &format!("Tool {name}"), work).await
    }

    /// The same limits around a request that is not a tool call, where every failure is a JSON-RPC error.
    pub(super) async fn guard<T: Serialize>(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        record: &Record,
        work: impl Future<Output = Result<T, ErrorData>>,
    ) -> Result<T, ErrorData> {
        record.set_outcome(Outcome::Cancelled);
        let work = work.map_err(|error| Failure::Protocol(Outcome::Error, error));
        let (outcome, reply) = match self.supervise(snapshot, caller, record, "The request", work).await {
            Ok(result) => (Outcome::Ok, Ok(result)),
            Err(Failure::Tool(outcome, message)) => (outcome, Err(ErrorData::internal_error(message, None))),
            Err(Failure::Protocol(outcome, error)) => (outcome, Err(error)),
        };
        record.set_outcome(outcome);
        reply
    }

    async fn supervise<T: Serialize>(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        record: &Record,
        subject: &str,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let _slot = self.admit(snapshot).map_err(|error| Failure::Protocol(Outcome::Overloaded, error))?;
        let seconds = snapshot.settings.tools.timeout_secs;
        let result = tokio::select! {
            biased;
            result = AssertUnwindSafe(work).catch_unwind() => result.map_err(|_| {
                Failure::Tool(Outcome::Panic, format!("{subject} failed with an internal error (request {})", record.id))
            })??,
            () = tokio::time::sleep(secs(seconds)) => {
                let message = format!("{subject} timed out after {seconds} seconds (tools.timeout_secs)");
                return Err(Failure::Tool(Outcome::Timeout, message));
            }
            () = caller.revoked.cancelled() => {
                return Err(Failure::Protocol(Outcome::Cancelled, ErrorData::new(REVOKED, "The key was revoked", None)));
            }
        };
        check_size(&result, snapshot).map_err(|message| Failure::Tool(Outcome::ToolError, message))?;
        Ok(result)
    }

    /// Spends from the caller's request limit. A refusal is the seconds to wait, and a sentence.
    pub async fn spend(&self, snapshot: &Snapshot, caller: &Caller, cost: NonZeroU32) -> Result<(), (u64, String)> {
        let settings = &snapshot.settings.rate_limit;
        let per_minute = caller.grant.per_minute.unwrap_or(settings.per_minute);
        let Some(bucket) = Bucket::new("", per_minute, settings.burst) else { return Ok(()) };
        self.limits.check(&caller.name, bucket, cost).await.map_err(|exceeded| {
            let (wait, burst) = (exceeded.wait_secs(), bucket.burst);
            let setting =
                if caller.grant.per_minute.is_some() { "the key's per_minute" } else { "rate_limit.per_minute" };
            let message = format!(
                "Rate limit exceeded: {per_minute} requests a minute ({setting}), at most {burst} at once \
                 (rate_limit.burst). Try again in {wait} seconds"
            );
            (wait, message)
        })
    }

    pub fn admit(&self, snapshot: &Snapshot) -> Result<Held, ErrorData> {
        let limit = snapshot.settings.server.max_in_flight;
        self.in_flight.take(1, limit).ok_or_else(|| {
            let message = format!("The server is busy with {limit} calls (server.max_in_flight). Try again shortly");
            ErrorData::new(OVERLOADED, message, None)
        })
    }

    async fn check_rate(&self, snapshot: &Snapshot, caller: &Caller, tool: &str) -> Result<(), Failure> {
        let per_minute = snapshot.settings.rate_limit.tools.get(tool).copied().unwrap_or(0);
        let Some(bucket) = Bucket::new(tool, per_minute, per_minute) else { return Ok(()) };
        self.limits.check(&caller.name, bucket, NonZeroU32::MIN).await.map_err(|exceeded| {
            let wait = exceeded.wait_secs();
            let message = format!(
                "Rate limit exceeded: {tool} allows {per_minute} calls a minute (rate_limit.tools). Try again in {wait} seconds"
            );
            Failure::Tool(Outcome::RateLimited, message)
        })
    }
}

fn check_size(result: &impl Serialize, snapshot: &Snapshot) -> Result<(), String> {
    struct Room(usize);
    impl std::io::Write for Room {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 = self.0.checked_sub(bytes.len()).ok_or(std::io::ErrorKind::FileTooLarge)?;
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let limit = snapshot.settings.server.max_result_bytes;
    serde_json::to_writer(Room(limit), result)
        .map_err(|_| format!("The result is larger than {limit} bytes (server.max_result_bytes). Ask for less"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
        let gateway = Gateway::with_registry(settings, registry);
        let record = Record::new("test", None);
        let call = async |fail: bool| {
            let arguments = serde_json::from_value(json!({ "fail": fail })).unwrap();
            let call = Call { name: "faulty".into(), arguments, ..Call::default() };
            json!(gateway.call_tool(&Caller::local(), &record, call).await.unwrap())
        };
        let failed = call(true).await;
        assert_eq!((&failed["isError"], record.outcome()), (&json!(true), Outcome::Panic));
        let expected = format!("Tool faulty failed with an internal error (request {})", record.id);
        assert_eq!(failed["content"][0]["text"], expected);
        assert_eq!(call(false).await["content"][0]["text"], "fine");
    }
}
