//! The accounts at one upstream.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::challenge::Challenge;
use super::discovery::{self, Discovered, SecurityScheme};
use super::reach::Reach;
use super::site::{Kind, Site};
use super::{Account, Common, LoginError};
use crate::auth::Caller;
use crate::settings::UpstreamOAuth;
use crate::store::{AccountKey, Store, id_of};

/// Past this many, the accounts that are not in use are read from the store again when needed.
const MAX_REMEMBERED: usize = 1000;

/// The gateway's account at an upstream and, with `per_caller`, each caller's.
pub struct Keyring {
    provider: Arc<Provider>,
    own: Arc<Account>,
    by_identity: Mutex<HashMap<Arc<str>, Arc<Account>>>,
}

/// What the accounts at one upstream share.
pub struct Provider {
    pub reach: Reach,
    scheme: Mutex<Option<SecurityScheme>>,
    offers_login: OnceCell<bool>,
}

impl Keyring {
    pub(super) fn new(site: Site, common: &Arc<Common>) -> Arc<Self> {
        let provider = Arc::new(Provider {
            reach: Reach::new(site, common),
            scheme: Mutex::default(),
            offers_login: OnceCell::new(),
        });
        Arc::new(Self {
            own: provider.account("", ""),
            provider,
            by_identity: Mutex::default(),
        })
    }

    pub(super) fn site(&self) -> &Site {
        self.provider.site()
    }

    /// The upstream's `oauth` table, or the defaults.
    pub fn settings(&self) -> &UpstreamOAuth {
        &self.site().oauth
    }

    /// Whether the upstream has an `oauth` table, and so is known to need a login.
    pub fn is_set_up(&self) -> bool {
        self.site().is_set_up
    }

    /// The account that `toolgate login` connects.
    pub fn own(&self) -> &Arc<Account> {
        &self.own
    }

    /// The account that a caller's requests use. With `per_caller`, the gateway's own serves only
    /// the person who started the process, and an anonymous caller has none.
    pub fn account_of(&self, caller: &Caller) -> Option<Arc<Account>> {
        if !self.settings().per_caller || caller.is_local() {
            return Some(self.own.clone());
        }
        let identity = caller.identity.as_ref()?;
        let mut accounts = self.by_identity.lock();
        if accounts.len() >= MAX_REMEMBERED {
            accounts.retain(|_, account| Arc::strong_count(account) > 1);
        }
        let new = || self.provider.account(identity, &caller.name);
        Some(accounts.entry(identity.clone()).or_insert_with(new).clone())
    }

    /// Tries what a caller's login, or a client's own, would need first.
    pub async fn probe(&self) -> Result<(), LoginError> {
        if self.site().uses_client_credentials() {
            self.own.renew(None).await?;
        } else if self.settings().per_caller {
            self.provider.discover().await?;
            self.provider.store().check().await?;
        }
        Ok(())
    }

    /// Takes what an API's document says.
    pub fn set_scheme(&self, scheme: Option<SecurityScheme>) {
        *self.provider.scheme.lock() = scheme;
    }
}

impl Provider {
    fn account(self: &Arc<Self>, identity: &str, caller: &str) -> Arc<Account> {
        let site = self.site();
        let key = AccountKey {
            id: id_of(&[&site.name, &site.address, identity]),
            upstream: site.name.clone(),
            caller: caller.into(),
        };
        Account::new(self.clone(), key)
    }

    /// What the settings say.
    pub fn site(&self) -> &Site {
        &self.reach.site
    }

    /// The store in force.
    pub fn store(&self) -> Arc<Store> {
        self.reach.common.store.load_full()
    }

    /// Finds out afresh how to log in, since an upstream may move to another issuer.
    pub async fn discover(&self) -> Result<Discovered, String> {
        let scheme = self.scheme.lock().clone();
        Box::pin(discovery::discover(&self.reach, scheme)).await
    }

    /// Whether a login is the cure for a 401. The upstream may simply want a fixed header.
    pub async fn offers_login(&self, challenge: &Challenge) -> bool {
        let site = self.site();
        if site.is_set_up || challenge.resource_metadata.is_some() {
            return true;
        }
        let Some(url) = site.url.as_ref().filter(|_| site.kind == Kind::Mcp) else {
            return false;
        };
        let asking = || Box::pin(discovery::offers_login(&self.reach, url));
        self.offers_login.get_or_try_init(asking).await == Ok(&true)
    }
}
