//! What we keep of a client between its requests: on `/mcp` with a session id, on legacy SSE and
//! on stdio.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use smart_default::SmartDefault;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{Outlet, envelope, outlet};
use crate::auth::Caller;
use crate::gateway::{ListChanges, Subscription};
use crate::protocol::{
    Answer, Capabilities, ClientId, ClientProfile, Downstream, Era, Json, LogFilter, Message,
    Object, Request, RequestId, RpcError, SessionLink, code, method,
};

/// One client's session.
pub struct ClientSession {
    id: ClientId,
    /// Fires when the session is over, which cancels its calls.
    pub ended: CancellationToken,
    /// Fires when the server takes no more messages, so that no answer can come.
    closing: CancellationToken,
    state: Mutex<State>,
}

#[derive(SmartDefault)]
struct State {
    /// The session's id holds what the client declared, so a later `initialize` cannot change that.
    has_session_id: bool,
    capabilities: Capabilities,
    /// What the client calls itself.
    name: Option<Arc<str>>,
    #[default(LogFilter::None)]
    logs: LogFilter,
    /// Whether the handshake is complete, so that the client may be sent notifications.
    is_initialized: bool,
    /// The stream for unprompted messages, and the token that ends it.
    stream: Option<(Outlet, CancellationToken)>,
    /// The requests that are running, by a number of our own, since a client may use an id twice.
    running: HashMap<u64, RunningRequest>,
    requests_begun: u64,
    questions: HashMap<RequestId, oneshot::Sender<Answer>>,
    subscriptions: HashMap<String, Subscription>,
}

impl State {
    /// Returns `preferred` if its stream is open, or else the session's own stream if that is.
    fn open_outlet<'a>(&'a self, preferred: Option<&'a Outlet>) -> Option<&'a Outlet> {
        let own = self.stream.as_ref().map(|(outlet, _)| outlet);
        preferred
            .into_iter()
            .chain(own)
            .find(|outlet| outlet.is_open())
    }
}

struct RunningRequest {
    id: RequestId,
    cancelled: CancellationToken,
    outlet: Option<Outlet>,
}

/// Keeps a request among those that the client can cancel.
pub struct RunningGuard {
    session: Arc<ClientSession>,
    number: u64,
    pub cancelled: CancellationToken,
}

impl Drop for RunningGuard {
    fn drop(&mut self) {
        self.session.state.lock().running.remove(&self.number);
    }
}

