//! Holds the sections that say who may call: `[auth]`, `[keys]` and `[oauth]`.

use std::collections::BTreeMap;
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::{Endpoint, Mistake, Patterns, Secret, SecretText, mistake};

/// `[auth]` holds the one token that may use everything.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    /// An admin key named `default`. `ACCESS_TOKEN` sets it too.
    pub access_token: Secret,
    /// Allows serving other machines with no token.
    pub allow_anonymous: bool,
    /// Authentication was on before a reload, so it stays on even with no key left.
    #[serde(skip)]
    pub stays_on: bool,
}

/// One table of `[keys]` holds a token, and what it may use.
#[derive(Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Key {
    /// The token's hash, as `toolgate key` prints it.
    #[serde(default)]
    pub token_sha256: SecretText,
    /// The token itself, in place of its hash.
    #[serde(default)]
    pub token: SecretText,
    /// The tools that it may use.
    pub tools: Patterns,
    /// Whose resources and prompts it may use: `files`, an upstream's name or `*`.
    #[serde(default)]
    pub resources: Patterns,
    /// Whether it may reload the settings and see everyone's calls.
    #[serde(default)]
    pub admin: bool,
    /// Allows only the tools that say that they change nothing.
    #[serde(default)]
    pub read_only: bool,
    #[serde(default)]
    pub vars: Vars,
    /// Replaces `rate_limit.per_minute`.
    pub per_minute: Option<u32>,
    pub expires: Option<Expiry>,
}

/// A grant's values for `${caller.vars.NAME}`.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Vars(pub BTreeMap<String, String>);

/// When a key stops working: after a day in UTC, or at a moment.
#[derive(Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Expiry {
    written: String,
    pub at: SystemTime,
}

impl TryFrom<String> for Expiry {
    type Error = Mistake;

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
    /// Returns what the key of this name may use.
    pub fn scope(&self, name: &str) -> Scope {
        Scope {
            key: format!("keys.{name}"),
            tools: self.tools.clone(),
            resources: self.resources.clone(),
            admin: self.admin,
            read_only: self.read_only,
            vars: self.vars.clone(),
        }
    }

    /// Returns the token's SHA-256, whichever way the token was given.
    pub fn hash(&self) -> Result<[u8; 32], Mistake> {
        match (self.token_sha256.get(), self.token.get()) {
            (Some(digits), None) => hex::FromHex::from_hex(digits)
                .map_err(|_| "token_sha256 must be 64 hex digits".into()),
            (None, Some(token)) => Ok(Sha256::digest(token).into()),
            _ => Err(mistake!(
                "give exactly one of token_sha256 and token. `toolgate key NAME` makes a key"
            )),
        }
    }
}

/// `[oauth]` names the server whose tokens are accepted. The issuer and the resource stay text,
/// since tokens and clients compare them letter for letter.
#[derive(Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuth {
    /// The issuer, exactly as a token's `iss` has it.
    pub issuer: String,
    /// The URL that clients are given.
    pub resource: String,
    /// What a token's audience must be. The default is the resource.
    audience: Option<String>,
    /// The issuer's keys. They are found through the issuer by default.
    pub jwks_url: Option<Endpoint>,
    /// The claims that list a person's groups.
    #[serde(default = "usual_groups_claims")]
    pub groups_claims: Vec<String>,
    /// The claim that is shown beside the caller.
    #[serde(default = "usual_name_claim")]
    pub name_claim: String,
    /// The claim that holds the audience. Cognito needs `client_id`.
    #[serde(default = "usual_audience_claim")]
    pub audience_claim: String,
    /// It is advertised before each scope, and is absent from tokens. Entra needs one.
    #[serde(default)]
    pub scope_prefix: String,
    /// Lets people sign in to the console through the issuer.
    #[serde(default)]
    pub console_client_id: String,
    /// What a token may use, by scope.
    #[serde(default)]
    pub scopes: BTreeMap<String, Scope>,
    /// What a token may use, by group.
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
    /// Returns a copy with other scopes and groups.
    pub fn with_grants(
        &self,
        scopes: &BTreeMap<String, Scope>,
        groups: &BTreeMap<String, Scope>,
    ) -> Self {
        Self {
            scopes: scopes.clone(),
            groups: groups.clone(),
            ..self.clone()
        }
    }

    /// Returns the audience that a token must name, which is the resource unless one is set.
    pub fn audience(&self) -> &str {
        self.audience
            .as_ref()
            .filter(|audience| !audience.is_empty())
            .unwrap_or(&self.resource)
    }
}

/// One table of `[oauth.scopes]` or `[oauth.groups]` says what a token with that may use.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scope {
    /// Its table, such as `oauth.groups.support`. Only a grant has this filled in, not the file.
    #[serde(skip)]
    pub key: String,
    /// The tools that it may use.
    pub tools: Patterns,
    /// Whose resources and prompts it may use: `files`, an upstream's name or `*`.
    pub resources: Patterns,
    /// Whether it may reload the settings and see everyone's calls.
    pub admin: bool,
    /// Allows only the tools that say that they change nothing.
    pub read_only: bool,
    pub vars: Vars,
}

/// Whether a name can stand in logs, TOML headers and URIs as it is.
pub fn is_plain_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    (1..=64).contains(&name.len()) && name.chars().all(is_plain)
}
