//! Defines `[upstreams.NAME.oauth]`, which says how to log in to an upstream.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Secret};

/// How to get tokens for one upstream.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UpstreamOAuth {
    /// It is needless where the server registers clients itself.
    pub client_id: String,
    /// The secret that goes with `client_id`.
    pub client_secret: Secret,
    /// The scopes to ask for. The default is those that the upstream names.
    pub scopes: Vec<String>,
    pub grant: OAuthGrant,
    /// Whether each caller connects an account of their own.
    pub per_caller: bool,
    /// Where the browser returns, if not to this gateway's own address.
    pub redirect_url: Option<Endpoint>,
    /// A client ID metadata document, for issuers that take one.
    pub client_metadata_url: Option<Endpoint>,
    /// The only issuer that the upstream may name. `client_secret` needs it for another host.
    pub issuer: Option<Endpoint>,
}

/// Whose consent a token stands for.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OAuthGrant {
    #[default]
    AuthorizationCode,
    ClientCredentials,
}

impl UpstreamOAuth {
    /// Refuses keys that cannot go together.
    pub(super) fn check(&self) -> Result<(), &'static str> {
        let has_secret = self.client_secret.get().is_some();
        if has_secret && self.client_id.is_empty() {
            return Err("oauth.client_secret needs a client_id");
        }
        if !self.client_id.is_empty() && self.client_metadata_url.is_some() {
            return Err("oauth: give client_id or client_metadata_url, not both");
        }
        if self.grant == OAuthGrant::ClientCredentials {
            if !has_secret {
                return Err("oauth.grant: client_credentials needs client_id and client_secret");
            }
            if self.per_caller || self.redirect_url.is_some() {
                return Err("oauth.grant: client_credentials has no per_caller or redirect_url");
            }
        }
        Ok(())
    }
}
