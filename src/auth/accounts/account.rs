//! One account at an upstream, as its requests use it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::{Response, StatusCode};
use tokio::time::Instant;

use super::LoginError;
use super::challenge::{Challenge, union};
use super::provider::Provider;
use super::tokens::{Bearer, Tokens};
use crate::audit::Entry;
use crate::auth::Caller;
use crate::secrets::{IssuedToken, Recipient};
use crate::store::AccountKey;

/// After a renewal has failed, or has not helped, there is no other for this long.
const PAUSE: Duration = Duration::from_secs(2);

/// The gateway's account at an upstream, or a caller's.
pub struct Account {
    pub(super) provider: Arc<Provider>,
    pub(super) key: AccountKey,
    pub(super) known: Mutex<Known>,
    /// Whoever holds this is reading the store, or renewing the tokens.
    pub(super) turn: tokio::sync::Mutex<()>,
}

/// What this process knows of an account.
#[derive(Default)]
pub(super) struct Known {
    /// The revision at which the store was last read.
    read_at: Option<u64>,
    pub held: Option<Held>,
    pub paused: Option<(Instant, LoginError)>,
    /// The scopes that refusals have named, for a client that needs no person to ask for them.
    pub wanted_scopes: Vec<String>,
}

/// The tokens of a login, as they were at one moment.
#[derive(Clone)]
pub(super) struct Held {
    pub tokens: Arc<Tokens>,
    pub login: i64,
    pub version: i64,
    _masked: Arc<[IssuedToken]>,
}

/// Whether an account is connected, as far as is known without asking the store.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Standing {
    Unknown,
    Disconnected,
    /// It has the number of this login.
    Connected(i64),
}

