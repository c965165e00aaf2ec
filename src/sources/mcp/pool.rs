//! An upstream's sessions, and which of them serves a client.
//!
//! The primary session always runs. It gives the upstream's health and its general lists, and
//! serves every client that needs no session of its own. Secondary sessions are opened on first
//! use. An upstream whose credentials differ by caller has a whole pool for each caller.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::eviction::{Candidate, Evictions};
use super::router::{Roots, Router};
use super::session::{InUse, Session};
use super::supervisor::Supervisor;
use super::{Shared, translate};
use crate::catalog::Listing;
use crate::client::{Approach, Options, Target};
use crate::limits::task;
use crate::protocol::{CallerId, Capabilities, ClientId, ClientProfile, Era, LAST_HANDSHAKE};
use crate::settings::{self, Sharing, UrlTransport, secs};
use crate::sources::{Change, RequestContext};

/// A server gets at least this long to start, however short the limit for its calls.
const MIN_START_SECS: u32 = 30;
/// A reload may shorten `idle_secs`, so the limit is read again at least this often.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(10);

/// Whose calls a session serves.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    All,
    Caller(CallerId),
    Client(ClientId),
}

impl Owner {
    /// The owner of the sessions that serve this client.
    pub fn of(client: &ClientProfile, sharing: Sharing) -> Self {
        match sharing {
            Sharing::Shared => Self::All,
            Sharing::Client if client.session.is_some() => Self::Client(client.id.clone()),
            Sharing::Client | Sharing::Caller => Self::Caller(client.id.caller.clone()),
        }
    }

    /// Returns a token that is cancelled when the owning client ends its session. For any other
    /// owner it is never cancelled.
    pub fn departure_token(&self, client: &ClientProfile) -> CancellationToken {
        match (self, &client.session) {
            (Self::Client(_), Some(link)) => link.ended.clone(),
            _ => CancellationToken::new(),
        }
    }
}

/// What all pools of one upstream have in common.
pub struct PoolConfig {
    pub name: Arc<str>,
    /// A reload replaces these in place.
    pub settings: Mutex<Arc<settings::Upstream>>,
    pub shared: Shared,
}

impl PoolConfig {
    /// Returns the current settings.
    pub fn settings(&self) -> Arc<settings::Upstream> {
        self.settings.lock().clone()
    }

    /// The start of a message about the upstream.
    pub fn subject(&self) -> String {
        format!("Upstream {}", self.name)
    }

