//! One account at an upstream, as its requests use it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::{Response, StatusCode};
use tokio::time::Instant;

use super::challenge::{Challenge, merge_scopes};
use super::discovery::offers_login;
use super::provider::Provider;
use super::tokens::{Bearer, Tokens};
use crate::audit::Entry;
use crate::auth::Caller;
use crate::auth::oauth::OAuthError;
use crate::secrets::{IssuedToken, Recipient};
use crate::store::{AccountKey, StoreError};

/// After a renewal has failed, or its token was refused, no other is tried for this long.
const PAUSE: Duration = Duration::from_secs(2);

/// Why a request has no token. Each message is the end of a sentence about the upstream.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LoginError {
    /// A person must log in, and the message says how.
    #[error("{0}")]
    Needed(String),
    /// A later attempt may succeed.
    #[error("{0}")]
    Failed(String),
}

impl From<StoreError> for LoginError {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<OAuthError> for LoginError {
    fn from(error: OAuthError) -> Self {
        Self::Failed(error.to_string())
    }
}

/// The gateway's account at an upstream, or a caller's.
pub struct Account {
    pub(super) provider: Arc<Provider>,
    pub(super) key: AccountKey,
    pub(super) cache: Mutex<Cache>,
    pub(super) delegator: Mutex<Option<Delegator>>,
    /// What the issuer calls the account's owner, for the audit.
    pub(super) owner_name: Mutex<Option<Arc<str>>>,
    /// This lock is held while the store is read or the tokens are renewed.
    pub(super) update_lock: tokio::sync::Mutex<()>,
}

/// The person for whom an account exchanges tokens.
#[derive(Clone)]
pub struct Delegator {
    pub identity: Arc<str>,
    /// The issuer's token with which they have last called, if they bring their own.
    pub own_token: Option<Arc<str>>,
}

/// This process's copy of an account's state.
#[derive(Default)]
pub(super) struct Cache {
    /// The revision at which the store was last read.
    read_at: Option<u64>,
    pub held: Option<HeldTokens>,
    pub paused: Option<(Instant, LoginError)>,
    /// The scopes that 403 replies have named. Only the client credentials grant uses them.
    pub wanted_scopes: Vec<String>,
}

/// The tokens of a login, as they were at one moment.
#[derive(Clone)]
pub(super) struct HeldTokens {
    pub tokens: Arc<Tokens>,
    pub login: i64,
    pub version: i64,
    _masked: Arc<[IssuedToken]>,
}

/// Whether an account is connected, as far as is known without asking the store.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ConnectionState {
    Unknown,
    Disconnected,
    /// The number tells one login from the next.
    Connected(i64),
}

impl HeldTokens {
    /// The tokens are masked in all output for as long as this value lives.
    pub fn new(tokens: Tokens, login: i64, version: i64, upstream: &str) -> Self {
        let recipient = Recipient::Upstream(upstream.into());
        let masked = tokens.secrets().filter_map(|secret| recipient.hold(secret));
        Self {
            _masked: masked.collect(),
            tokens: Arc::new(tokens),
            login,
            version,
        }
    }

    fn bearer(&self) -> Option<Bearer> {
        self.tokens.bearer(self.login)
    }
}

impl Account {
    pub(super) fn new(provider: Arc<Provider>, key: AccountKey) -> Arc<Self> {
        Arc::new(Self {
            provider,
            key,
            cache: Mutex::default(),
            delegator: Mutex::default(),
            owner_name: Mutex::default(),
            update_lock: Default::default(),
        })
    }

    pub fn connection_state(&self) -> ConnectionState {
        let cache = self.cache.lock();
        match (&cache.held, cache.read_at) {
            (Some(held), _) => ConnectionState::Connected(held.login),
            (None, Some(_)) => ConnectionState::Disconnected,
            (None, None) => ConnectionState::Unknown,
        }
    }

    /// Whether the account is connected. A disconnected one is read from the store again, since
    /// another replica may just have connected it.
    pub async fn is_connected(&self) -> Result<bool, LoginError> {
        if self.connection_state() != ConnectionState::Disconnected {
            return Ok(self.held().await?.is_some());
        }
        let _updating = self.update_lock.lock().await;
        Ok(self.read().await?.is_some())
    }

