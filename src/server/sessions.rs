//! The sessions on `/mcp`.
//!
//! An id holds 128 random bits and what the client declared, so any replica can resume a session.
//! An id is no credential: a session is looked up by its caller as well as its id.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use smart_default::SmartDefault;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::ClientSession;
use super::envelope::{self, MAX_CLIENT_NAME_LENGTH};
use crate::protocol::{CallerId, Capabilities, ClientId, Json, Object};
use crate::text::quote;

/// Capabilities that are longer than this lose their details, so that the id fits any proxy.
const MAX_DECLARED_BYTES: usize = 1024;
const RANDOM_BYTES: usize = size_of::<u128>();
/// A session with no request and no stream for this long is dropped from memory.
const FORGET_AFTER: Duration = Duration::from_secs(3600);
const SWEEP_EVERY: Duration = Duration::from_secs(60);
const MAX_INACTIVE: usize = 10_000;

/// Makes the id for a client whose `initialize` has these parameters.
pub fn new_session_id(hello: &Object) -> String {
    let capabilities = Capabilities::read(hello.get("capabilities"));
    let mut declared = capabilities
        .within(MAX_DECLARED_BYTES)
        .to_json()
        .to_string();
    if let Some(name) = envelope::client_name(hello.get("clientInfo")) {
        declared = format!("{declared}\n{name}");
    }
    BASE64_URL_SAFE_NO_PAD
        .encode([&rand::random::<u128>().to_be_bytes(), declared.as_bytes()].concat())
}

/// The sessions that this process has seen lately.
pub struct Sessions {
    state: Mutex<State>,
    closing: CancellationToken,
}

#[derive(SmartDefault)]
struct State {
    /// Each session, with the time of its latest use.
    known: HashMap<ClientId, (Arc<ClientSession>, Instant)>,
    #[default(Instant::now())]
    swept_at: Instant,
    left_by_sweep: usize,
}

impl Sessions {
    pub(super) fn new(closing: CancellationToken) -> Self {
        Self {
            state: Mutex::default(),
            closing,
        }
    }

    /// Drops the idle sessions, and counts the rest.
    pub fn count(&self) -> usize {
        let mut state = self.state.lock();
        state.sweep(Instant::now());
        state.known.len()
    }

    /// Finds this caller's session, or restores it from the id. It gives `None` for a malformed id.
    pub fn find(&self, caller: &CallerId, session_id: &[u8]) -> Option<Arc<ClientSession>> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(session_id).ok()?;
        let (random, declared) = bytes.split_first_chunk::<RANDOM_BYTES>()?;
        let id = ClientId {
            caller: caller.clone(),
            random: u128::from_be_bytes(*random),
        };
        let now = Instant::now();
        let mut state = self.state.lock();
        if now - state.swept_at > SWEEP_EVERY
            || state.known.len() >= state.left_by_sweep + MAX_INACTIVE
        {
            state.sweep(now);
        }
        if let Some((session, last_used)) = state.known.get_mut(&id) {
            *last_used = now;
            return Some(session.clone());
        }
        let mut lines = std::str::from_utf8(declared).ok()?.lines();
        let capabilities = lines.next().filter(|json| json.len() <= MAX_DECLARED_BYTES);
        let capabilities = Json::parse(capabilities?.to_owned().into()).ok();
        let capabilities = Capabilities::read(Some(&capabilities.filter(Json::is_object)?));
        let session = ClientSession::new(id.clone(), self.closing.clone());
        let name = lines.next().map(|name| quote(name, MAX_CLIENT_NAME_LENGTH));
        session.restore(capabilities, name.map(Into::into));
        state.known.insert(id, (session.clone(), now));
        Some(session)
    }
}

impl State {
    /// Drops idle sessions. If too many remain, those that their ids can fully restore go first.
    fn sweep(&mut self, now: Instant) {
        for (session, last_used) in self.known.values_mut() {
            if session.is_active() {
                *last_used = now;
            }
        }
        self.forget(|_, _, last_used| now - last_used > FORGET_AFTER);
        if self.known.len() > MAX_INACTIVE {
            self.forget(|_, session, _| !session.is_active() && !session.has_state_beyond_its_id());
        }
        if self.known.len() > 2 * MAX_INACTIVE {
            let greedy = self.callers_over_their_share();
            self.forget(|caller, session, _| greedy.contains(caller) && !session.is_active());
        }
        self.swept_at = now;
        self.left_by_sweep = self.known.len();
    }

    fn callers_over_their_share(&self) -> HashSet<CallerId> {
        let mut counts = HashMap::<&CallerId, usize>::new();
        for id in self.known.keys() {
            *counts.entry(&id.caller).or_default() += 1;
        }
        let share = MAX_INACTIVE / counts.len().max(1);
        let over = counts.into_iter().filter(|(_, count)| *count > share);
        over.map(|(caller, _)| caller.clone()).collect()
    }

    fn forget(&mut self, is_unwanted: impl Fn(&CallerId, &ClientSession, Instant) -> bool) {
        let unwanted = self
            .known
            .extract_if(|id, (session, last_used)| is_unwanted(&id.caller, session, *last_used));
        unwanted.for_each(|(_, (session, _))| session.release());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::protocol::{Request, RequestId, method};

    fn declared_after_restart(declared: Value) -> Value {
        let id = new_session_id(&Object::default().with("capabilities", declared));
        let session =
            Sessions::new(CancellationToken::new()).find(&CallerId::local(), id.as_bytes());
        session.unwrap().profile().capabilities.to_json().to_value()
    }

    #[test]
    fn an_id_holds_the_capabilities_or_at_least_their_modes() {
        let usual = json!({ "elicitation": { "url": {} }, "unknown": { "a": [1] } });
        assert_eq!(declared_after_restart(usual.clone()), usual);
        let long = json!({ "elicitation": { "url": { "note": "x".repeat(5000) } }, "unknown": {} });
        assert_eq!(
            declared_after_restart(long),
            json!({ "elicitation": { "url": {} } })
        );
    }

    #[test]
    fn a_flood_of_ids_takes_bounded_room_and_costs_another_caller_nothing() {
        let sessions = Sessions::new(CancellationToken::new());
        let set_level = Object::default().with("level", "error");
        let set_level = Request::new(method::SET_LOG_LEVEL, set_level);
        let open = |name: &str| {
            let caller = CallerId {
                name: name.into(),
                identity: None,
            };
            let id = new_session_id(&Object::default());
            let session = sessions.find(&caller, id.as_bytes()).unwrap();
            session.begin(&RequestId::Number(1), &set_level, None);
            session.profile().id
        };
        let modest = open("modest");
        for _ in 0..4 * MAX_INACTIVE {
            open("greedy");
        }
        let known = &sessions.state.lock().known;
        assert!(known.len() <= 3 * MAX_INACTIVE && known.contains_key(&modest));
    }
}
