//! Holds the sections that say who may call: `[auth]`, `[keys]` and `[oauth]`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    Endpoint, Expiry, Manages, Mistake, Patterns, Profile, Scope, Secret, SecretText, Vars, mistake,
};

/// `[auth]` holds the one token that may use everything.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    /// An admin key named `default`. `ACCESS_TOKEN` sets it too.
    pub access_token: Secret,
    /// Allows serving other machines with no token.
    pub allow_anonymous: bool,
    /// The callers who are cut off, each as `key:NAME` or `oauth:SUBJECT`.
    pub blocked: Vec<String>,
    /// Authentication was on before a reload, so it stays on even with no key left.
    #[serde(skip)]
    pub stays_on: bool,
}

/// One table of `[keys]` holds a token, and what it may use.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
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
    #[serde(default)]
    pub manage: Manages,
    /// Allows only the tools that say that they change nothing.
    #[serde(default)]
    pub read_only: bool,
    #[serde(default)]
    pub vars: Vars,
    /// Replaces `rate_limit.per_minute`.
    pub per_minute: Option<u32>,
    /// Its tool calls in one day in UTC.
    pub per_day: Option<u32>,
    pub expires: Option<Expiry>,
    /// The person whose key this is, as `oauth:SUBJECT`. Blocking them ends it.
    pub owner: Option<String>,
    /// The manager with patterns who has stored it, and whose bounds it shares.
    #[serde(skip)]
    pub maker: Option<Profile>,
    /// The other ids under which its owner was known when it was stored.
    #[serde(skip)]
    pub owner_aliases: Vec<String>,
    /// The ids of the managers who have been shown a token of it, by making or rotating it.
    #[serde(skip)]
    pub shown_to: Vec<String>,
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
            manage: self.manage.clone(),
            per_minute: self.per_minute,
            per_day: self.per_day,
            expires: self.expires.clone(),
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

/// Makes a token for a key. Returns it, and its hash as `token_sha256` takes that.
pub fn new_token() -> (String, String) {
    let token = format!("tg_{}", hex::encode(rand::random::<[u8; 24]>()));
    let hash = hex::encode(Sha256::digest(&token));
    (token, hash)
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
    /// What a token may use, by its subject or its verified address, such as `*@example.com`.
    #[serde(default)]
    pub people: BTreeMap<String, Scope>,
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
    /// Returns a copy with no scopes, groups or people.
    pub fn without_grants(&self) -> Self {
        Self {
            scopes: BTreeMap::new(),
            groups: BTreeMap::new(),
            people: BTreeMap::new(),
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

/// Whether a name can stand in logs, TOML headers and URIs as it is.
pub fn is_plain_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    (1..=64).contains(&name.len()) && name.chars().all(is_plain)
}
