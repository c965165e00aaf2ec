//! Keeps a request's audit record from its arrival to its end, if the audit is on.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use crate::audit::{Audit, Entry, UNKNOWN};
use crate::auth::Caller;
use crate::control::Snapshot;
use crate::gateway::target::Target;
use crate::limits::cpu;
use crate::masks::Masker;
use crate::policy::{Rule, pinned_names};
use crate::protocol::shape::needs_input;
use crate::protocol::{Answer, Json, Object, Request, method};
use crate::sources::Failure;
use crate::store::StoreError;
use crate::telemetry::{Outcome, Record, metrics};
use crate::text::quote;

const AUDITED: [&str; 3] = [method::CALL_TOOL, method::READ_RESOURCE, method::GET_PROMPT];
const MAX_NAME_LENGTH: usize = 128;
const MAX_URI_LENGTH: usize = 2048;
/// Smaller arguments fit a record whole, so it does not matter which the tool declares.
const SURELY_WHOLE_BYTES: usize = 8 << 10;

/// The record of one request. It is written when this is dropped, so a cancelled call has one too.
pub struct AuditEntry<'a> {
    /// The request's line in the log.
    pub record: &'a Record,
    /// It is `None` unless the request is audited.
    open: Option<Box<Open<'a>>>,
}

struct Open<'a> {
    audit: Arc<Audit>,
    record: &'a Record,
    entry: Entry,
    began: Instant,
    /// The request as it was last seen, until the entry has been given its subject and arguments.
    request: Option<Request>,
    /// The parameters that the store has already, if the request has started over since.
    committed: Option<Object>,
    declared_arguments: HashSet<String>,
    masker: Option<Arc<Masker>>,
    is_refused_by_rule: bool,
    needs_input: bool,
}

impl<'a> AuditEntry<'a> {
    /// An entry that is not open yet.
    pub fn new(record: &'a Record) -> Self {
        Self { record, open: None }
    }

    /// Opens the entry if this snapshot has the request audited. It fails if the audit has no room
    /// for the record, and the request must then not go on.
    pub async fn open(
        &mut self,
        snapshot: &Snapshot,
        request: &Request,
        caller: &Caller,
    ) -> Result<(), Failure> {
        let audit = snapshot.audit.as_ref();
        let Some(audit) = audit.filter(|_| AUDITED.contains(&&*request.method)) else {
            return Ok(());
        };
        if let Some(open) = &mut self.open {
            open.committed
                .take_if(|_| !open.audit.has_same_store(audit));
            open.audit = audit.clone();
            return Ok(());
        }
        let making_room = Box::pin(audit.make_room(&caller.name));
        making_room.await.map_err(unrecorded)?;
        let mut entry = Entry::new(&request.method, &caller.name, UNKNOWN).within(self.record);
        entry.view.clone_from(&caller.view);
        self.open = Some(Box::new(Open {
            audit: audit.clone(),
            record: self.record,
            entry,
            began: Instant::now(),
            request: Some(request.clone()),
            committed: None,
            declared_arguments: HashSet::new(),
            masker: None,
            is_refused_by_rule: false,
            needs_input: false,
        }));
        Ok(())
    }

    /// Notes where the request leads.
    pub fn set_target(&mut self, target: &Target, request: &Request) {
        let Some(open) = &mut self.open else { return };
        open.request = Some(request.clone());
        if let Target::Tool(call) = target
            && request.params.size() > SURELY_WHOLE_BYTES
        {
            open.declared_arguments = call.entry().argument_names().iter().cloned().collect();
        }
        open.entry.source = match target {
            Target::Tool(call) => Some(call.route.mount.traits.origin.clone()),
            Target::FirstOf(routes) if routes.len() == 1 => {
                Some(routes[0].mount.traits.origin.clone())
            }
            Target::Own(_) => Some(env!("CARGO_PKG_NAME").into()),
            Target::FirstOf(_) | Target::List(_) => None,
        };
    }

