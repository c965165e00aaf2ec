//! Runs a 2026-07-28 client's request, and holds it while the client answers an older upstream.
//!
//! The client gets `input_required`, and its retry finds the call again by the `requestState`. An
//! upstream's own state travels the same way, so that no caller can use another's.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::Arrival;
use super::asking::{ModernDownstream, Question, ReplyStream};
use crate::auth::{BadState, Caller, Replica};
use crate::gateway::{self, Gateway};
use crate::limits::{Allowance, Holder, SlotGuard, Slots, task};
use crate::protocol::shape::{RESULT_TYPE, needs_input};
use crate::protocol::{Answer, CallerId, ClientProfile, Json, Object, Request, RpcError, code};
use crate::sources::RequestContext;

/// How long a client has to come back with its answers.
const LIFETIME: Duration = Duration::from_secs(15 * 60);
const STATE: &str = "requestState";

/// What a `requestState` of ours holds.
#[derive(Deserialize, Serialize)]
enum State {
    /// The JSON of the upstream's own `requestState`.
    Upstream(String),
    /// The replica that holds the call, and the call's ticket there.
    SlotGuard(Replica, u64),
}

/// Seals and opens states, each of which is valid for one caller, view, method and subject.
struct StateSealer<'a> {
    gateway: &'a Gateway,
    caller: CallerId,
    view: Arc<str>,
    method: String,
    subject: String,
}

impl<'a> StateSealer<'a> {
    fn new(gateway: &'a Gateway, request: &Request, caller: &Caller) -> Self {
        Self {
            gateway,
            caller: caller.id(),
            view: caller.view.clone().unwrap_or_default(),
            method: request.method.clone(),
            subject: request.subject().unwrap_or_default().into(),
        }
    }

    fn binding(&self) -> Vec<&str> {
        let mut parts = Vec::from(self.caller.binding(STATE));
        parts.extend([&*self.view, &self.method, &self.subject]);
        parts
    }

    fn seal(&self, state: &State) -> Json {
        let signer = &self.gateway.snapshot().signer;
        Json::from(&*signer.seal(state, &self.binding(), Some(LIFETIME)))
    }

    fn open(&self, sealed: &Json) -> Result<State, RpcError> {
        let signer = &self.gateway.snapshot().signer;
        let opened = signer.open(&sealed.text().unwrap_or_default(), &self.binding());
        opened.map_err(|bad| match bad {
            BadState::Expired => {
                RpcError::invalid_params("The requestState has expired. Send the request afresh")
            }
            BadState::NotOurs => RpcError::invalid_params(format!(
                "The requestState was not given to this caller for this request by this server. {}",
                Replica::ADVICE
            )),
        })
    }

    /// Seals an upstream's own `requestState`, if the answer has one.
    fn seal_upstream_state(&self, answer: Answer) -> Answer {
        let mut result = answer?;
        if needs_input(&result)
            && let Some(state) = result.object_mut().and_then(|fields| fields.get_mut(STATE))
            && !state.is_null()
        {
            *state = self.seal(&State::Upstream(state.to_string()));
        }
        Ok(result)
    }
}

/// A call that may outlast the request that began it. Dropping it cancels the call.
struct Call {
    work: BoxFuture<'static, Answer>,
    /// Whether `work` has a task of its own, so that it goes on while no request waits for it.
    is_spawned: bool,
    downstream: Arc<ModernDownstream>,
    allowance: Allowance,
    questions: mpsc::UnboundedReceiver<Question>,
    /// The questions that the client has been given, by their keys.
    open: Vec<(String, Question)>,
    last_key: u64,
    arguments: Option<Json>,
}

