//! A request's record in the audit, from its arrival to its end. With the audit off, each step here
//! does nothing.

use std::collections::HashSet;
use std::time::Instant;

use super::journey::Target;
use super::rules::pinned_names;
use super::{Gateway, Snapshot};
use crate::audit::{Audit, Entry, UNKNOWN};
use crate::auth::Caller;
use crate::protocol::shape::needs_input;
use crate::protocol::{Answer, Json, Object, Request, method};
use crate::settings::Rule;
use crate::sources::Failure;
use crate::store::StoreError;
use crate::telemetry::{Outcome, Record};
use crate::text::quote;

const MAX_NAME_LENGTH: usize = 128;
const MAX_URI_LENGTH: usize = 2048;
/// Smaller arguments fit a record whole, so it does not matter which the tool declares.
const SURELY_WHOLE_BYTES: usize = 8 << 10;

/// The record of one request, if that is audited. It is written when this is dropped, so a call
/// that is cancelled has one too.
pub struct Trail<'a>(Option<Box<Open<'a>>>);

struct Open<'a> {
    audit: &'a Audit,
    record: &'a Record,
    entry: Entry,
    began: Instant,
    /// The request as it was last seen, until the entry has been given its subject and arguments.
    request: Option<Request>,
    declared_arguments: HashSet<String>,
    needs_input: bool,
}

impl<'a> Trail<'a> {
    /// Fails if the audit has no room for the record, and the request must not go on.
    pub async fn begin(
        snapshot: &'a Snapshot,
        request: &Request,
        caller: &Caller,
        record: &'a Record,
    ) -> Result<Self, Failure> {
        let audited = [method::CALL_TOOL, method::READ_RESOURCE, method::GET_PROMPT];
        let audit = snapshot.audit.as_ref();
        let Some(audit) = audit.filter(|_| audited.contains(&&*request.method)) else {
            return Ok(Self(None));
        };
        Box::pin(audit.make_room(&caller.name))
            .await
            .map_err(unrecorded)?;
        let mut entry = Entry::new(&request.method, &caller.name, UNKNOWN).within(record);
        entry.view.clone_from(&caller.view);
        Ok(Self(Some(Box::new(Open {
            audit,
            record,
            entry,
            began: Instant::now(),
            request: Some(request.clone()),
            declared_arguments: HashSet::new(),
            needs_input: false,
        }))))
    }

    /// Notes where the request leads, and the rules that apply to it.
    pub fn aim(&mut self, target: &Target, rules: &[&Rule], request: &Request) {
        let Some(open) = &mut self.0 else { return };
        open.request = Some(request.clone());
        if let Target::Tool(call) = target
            && request.params.size() > SURELY_WHOLE_BYTES
        {
            open.declared_arguments = call.entry().argument_names().iter().cloned().collect();
        }
        let entry = &mut open.entry;
        entry.source = match target {
            Target::Tool(call) => Some(call.route.mount.origin().into()),
            Target::FirstOf(routes) if routes.len() == 1 => Some(routes[0].mount.origin().into()),
            Target::Own(_) => Some(env!("CARGO_PKG_NAME").into()),
            Target::FirstOf(_) | Target::List(_) => None,
        };
        let confirming = rules.iter().find(|rule| rule.confirm);
        entry.rule = confirming.map(|rule| rule.key.clone());
        entry.confirmed = confirming.map(|_| false);
        entry.rules = rules.iter().map(|rule| rule.key.clone()).collect();
        entry.pinned = pinned_names(rules);
    }

    /// Notes the request as it is to be sent. If it may change something, this returns only once
    /// the store has that.
    pub async fn commit(&mut self, target: &Target, request: &Request) -> Result<(), Failure> {
        let Some(open) = &mut self.0 else {
            return Ok(());
        };
        open.request = None;
        open.describe(request);
        open.entry.confirmed = open.entry.confirmed.map(|_| true);
        if matches!(target, Target::Tool(call) if !call.entry().is_read_only) {
            let committing = Box::pin(open.audit.commit(&open.entry));
            committing.await.map_err(unrecorded)?;
        }
        Ok(())
    }

    /// Notes the answer, and has the record written.
    pub fn end(mut self, request: &Request, answer: &Answer) {
        let Some(open) = &mut self.0 else { return };
        if open.request.take().is_some() {
            open.describe(request);
        }
        let answer = answer.clone().unwrap_or_else(Json::from);
        open.needs_input = needs_input(&answer);
        open.audit.set_result(&mut open.entry, &answer);
    }
}

impl Open<'_> {
    fn describe(&mut self, request: &Request) {
        let entry = &mut self.entry;
        let subject = request.subject().unwrap_or_default();
        match request.method.as_str() {
            method::CALL_TOOL => entry.tool = Some(quote(&subject, MAX_NAME_LENGTH)),
            method::GET_PROMPT => entry.prompt = Some(quote(&subject, MAX_NAME_LENGTH)),
            _ => return entry.uri = Some(quote(&subject, MAX_URI_LENGTH)),
        }
        let none = Object::default().into();
        let arguments = request.params.get("arguments").unwrap_or(&none);
        self.audit
            .set_arguments(entry, arguments, &self.declared_arguments);
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if let Some(request) = self.request.take() {
            self.describe(&request);
        }
        let entry = &mut self.entry;
        entry.duration = Some(self.began.elapsed());
        entry.outcome = match self.record.outcome() {
            Outcome::Ok if self.needs_input => "input_required",
            outcome => outcome.name(),
        };
        match entry.outcome {
            "rule" => {
                entry.rule = self.record.reason();
                entry.confirmed = None;
            }
            "not_confirmed" => {}
            _ => entry.reason = self.record.reason(),
        }
        self.audit.add(entry);
    }
}

fn unrecorded(error: StoreError) -> Failure {
    let message = format!("The call was not sent, because the audit cannot record it: {error}");
    Failure::Told(Outcome::Refused("audit_down"), message)
}

impl Gateway {
    /// Records a request that is refused before it takes the road.
    pub async fn note_refusal(
        &self,
        request: &Request,
        caller: &Caller,
        record: &Record,
        outcome: Outcome,
    ) {
        record.set_outcome(outcome);
        let snapshot = self.snapshot();
        // A request that finds no room has been counted for the record of the gap.
        let _ = Trail::begin(&snapshot, request, caller, record).await;
    }
}
