//! Holds a call until a second person has agreed to it.
//!
//! The approval is spent by the call's own future, just before the call is sent. So nothing runs
//! once its caller has gone, and of many copies only one does.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::record::AuditEntry;
use crate::approvals::{self, Asking, QueueError, Request as Approval};
use crate::gateway::exit::Exit;
use crate::gateway::scope::RequestScope;
use crate::policy::Allowed;
use crate::protocol::{Json, Object, Request, method};
use crate::settings::secs;
use crate::sources::Failure;
use crate::store::{ApprovalState, Store, StoreError};
use crate::telemetry::Outcome;

const POLL: Duration = Duration::from_millis(500);
const POLLS_BETWEEN_REPORTS: u32 = 6;
/// Each waiting call asks the store. A call past this many is told at once to come back.
const MAX_WAITING: usize = 256;

/// What a call knows of its request for approval, while it is decided again and again.
pub struct Waiting {
    digest: String,
    request: Approval,
    until: Instant,
    polls: u32,
    is_spent: bool,
}

/// Succeeds if the call needs no approval, or has one that is yet to be spent. After a wait in which
/// anything has changed, it has the call decided again.
pub async fn obtain(
    tool: &str,
    allowed: &Allowed<'_>,
    waiting: &mut Option<Box<Waiting>>,
    scope: &RequestScope<'_>,
    exit: &Exit,
    audit: &mut AuditEntry<'_>,
) -> Result<(), Failure> {
    let rules = allowed.rules.iter().copied();
    let rules = Vec::from_iter(rules.filter(|rule| rule.approvers.is_some()));
    let arguments = Json::from(allowed.arguments.clone()).canonical();
    let unclear = "an approver must see the exact arguments, and these have a member twice";
    let asking = Asking {
        caller: &scope.context.caller,
        tool,
        arguments: arguments.ok_or_else(|| refusal(unclear))?,
        because: allowed.because.clone(),
        rules,
    };
    let store = scope.gateway.control.store();
    let digest = asking.digest(&store).await.map_err(store_failure)?;
    let known = waiting.take().filter(|known| known.digest == digest);
    let waiting = waiting.insert(match known {
        Some(known) => known,
        None => {
            begin(
                &asking,
                digest,
                scope,
                &exit.under_rules(&allowed.rules),
                &store,
            )
            .await?
        }
    });
    let request = &mut waiting.request;
    audit.set_approval(&request.id, Vec::new());
    let details = asking.details(Some(&request.content), scope.snapshot);
    let is_outdated = std::mem::replace(&mut request.content, details) != request.content;
    let unmet = request.content.unmet_rules(scope.snapshot);
    match (request.state, unmet.first()) {
        (ApprovalState::Rejected, _) => {
            asking
                .rules
                .first()
                .inspect(|rule| audit.set_refusing_rule(rule));
            Err(rejection(request, &store).await)
        }
        (ApprovalState::Used, _) => Err(used_by_a_copy()),
        (ApprovalState::Open, None) => {
            audit.set_approval(&request.id, request.content.decider_ids());
            Ok(())
        }
        (ApprovalState::Open, Some(_)) if waiting.is_spent => Err(refusal(
            "the rules changed just as this call was approved, and it was not sent. Make it again",
        )),
        (ApprovalState::Open, Some(rule)) => {
            if is_outdated {
                // The inbox must show it to the approvers of today's rules. If another change is
                // first, this is tried again when that is seen.
                let _ = store.change_approval(request, None).await;
            }
            wait_for_a_change(waiting, scope, &store).await?;
            let request = &waiting.request;
            let because = allowed.because.iter().map(|why| format!(", since {why}"));
            let message = format!(
                "Waiting for approval: another person must agree to this call ({}, request {}){}. \
                 It has not run. Tell the user, and later make the same call again, with exactly \
                 the same arguments",
                rule.key,
                request.id,
                String::from_iter(because),
            );
            Err(Failure::Message(
                Outcome::Refused("awaiting_approval"),
                message,
            ))
        }
    }
}

