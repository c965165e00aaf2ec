//! The sessions of an upstream whose credentials differ by caller. Each set of credentials has a
//! pool of its own, so that no two share a session, a list or a cookie.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::eviction::{Candidate, Evictions};
use super::pool::{Full, LiveSettings, Owner, SessionPool};
use super::{Shared, target};
use crate::auth::Caller;
use crate::auth::accounts::{Account, Keyring, Standing};
use crate::client::Target;
use crate::limits::task;
use crate::protocol::{CallerId, ClientProfile};
use crate::settings::{PersonalValues, secs};
use crate::sources::{Health, Phase, RequestContext};

/// Whom a pool serves, and with which credentials.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Seat {
    caller: CallerId,
    owner: Owner,
    values: PersonalValues,
    /// That of the caller's own account.
    standing: Option<Standing>,
}

/// Every caller's pool.
pub struct PersonalPools {
    name: Arc<str>,
    settings: LiveSettings,
    target: Target,
    keyring: Option<Arc<Keyring>>,
    pools: Mutex<HashMap<Seat, Arc<SessionPool>>>,
    evictions: Evictions,
    retired: CancellationToken,
    at_rest: Health,
    shared: Shared,
}

impl PersonalPools {
    /// Nothing connects until a caller comes.
    pub fn new(
        name: &Arc<str>,
        settings: &LiveSettings,
        target: Target,
        keyring: Option<Arc<Keyring>>,
        shared: &Shared,
    ) -> Arc<Self> {
        let mut at_rest = Health::starting();
        at_rest.enter(Phase::PerCaller, None);
        Arc::new(Self {
            name: name.clone(),
            settings: settings.clone(),
            target,
            keyring,
            pools: Mutex::default(),
            evictions: Evictions::default(),
            retired: CancellationToken::new(),
            at_rest,
            shared: shared.clone(),
        })
    }

    /// The seat of this caller's client. The error names a value that they lack.
    pub fn seat(&self, caller: &Caller, client: &ClientProfile) -> Result<Seat, String> {
        let settings = self.settings.lock().clone();
        let own_account = self
            .account(caller)
            .filter(|_| settings.spec.is_per_caller());
        Ok(Seat {
            caller: caller.id(),
            owner: Owner::of(client, settings.spec.sessions),
            values: settings.personal.fill(|field| caller.value_of(field))?,
            standing: own_account.map(|account| account.standing()),
        })
    }

    fn account(&self, caller: &Caller) -> Option<Arc<Account>> {
        self.keyring.as_ref()?.account_of(caller)
    }

    /// A seat's pool, if it is open.
    pub fn existing(&self, seat: &Seat) -> Option<Arc<SessionPool>> {
        self.pools.lock().get(seat).cloned()
    }

    /// A seat's pool, which is opened if there is room.
    pub fn find_or_open(
        self: &Arc<Self>,
        seat: Seat,
        context: &RequestContext,
    ) -> Result<Arc<SessionPool>, Full> {
        let mut pools = self.pools.lock();
        if let Some(open) = pools.get(&seat) {
            return Ok(open.clone());
        }
        let limit = self.settings.lock().spec.max_sessions;
        if pools.len() >= limit {
            let spare = self.spare_seat(&pools, &seat.caller);
            let spare = spare.and_then(|spare| pools.remove(&spare));
            for session in spare.ok_or(Full(limit))?.sessions() {
                self.evictions.evict(&session);
            }
        }
        let account = self.account(&context.caller);
        let target = target::under(&self.target, &seat.values, account.clone());
        let client = Some(&context.client);
        let pool = SessionPool::start(
            &self.name,
            &self.settings,
            target,
            None,
            client,
            &self.shared,
        );
        pools.insert(seat.clone(), pool.clone());

        let ends = [
            seat.owner.departure(&context.client),
            context.caller.revoked.clone(),
            self.retired.clone(),
            pool.primary.retired.clone(),
        ];
        let all = Arc::downgrade(self);
        let settings = self.settings.clone();
        let watched = pool.clone();
        task::spawn(async move {
            let login = account.as_ref().zip(seat.standing);
            let changed = login.map(|(account, standing)| account.changed_from(standing));
            tokio::select! {
                () = idle(&watched, &settings) => {}
                Some(()) = OptionFuture::from(changed) => {}
                () = any_of(&ends) => {}
            }
            close(&all, &seat, &watched);
        });
        Ok(pool)
    }

    /// A seat of a caller who has too many, or else the newcomer's own longest-idle one. A caller
    /// gets a new seat by changing a header, and then has no more use for the old.
    fn spare_seat(
        &self,
        pools: &HashMap<Seat, Arc<SessionPool>>,
        newcomer: &CallerId,
    ) -> Option<Seat> {
        let candidates = pools.iter().map(|(seat, pool)| Candidate {
            key: seat,
            caller: &seat.caller,
            idle_for: pool.idle_for(),
        });
        let candidates: Vec<_> = candidates.collect();
        let own = candidates.iter().filter(|it| it.caller == newcomer);
        let own = own.filter(|it| !it.idle_for.is_zero());
        let own = own.max_by_key(|it| it.idle_for).map(|it| it.key);
        let anothers = self.evictions.choose(&candidates, newcomer);
        anothers.or(own).cloned()
    }

    /// Whether a new seat would find no room.
    pub fn is_full(&self) -> bool {
        self.pools.lock().len() >= self.settings.lock().spec.max_sessions
    }

    /// Ends every pool once its calls have ended.
    pub fn retire(&self) {
        self.retired.cancel();
    }

    /// Every pool that is open.
    pub fn all(&self) -> Vec<Arc<SessionPool>> {
        self.pools.lock().values().cloned().collect()
    }

    /// The upstream is in trouble only if no caller's session works, and not for their credentials.
    pub fn health(&self) -> Health {
        let pools = self.all();
        let healths: Vec<_> = pools
            .iter()
            .map(|pool| pool.primary.state.borrow().health.clone())
            .collect();
        let is_its_fault = |health: &&Health| {
            matches!(health.phase, Phase::Down | Phase::Failing)
                && !["http_401", "http_403"].contains(&health.cause.as_str())
        };
        let any_works = healths.iter().any(|health| health.phase == Phase::Ready);
        let trouble = healths.iter().find(is_its_fault).filter(|_| !any_works);
        trouble.unwrap_or(&self.at_rest).clone()
    }
}

async fn idle(pool: &SessionPool, settings: &LiveSettings) {
    // A reload may shorten the limit, so no wait is long.
    let time_left = || {
        let limit = secs(settings.lock().spec.idle_secs);
        limit.saturating_sub(pool.idle_for())
    };
    while !time_left().is_zero() {
        sleep(time_left().min(Duration::from_secs(10))).await;
    }
}

async fn any_of(tokens: &[CancellationToken]) {
    let waits = tokens.iter().map(|token| Box::pin(token.cancelled()));
    futures_util::future::select_all(waits).await;
}

fn close(all: &Weak<PersonalPools>, seat: &Seat, pool: &Arc<SessionPool>) {
    if let Some(all) = all.upgrade() {
        let mut pools = all.pools.lock();
        if pools.get(seat).is_some_and(|open| Arc::ptr_eq(open, pool)) {
            pools.remove(seat);
        }
    }
    pool.retire();
}