impl Held {
    /// Holds these tokens of an upstream's, which are masked from now on.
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
            known: Mutex::default(),
            turn: Default::default(),
        })
    }

    /// Whether it is connected, as last read.
    pub fn standing(&self) -> Standing {
        let known = self.known.lock();
        match (&known.held, known.read_at) {
            (Some(held), _) => Standing::Connected(held.login),
            (None, Some(_)) => Standing::Disconnected,
            (None, None) => Standing::Unknown,
        }
    }

    /// Whether it is connected. Another replica may have connected it a moment ago.
    pub async fn is_connected(&self) -> Result<bool, LoginError> {
        if self.standing() != Standing::Disconnected {
            return Ok(self.held().await?.is_some());
        }
        let _turn = self.turn.lock().await;
        Ok(self.read().await?.is_some())
    }

    /// Waits until a login, a logout or a revocation has changed its standing from this.
    pub async fn changed_from(&self, before: Standing) {
        let site = self.provider.site();
        if site.uses_client_credentials() {
            return std::future::pending().await;
        }
        let mut revision = self.provider.reach.common.revision.subscribe();
        loop {
            let _ = self.held().await;
            if self.standing() != before || revision.changed().await.is_err() {
                return;
            }
        }
    }

    /// The token at hand, for a last request that cannot wait for a new one.
    pub fn bearer_at_hand(&self) -> Option<Bearer> {
        self.known.lock().held.as_ref()?.bearer()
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
        let mut cured = Vec::new();
        loop {
            let response = send(held.as_ref().and_then(Held::bearer)).await?;
            let status = response.status();
            match status {
                StatusCode::UNAUTHORIZED if cured.contains(&status) => {
                    return Err(self.pause(self.new_token_refused()).into());
                }
                StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if !cured.contains(&status) => {}
                _ => return Ok(response),
            }
            held = Box::pin(self.cure(&response, held)).await?;
            if held.is_none() {
                return Ok(response);
            }
            cured.push(status);
        }
    }

    fn new_token_refused(&self) -> LoginError {
        if self.provider.site().uses_client_credentials() {
            LoginError::Failed("it refuses the token that its issuer has just given".into())
        } else {
            self.needs_login(" again, as it refuses a new token")
        }
    }

    /// The tokens with which a refused request may succeed, or `None` if the refusal stands.
    async fn cure(
        self: &Arc<Self>,
        refusal: &Response,
        held: Option<Held>,
    ) -> Result<Option<Held>, LoginError> {
        let challenge = Challenge::of(refusal.headers());
        match (refusal.status(), held) {
            (StatusCode::FORBIDDEN, Some(held)) => self.step_up(&challenge, held).await,
            (StatusCode::FORBIDDEN, None) => Ok(None),
            (_, Some(held)) => self.renew(Some(held)).await.map(Some),
            (_, None) => match self.renew(None).await {
                Err(_) if !self.provider.offers_login(&challenge).await => Ok(None),
                outcome => outcome.map(Some),
            },
        }
    }

    /// Keeps the scopes that a 403 names, so that the next token has them beside the present ones.
    async fn step_up(
        self: &Arc<Self>,
        challenge: &Challenge,
        held: Held,
    ) -> Result<Option<Held>, LoginError> {
        let is_granted = |scope: &String| held.tokens.scopes.contains(scope);
        if !challenge.is_insufficient_scope || challenge.scopes.iter().all(is_granted) {
            return Ok(None);
        }
        if self.provider.site().uses_client_credentials() {
            let before = self.known.lock().wanted_scopes.clone();
            let wanted = union(before.iter().chain(&challenge.scopes));
            if wanted == before {
                return Ok(None);
            }
            self.known.lock().wanted_scopes = wanted;
            return self.renew(Some(held)).await.map(Some);
        }
        let store = self.provider.store();
        // Another call may be adding its own scopes at the same time.
        for _ in 0..5 {
            let before = store.wanted_scopes(&self.key).await?;
            let wanted = union([&before].into_iter().chain(&challenge.scopes)).join(" ");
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

    /// The tokens for a request, renewed if they are near their end.
    async fn usable(self: &Arc<Self>) -> Result<Option<Held>, LoginError> {
        let site = self.provider.site();
        let held = self.held().await?;
        let can_renew =
            |held: &Held| held.tokens.refresh_token.is_some() || site.uses_client_credentials();
        match held {
            Some(old) if old.tokens.is_due() && can_renew(&old) => {
                match self.renew(Some(old.clone())).await {
                    Err(LoginError::Failed(_)) if !old.tokens.has_expired() => Ok(Some(old)),
                    outcome => outcome.map(Some),
                }
            }
            None if site.uses_client_credentials() => self.renew(None).await.map(Some),
            None if site.oauth.per_caller => Err(self.needs_login("")),
            other => Ok(other),
        }
    }

    /// What is known, which is read again after any login or logout. A store that is away stops
    /// neither a known account, nor an upstream that may need no login.
    async fn held(&self) -> Result<Option<Held>, LoginError> {
        let site = self.provider.site();
        let is_current = || {
            let revision = *self.provider.reach.common.revision.borrow();
            site.uses_client_credentials() || self.known.lock().read_at == Some(revision)
        };
        if !is_current() {
            let _turn = self.turn.lock().await;
            if !is_current()
                && let Err(error) = Box::pin(self.read()).await
            {
                let mut known = self.known.lock();
                if known.held.is_none() && site.is_set_up {
                    return Err(error);
                }
                known.read_at = Some(*self.provider.reach.common.revision.borrow());
            }
        }
        Ok(self.known.lock().held.clone())
    }

    /// Reads the store. Take the turn first.
    pub(super) async fn read(&self) -> Result<Option<Held>, LoginError> {
        let revision = *self.provider.reach.common.revision.borrow();
        let stored = self.provider.store().account(&self.key).await?;
        let upstream = &self.key.upstream;
        let held = stored.map(|row| Held::new(row.tokens, row.login, row.version, upstream));
        let mut known = self.known.lock();
        let login_of = |held: &Option<Held>| held.as_ref().map(|held| held.login);
        if login_of(&known.held) != login_of(&held) {
            known.paused = None;
        }
        known.read_at = Some(revision);
        known.held.clone_from(&held);
        Ok(held)
    }

    /// Has every process hear of a login or logout, and this one at once.
    pub(super) fn announce(&self) {
        let common = &self.provider.reach.common;
        common.note_change();
        common.changed_here.notify_one();
    }

    /// Records a login or a disconnection, if the audit is on.
    pub(super) fn audit(&self, event: &str, outcome: &'static str) {
        if let Some(audit) = &*self.provider.reach.common.audit.load() {
            let caller = match self.key.caller.as_str() {
                "" => &Caller::local().name,
                caller => caller,
            };
            let mut entry = Entry::new(event, caller, outcome);
            entry.source = Some(self.key.upstream.clone());
            audit.add(&entry);
        }
    }

    /// Answers renewals with this error for a moment.
    pub(super) fn pause(&self, error: LoginError) -> LoginError {
        self.known.lock().paused = Some((Instant::now() + PAUSE, error.clone()));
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
