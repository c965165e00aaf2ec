//! The sessions of an upstream whose credentials differ by caller. Each set of credentials has a
//! pool of its own, so that no two share a session, a list or a cookie.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::eviction::{Candidate, Evictions};
use super::pool::{Owner, PoolConfig, PoolFull, SessionPool};
use super::target;
use crate::auth::Caller;
use crate::auth::accounts::{Account, ConnectionState, Keyring};
use crate::client::Target;
use crate::limits::task;
use crate::protocol::{CallerId, ClientProfile};
use crate::settings::PersonalValues;
use crate::sources::{Failure, Health, Phase, RequestContext};

/// Whom a pool serves, and with which credentials.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PoolKey {
    caller: CallerId,
    owner: Owner,
    values: PersonalValues,
    /// The state of the caller's own account. A login or a logout leads to a new pool.
    standing: Option<ConnectionState>,
}

/// Every caller's pool.
pub struct PersonalPools {
    config: Arc<PoolConfig>,
    target: Target,
    keyring: Option<Arc<Keyring>>,
    pools: Mutex<HashMap<PoolKey, Arc<SessionPool>>>,
    evictions: Evictions,
    retired: CancellationToken,
    /// The health that is reported while nothing is wrong.
    healthy: Health,
}

impl PersonalPools {
    /// Creates the set with no pools. Nothing connects until a caller sends a request.
    pub fn new(
        config: &Arc<PoolConfig>,
        target: Target,
        keyring: Option<Arc<Keyring>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            config: config.clone(),
            target,
            keyring,
            pools: Mutex::default(),
            evictions: Evictions::default(),
            retired: CancellationToken::new(),
            healthy: Health {
                phase: Phase::PerCaller,
                ..Health::default()
            },
        })
    }

    /// Returns the key of this client's pool. The error names a value that the caller lacks.
    pub fn key(&self, caller: &Caller, client: &ClientProfile) -> Result<PoolKey, Failure> {
        let settings = self.config.settings();
        let values = settings.personal.fill(|field| caller.value_of(field));
        let own_account = self
            .account(caller)
            .filter(|_| settings.spec.is_per_caller());
        Ok(PoolKey {
            caller: caller.id(),
            owner: Owner::of(client, settings.spec.sessions),
            values: values
                .map_err(|why| Failure::missing_caller_value(&self.config.subject(), why))?,
            standing: own_account.map(|account| account.connection_state()),
        })
    }

    fn account(&self, caller: &Caller) -> Option<Arc<Account>> {
        self.keyring.as_ref()?.account_of(caller)
    }

    /// Returns the pool with this key, if it is open.
    pub fn existing(&self, key: &PoolKey) -> Option<Arc<SessionPool>> {
        self.pools.lock().get(key).cloned()
    }

    /// Returns the pool with this key, and opens it if need be and there is room.
    pub fn find_or_open(
        self: &Arc<Self>,
        key: PoolKey,
        context: &RequestContext,
    ) -> Result<Arc<SessionPool>, PoolFull> {
        let mut pools = self.pools.lock();
        if let Some(open) = pools.get(&key) {
            return Ok(open.clone());
        }
        let limit = self.config.settings().spec.max_sessions;
        if pools.len() >= limit {
            let spare = self.pool_to_evict(&pools, &key.caller);
            let spare = spare.and_then(|spare| pools.remove(&spare));
            for session in spare.ok_or(PoolFull(limit))?.sessions() {
                self.evictions.evict(&session);
            }
        }
        let account = self.account(&context.caller);
        let target = target::with_credentials(&self.target, &key.values, account.clone());
        let pool = SessionPool::start(&self.config, target, None, Some(&context.client));
        pools.insert(key.clone(), pool.clone());
        self.close_when_unwanted(key, pool.clone(), account, context);
        Ok(pool)
    }

    /// Spawns a task that closes a pool when it is idle or retired, or its owner logs in, logs out,
    /// leaves or is revoked.
    fn close_when_unwanted(
        self: &Arc<Self>,
        key: PoolKey,
        pool: Arc<SessionPool>,
        account: Option<Arc<Account>>,
        context: &RequestContext,
    ) {
        let all = Arc::downgrade(self);
        let config = self.config.clone();
        let owner_left = key.owner.departure_token(&context.client);
        let revoked = context.caller.revoked.clone();
        let retired = self.retired.clone();
        task::spawn(async move {
            let login = account.as_ref().zip(key.standing);
            let changed = login.map(|(account, standing)| account.changed_from(standing));
            tokio::select! {
                () = config.idle_timeout(|| pool.idle_for()) => {}
                Some(()) = OptionFuture::from(changed) => {}
                () = owner_left.cancelled() => {}
                () = revoked.cancelled() => {}
                () = retired.cancelled() => {}
                () = pool.primary.retired.cancelled() => {}
            }
            if let Some(all) = all.upgrade() {
                let mut pools = all.pools.lock();
                if pools.get(&key).is_some_and(|open| Arc::ptr_eq(open, &pool)) {
                    pools.remove(&key);
                }
            }
            pool.retire();
        });
    }

    /// Chooses a pool of a caller who has too many, or else the newcomer's own longest-idle one. A
    /// caller who changes a header gets a new pool, and no longer needs the old one.
    fn pool_to_evict(
        &self,
        pools: &HashMap<PoolKey, Arc<SessionPool>>,
        newcomer: &CallerId,
    ) -> Option<PoolKey> {
        let candidates = pools.iter().map(|(key, pool)| Candidate {
            key,
            caller: &key.caller,
            idle_for: pool.idle_for(),
        });
        let candidates: Vec<_> = candidates.collect();
        let own = candidates.iter().filter(|it| it.caller == newcomer);
        let own = own.filter(|it| !it.idle_for.is_zero());
        let own = own.max_by_key(|it| it.idle_for).map(|it| it.key);
        let anothers = self.evictions.choose(&candidates, newcomer);
        anothers.or(own).cloned()
    }

    /// Whether `max_sessions` pools are open.
    pub fn is_full(&self) -> bool {
        self.pools.lock().len() >= self.config.settings().spec.max_sessions
    }

    /// Ends every pool once its calls have ended.
    pub fn retire(&self) {
        self.retired.cancel();
    }

    /// Every pool that is open.
    pub fn all(&self) -> Vec<Arc<SessionPool>> {
        self.pools.lock().values().cloned().collect()
    }

    /// Reports a failure only if no caller's session works, and one fails for a reason other than
    /// its credentials.
    pub fn health(&self) -> Health {
        let pools = self.all();
        let healths: Vec<_> = pools
            .iter()
            .map(|pool| pool.primary.state.borrow().health.clone())
            .collect();
        let is_server_fault = |health: &&Health| {
            matches!(health.phase, Phase::Down | Phase::Failing)
                && !["http_401", "http_403"].contains(&health.cause.as_str())
        };
        let any_works = healths.iter().any(|health| health.phase == Phase::Ready);
        let trouble = healths.iter().find(is_server_fault).filter(|_| !any_works);
        trouble.unwrap_or(&self.healthy).clone()
    }
}
