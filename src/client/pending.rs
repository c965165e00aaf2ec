//! Tracks the unanswered requests, and the abandoned calls that the server may still be running.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Error;
use crate::limits::{Allowance, Deadline, Pause};
use crate::protocol::{CallerId, ClientId, ClientProfile, Downstream, Json};

/// A server may go on with a call that was cancelled, and need not say when it has stopped.
const ABANDONED_FOR: Duration = Duration::from_secs(60);
const MAX_ABANDONED: usize = 4096;
/// The one entry for all abandoned calls beyond `MAX_ABANDONED`. No request has this id.
const OVERFLOW_ID: i64 = 0;

/// The client's call on whose behalf a request is sent.
#[derive(Clone)]
pub struct Cause {
    pub client: ClientProfile,
    pub downstream: Arc<dyn Downstream>,
    pub deadline: Arc<Deadline>,
    /// The memory budget to which a large reply is charged.
    pub allowance: Allowance,
    /// The task that the call is about, by the server's own id.
    pub task: Option<String>,
    /// Whether the server may be given the client's roots.
    pub allows_roots: bool,
    /// Fires when the call is over.
    pub ended: CancellationToken,
}

impl Cause {
    /// Returns the cause of a call that toolgate itself makes.
    pub fn local(downstream: Arc<dyn Downstream>, timeout: Duration) -> Self {
        Self {
            client: ClientProfile::local(CallerId::local()),
            downstream,
            deadline: Deadline::new(timeout, timeout),
            allowance: Allowance::unlimited(),
            task: None,
            allows_roots: false,
            ended: CancellationToken::new(),
        }
    }
}

/// What may have caused a message that a server sent.
pub enum Origin {
    /// The message came on this call's own stream.
    Call(Cause),
    /// The message came on a channel that all calls share.
    Shared {
        /// The unanswered calls, oldest first.
        running: Vec<Cause>,
        /// Up to two of the clients whose abandoned calls the server may still be running.
        abandoned: Vec<ClientId>,
    },
}

/// Why a request is sent.
#[derive(Clone)]
pub enum Purpose {
    Own,
    Call(Arc<Cause>),
    Subscription(Arc<dyn Downstream>),
}

type Outcome = Result<Json, Error>;

struct Waiting {
    outcome: oneshot::Sender<Outcome>,
    purpose: Purpose,
    is_sent: bool,
}

impl Waiting {
    fn cause(&self) -> Option<&Arc<Cause>> {
        match &self.purpose {
            Purpose::Call(cause) => Some(cause),
            Purpose::Own | Purpose::Subscription(_) => None,
        }
    }
}

#[derive(Default)]
struct State {
    last_id: i64,
    waiting: BTreeMap<i64, Waiting>,
    /// Each abandoned call's client, and the time at which the entry expires.
    abandoned: HashMap<i64, (ClientId, Instant)>,
    why_closed: Option<Error>,
    /// When the first request since the server's last message was made.
    silent_since: Option<Instant>,
}

impl State {
    fn forget_old_abandoned(&mut self) {
        let now = Instant::now();
        self.abandoned.retain(|_, (_, until)| *until > now);
    }

    fn note_abandoned(&mut self, id: i64, waiting: &Waiting) {
        if let Some(cause) = waiting.cause()
            && waiting.is_sent
        {
            if self.abandoned.len() >= self.abandoned.capacity().min(MAX_ABANDONED) {
                self.forget_old_abandoned();
            }
            let (id, client) = match self.abandoned.len() {
                ..MAX_ABANDONED => (id, cause.client.id.clone()),
                // The id matches no real client, so no message is attributed to a running call.
                _ => (OVERFLOW_ID, ClientId::new(CallerId::local())),
            };
            let until = Instant::now() + ABANDONED_FOR;
            self.abandoned.insert(id, (client, until));
        }
    }
}

/// The unanswered requests of one connection.
#[derive(Default)]
pub struct PendingRequests {
    state: Mutex<State>,
    /// Fires when the connection has ended.
    pub closed: CancellationToken,
}

impl PendingRequests {
    /// Registers a request. It returns the id, which is the progress token too, and the outcome.
    pub fn register(&self, purpose: Purpose) -> Result<(i64, oneshot::Receiver<Outcome>), Error> {
        let mut state = self.state.lock();
        if let Some(why) = &state.why_closed {
            return Err(Error::Unreachable(why.to_string()));
        }
        state.silent_since.get_or_insert_with(Instant::now);
        state.last_id += 1;
        let id = state.last_id;
        let (outcome, receiver) = oneshot::channel();
        state.waiting.insert(
            id,
            Waiting {
                outcome,
                purpose,
                is_sent: false,
            },
        );
        Ok((id, receiver))
    }

