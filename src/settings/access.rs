//! Holds the sections that say who may call: `[auth]`, `[keys]` and `[oauth]`.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::{Endpoint, Patterns, Secret, scrub, shown};

/// `[auth]` holds the one token that may use everything.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    pub access_token: Secret,
    pub allow_anonymous: bool,
    /// Authentication was on before a reload, so it stays on even with no key left.
    #[serde(skip)]
    pub stays_on: bool,
}

/// One table of `[keys]` holds a token, and what it may use.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Key {
    #[serde(default)]
    pub token_sha256: Secret,
    #[serde(default)]
    pub token: Secret,
    pub tools: Patterns,
    #[serde(default)]
    pub resources: Patterns,
    #[serde(default)]
    pub admin: bool,
    #[serde(default)]
    pub read_only: bool,
    #[serde(default)]
    pub vars: Vars,
    pub per_minute: Option<u32>,
    pub expires: Option<Expiry>,
}

/// A grant's values for `${caller.vars.NAME}`.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Vars(#[serde(serialize_with = "shown::names_only")] pub BTreeMap<String, String>);

impl From<BTreeMap<String, String>> for Vars {
    fn from(vars: BTreeMap<String, String>) -> Self {
        let secrets = vars.iter().filter(|(name, _)| scrub::names_a_secret(name));
        secrets.for_each(|(name, value)| scrub::remember_if_secret(name, value));
        Self(vars)
    }
}

impl std::fmt::Debug for Vars {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.0.keys()).finish()
    }
}

/// When a key stops working: after a day in UTC, or at a moment.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Expiry {
    written: String,
    pub at: SystemTime,
}

impl TryFrom<String> for Expiry {
    type Error = &'static str;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        let parse =
            |ending| OffsetDateTime::parse(&format!("{}{ending}", written.trim()), &Rfc3339).ok();
        let at = ["", "Z", "T23:59:59.999Z"].into_iter().find_map(parse);
        let at = at.ok_or("expected a date such as 2027-06-30, or 2027-06-30T17:00:00+02:00")?;
        Ok(Self {
            written,
            at: at.into(),
        })
    }
}

impl From<Expiry> for String {
    fn from(expiry: Expiry) -> Self {
        expiry.written
    }
}

impl Key {
    /// Returns what it may use.
    pub fn scope(&self) -> Scope {
        Scope {
            tools: self.tools.clone(),
            resources: self.resources.clone(),
            admin: self.admin,
            read_only: self.read_only,
            vars: self.vars.clone(),
        }
    }

    /// Returns the token's SHA-256, whichever way the token was given.
    pub fn hash(&self) -> Result<[u8; 32], &'static str> {
        match (self.token_sha256.get(), self.token.get()) {
            (Some(digits), None) => {
                hex::FromHex::from_hex(digits).map_err(|_| "token_sha256 must be 64 hex digits")
            }
            (None, Some(token)) => Ok(Sha256::digest(token).into()),
            _ => Err("give exactly one of token_sha256 and token. `toolgate key NAME` makes a key"),
        }
    }
}

/// `[oauth]` names the server whose tokens are accepted. The issuer and the resource stay text,
/// since tokens and clients compare them letter for letter.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct OAuth {
    pub issuer: String,
    pub resource: String,
    audience: Option<String>,
    pub jwks_url: Option<Endpoint>,
    #[serde(default = "usual_groups_claims")]
    pub groups_claims: Vec<String>,
    #[serde(default = "usual_name_claim")]
    pub name_claim: String,
    #[serde(default = "usual_audience_claim")]
    pub audience_claim: String,
    #[serde(default)]
    pub scope_prefix: String,
    #[serde(default)]
    pub console_client_id: String,
    #[serde(default)]
    pub scopes: BTreeMap<String, Scope>,
    #[serde(default)]
    pub groups: BTreeMap<String, Scope>,
}

fn usual_groups_claims() -> Vec<String> {
    vec!["groups".into(), "roles".into()]
}

fn usual_name_claim() -> String {
    "email".into()
}

fn usual_audience_claim() -> String {
    "aud".into()
}

impl OAuth {
    /// Returns the audience that a token must name, which is the resource unless one is set.
    pub fn audience(&self) -> &str {
        self.audience
            .as_ref()
            .filter(|audience| !audience.is_empty())
            .unwrap_or(&self.resource)
    }
}

/// One table of `[oauth.scopes]` or `[oauth.groups]` says what a token with that may use.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scope {
    pub tools: Patterns,
    pub resources: Patterns,
    pub admin: bool,
    pub read_only: bool,
    pub vars: Vars,
}

/// Whether a name can stand in logs, TOML headers and URIs as it is.
pub fn is_plain_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    (1..=64).contains(&name.len()) && name.chars().all(is_plain)
}
