//! Holds a request to the rate limits, and finds it room to run.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use futures_util::future::Either;
use tokio::sync::SemaphorePermit;

use crate::auth::Caller;
use crate::control::Snapshot;
use crate::gateway::Gateway;
use crate::gateway::scope::RequestScope;
use crate::gateway::target::{List, Target};
use crate::limits::{Bucket, SlotGuard};
use crate::policy::NOT_READY;
use crate::protocol::{RpcError, code};
use crate::settings::ToolName;
use crate::sources::Failure;
use crate::telemetry::Outcome;

/// A limit of this many requests a minute slows a script down. A lower one fails its call.
const PACED_FROM: u32 = 600;

/// The limits that a request has paid already. One that starts over does not pay twice.
#[derive(Default)]
pub struct Spent {
    on_request: bool,
    on_tool: bool,
    pub(super) on_day: bool,
}

/// A caller has sent too many requests.
#[derive(Debug, thiserror::Error)]
#[error(
    "Rate limit exceeded: {per_minute} requests a minute ({setting}), at most {burst} at once \
     (rate_limit.burst). Try again in {wait_secs} seconds"
)]
pub struct RateExceeded {
    per_minute: u32,
    setting: &'static str,
    burst: NonZeroU32,
    pub wait_secs: u64,
}

/// Every one of the `server.max_in_flight` slots that the caller may have is taken.
#[derive(Debug, thiserror::Error)]
#[error("The server is busy with {0} calls (server.max_in_flight). Try again shortly")]
pub struct Busy(usize);

impl From<Busy> for Failure {
    fn from(busy: Busy) -> Self {
        let error = RpcError::new(code::OVERLOADED, busy.to_string());
        Self::Protocol(Outcome::Overloaded, error)
    }
}

/// Refuses a caller who has been revoked, and counts a request that no transport has counted.
pub async fn admit_caller(scope: &RequestScope<'_>, spent: &mut Spent) -> Result<(), Failure> {
    let caller = &scope.context.caller;
    if scope.snapshot.policy.awaits_the_store() {
        let error = RpcError::new(code::OVERLOADED, NOT_READY);
        return Err(Failure::Protocol(Outcome::Refused("not_ready"), error));
    }
    if caller.revoked.is_cancelled() {
        return Err(Failure::revoked());
    }
    if scope.context.is_nested && !spent.on_request {
        let spending = spend_on_nested(scope);
        let refusal = |why: RateExceeded| Failure::Message(Outcome::RateLimited, why.to_string());
        Box::pin(spending).await.map_err(refusal)?;
        spent.on_request = true;
    }
    Ok(())
}

/// A script is quicker than any limit, and to fail it halfway would help nobody. So its call waits
/// for a limit that has room again within a moment.
async fn spend_on_nested(scope: &RequestScope<'_>) -> Result<(), RateExceeded> {
    let caller = &scope.context.caller;
    loop {
        match spend_requests(scope.gateway, scope.snapshot, caller, NonZeroU32::MIN).await {
            Err(exceeded) if scope.inner_call.is_some() && exceeded.per_minute >= PACED_FROM => {
                tokio::time::sleep(Duration::from_secs(60) / exceeded.per_minute).await;
            }
            outcome => return outcome,
        }
    }
}

/// Spends `cost` from the caller's limit on requests.
pub async fn spend_requests(
    gateway: &Gateway,
    snapshot: &Snapshot,
    caller: &Caller,
    cost: NonZeroU32,
) -> Result<(), RateExceeded> {
    let settings = &snapshot.settings.rate_limit;
    let limits = &gateway.control.shared.limits;
    for (payer, grant) in caller.payers() {
        let (per_minute, setting) = match grant.per_minute() {
            Some(own) if *payer != *caller.name => (own, "the per_minute of the key's maker"),
            Some(own) if caller.login.is_some() => (own, "the grant's per_minute"),
            Some(own) => (own, "the key's per_minute"),
            None => (settings.per_minute, "rate_limit.per_minute"),
        };
        let Some(bucket) = Bucket::new("", per_minute, settings.burst) else {
            continue;
        };
        let checked = limits.check(payer, bucket, cost).await;
        checked.map_err(|exceeded| RateExceeded {
            per_minute,
            setting,
            burst: bucket.burst,
            wait_secs: exceeded.wait_secs(),
        })?;
    }
    Ok(())
}