    /// Waits until a login, a logout or a revocation makes the standing differ from `before`.
    pub async fn changed_from(&self, before: ConnectionState) {
        let target = &self.provider.target;
        if target.needs_no_browser() {
            return std::future::pending().await;
        }
        let mut revision = self.provider.shared.revision.subscribe();
        loop {
            let _ = self.held().await;
            if self.connection_state() != before || revision.changed().await.is_err() {
                return;
            }
        }
    }

    /// Returns the cached token without renewing it, for a last request that cannot wait.
    pub fn cached_bearer(&self) -> Option<Bearer> {
        self.cache.lock().held.as_ref()?.bearer()
    }

    /// Sends a request with the account's token, if it has one. After a 401, which shows that
    /// nothing ran, it is sent once more with a new token.
    pub async fn send<E, F>(
        self: &Arc<Self>,
        send: impl Fn(Option<Bearer>) -> F,
    ) -> Result<Response, E>
    where
        E: From<LoginError>,
        F: Future<Output = Result<Response, E>>,
    {
        let mut held = self.usable().await?;
        let mut retried_after = Vec::new();
        loop {
            let response = send(held.as_ref().and_then(HeldTokens::bearer)).await?;
            let status = response.status();
            match status {
                StatusCode::UNAUTHORIZED if retried_after.contains(&status) => {
                    return Err(self.pause(self.new_token_refused()).into());
                }
                StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN
                    if !retried_after.contains(&status) => {}
                _ => return Ok(response),
            }
            held = Box::pin(self.recover(&response, held)).await?;
            if held.is_none() {
                return Ok(response);
            }
            retried_after.push(status);
        }
    }

    fn new_token_refused(&self) -> LoginError {
        if self.provider.target.needs_no_browser() {
            LoginError::Failed("it refuses the token that its issuer has just given".into())
        } else {
            self.needs_login(" again, as it refuses a new token")
        }
    }

    /// Returns tokens with which to retry a refused request, or `None` if a retry cannot help.
    async fn recover(
        self: &Arc<Self>,
        refusal: &Response,
        held: Option<HeldTokens>,
    ) -> Result<Option<HeldTokens>, LoginError> {
        let challenge = Challenge::of(refusal.headers());
        match (refusal.status(), held) {
            (StatusCode::FORBIDDEN, Some(held)) => self.step_up(&challenge, held).await,
            (StatusCode::FORBIDDEN, None) => Ok(None),
            (_, Some(held)) => self.renew(Some(held)).await.map(Some),
            (_, None) => match self.renew(None).await {
                Err(_) if !offers_login(&self.provider, &challenge).await => Ok(None),
                outcome => outcome.map(Some),
            },
        }
    }

    /// Keeps the scopes that a 403 names, so that the next token has them beside the present ones.
    async fn step_up(
        self: &Arc<Self>,
        challenge: &Challenge,
        held: HeldTokens,
    ) -> Result<Option<HeldTokens>, LoginError> {
        let is_granted = |scope: &String| held.tokens.scopes.contains(scope);
        if !challenge.is_insufficient_scope || challenge.scopes.iter().all(is_granted) {
            return Ok(None);
        }
        if self.provider.target.needs_no_browser() {
            let before = self.cache.lock().wanted_scopes.clone();
            let wanted = merge_scopes(before.iter().chain(&challenge.scopes));
            if wanted == before {
                return Ok(None);
            }
            self.cache.lock().wanted_scopes = wanted;
            return self.renew(Some(held)).await.map(Some);
        }
        let store = self.provider.store();
        // Another call may be adding its own scopes at the same time.
        for _ in 0..5 {
            let before = store.wanted_scopes(&self.key).await?;
            let wanted = merge_scopes([&before].into_iter().chain(&challenge.scopes)).join(" ");
            if wanted == before
                || store
                    .replace_wanted_scopes(&self.key, &before, &wanted)
                    .await?
            {
                break;
            }
        }
        let scopes = crate::text::quote(&challenge.scopes.join(" "), 300);
        Err(self.needs_login(&format!(" again, for the scope {scopes}")))
    }

