//! The resource server's side of OAuth: turns an issuer's JWT into a caller.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use super::jwks::{Jwks, KeySet};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Validation, decode, decode_header};
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Caller, Grant};
use crate::settings::OAuth;

/// For clocks that disagree a little.
const LEEWAY_SECS: u64 = 5;
const MAX_SUBJECT_BYTES: usize = 256;
pub const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

pub enum Rejection {
    Invalid(&'static str),
    /// The token is sound, and has none of the scopes that we know. It holds the caller's name.
    NoScope(Arc<str>),
    /// Without the issuer's keys, no token can be judged.
    NoKeys,
}

pub struct Verifier {
    settings: OAuth,
    jwks: Arc<Jwks>,
    /// Shared by all its callers, and by its successors for as long as they take the same tokens.
    pub revoked: CancellationToken,
}

const UNKNOWN_KEY: &str = "no key of the issuer's has signed it";

impl Verifier {
    pub fn new(settings: &OAuth, before: Option<&Self>) -> Self {
        let trust = |settings: &OAuth| {
            (
                settings.issuer.clone(),
                settings.jwks_url.clone(),
                settings.audience().to_owned(),
            )
        };
        match before.filter(|before| trust(&before.settings) == trust(settings)) {
            Some(same) => Self {
                settings: settings.clone(),
                jwks: same.jwks.clone(),
                revoked: same.revoked.clone(),
            },
            None => Self {
                settings: settings.clone(),
                jwks: Jwks::new(settings),
                revoked: CancellationToken::new(),
            },
        }
    }

    pub fn continues(&self, before: &Self) -> bool {
        Arc::ptr_eq(&self.jwks, &before.jwks)
    }

    pub async fn verify(&self, token: &[u8]) -> Result<Caller, Rejection> {
        let header = decode_header(token)
            .map_err(|_| Rejection::Invalid("it is neither a key nor a signed JWT"))?;
        // With a shared secret, a public key could stand in as the secret.
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(Rejection::Invalid(
                "it is not signed with a public-key algorithm",
            ));
        }
        let mut rules = Validation::new(header.alg);
        rules.set_required_spec_claims(&["iss", "aud", "exp"]);
        rules.set_issuer(&[&self.settings.issuer]);
        rules.set_audience(&[self.settings.audience()]);
        (rules.leeway, rules.validate_nbf) = (LEEWAY_SECS, true);
        let check = |keys: &KeySet| {
            let mut verdicts = keys.fitting(&header).map(|key| {
                decode::<Value>(token, key, &rules).map_err(|error| reason(error.kind()))
            });
            verdicts
                .find(|verdict| verdict.as_ref().err() != Some(&UNKNOWN_KEY))
                .unwrap_or(Err(UNKNOWN_KEY))
        };

        let keys = self.jwks.current();
        let verdict = match keys.as_deref().map(check) {
            None | Some(Err(UNKNOWN_KEY)) => {
                check(&*self.jwks.newer_than(keys).await.ok_or(Rejection::NoKeys)?)
            }
            Some(verdict) => verdict,
        };
        self.caller(&verdict.map_err(Rejection::Invalid)?.claims)
    }

    fn caller(&self, claims: &Value) -> Result<Caller, Rejection> {
        let subject = ["sub", "client_id"]
            .iter()
            .find_map(|name| claims[name].as_str().filter(|text| !text.is_empty()));
        let subject = subject.filter(|subject| subject.len() <= MAX_SUBJECT_BYTES);
        let name: Arc<str> = format!(
            "oauth:{}",
            subject.ok_or(Rejection::Invalid("it has no subject of up to 256 bytes"))?
        )
        .into();

        // Issuers write `scope` or `scp`, as text or as a list.
        let written = [&claims["scope"], &claims["scp"]]
            .into_iter()
            .flat_map(|claim| {
                claim
                    .as_array()
                    .map_or(std::slice::from_ref(claim), Vec::as_slice)
            });
        let mut grant = None::<Grant>;
        for scope in written
            .filter_map(Value::as_str)
            .flat_map(|text| text.split(' '))
            .filter_map(|name| self.settings.scopes.get(name))
        {
            let grant = grant.get_or_insert_default();
            grant.tools.push(scope.tools.clone());
            grant.resources.push(scope.resources.clone());
            grant.admin |= scope.admin;
        }
        match grant {
            Some(grant) => Ok(Caller {
                name,
                grant: Arc::new(grant),
                revoked: self.revoked.clone(),
                expires: expiry(claims),
            }),
            None => Err(Rejection::NoScope(name)),
        }
    }

    pub fn scopes(&self) -> Vec<&str> {
        self.settings.scopes.keys().map(String::as_str).collect()
    }

    /// RFC 9728.
    pub fn metadata(&self) -> Value {
        json!({
            "resource": self.settings.resource,
            "authorization_servers": [self.settings.issuer],
            "scopes_supported": self.scopes(),
            "bearer_methods_supported": ["header"],
        })
    }

    /// Under any path prefix that the resource has, which is all that a proxy may pass to us.
    pub fn metadata_url(&self) -> String {
        let resource = self.settings.resource.trim_end_matches('/');
        let (base, end) = resource
            .strip_suffix("/mcp")
            .filter(|base| !base.ends_with('/'))
            .map_or((resource, ""), |base| (base, "/mcp"));
        format!("{base}{METADATA_PATH}{end}")
    }
}

/// The moment from which the token would be refused.
fn expiry(claims: &Value) -> Option<Instant> {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    let seconds_left = claims["exp"].as_f64().unwrap_or(now) + LEEWAY_SECS as f64 - now;
    Instant::now().checked_add(Duration::try_from_secs_f64(seconds_left.max(0.0)).ok()?)
}

fn reason(error: &ErrorKind) -> &'static str {
    match error {
        ErrorKind::ExpiredSignature => "it has expired",
        ErrorKind::ImmatureSignature => "it is not valid yet",
        ErrorKind::InvalidIssuer => "it is from another issuer (oauth.issuer)",
        ErrorKind::InvalidAudience => "it is meant for another audience (oauth.audience)",
        ErrorKind::MissingRequiredClaim(_) | ErrorKind::InvalidClaimFormat(_) => {
            "it lacks a valid iss, aud or exp"
        }
        _ => UNKNOWN_KEY,
    }
}
