//! An upstream's sessions, and which of them serves a client.
//!
//! The primary session always runs. It gives the upstream's state and its usual lists, and serves
//! every client that needs no other. Further sessions are opened on first use. An upstream whose
//! credentials differ by caller has a whole pool for each.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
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

    /// Fires when the owner is a client, and that has ended its session.
    pub fn departure(&self, client: &ClientProfile) -> CancellationToken {
        match (self, &client.session) {
            (Self::Client(_), Some(link)) => link.ended.clone(),
            _ => CancellationToken::new(),
        }
    }
}

/// An upstream's settings, which a reload replaces in place.
pub type LiveSettings = Arc<Mutex<Arc<settings::Upstream>>>;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    owner: Owner,
    /// A URL has a session for each set of capabilities. An owner has one child, whatever it
    /// declares.
    capabilities: String,
}

/// A session beside the primary.
struct Further {
    session: Arc<Session>,
    opened_for: CallerId,
}

/// Every session that `max_sessions` allows is taken.
pub struct Full(pub usize);

/// The sessions of one upstream.
pub struct SessionPool {
    pub name: Arc<str>,
    pub primary: Arc<Session>,
    /// Whom the primary serves.
    owner: Owner,
    /// What the primary tells the server that its clients can do.
    capabilities: Capabilities,
    settings: LiveSettings,
    others: Mutex<HashMap<Key, Further>>,
    evictions: Evictions,
    /// The primary's attempt during which a 2026-07-28 server refused the handshake.
    handshake_refused_in: Mutex<Option<u64>>,
    shared: Shared,
}

impl SessionPool {
    /// Starts the primary session, without waiting for it. `listed` stands until it has its own.
    /// With a `client`, the pool is for that client or its caller alone.
    pub fn start(
        name: &Arc<str>,
        live_settings: &LiveSettings,
        target: Target,
        listed: Option<Arc<Listing>>,
        client: Option<&ClientProfile>,
        shared: &Shared,
    ) -> Arc<Self> {
        let settings = live_settings.lock().clone();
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
        let router = Router::new(name.clone(), client, roots);
        let pool = Arc::new(Self {
            name: name.clone(),
            primary: Session::new(
                target,
                router,
                listed.clone().unwrap_or_default(),
                listed.is_some(),
            ),
            owner,
            capabilities: capabilities.clone(),
            settings: live_settings.clone(),
            others: Mutex::default(),
            evictions: Evictions::default(),
            handshake_refused_in: Mutex::default(),
            shared: shared.clone(),
        });
        pool.supervise(&pool.primary, Approach::Usual, capabilities, false);
        pool
    }

    fn settings(&self) -> Arc<settings::Upstream> {
        self.settings.lock().clone()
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
        Owner::of(client, self.settings.lock().spec.sessions)
    }

    /// Ends every session once its calls have.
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

    /// The session that serves this client if it is open, and else the primary.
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
    pub async fn for_call(self: &Arc<Self>, context: &RequestContext) -> Result<InUse, Full> {
        // Only the primary can tell which eras a URL speaks.
        if !self.is_child() && self.primary.state.borrow().era.is_none() {
            let _ = self.primary.client().await;
        }
        let session = self.find_or_open(context)?;
        let held = session.hold();
        if !Arc::ptr_eq(&session, &self.primary) {
            held.first_attempt().await;
            self.note_refusal(&held);
            let is_needed = held.router.is_owned() && !held.retired.is_cancelled();
            if held.state.borrow().is_refused && !is_needed {
                return Ok(self.primary.hold());
            }
        }
        Ok(held)
    }

    /// A server that speaks only 2026-07-28 is not asked again while the primary's connection
    /// lasts.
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

