//! What every request for work needs: room, a time limit, a caught panic, a bounded result, and its outcome in the log.

use std::num::NonZeroU32;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use rmcp::model::{ErrorCode, ErrorData};
use serde::Serialize;
use serde_json::Value;

use super::{Gateway, Snapshot};
use crate::auth::Caller;
use crate::client;
use crate::limits::{Bucket, Held};
use crate::protocol::progress::ProgressSender;
use crate::settings::secs;
use crate::sources::mcp::{Member, uris};
use crate::telemetry::{Outcome, Record};

/// Our own error codes are the matching HTTP statuses, which lie outside JSON-RPC's reserved range.
const OVERLOADED: ErrorCode = ErrorCode(503);
const REVOKED: ErrorCode = ErrorCode(401);

/// Why a request gave no result of its own.
pub enum Failure {
    /// From a tool, the model is told, and can try something else.
    Tool(Outcome, String),
    Protocol(Outcome, Box<ErrorData>),
}

impl From<ErrorData> for Failure {
    fn from(error: ErrorData) -> Self {
        Self::Protocol(Outcome::Error, error.into())
    }
}

/// One request, under the settings that were in force when it came.
pub struct Guard<'a> {
    pub gateway: &'a Gateway,
    pub snapshot: &'a Snapshot,
    pub caller: &'a Caller,
    pub record: &'a Record,
}

impl Guard<'_> {
    /// Runs work of our own, or of an `upstream`, which has its own time limit.
    pub async fn run<T: Serialize>(
        &self,
        subject: &str,
        upstream: Option<&Member>,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let _slot = self
            .gateway
            .admit(self.snapshot)
            .map_err(|error| Failure::Protocol(Outcome::Overloaded, error.into()))?;
        let seconds = upstream.map_or(self.snapshot.settings.tools.timeout_secs, |member| {
            member.timeout_secs
        });
        let result = tokio::select! {
            biased;
            result = AssertUnwindSafe(work).catch_unwind() => result.map_err(|_| {
                Failure::Tool(Outcome::Panic, format!("{subject} failed with an internal error (request {})", self.record.id))
            })??,
            () = tokio::time::sleep(secs(seconds)) => {
                let section = upstream.map_or("tools".into(), |member| format!("upstreams.{}", member.server.name));
                return Err(Failure::Tool(Outcome::Timeout, format!("{subject} timed out after {seconds} seconds ({section}.timeout_secs)")));
            }
            () = self.caller.revoked.cancelled() => {
                return Err(Failure::Protocol(Outcome::Cancelled, ErrorData::new(REVOKED, "The key was revoked", None).into()));
            }
        };
        check_size(&result, self.snapshot)
            .map_err(|message| Failure::Tool(Outcome::ToolError, message))?;
        Ok(result)
    }

    /// Passes a request to an upstream, and its result back.
    pub async fn forward(
        &self,
        subject: &str,
        member: &Member,
        method: &str,
        params: Value,
        progress: Option<ProgressSender>,
    ) -> Result<Value, Failure> {
        let (server, _counted) = (&member.server, member.server.calls.token());
        let failed = |error| match error {
            client::Error::Rpc(error) => Failure::Protocol(Outcome::Error, error),
            client::Error::Lost(why) => {
                let message = format!(
                    "Upstream {} failed in mid-call: {why}. The call may have run, and was not sent again",
                    server.name
                );
                Failure::Tool(Outcome::UpstreamError, message)
            }
            error => Failure::Tool(
                Outcome::UpstreamError,
                format!("Upstream {} failed: {error}", server.name),
            ),
        };
        let work =
            Box::pin(server.request(method, params, progress)).map(|answer| answer.map_err(failed));
        let mut result = self.run(subject, Some(member), work).await?;
        uris::rewrite(member, &mut result);
        // These describe the upstream's own hop. What is filtered by caller must not be cached as public.
        if let Some(fields) = result.as_object_mut() {
            fields.retain(|key, _| !matches!(key.as_str(), "resultType" | "ttlMs" | "cacheScope"));
            if let Some(Value::Object(meta)) = fields.get_mut("_meta")
                && meta
                    .shift_remove("io.modelcontextprotocol/serverInfo")
                    .is_some()
                && meta.is_empty()
            {
                fields.shift_remove("_meta");
            }
        }
        Ok(result)
    }
}

impl Gateway {
    /// Spends from the caller's request limit. A refusal is the seconds to wait, and a sentence.
    pub async fn spend(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        cost: NonZeroU32,
    ) -> Result<(), (u64, String)> {
        let settings = &snapshot.settings.rate_limit;
        let per_minute = caller.grant.per_minute.unwrap_or(settings.per_minute);
        let Some(bucket) = Bucket::new("", per_minute, settings.burst) else {
            return Ok(());
        };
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
            let message = format!(
                "The server is busy with {limit} calls (server.max_in_flight). Try again shortly"
            );
            ErrorData::new(OVERLOADED, message, None)
        })
    }
}

fn check_size(result: &impl Serialize, snapshot: &Snapshot) -> Result<(), String> {
    struct Room(usize);
    impl std::io::Write for Room {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 = self
                .0
                .checked_sub(bytes.len())
                .ok_or(std::io::ErrorKind::FileTooLarge)?;
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let limit = snapshot.settings.server.max_result_bytes;
    serde_json::to_writer(Room(limit), result).map_err(|_| {
        format!("The result is larger than {limit} bytes (server.max_result_bytes). Ask for less")
    })
}
