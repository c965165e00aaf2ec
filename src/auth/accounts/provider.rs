//! How to log in to one upstream.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::challenge::Challenge;
use super::discovery::{self, Discovered, SecurityScheme};
use super::issuer_client::IssuerClient;
use super::reach::Reach;
use super::site::{Kind, Site};
use crate::auth::oauth::OAuthError;
use crate::store::Store;

/// What the accounts at one upstream share.
pub struct Provider {
    pub reach: Reach,
    pub scheme: Mutex<Option<SecurityScheme>>,
    offers_login: OnceCell<bool>,
}

impl Provider {
    pub fn new(reach: Reach) -> Self {
        Self {
            reach,
            scheme: Mutex::default(),
            offers_login: OnceCell::new(),
        }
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
    pub async fn discover(&self) -> Result<Discovered, OAuthError> {
        let scheme = self.scheme.lock().clone();
        let found = Box::pin(discovery::discover(&self.reach, scheme)).await?;
        // A login that could not end well is refused before anybody opens a browser.
        if let Ok(client) = IssuerClient::known_as(&self.site().oauth.client_id, &found) {
            client.check_recipient(self.site(), &client.token_endpoint)?;
        }
        Ok(found)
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
        matches!(self.offers_login.get_or_try_init(asking).await, Ok(true))
    }
}
