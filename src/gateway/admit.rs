//! The fourth step: whether there is room for the request, and the limits that it then runs under.

use std::num::NonZeroU32;

use super::journey::{Journey, List, Target};
use super::{Gateway, Snapshot};
use crate::auth::Caller;
use crate::limits::{Bucket, Held};
use crate::protocol::{Json, Request, RpcError, code};
use crate::settings::ToolName;
use crate::sources::Failure;
use crate::telemetry::Outcome;

/// A caller has sent too many requests.
pub struct RateExceeded {
    pub wait_secs: u64,
    pub message: String,
}

impl Gateway {
    /// The slot that it returns is held until the request has its answer.
    pub(super) async fn admit(
        &self,
        target: &Target,
        journey: &Journey<'_>,
    ) -> Result<Option<Held>, Failure> {
        // These lists come from memory, and a client needs them most when the server is busy.
        if matches!(
            target,
            Target::List(List::Tools | List::Prompts | List::Templates | List::LogLevel)
        ) {
            return Ok(None);
        }
        let tool = match target {
            Target::Tool(call) => Some(call.entry().name()),
            Target::Own(own) => Some(own.name().into()),
            Target::List(_) | Target::FirstOf(_) => None,
        };
        if let Some(tool) = tool {
            self.spend_on_tool(journey.snapshot, &journey.context.caller, tool)
                .await?;
        }
        let slot = self.take_slot(journey.snapshot, &journey.context.caller);
        slot.map(Some)
            .map_err(|busy| Failure::Protocol(Outcome::Overloaded, busy))
    }

    /// Takes one of the `server.max_in_flight` slots.
    pub fn take_slot(&self, snapshot: &Snapshot, caller: &Caller) -> Result<Held, RpcError> {
        let limit = snapshot.settings.server.max_in_flight;
        self.in_flight.take(&caller.name, limit).ok_or_else(|| {
            let message = format!(
                "The server is busy with {limit} calls (server.max_in_flight). Try again shortly"
            );
            RpcError::new(code::OVERLOADED, message)
        })
    }

    /// Spends from the caller's limit on requests.
    pub async fn spend(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        cost: NonZeroU32,
    ) -> Result<(), RateExceeded> {
        let settings = &snapshot.settings.rate_limit;
        let per_minute = caller.grant.per_minute.unwrap_or(settings.per_minute);
        let Some(bucket) = Bucket::new("", per_minute, settings.burst) else {
            return Ok(());
        };
        self.limits.check(&caller.name, bucket, cost).await.map_err(|exceeded| {
            let wait_secs = exceeded.wait_secs();
            let burst = bucket.burst;
            let setting = match caller.grant.per_minute {
                Some(_) => "the key's per_minute",
                None => "rate_limit.per_minute",
            };
            let message = format!(
                "Rate limit exceeded: {per_minute} requests a minute ({setting}), at most {burst} \
                 at once (rate_limit.burst). Try again in {wait_secs} seconds"
            );
            RateExceeded { wait_secs, message }
        })
    }

    async fn spend_on_tool(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        name: ToolName<'_>,
    ) -> Result<(), Failure> {
        let tool = name.public;
        let limits = &snapshot.settings.rate_limit.tools;
        let by_longest_pattern = || {
            let matching = limits.iter().filter(|(pattern, _)| name.is_called(pattern));
            matching
                .max_by_key(|(pattern, _)| pattern.len())
                .map(|(_, limit)| limit)
        };
        let per_minute = limits
            .get(tool)
            .or_else(|| limits.get(name.former))
            .or_else(by_longest_pattern)
            .copied()
            .unwrap_or(0);
        let Some(bucket) = Bucket::new(tool, per_minute, per_minute) else {
            return Ok(());
        };
        self.limits
            .check(&caller.name, bucket, NonZeroU32::MIN)
            .await
            .map_err(|exceeded| {
                let wait_secs = exceeded.wait_secs();
                let message = format!(
                    "Rate limit exceeded: {tool} allows {per_minute} calls a minute \
                 (rate_limit.tools). Try again in {wait_secs} seconds"
                );
                Failure::Told(Outcome::RateLimited, message)
            })
    }
}

/// Refuses a result past `server.max_result_bytes`.
pub fn check_size(result: Json, request: &Request, snapshot: &Snapshot) -> Result<Json, Failure> {
    let limit = snapshot.settings.server.max_result_bytes;
    // A client cannot ask for less of a list.
    if result.size() <= limit || List::of(&request.method).is_some() {
        return Ok(result);
    }
    Err(Failure::too_large(limit))
}