impl ClientSession {
    /// Returns a session whose handshake is still to come.
    pub fn new(id: ClientId, closing: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            id,
            ended: CancellationToken::new(),
            closing,
            state: Mutex::default(),
        })
    }

    /// Completes the handshake with what the session's id holds.
    pub(super) fn restore(&self, capabilities: Capabilities, name: Option<Arc<str>>) {
        *self.state.lock() = State {
            has_session_id: true,
            is_initialized: true,
            logs: LogFilter::ServersChoice,
            capabilities,
            name,
            ..State::default()
        };
    }

    /// Returns the client's current profile.
    pub(super) fn profile(self: &Arc<Self>) -> ClientProfile {
        let state = self.state.lock();
        ClientProfile {
            id: self.id.clone(),
            era: Era::Handshake,
            capabilities: state.capabilities.clone(),
            logs: state.logs,
            takes_input_required: false,
            session: Some(SessionLink {
                downstream: self.clone(),
                ended: self.ended.clone(),
                memory: size_of::<Self>(),
            }),
        }
    }

    /// What the client calls itself.
    pub(super) fn name(&self) -> Option<Arc<str>> {
        self.state.lock().name.clone()
    }

    /// Registers a request, and applies `initialize` and `logging/setLevel` to the session.
    pub(super) fn begin(
        self: &Arc<Self>,
        id: &RequestId,
        request: &Request,
        outlet: Option<Outlet>,
    ) -> RunningGuard {
        let cancelled = self.ended.child_token();
        let mut state = self.state.lock();
        match request.method.as_str() {
            method::INITIALIZE if !state.has_session_id => {
                let declared = Capabilities::read(request.params.get("capabilities"));
                state.capabilities = declared.to_keep();
                state.name = envelope::client_name(request.params.get("clientInfo"));
                state.logs = LogFilter::ServersChoice;
            }
            method::SET_LOG_LEVEL if let Some(level) = request.params.read("level") => {
                state.logs = LogFilter::From(level);
            }
            _ => {}
        }
        state.requests_begun += 1;
        let number = state.requests_begun;
        state.running.insert(
            number,
            RunningRequest {
                id: id.clone(),
                cancelled: cancelled.clone(),
                outlet,
            },
        );
        RunningGuard {
            session: self.clone(),
            number,
            cancelled,
        }
    }

    /// Whether a request with this id is running.
    pub(super) fn is_running(&self, id: &RequestId) -> bool {
        self.state
            .lock()
            .running
            .values()
            .any(|request| request.id == *id && !request.cancelled.is_cancelled())
    }

    pub(super) fn take_notification(&self, notification: &Request) {
        let mut state = self.state.lock();
        match notification.method.as_str() {
            method::INITIALIZED => state.is_initialized = true,
            method::CANCELLED => {
                let id: Option<RequestId> = notification.params.read("requestId");
                let named = state
                    .running
                    .values()
                    .filter(|request| Some(&request.id) == id.as_ref());
                named.for_each(|request| request.cancelled.cancel());
            }
            _ => {}
        }
    }

    pub(super) fn take_answer(&self, id: &RequestId, answer: Answer) {
        if let Some(asker) = self.state.lock().questions.remove(id) {
            let _ = asker.send(answer);
        }
    }

    /// Makes this the stream for unprompted messages. The token fires when another replaces it.
    pub fn open_stream(&self, outlet: Outlet) -> CancellationToken {
        let replaced = self.ended.child_token();
        if let Some((_, earlier)) = self.state.lock().stream.replace((outlet, replaced.clone())) {
            earlier.cancel();
        }
        replaced
    }

    /// Tells the client of each change to a list that it sees. It never returns.
    pub async fn announce_changes(self: &Arc<Self>, mut changes: ListChanges, caller: &Caller) {
        loop {
            for kind in changes.next(caller, || self.profile()).await {
                self.notify(Request::bare(kind.notification()));
            }
        }
    }

    /// Replaces or, given `None`, ends the subscription to a resource.
    pub(super) fn set_subscription(&self, uri: String, subscription: Option<Subscription>) {
        let mut state = self.state.lock();
        match subscription.filter(|_| !self.ended.is_cancelled()) {
            Some(subscription) => state.subscriptions.insert(uri, subscription),
            None => state.subscriptions.remove(&uri),
        };
    }

    /// Whether a request is running or a stream is open.
    pub(super) fn is_active(&self) -> bool {
        let state = self.state.lock();
        !state.running.is_empty() || state.open_outlet(None).is_some()
    }

    /// Whether forgetting the session would lose anything that its id does not hold.
    pub(super) fn has_state_beyond_its_id(&self) -> bool {
        let state = self.state.lock();
        !state.subscriptions.is_empty()
            || !state.questions.is_empty()
            || matches!(state.logs, LogFilter::From(_))
    }

    /// Drops the subscriptions, which refer back to the session, and frees the large fields, since
    /// an upstream's task may keep the session alive.
    pub(super) fn release(&self) {
        let mut state = self.state.lock();
        state.subscriptions = HashMap::new();
        state.capabilities = Capabilities::default();
        state.name = None;
        state.stream = None;
        state.running.shrink_to_fit();
    }

    /// Ends the session, with its calls, stream and subscriptions.
    pub fn end(&self) {
        self.ended.cancel();
        self.release();
    }

    /// Sends a notification on `preferred`, or else on the session's own stream.
    pub(super) fn notify_on(&self, preferred: Option<&Outlet>, notification: Request) {
        let state = self.state.lock();
        let is_wanted = match notification.method.as_str() {
            method::LOG_MESSAGE => state.logs.admits(notification.params.read("level")),
            method::PROGRESS => false,
            _ => state.is_initialized || preferred.is_some(),
        };
        if is_wanted && let Some(outlet) = state.open_outlet(preferred) {
            outlet.offer(notification);
        }
    }

    /// Asks on `preferred`, or else on any stream that the client reads.
    pub(super) async fn ask_on(&self, preferred: Option<&Outlet>, mut question: Request) -> Answer {
        // 2026-07-28 has dropped this field, which older clients require.
        if question.method == method::ELICIT
            && question.params.has_text("mode", "url")
            && !question.params.has("elicitationId")
        {
            question
                .params
                .set("elicitationId", &*hex::encode(rand::random::<[u8; 16]>()));
        }
        // The id is random, so that a late answer from before a restart fits no new question.
        let id = RequestId::Number(rand::random_range(1..i64::from(i32::MAX)));
        let outlet = self.outlet_for_question(preferred, &question)?;
        let queued = outlet.admit(Message::Request(id.clone(), question));
        let queued = queued.ok_or_else(outlet::backlog_error)?;
        let (asker, answered) = oneshot::channel();
        self.state.lock().questions.insert(id.clone(), asker);
        outlet.push(queued);
        let _withdraw = WithdrawOnDrop {
            session: self,
            id,
            outlet,
        };
        tokio::select! {
            biased;
            Ok(answer) = answered => return answer,
            () = self.ended.cancelled() => {}
            () = self.closing.cancelled() => {}
        }
        Err(RpcError::new(
            code::CANCELLED,
            "The client's session has ended",
        ))
    }

    /// Fails if the client has not declared that it takes this question, or reads no stream.
    fn outlet_for_question(
        &self,
        preferred: Option<&Outlet>,
        question: &Request,
    ) -> Result<Outlet, RpcError> {
        let state = self.state.lock();
        state.capabilities.check(question)?;
        let of_any_request = || {
            let mut outlets = state.running.values().flat_map(|request| &request.outlet);
            outlets.find(|outlet| outlet.is_open())
        };
        let outlet = state.open_outlet(preferred).or_else(of_any_request);
        let message = "The client reads no stream, so it cannot be asked";
        outlet
            .cloned()
            .ok_or_else(|| RpcError::new(code::METHOD_NOT_FOUND, message))
    }
}

impl Downstream for ClientSession {
    fn notify(&self, notification: Request) {
        self.notify_on(None, notification);
    }

    fn request(&self, question: Request) -> BoxFuture<'_, Answer> {
        self.ask_on(None, question).boxed()
    }
}

/// Sends `notifications/cancelled` for a question that is dropped before its answer has come.
struct WithdrawOnDrop<'a> {
    session: &'a ClientSession,
    id: RequestId,
    outlet: Outlet,
}

impl Drop for WithdrawOnDrop<'_> {
    fn drop(&mut self) {
        let was_open = self
            .session
            .state
            .lock()
            .questions
            .remove(&self.id)
            .is_some();
        if was_open {
            let params = Object::default().with("requestId", Json::of(&self.id));
            self.session
                .notify_on(Some(&self.outlet), Request::new(method::CANCELLED, params));
        }
    }
}