    /// `None` stands for the primary.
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
            _ if self.is_child() => translate::for_own_child(&self.settings(), client),
            // A session that callers share would keep one client's roots for all.
            Owner::All => client.capabilities.to_keep().without("roots"),
            Owner::Caller(_) | Owner::Client(_) => client.capabilities.to_keep(),
        }
    }

    fn find_or_open(self: &Arc<Self>, context: &RequestContext) -> Result<Arc<Session>, Full> {
        let Some(key) = self.key_for(&context.client) else {
            return Ok(self.primary.clone());
        };
        let settings = self.settings();
        let mut others = self.others.lock();
        let is_open = |other: &Further| !other.session.retired.is_cancelled();
        if let Some(open) = others.get(&key).filter(|other| is_open(other)) {
            return Ok(open.session.clone());
        }
        others.retain(|_, other| is_open(other));
        let caller = &context.client.id.caller;
        if others.len() >= settings.spec.max_sessions {
            let spare = self.spare_session(&others, caller, secs(settings.spec.idle_secs));
            match spare.and_then(|spare| others.remove(&spare)) {
                Some(spare) => self.evictions.evict(&spare.session),
                // The primary can serve this client too, though it cannot ask it anything.
                None if key.owner == Owner::All => return Ok(self.primary.clone()),
                None => return Err(Full(settings.spec.max_sessions)),
            }
        }
        let session = self.open(&key.owner, &settings, context);
        let further = Further {
            session: session.clone(),
            opened_for: caller.clone(),
        };
        others.insert(key, further);
        Ok(session)
    }

    /// A session that has been idle for too long, or else one of a caller who has too many.
    fn spare_session(
        &self,
        others: &HashMap<Key, Further>,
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
            self.name.clone(),
            owning_client,
            roots(settings, &target, owner),
        );
        let session = Session::new(target, router, primary.listing.clone(), false);
        drop(primary);

        let is_dispensable = *owner == Owner::All || (is_modern && !self.is_child());
        self.supervise(
            &session,
            approach,
            self.capabilities_for(client, owner),
            is_dispensable,
        );
        let owner_left = owner.departure(client);
        if *owner != Owner::All {
            let revoked = context.caller.revoked.clone();
            task::spawn(retire_when_unwanted(
                Arc::downgrade(self),
                session.clone(),
                owner_left,
                revoked,
            ));
        }
        if self.primary.retired.is_cancelled() {
            session.retired.cancel();
        }
        session
    }

    fn supervise(
        self: &Arc<Self>,
        session: &Arc<Session>,
        approach: Approach,
        capabilities: Capabilities,
        is_dispensable: bool,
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
            source: Some(self.name.clone()),
            kinds: Default::default(),
            concerns: Arc::new(concerns),
        };
        let changes = self.shared.changes.clone();
        let settings = self.settings.clone();
        let size_limit = self.shared.size_limit.clone();
        let supervisor = Supervisor {
            session: session.clone(),
            options: Options {
                approach,
                capabilities,
                size_limit,
                memory: self.shared.memory.clone(),
                inbox: session.router.clone(),
            },
            timeout: secs(self.settings().spec.timeout_secs.max(MIN_START_SECS)),
            call_timeout: Box::new(move || secs(settings.lock().spec.timeout_secs)),
            is_dispensable,
            announce: Box::new(move |kinds| {
                changes.announce(Change {
                    kinds,
                    ..change.clone()
                })
            }),
        };
        self.shared
            .supervisors
            .spawn(supervisor.run(self.shared.stopping.clone()));
    }
}

async fn retire_when_unwanted(
    pool: Weak<SessionPool>,
    session: Arc<Session>,
    owner_left: CancellationToken,
    revoked: CancellationToken,
) {
    let idle_limit = || {
        pool.upgrade()
            .map_or(Duration::ZERO, |pool| secs(pool.settings().spec.idle_secs))
    };
    tokio::select! {
        () = session.idle(idle_limit) => {}
        () = owner_left.cancelled() => {}
        () = revoked.cancelled() => {}
        () = session.retired.cancelled() => {}
    }
    session.retired.cancel();
    if let Some(pool) = pool.upgrade() {
        pool.others
            .lock()
            .retain(|_, other| !Arc::ptr_eq(&other.session, &session));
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