impl Call {
    /// Waits for the call's answer. It gives `None` once the client must be asked.
    async fn advance(&mut self) -> Option<Answer> {
        self.open
            .retain(|(_, question)| !question.answer.is_closed());
        while self.open.is_empty() || !self.questions.is_empty() {
            let question = tokio::select! {
                biased;
                answer = &mut self.work => return Some(answer),
                Some(question) = self.questions.recv() => question,
            };
            if !question.answer.is_closed() {
                self.last_key += 1;
                self.open
                    .push((format!("input-{}", self.last_key), question));
            }
        }
        None
    }

    /// Refuses a retry with other arguments, since a confirmation holds only for those it showed.
    fn check_arguments(&self, retry: &Request) -> Result<(), RpcError> {
        let tree = |arguments: Option<&Json>| arguments.map_or_else(|| json!({}), Json::to_value);
        let given = retry.params.get("arguments");
        if given.is_none()
            || given == self.arguments.as_ref()
            || tree(given) == tree(self.arguments.as_ref())
        {
            return Ok(());
        }
        Err(RpcError::invalid_params(
            "The requestState was given for other arguments. Send the request afresh",
        ))
    }

    /// Passes on the client's answers. A question with none stays open, and is asked again.
    fn take_answers(&mut self, responses: &Object) {
        for (key, question) in std::mem::take(&mut self.open) {
            match responses.get(&key).filter(|answer| answer.is_object()) {
                Some(answer) => drop(question.answer.send(answer.clone())),
                None => self.open.push((key, question)),
            }
        }
    }

    fn input_requests(&self) -> Object {
        let mut requests = Object::default();
        for (key, Question { request, .. }) in &self.open {
            requests.push(
                key,
                Object::default()
                    .with("method", &*request.method)
                    .with("params", request.params.clone()),
            );
        }
        requests
    }

    fn into_spawned(mut self) -> Self {
        if !self.is_spawned {
            let running = AbortOnDropHandle::new(tokio::spawn(self.work));
            self.work = running
                .map(|joined| joined.unwrap_or_else(|_| Err(RpcError::internal("Internal error"))))
                .boxed();
            self.is_spawned = true;
        }
        self
    }
}

/// The calls that wait for a retry.
#[derive(Default)]
pub struct HeldCalls {
    by_ticket: Mutex<HashMap<u64, Waiting>>,
    slots: Slots,
}

struct Waiting {
    call: Call,
    _expiry: AbortOnDropHandle<()>,
    _slot: SlotGuard,
}

impl HeldCalls {
    /// Starts a request, or continues the call that its state names.
    pub async fn run(
        self: &Arc<Self>,
        gateway: &Arc<Gateway>,
        mut request: Request,
        client: ClientProfile,
        arrival: &mut Arrival,
    ) -> Answer {
        let sealer = StateSealer::new(gateway, &request, &arrival.caller);
        match self.take_state(&mut request, &sealer) {
            Ok(Some(mut call)) => {
                *call.downstream.stream.lock() = ReplyStream::new(&request, arrival, client.logs);
                // The result is charged to the request that began the call.
                arrival.allowance = call.allowance.clone();
                call.take_answers(&request.params.object("inputResponses").unwrap_or_default());
                return self.finish_or_hold(call, &sealer).await;
            }
            Ok(None) => {}
            Err(error) => return arrival.refuse(gateway, &request, error).await,
        }

        let (downstream, questions) = ModernDownstream::new(&request, &client, arrival);
        let downstream = Arc::new(downstream);
        let arguments = request.params.get("arguments").cloned();
        let work = dispatch(
            gateway.clone(),
            request,
            client,
            downstream.clone(),
            arrival.clone(),
        )
        .boxed();
        let Some(questions) = questions else {
            return sealer.seal_upstream_state(work.await);
        };
        let call = Call {
            work,
            is_spawned: false,
            downstream,
            allowance: arrival.allowance.clone(),
            questions,
            open: Vec::new(),
            last_key: 0,
            arguments,
        };
        self.finish_or_hold(call, &sealer).await
    }

