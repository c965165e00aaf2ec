//! The accounts at one upstream.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::account::Delegator;
use super::discovery::discover;
use super::metadata::SecurityScheme;
use super::provider::Provider;
use super::target::LoginTarget;
use super::{Account, LoginError, SharedState};
use crate::auth::Caller;
use crate::settings::{OAuthGrant, UpstreamOAuth};
use crate::store::{AccountKey, id_of};

/// Past this many, the accounts that are not in use are read from the store again when needed.
const MAX_REMEMBERED: usize = 1000;

/// The gateway's account at an upstream and, with `per_caller`, each caller's.
pub struct Keyring {
    pub(super) provider: Arc<Provider>,
    own: Arc<Account>,
    by_identity: Mutex<HashMap<Arc<str>, Arc<Account>>>,
}

impl Keyring {
    pub(super) fn new(target: LoginTarget, shared: &Arc<SharedState>) -> Arc<Self> {
        let provider = Arc::new(Provider::new(target, shared));
        Arc::new(Self {
            own: new_account(&provider, "", ""),
            provider,
            by_identity: Mutex::default(),
        })
    }

    /// The upstream's `oauth` table, or the defaults.
    pub fn settings(&self) -> &UpstreamOAuth {
        &self.provider.target.oauth
    }

    /// Whether the upstream has an `oauth` table, and so is known to need a login.
    pub fn is_set_up(&self) -> bool {
        self.provider.target.is_set_up
    }

    /// The account that `toolgate login` connects.
    pub fn own(&self) -> &Arc<Account> {
        &self.own
    }

    /// The account that a caller's requests use. With `per_caller`, the gateway's own serves only
    /// the person who started the process, and an anonymous caller has none.
    pub fn account_of(&self, caller: &Caller) -> Option<Arc<Account>> {
        let login = caller
            .login
            .as_ref()
            .filter(|_| self.settings().grant.is_an_exchange());
        if login.is_none() && (!self.settings().per_caller || caller.is_local()) {
            return Some(self.own.clone());
        }
        let identity = caller.identity.as_ref()?;
        let mut accounts = self.by_identity.lock();
        if accounts.len() >= MAX_REMEMBERED {
            accounts.retain(|_, account| Arc::strong_count(account) > 1);
        }
        let new = || new_account(&self.provider, identity, &caller.name);
        let account = accounts.entry(identity.clone()).or_insert_with(new).clone();
        *account.owner_name.lock() = caller.display_name().map(Into::into);
        if let Some(login) = login {
            *account.delegator.lock() = Some(Delegator {
                identity: identity.clone(),
                own_token: login.token.clone(),
            });
        }
        Some(account)
    }

    /// Tries the first step of a login, so that `toolgate check` can report a failure.
    pub async fn probe(&self) -> Result<(), LoginError> {
        if self.provider.target.uses_client_credentials() {
            self.own.renew(None).await?;
        } else if self.settings().grant == OAuthGrant::IdJag {
            Box::pin(discover(&self.provider)).await?;
        } else if self.settings().per_caller {
            Box::pin(discover(&self.provider)).await?;
            self.provider.store().check().await?;
        }
        Ok(())
    }

    /// Sets the OAuth scheme that an API's document gives.
    pub fn set_scheme(&self, scheme: Option<SecurityScheme>) {
        *self.provider.scheme.lock() = scheme;
    }
}

fn new_account(provider: &Arc<Provider>, identity: &str, caller: &str) -> Arc<Account> {
    let target = &provider.target;
    let mut binding = vec![target.name.as_str(), &target.address, identity];
    binding.extend(target.destination.as_deref());
    let key = AccountKey {
        id: id_of(&binding),
        upstream: target.name.clone(),
        caller: caller.into(),
    };
    Account::new(provider.clone(), key)
}