/// Spends one call from the caller's limit for this tool, if it has one.
pub async fn spend_on_tool(
    target: &Target,
    scope: &RequestScope<'_>,
    spent: &mut Spent,
) -> Result<(), Failure> {
    let name = match target {
        Target::Tool(call) => call.entry().name(),
        Target::Own(own) => own.name().into(),
        Target::List(_) | Target::FirstOf(_) => return Ok(()),
    };
    let tool = name.public;
    let per_minute = limit_of(name, &scope.snapshot.settings.rate_limit.tools);
    let Some(bucket) = Bucket::new(tool, per_minute, per_minute).filter(|_| !spent.on_tool) else {
        return Ok(());
    };
    spent.on_tool = true;
    let limits = &scope.gateway.control.shared.limits;
    let caller = &scope.context.caller;
    let payer = caller
        .payers()
        .last()
        .map_or(&*caller.name, |(name, _)| name);
    let checking = limits.check(payer, bucket, NonZeroU32::MIN);
    checking.await.map_err(|exceeded| {
        let wait_secs = exceeded.wait_secs();
        let message = format!(
            "Rate limit exceeded: {tool} allows {per_minute} calls a minute (rate_limit.tools). \
             Try again in {wait_secs} seconds"
        );
        Failure::Message(Outcome::RateLimited, message)
    })
}

/// A limit under the tool's own name wins, and then that of the longest pattern. 0 is no limit.
fn limit_of(name: ToolName, limits: &BTreeMap<String, u32>) -> u32 {
    let by_name = limits.get(name.public).or_else(|| limits.get(name.former));
    let matching = limits.iter().filter(|(pattern, _)| name.is_called(pattern));
    let longest = matching.max_by_key(|(pattern, _)| pattern.len());
    by_name
        .or(longest.map(|(_, limit)| limit))
        .copied()
        .unwrap_or(0)
}

/// Takes the slot that a request holds until it has its answer.
pub async fn slot_for<'a>(
    target: &Target,
    scope: &RequestScope<'a>,
) -> Result<Option<Slot<'a>>, Busy> {
    match target {
        // These lists come from memory, and a client needs them most when the server is busy.
        Target::List(List::Tools | List::Prompts | List::Templates | List::Skills) => Ok(None),
        Target::List(List::LogLevel) => Ok(None),
        _ => own_or_lent_slot(scope).await.map(Some),
    }
}

/// A request's own slot, or that of the script which makes it.
pub type Slot<'a> = Either<SlotGuard, SemaphorePermit<'a>>;

/// Takes a slot. If none is free, a script's call waits for the script's own.
pub async fn own_or_lent_slot<'a>(scope: &RequestScope<'a>) -> Result<Slot<'a>, Busy> {
    let busy = match take_slot(scope.gateway, scope.snapshot, &scope.context.caller) {
        Ok(slot) => return Ok(Either::Left(slot)),
        Err(busy) => busy,
    };
    match scope.inner_call {
        Some(call) => Box::pin(call.script.slot.acquire())
            .await
            .map(Either::Right)
            .or(Err(busy)),
        None => Err(busy),
    }
}

/// Takes one of the `server.max_in_flight` slots.
pub fn take_slot(
    gateway: &Gateway,
    snapshot: &Snapshot,
    caller: &Caller,
) -> Result<SlotGuard, Busy> {
    let limit = snapshot.settings.server.max_in_flight;
    gateway
        .in_flight
        .take(&caller.name, limit)
        .ok_or(Busy(limit))
}