    /// Returns the held call that a request continues, or unseals its upstream's state in place.
    fn take_state(
        &self,
        request: &mut Request,
        sealer: &StateSealer,
    ) -> Result<Option<Call>, RpcError> {
        let Some(sealed) = request.params.get(STATE) else {
            return Ok(None);
        };
        match sealer.open(sealed)? {
            State::SlotGuard(replica, ticket) => {
                let call = self.claim(&replica, ticket)?;
                call.check_arguments(request)?;
                Ok(Some(call))
            }
            State::Upstream(state) => {
                let state = Json::parse(state.into()).unwrap_or(Json::NULL);
                request.params.set(STATE, state);
                Ok(None)
            }
        }
    }

    async fn finish_or_hold(self: &Arc<Self>, mut call: Call, sealer: &StateSealer<'_>) -> Answer {
        if let Some(answer) = call.advance().await {
            return sealer.seal_upstream_state(answer);
        }
        let snapshot = sealer.gateway.snapshot();
        let settings = &snapshot.settings.server;
        let requests = call.input_requests();
        let ticket = self.hold(
            call.into_spawned(),
            &sealer.caller.name,
            settings.max_in_flight,
        )?;
        let state = sealer.seal(&State::SlotGuard(Replica::this_one(settings), ticket));
        Ok(Object::default()
            .with(RESULT_TYPE, "input_required")
            .with("inputRequests", requests)
            .with(STATE, state)
            .into())
    }

    fn hold(self: &Arc<Self>, call: Call, caller: &Holder, limit: usize) -> Result<u64, RpcError> {
        let slot = self.slots.take(caller, limit).ok_or_else(|| {
            let message = format!(
                "The server is busy: {limit} calls wait for their clients (server.max_in_flight)"
            );
            RpcError::new(code::OVERLOADED, message)
        })?;
        let ticket = rand::random();
        let calls = Arc::downgrade(self);
        let expiry = task::spawn(async move {
            tokio::time::sleep(LIFETIME).await;
            let _expired = calls
                .upgrade()
                .and_then(|calls| calls.by_ticket.lock().remove(&ticket));
        });
        let waiting = Waiting {
            call,
            _expiry: AbortOnDropHandle::new(expiry),
            _slot: slot,
        };
        self.by_ticket.lock().insert(ticket, waiting);
        Ok(ticket)
    }

    /// Takes a held call out, so that its ticket works only once.
    fn claim(&self, replica: &Replica, ticket: u64) -> Result<Call, RpcError> {
        if !replica.is_this_one() {
            return Err(RpcError::invalid_params(format!(
                "The call is held by another replica, or was lost in a restart. {}",
                Replica::ADVICE
            )));
        }
        let waiting = self.by_ticket.lock().remove(&ticket);
        let used = "The requestState has been used. Send the request afresh";
        Ok(waiting.ok_or_else(|| RpcError::invalid_params(used))?.call)
    }
}

/// Returns the replica that holds the call which this request continues, if that is another one.
pub fn other_holder(gateway: &Gateway, request: &Request, caller: &Caller) -> Option<Url> {
    let sealed = request.params.get(STATE)?;
    let sealer = StateSealer::new(gateway, request, caller);
    match sealer.open(sealed).ok()? {
        State::SlotGuard(replica, _) => replica.url_if_other(),
        State::Upstream(_) => None,
    }
}

async fn dispatch(
    gateway: Arc<Gateway>,
    request: Request,
    client: ClientProfile,
    downstream: Arc<ModernDownstream>,
    arrival: Arrival,
) -> Answer {
    let mut context = RequestContext::new(arrival.caller, client, downstream, arrival.allowance);
    context.client.takes_input_required = true;
    context.param_headers = arrival.param_headers;
    // These hold the request's stream, which must end if the call outlives its request.
    drop((arrival.outlet, arrival.session));
    gateway::dispatch(&gateway, request, &context, &arrival.record).await
}