async fn begin(
    asking: &Asking<'_>,
    digest: String,
    scope: &RequestScope<'_>,
    exit: &Exit,
    store: &Store,
) -> Result<Box<Waiting>, Failure> {
    let shown = || {
        let mut shown = asking.arguments.clone().into_object().unwrap_or_default();
        exit.params(&mut shown);
        Json::from(shown).to_string()
    };
    let taken_up = approvals::take_up(asking, &digest, shown, scope.snapshot, store).await;
    let request = taken_up.map_err(|error| match error {
        QueueError::Store(error) => store_failure(error),
        other => refusal(&other.to_string()),
    })?;
    // A script would hold its process for as long as it waited.
    let wait_secs = match scope.inner_call {
        Some(_) => 0,
        None => scope.snapshot.settings.approvals.wait_secs,
    };
    Ok(Box::new(Waiting {
        digest,
        request,
        until: Instant::now() + secs(wait_secs),
        polls: 0,
        is_spent: false,
    }))
}

/// Fails with `DecideAgain` once the request or the policy has changed. It succeeds if the call can
/// wait no longer.
async fn wait_for_a_change(
    waiting: &mut Waiting,
    scope: &RequestScope<'_>,
    store: &Store,
) -> Result<(), Failure> {
    let context = scope.context;
    let Some(_place) = scope
        .gateway
        .awaiting_approval
        .take(&context.caller.name, MAX_WAITING)
    else {
        return Ok(());
    };
    while Instant::now() < waiting.until {
        if waiting.polls.is_multiple_of(POLLS_BETWEEN_REPORTS) {
            context.downstream.notify(progress(waiting.polls));
        }
        waiting.polls += 1;
        tokio::select! {
            biased;
            () = context.caller.revoked.cancelled() => return Err(Failure::revoked()),
            () = scope.gateway.closing.cancelled() => break,
            () = sleep_until(waiting.until) => {}
            () = sleep(POLL) => {}
        }
        let latest = store.read_approval(&waiting.request.id).await;
        let latest = latest.map_err(store_failure)?;
        let latest = latest.ok_or_else(|| refusal("its request for approval has expired"))?;
        if latest.version != waiting.request.version {
            waiting.request = latest;
            return Err(Failure::DecideAgain);
        }
        context.check_still_permitted()?;
    }
    Ok(())
}

/// Progress must always grow, so this stays far below what the tool will report.
fn progress(polls: u32) -> Request {
    let params = Object::default()
        .with("progress", json!(f64::from(polls) / 1e6))
        .with("message", "Waiting for approval");
    Request::new(method::PROGRESS, params)
}

/// Uses the approval up. Only one call ever succeeds at this.
pub async fn spend(waiting: &mut Waiting, scope: &RequestScope<'_>) -> Result<(), Failure> {
    if waiting.is_spent {
        return Ok(());
    }
    let store = scope.gateway.control.store();
    let Approval { id, version, .. } = &waiting.request;
    let closing = store.close_approval(id, *version, ApprovalState::Used);
    waiting.is_spent = closing.await.map_err(store_failure)?;
    if waiting.is_spent {
        return Ok(());
    }
    let latest = store.read_approval(id).await.map_err(store_failure)?;
    waiting.request = latest.ok_or_else(|| refusal("its approval has expired"))?;
    Err(Failure::DecideAgain)
}

/// A rejection is told once, to every copy that waits. The next such call asks anew.
async fn rejection(request: &Approval, store: &Store) -> Failure {
    // If this fails, the next such call is told too.
    let _ = store
        .close_approval(&request.id, request.version, request.state)
        .await;
    let details = &request.content;
    let mut names = details
        .deciders
        .iter()
        .map(|it| it.profile.name.as_ref().unwrap_or(&it.profile.id));
    let who = names.next().map_or("an approver", String::as_str);
    refusal(&match details.reason.as_str() {
        "" => format!("{who} rejected this call. Do not repeat it"),
        reason => format!("{who} rejected this call. Do not repeat it. Their reason: {reason}"),
    })
}

fn used_by_a_copy() -> Failure {
    refusal("this call was approved once, and another copy of it has used that. Do not repeat it")
}

fn refusal(why: &str) -> Failure {
    Failure::Message(
        Outcome::Refused("not_approved"),
        format!("Not allowed: {why}"),
    )
}

fn store_failure(error: StoreError) -> Failure {
    let message = format!("The call was not sent, because it needs approval and {error}");
    Failure::Message(Outcome::Refused("store_down"), message)
}