    /// Waits until `idle_for` has reached the upstream's `idle_secs`.
    pub async fn idle_timeout(&self, idle_for: impl Fn() -> Duration) {
        let time_left = || secs(self.settings().spec.idle_secs).saturating_sub(idle_for());
        while !time_left().is_zero() {
            sleep(time_left().min(IDLE_CHECK_INTERVAL)).await;
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    owner: Owner,
    /// A URL has a session for each set of capabilities. For a child this is empty, since an owner
    /// has one child whatever its clients declare.
    capabilities: String,
}

/// A session other than the primary.
struct Secondary {
    session: Arc<Session>,
    opened_for: CallerId,
}

/// Every session that `max_sessions` allows is taken.
pub struct PoolFull(pub usize);

/// The sessions of one upstream.
pub struct SessionPool {
    config: Arc<PoolConfig>,
    pub primary: Arc<Session>,
    /// Whom the primary serves.
    owner: Owner,
    /// The client capabilities that the primary declares to the server.
    capabilities: Capabilities,
    others: Mutex<HashMap<Key, Secondary>>,
    evictions: Evictions,
    /// The primary's count of attempts when a 2026-07-28 server last refused the older handshake.
    handshake_refused_in: Mutex<Option<u64>>,
}

impl SessionPool {
    /// Starts the primary session, without waiting for it. `listed` is offered until the primary
    /// has read its own lists. With a `client`, the pool serves only that client or its caller.
    pub fn start(
        config: &Arc<PoolConfig>,
        target: Target,
        listed: Option<Arc<Listing>>,
        client: Option<&ClientProfile>,
    ) -> Arc<Self> {
        let settings = config.settings();
        let owner = client.map_or(Owner::All, |client| {
            Owner::of(client, settings.spec.sessions)
        });
        let capabilities = match (client, &target) {
            (Some(client), Target::Command(_)) => translate::for_own_child(&settings, client),
            (Some(client), _) => client.capabilities.to_keep(),
            (None, Target::Command(_)) => translate::for_shared_child(&settings),
            (None, _) => Capabilities::default(),
        };
        let roots = roots(&settings, &target, &owner);
        let router = Router::new(config.name.clone(), client, roots);
        let is_late = listed.is_some();
        let pool = Arc::new(Self {
            config: config.clone(),
            primary: Session::new(target, router, listed.unwrap_or_default(), is_late),
            owner,
            capabilities: capabilities.clone(),
            others: Mutex::default(),
            evictions: Evictions::default(),
            handshake_refused_in: Mutex::default(),
        });
        pool.supervise(&pool.primary, Approach::Usual, capabilities, false);
        pool
    }

    /// For how long none of its sessions has been used.
    pub fn idle_for(&self) -> Duration {
        let times = self
            .sessions()
            .into_iter()
            .map(|session| session.idle_for());
        times.min().unwrap_or_default()
    }

    fn owner_of(&self, client: &ClientProfile) -> Owner {
        Owner::of(client, self.config.settings.lock().spec.sessions)
    }

    /// Ends every session once its calls have ended.
    pub fn retire(&self) {
        self.sessions()
            .iter()
            .for_each(|session| session.retired.cancel());
    }

    /// Every session, with the primary first.
    pub fn sessions(&self) -> Vec<Arc<Session>> {
        [self.primary.clone()]
            .into_iter()
            .chain(self.others.lock().values().map(|it| it.session.clone()))
            .collect()
    }

    fn is_child(&self) -> bool {
        matches!(self.primary.target, Target::Command(_))
    }

    /// Returns the client's own session if that is open, and otherwise the primary.
    pub fn existing(&self, client: &ClientProfile) -> Arc<Session> {
        let own = self
            .key_for(client)
            .and_then(|key| Some(self.others.lock().get(&key)?.session.clone()));
        let is_usable = |session: &Arc<Session>| {
            !session.retired.is_cancelled() && !session.state.borrow().is_refused
        };
        own.filter(is_usable)
            .unwrap_or_else(|| self.primary.clone())
    }

    /// The session whose lists this client sees, after a bounded wait for them.
    pub async fn for_listing(self: &Arc<Self>, context: &RequestContext) -> Arc<Session> {
        if !self.is_child() {
            self.primary.settled().await;
        }
        if let Ok(session) = self.find_or_open(context) {
            let session = session.hold();
            session.settled().await;
            self.note_refusal(&session);
        }
        self.existing(&context.client)
    }

    /// The session for this client's call, once it has had its first chance to connect.
    pub async fn for_call(self: &Arc<Self>, context: &RequestContext) -> Result<InUse, PoolFull> {
        // Which session serves a client depends on the server's era, which the primary finds out.
        if !self.is_child() && self.primary.state.borrow().era.is_none() {
            let _ = self.primary.client().await;
        }
        let session = self.find_or_open(context)?;
        let held = session.hold();
        if !Arc::ptr_eq(&session, &self.primary) {
            held.first_attempt().await;
            self.note_refusal(&held);
            let is_needed = held.router.is_owned && !held.retired.is_cancelled();
            if held.state.borrow().is_refused && !is_needed {
                return Ok(self.primary.hold());
            }
        }
        Ok(held)
    }

    /// Retires a secondary session whose handshake a 2026-07-28 server has refused. No other is
    /// tried while the primary's connection lasts.
    fn note_refusal(&self, session: &Session) {
        if !self.is_child()
            && session.state.borrow().is_refused
            && !std::ptr::eq(session, &*self.primary)
        {
            let primary = self.primary.state.borrow();
            if primary.era == Some(Era::Modern) {
                *self.handshake_refused_in.lock() = Some(primary.attempts);
                session.retired.cancel();
            }
        }
    }

    /// Returns the key of the session that this client needs, or `None` if the primary serves it.
    fn key_for(&self, client: &ClientProfile) -> Option<Key> {
        let owner = self.owner_of(client);
        if self.is_child() {
            return (owner != self.owner).then(|| Key {
                owner,
                capabilities: String::new(),
            });
        }
        let primary = self.primary.state.borrow();
        let capabilities = self.capabilities_for(client, &owner);
        let primary_serves = match primary.era? {
            Era::Modern => {
                client.era == Era::Modern
                    || *self.handshake_refused_in.lock() == Some(primary.attempts)
            }
            Era::Handshake => owner == self.owner && capabilities == self.capabilities,
        };
        (!primary_serves).then(|| Key {
            owner,
            capabilities: capabilities.fingerprint(),
        })
    }

    fn capabilities_for(&self, client: &ClientProfile, owner: &Owner) -> Capabilities {
        match owner {
            _ if self.is_child() => translate::for_own_child(&self.config.settings(), client),
            // A session that callers share would keep one client's roots for all.
            Owner::All => client.capabilities.to_keep().without("roots"),
            Owner::Caller(_) | Owner::Client(_) => client.capabilities.to_keep(),
        }
    }

    fn find_or_open(self: &Arc<Self>, context: &RequestContext) -> Result<Arc<Session>, PoolFull> {
        let Some(key) = self.key_for(&context.client) else {
            return Ok(self.primary.clone());
        };
        let settings = self.config.settings();
        let mut others = self.others.lock();
        let is_open = |other: &Secondary| !other.session.retired.is_cancelled();
        if let Some(open) = others.get(&key).filter(|other| is_open(other)) {
            return Ok(open.session.clone());
        }
        others.retain(|_, other| is_open(other));
        let caller = &context.client.id.caller;
        if others.len() >= settings.spec.max_sessions {
            let spare = self.session_to_evict(&others, caller, secs(settings.spec.idle_secs));
            match spare.and_then(|spare| others.remove(&spare)) {
                Some(spare) => self.evictions.evict(&spare.session),
                // The primary can serve this client too, but cannot pass questions to it.
                None if key.owner == Owner::All => return Ok(self.primary.clone()),
                None => return Err(PoolFull(settings.spec.max_sessions)),
            }
        }
        let session = self.open(&key.owner, &settings, context);
        let secondary = Secondary {
            session: session.clone(),
            opened_for: caller.clone(),
        };
        others.insert(key, secondary);
        Ok(session)
    }

    /// Chooses a session that is past its idle limit, or else one of a caller who has too many.
    fn session_to_evict(
        &self,
        others: &HashMap<Key, Secondary>,
        newcomer: &CallerId,
        idle_limit: Duration,
    ) -> Option<Key> {
        let candidates = others.iter().map(|(key, other)| Candidate {
            key,
            caller: &other.opened_for,
            idle_for: other.session.idle_for(),
        });
        let candidates: Vec<_> = candidates.collect();
        let stale = candidates.iter().find(|it| it.idle_for >= idle_limit);
        let spare = stale.map(|stale| stale.key);
        let spare = spare.or_else(|| self.evictions.choose(&candidates, newcomer));
        spare.cloned()
    }

    fn open(
        self: &Arc<Self>,
        owner: &Owner,
        settings: &settings::Upstream,
        context: &RequestContext,
    ) -> Arc<Session> {
        let client = &context.client;
        let primary = self.primary.state.borrow();
        let mut target = self.primary.target.clone();
        let is_modern = primary.era == Some(Era::Modern);
        let survives_discovery = is_modern
            || primary
                .client
                .as_ref()
                .is_some_and(|open| open.revision == LAST_HANDSHAKE);
        let approach = match &mut target {
            Target::Url(_, transport) => {
                if is_modern {
                    *transport = UrlTransport::Http;
                }
                Approach::HandshakeOnly
            }
            _ if client.era == Era::Modern && survives_discovery => Approach::DiscoverFirst,
            _ => Approach::Usual,
        };
        let owning_client = (*owner != Owner::All).then_some(client);
        let router = Router::new(
            self.config.name.clone(),
            owning_client,
            roots(settings, &target, owner),
        );
        let session = Session::new(target, router, primary.listing.clone(), false);
        drop(primary);

        let has_fallback = *owner == Owner::All || (is_modern && !self.is_child());
        self.supervise(
            &session,
            approach,
            self.capabilities_for(client, owner),
            has_fallback,
        );
        if *owner != Owner::All {
            self.retire_when_unwanted(session.clone(), owner, context);
        }
        if self.primary.retired.is_cancelled() {
            session.retired.cancel();
        }
        session
    }

    /// Spawns a task that retires a session when it is idle, or its owner leaves or is revoked.
    fn retire_when_unwanted(
        self: &Arc<Self>,
        session: Arc<Session>,
        owner: &Owner,
        context: &RequestContext,
    ) {
        let pool = Arc::downgrade(self);
        let config = self.config.clone();
        let owner_left = owner.departure_token(&context.client);
        let revoked = context.caller.revoked.clone();
        let pool_retired = self.primary.retired.clone();
        task::spawn(async move {
            tokio::select! {
                () = config.idle_timeout(|| session.idle_for()) => {}
                () = owner_left.cancelled() => {}
                () = revoked.cancelled() => {}
                () = pool_retired.cancelled() => {}
                () = session.retired.cancelled() => {}
            }
            session.retired.cancel();
            if let Some(pool) = pool.upgrade() {
                let mut others = pool.others.lock();
                others.retain(|_, other| !Arc::ptr_eq(&other.session, &session));
            }
        });
    }

    fn supervise(
        self: &Arc<Self>,
        session: &Arc<Session>,
        approach: Approach,
        capabilities: Capabilities,
        has_fallback: bool,
    ) {
        let pool = Arc::downgrade(self);
        let ours = Arc::downgrade(session);
        let concerns = move |client: &ClientProfile| {
            pool.upgrade().is_some_and(|pool| {
                (pool.owner == Owner::All || pool.owner == pool.owner_of(client))
                    && Arc::as_ptr(&pool.existing(client)) == ours.as_ptr()
            })
        };
        let change = Change {
            source: Some(self.config.name.clone()),
            kinds: Default::default(),
            concerns: Arc::new(concerns),
        };
        let shared = &self.config.shared;
        let changes = shared.changes.clone();
        let config = self.config.clone();
        let supervisor = Supervisor {
            session: session.clone(),
            options: Options {
                approach,
                capabilities,
                size_limit: shared.size_limit.clone(),
                memory: shared.memory.clone(),
                inbox: session.router.clone(),
            },
            timeout: secs(config.settings().spec.timeout_secs.max(MIN_START_SECS)),
            call_timeout: Box::new(move || secs(config.settings().spec.timeout_secs)),
            has_fallback,
            announce: Box::new(move |kinds| {
                changes.announce(Change {
                    kinds,
                    ..change.clone()
                })
            }),
        };
        shared
            .supervisors
            .spawn(supervisor.run(shared.stopping.clone()));
    }
}

fn roots(settings: &settings::Upstream, target: &Target, owner: &Owner) -> Roots {
    match target {
        Target::Url(..) if *owner == Owner::All => Roots::WhileStateless,
        Target::Url(..) => Roots::Always,
        _ if settings.spec.roots => Roots::Always,
        _ => Roots::Never,
    }
}
