//! Shows an approver the requests that they may decide, and records their decision.

use schemars::JsonSchema;
use serde::Deserialize;

use super::request::{Decider, Request};
use crate::audit::{Entry, time_text};
use crate::auth::Caller;
use crate::control::Snapshot;
use crate::protocol::{Json, Object};
use crate::store::{ApprovalState, Store, StoreError};
use crate::telemetry::{Outcome, Record};
use crate::text::{make_visible, quote};

const MAX_LISTED: usize = 200;
const MAX_LISTED_BYTES: usize = 8 << 20;
const MAX_REASON_CHARS: usize = 1000;

/// The requests that one caller may decide.
#[derive(Default)]
pub struct Inbox {
    pub approvals: Vec<Json>,
    /// How many more there are than one reply can hold.
    pub more: usize,
}

/// What an approver says to a request.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    decision: Verdict,
    /// The model is told this if the call is rejected. It may have 1,000 characters.
    reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Approve,
    Reject,
}

#[derive(Debug, thiserror::Error)]
pub enum InboxError {
    #[error("There is no such request for approval. It may have expired")]
    NotFound,
    #[error("This request has been decided already")]
    Decided,
    #[error("Nobody decides their own call, also not by a key that they own, made or rotated")]
    OwnCall,
    #[error("No rule that this call still waits for names you in its approve")]
    NotAnApprover,
    #[error("A client's token and a person's own key decide nothing. Sign in to the console")]
    NotInPerson,
    #[error("reason: it may have {MAX_REASON_CHARS} characters")]
    LongReason,
    #[error("The requests for approval cannot be read or changed, as {0}")]
    Store(#[from] StoreError),
}

/// Whether this caller may decide any request at all.
pub fn is_an_approver(caller: &Caller, snapshot: &Snapshot) -> bool {
    let mut lists = snapshot
        .policy
        .rules
        .iter()
        .flat_map(|rule| &rule.approvers);
    caller.grant.within.is_none() && lists.any(|approvers| caller.is_named_by(approvers))
}

fn check(request: &Request, approver: &Caller, snapshot: &Snapshot) -> Result<(), InboxError> {
    let details = &request.content;
    if approver.grant.within.is_some() {
        return Err(InboxError::NotInPerson);
    }
    if details.is_own_call_of(approver, snapshot) {
        return Err(InboxError::OwnCall);
    }
    let unmet = details.unmet_rules(snapshot);
    if request.state != ApprovalState::Open || unmet.is_empty() {
        return Err(InboxError::Decided);
    }
    let mut theirs = unmet
        .iter()
        .filter(|it| details.may_be_approved_by(approver, it, snapshot));
    theirs.next().map(drop).ok_or(InboxError::NotAnApprover)
}

/// Lists the requests that this caller may decide, the oldest first. If they are too many, each
/// caller's first ones are listed.
pub async fn list(
    approver: &Caller,
    snapshot: &Snapshot,
    store: &Store,
) -> Result<Inbox, InboxError> {
    let mut inbox = Inbox::default();
    if !is_an_approver(approver, snapshot) {
        return Ok(inbox);
    }
    let mut listed: Vec<Request> = Vec::new();
    let mut bytes = 0;
    for request in store.open_approvals().await? {
        if check(&request, approver, snapshot).is_err() {
            continue;
        }
        let size = request.content.arguments_bytes;
        if listed.len() == MAX_LISTED || bytes + size > MAX_LISTED_BYTES {
            inbox.more += 1;
            continue;
        }
        bytes += size;
        listed.push(request);
    }
    listed.sort_by_key(|request| request.created_at);
    for request in listed {
        if let Some(arguments) = store.approval_arguments(&request.id).await? {
            inbox
                .approvals
                .push(describe(&request, &arguments, snapshot));
        }
    }
    Ok(inbox)
}

fn describe(request: &Request, arguments: &str, snapshot: &Snapshot) -> Json {
    let details = &request.content;
    let arguments = Json::parse(make_visible(arguments).into_owned().into());
    let rules = details.rules_in_force(snapshot).map(|rule| &rule.key);
    let time = |millis: i64| Json::of(&time_text(millis.saturating_mul(1000)));
    let name = details.caller.name.as_deref().map(make_visible);
    Object::default()
        .with("id", &*request.id)
        .with("caller", &*details.caller.id)
        .with("name", Json::of(&name))
        .with("tool", &*details.tool)
        .with("arguments", arguments.unwrap_or(Json::NULL))
        .with("rules", Json::of(&Vec::from_iter(rules)))
        .with("because", Json::of(&details.because))
        .with("approved_by", Json::of(&details.decider_ids()))
        .with("created_at", time(request.created_at))
        .with("expires_at", time(request.expires_at))
        .into()
}

/// Records a decision. Returns `rejected`, `approved`, or `waiting` if another rule wants more.
pub async fn decide(
    id: &str,
    decision: &Decision,
    approver: &Caller,
    snapshot: &Snapshot,
    store: &Store,
    record: &Record,
) -> Result<&'static str, InboxError> {
    let reason = decision.reason.as_deref().unwrap_or_default().trim();
    if reason.chars().nth(MAX_REASON_CHARS).is_some() {
        return Err(InboxError::LongReason);
    }
    let has_approvals = snapshot
        .policy
        .rules
        .iter()
        .any(|rule| rule.approvers.is_some());
    if !has_approvals || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(InboxError::NotFound);
    }
    let mut failed = None;
    loop {
        let mut request: Request = store.read_approval(id).await?.ok_or(InboxError::NotFound)?;
        // A change also fails when another was first, and the version is then another.
        if let Some((_, error)) = failed.take_if(|(version, _)| *version == request.version) {
            return Err(InboxError::Store(error));
        }
        check(&request, approver, snapshot)?;
        let state = apply(decision.decision, reason, approver, &mut request, snapshot);
        let event = match decision.decision {
            Verdict::Approve => "approve",
            Verdict::Reject => "reject",
        };
        let mut entry = Entry::new(event, &approver.name, Outcome::Ok.name()).within(record);
        entry.approval = Some(request.id.clone());
        entry.reason = (!reason.is_empty()).then(|| quote(reason, MAX_REASON_CHARS));
        let details = &request.content;
        entry.set_changes(&[format!(
            "{state}: {} of {}",
            details.tool, details.caller.id
        )]);
        match store.change_approval(&request, Some(&entry.to_row())).await {
            Ok(()) => return Ok(state),
            Err(error) => failed = Some((request.version, error)),
        }
    }
}

fn apply(
    verdict: Verdict,
    reason: &str,
    approver: &Caller,
    request: &mut Request,
    snapshot: &Snapshot,
) -> &'static str {
    let details = &mut request.content;
    if verdict == Verdict::Reject {
        request.state = ApprovalState::Rejected;
        details.deciders = vec![Decider::of(approver)];
        details.reason = reason.into();
        return "rejected";
    }
    details
        .deciders
        .retain(|earlier| *earlier.profile.id != *approver.name);
    details.deciders.push(Decider::of(approver));
    match details.unmet_rules(snapshot).is_empty() {
        true => "approved",
        false => "waiting",
    }
}