    /// Notes that a request is about to leave. It returns false if nobody waits for the request any
    /// more, which must then not be sent.
    pub fn mark_sent(&self, id: i64) -> bool {
        let mut state = self.state.lock();
        state
            .waiting
            .get_mut(&id)
            .map(|waiting| waiting.is_sent = true)
            .is_some()
    }

    /// Restarts `silent_for`: the server has sent something, or is not to blame for its silence.
    pub fn reset_silence(&self) {
        self.state.lock().silent_since = None;
    }

    /// Returns how long the server has been silent since a request was made.
    pub fn silent_for(&self) -> Duration {
        let since = self.state.lock().silent_since;
        since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Pauses the deadline of call `only`, or else of every call.
    pub fn pause_calls(&self, only: Option<i64>) -> Vec<Pause> {
        let state = self.state.lock();
        let ids = only.map_or(i64::MIN..=i64::MAX, |id| id..=id);
        let calls = state
            .waiting
            .range(ids)
            .filter_map(|(_, waiting)| waiting.cause());
        calls.map(|cause| cause.deadline.pause()).collect()
    }

    /// Whether any unanswered call meets a condition.
    pub fn has_call(&self, condition: impl Fn(&Cause) -> bool) -> bool {
        let state = self.state.lock();
        state
            .waiting
            .values()
            .filter_map(Waiting::cause)
            .any(|cause| condition(cause))
    }

    /// Whether the request is still unanswered.
    pub fn is_waiting(&self, id: i64) -> bool {
        self.state.lock().waiting.contains_key(&id)
    }

    /// Returns why an unanswered request was sent.
    pub fn purpose(&self, id: i64) -> Option<Purpose> {
        Some(self.state.lock().waiting.get(&id)?.purpose.clone())
    }

    /// Returns the client's call for which an unanswered request was sent.
    pub fn cause(&self, id: i64) -> Option<Arc<Cause>> {
        self.state.lock().waiting.get(&id)?.cause().cloned()
    }

    /// Returns the possible causes of a message, which came on the stream of request `via`, if any.
    pub fn origin(&self, via: Option<i64>) -> Origin {
        let mut state = self.state.lock();
        let cause = |waiting: &Waiting| {
            waiting
                .cause()
                .filter(|_| waiting.is_sent)
                .map(|cause| Cause::clone(cause))
        };
        if let Some(id) = via {
            let nobody = Origin::Shared {
                running: Vec::new(),
                abandoned: Vec::new(),
            };
            return state
                .waiting
                .get(&id)
                .and_then(cause)
                .map_or(nobody, Origin::Call);
        }
        state.forget_old_abandoned();
        Origin::Shared {
            running: state.waiting.values().filter_map(cause).collect(),
            abandoned: ClientId::first_two(state.abandoned.values().map(|(client, _)| client)),
        }
    }

    /// Hands the server's answer to its request.
    pub fn answer(&self, id: i64, outcome: Outcome) {
        let mut state = self.state.lock();
        if id != OVERFLOW_ID {
            state.abandoned.remove(&id);
        }
        let waiting = state.waiting.remove(&id);
        drop(state);
        if let Some(waiting) = waiting {
            let _ = waiting.outcome.send(outcome);
        }
    }

    /// Fails a request that the server has not answered.
    pub fn fail(&self, id: i64, error: Error) {
        let mut state = self.state.lock();
        let Some(waiting) = state.waiting.remove(&id) else {
            return;
        };
        let may_still_run = match error {
            Error::Status { status, .. } => matches!(status, 502 | 504),
            _ => matches!(error, Error::Lost(_)),
        };
        if may_still_run {
            state.note_abandoned(id, &waiting);
        }
        drop(state);
        let _ = waiting.outcome.send(Err(error));
    }

    /// Stops waiting for a request. It returns whether the server has it, and has not answered.
    pub fn abandon(&self, id: i64) -> bool {
        let mut state = self.state.lock();
        let Some(waiting) = state.waiting.remove(&id) else {
            return false;
        };
        state.note_abandoned(id, &waiting);
        drop(state);
        waiting.is_sent
    }

    /// Fails every request that waits, and every later one.
    pub fn close(&self, why: Error) {
        let mut state = self.state.lock();
        let why = state.why_closed.get_or_insert(why).clone();
        let all = std::mem::take(&mut state.waiting);
        drop(state);
        for waiting in all.into_values() {
            let error = if waiting.is_sent {
                why.clone().into_unretryable()
            } else {
                Error::Unreachable(why.to_string())
            };
            let _ = waiting.outcome.send(Err(error));
        }
        self.closed.cancel();
    }

    /// Waits until the connection has ended, and returns the reason.
    pub async fn ended(&self) -> Error {
        self.closed.cancelled().await;
        self.state
            .lock()
            .why_closed
            .clone()
            .unwrap_or_else(Error::closed)
    }
}