    /// Returns the tokens for a request, and renews them first if they expire soon.
    async fn usable(self: &Arc<Self>) -> Result<Option<HeldTokens>, LoginError> {
        let target = &self.provider.target;
        let held = self.held().await?;
        let can_renew =
            |held: &HeldTokens| held.tokens.refresh_token.is_some() || target.needs_no_browser();
        match held {
            Some(old) if old.tokens.needs_renewal() && can_renew(&old) => {
                match self.renew(Some(old.clone())).await {
                    Err(LoginError::Failed(_)) if !old.tokens.has_expired() => Ok(Some(old)),
                    outcome => outcome.map(Some),
                }
            }
            None if target.needs_no_browser() => self.renew(None).await.map(Some),
            None if target.oauth.per_caller => Err(self.needs_login("")),
            other => Ok(other),
        }
    }

    /// Returns the cached tokens, and reads the store again after any login or logout. A failed
    /// read is an error only if nothing is cached and the upstream has an `oauth` table.
    async fn held(&self) -> Result<Option<HeldTokens>, LoginError> {
        let target = &self.provider.target;
        let is_current = || {
            let revision = *self.provider.shared.revision.borrow();
            target.needs_no_browser() || self.cache.lock().read_at == Some(revision)
        };
        if !is_current() {
            let _updating = self.update_lock.lock().await;
            if !is_current()
                && let Err(error) = Box::pin(self.read()).await
            {
                let mut cache = self.cache.lock();
                if cache.held.is_none() && target.is_set_up {
                    return Err(error);
                }
                cache.read_at = Some(*self.provider.shared.revision.borrow());
            }
        }
        Ok(self.cache.lock().held.clone())
    }

    /// Reads the account from the store into the cache. The caller must hold `update_lock`.
    pub(super) async fn read(&self) -> Result<Option<HeldTokens>, LoginError> {
        let revision = *self.provider.shared.revision.borrow();
        let stored = self.provider.store().account(&self.key).await?;
        let upstream = &self.key.upstream;
        let held = stored.map(|row| HeldTokens::new(row.tokens, row.login, row.version, upstream));
        let mut cache = self.cache.lock();
        let login_of = |held: &Option<HeldTokens>| held.as_ref().map(|held| held.login);
        if login_of(&cache.held) != login_of(&held) {
            cache.paused = None;
        }
        cache.read_at = Some(revision);
        cache.held.clone_from(&held);
        Ok(held)
    }

    /// Makes this process notice a login or logout now. Other processes notice at their next poll.
    pub(super) fn announce(&self) {
        let shared = &self.provider.shared;
        shared.note_change();
        shared.changed_here.notify_one();
    }

    /// Records a login or a disconnection, if the audit is on.
    pub(super) fn audit(&self, event: &str, outcome: &'static str) {
        if let Some(audit) = &*self.provider.shared.audit.load() {
            let caller = match self.key.caller.as_str() {
                "" => &Caller::local().name,
                caller => caller,
            };
            let mut entry = Entry::new(event, caller, outcome);
            entry.name = self.owner_name.lock().clone();
            entry.source = Some(self.key.upstream.clone());
            audit.add(&entry);
        }
    }

    /// Makes every renewal fail with this error for `PAUSE`.
    pub(super) fn pause(&self, error: LoginError) -> LoginError {
        self.cache.lock().paused = Some((Instant::now() + PAUSE, error.clone()));
        error
    }

    /// Says that a person must log in. `detail` says why, unless this is the first time.
    pub fn needs_login(&self, detail: &str) -> LoginError {
        let name = &self.key.upstream;
        let word = shlex::try_quote(name).unwrap_or(name.into());
        LoginError::Needed(match self.key.caller.as_str() {
            "" => format!("it needs login{detail}. Run `toolgate login {word}`"),
            _ => format!("it needs you to connect your account{detail}"),
        })
    }
}