    /// Notes the rules that apply to the call.
    pub fn set_rules(&mut self, rules: &[&Rule]) {
        let Some(open) = &mut self.open else { return };
        open.entry.rules = rules.iter().map(|rule| rule.key.clone()).collect();
        open.entry.pinned = pinned_names(rules);
        open.masker = Masker::of(rules.iter().flat_map(|rule| &rule.masks));
    }

    /// Notes what masks the answer, so that the record has its counts.
    pub fn set_masker(&mut self, masker: &Option<Arc<Masker>>) {
        let Some(open) = &mut self.open else { return };
        open.masker.clone_from(masker);
    }

    /// Notes the call's request for approval, and those on whose word it goes on.
    pub fn set_approval(&mut self, id: &str, approved_by: Vec<String>) {
        let Some(open) = &mut self.open else { return };
        open.entry.approval = Some(id.into());
        open.entry.approved_by = approved_by;
    }

    /// Notes the rule that wants a confirmation, and the user's answer if there is one.
    pub fn set_confirmation(&mut self, rule: Option<&Rule>, answer: Option<bool>) {
        let Some(open) = &mut self.open else { return };
        open.entry.rule = rule.map(|rule| rule.key.clone());
        open.entry.confirmed = answer;
    }

    /// Notes the rule that refuses the call, also for the log and the metrics.
    pub fn set_refusing_rule(&mut self, rule: &Rule) {
        self.record.set_reason(&rule.key);
        metrics::count_rule_refusal(&rule.key);
        let Some(open) = &mut self.open else { return };
        open.entry.rule = Some(rule.key.clone());
        open.is_refused_by_rule = true;
    }

    /// Notes the request as it is to be sent. If it may change something, this returns only once
    /// the store has that.
    pub async fn commit(&mut self, target: &Target, request: &Request) -> Result<(), Failure> {
        let Some(open) = &mut self.open else {
            return Ok(());
        };
        open.request = None;
        open.describe(request);
        let may_write = matches!(target, Target::Tool(call) if !call.entry().is_read_only);
        if may_write && open.committed.as_ref() != Some(&request.params) {
            let committing = Box::pin(open.audit.commit(&open.entry));
            committing.await.map_err(unrecorded)?;
            open.committed = Some(request.params.clone());
        }
        Ok(())
    }

    /// Notes the answer, and has the record written.
    pub fn close(self, request: &Request, answer: &Answer) {
        let Some(mut open) = self.open else { return };
        let open = &mut *open;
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
        let given = request.params.get("arguments").cloned();
        let mut arguments = given.unwrap_or_else(|| Object::default().into());
        if let Some(masker) = &self.masker {
            cpu::in_place_if_large(arguments.size(), || masker.arguments(&mut arguments));
        }
        self.audit
            .set_arguments(entry, &arguments, &self.declared_arguments);
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if let Some(request) = self.request.take() {
            self.describe(&request);
        }
        let entry = &mut self.entry;
        entry.masked = self
            .masker
            .as_ref()
            .map(|it| it.counts())
            .unwrap_or_default();
        entry.duration = Some(self.began.elapsed());
        entry.outcome = match self.record.outcome() {
            Outcome::Ok if self.needs_input => "input_required",
            outcome => outcome.name(),
        };
        if !self.is_refused_by_rule {
            entry.reason = self.record.reason();
        }
        self.audit.add(entry);
    }
}

fn unrecorded(error: StoreError) -> Failure {
    let message = format!("The call was not sent, because the audit cannot record it: {error}");
    Failure::Message(Outcome::Refused("audit_down"), message)
}

/// Records a request that is refused before it takes the road.
pub async fn record_refusal(
    snapshot: &Snapshot,
    request: &Request,
    caller: &Caller,
    record: &Record,
    outcome: Outcome,
) {
    record.set_outcome(outcome);
    // A request that finds no room has been counted for the record of the gap.
    let _ = AuditEntry::new(record)
        .open(snapshot, request, caller)
        .await;
}
