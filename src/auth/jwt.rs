//! The resource server's side of OAuth: turns an issuer's JWT into a caller.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Header, Validation, decode, decode_header};
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::jwks::{Jwks, KeySet};
use super::{Caller, Grant};
use crate::settings::OAuth;

/// Clocks may disagree by this much.
const LEEWAY_SECS: u64 = 5;
const MAX_SUBJECT_BYTES: usize = 256;
const UNKNOWN_KEY: &str = "no key of the issuer's has signed it";
/// Where a client finds the issuer, by RFC 9728.
pub const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// Why a token gives no caller.
pub enum Rejection {
    Invalid(&'static str),
    /// The token of this caller is sound, and has none of the scopes that we know.
    NoScope(Arc<str>),
    /// Without the issuer's keys, no token can be judged.
    NoKeys,
}

/// Checks one issuer's tokens.
pub struct Verifier {
    settings: OAuth,
    jwks: Arc<Jwks>,
    /// All its callers share this, and so do its successors while they take the same tokens.
    pub revoked: CancellationToken,
}

impl Verifier {
    /// It keeps the keys and the callers of the verifier `before`, if that took the same tokens.
    pub fn new(settings: &OAuth, before: Option<&Self>) -> Self {
        let same = before.filter(|before| {
            before.settings.issuer == settings.issuer
                && before.settings.jwks_url == settings.jwks_url
                && before.settings.audience() == settings.audience()
        });
        Self {
            settings: settings.clone(),
            jwks: same.map_or_else(|| Jwks::new(settings), |same| same.jwks.clone()),
            revoked: same.map(|same| same.revoked.clone()).unwrap_or_default(),
        }
    }

    /// Whether it takes the same tokens as the verifier `before`.
    pub fn continues(&self, before: &Self) -> bool {
        Arc::ptr_eq(&self.jwks, &before.jwks)
    }

    /// The caller that a token stands for.
    pub async fn verify(&self, token: &[u8]) -> Result<Caller, Rejection> {
        let header = decode_header(token)
            .map_err(|_| Rejection::Invalid("it is neither a key nor a signed JWT"))?;
        // With a shared secret, a public key could stand in as the secret.
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(Rejection::Invalid(
                "it is not signed with a public-key algorithm",
            ));
        }
        let known_keys = self.jwks.current();
        let claims = match known_keys
            .as_ref()
            .map(|keys| self.claims(token, &header, keys))
        {
            None | Some(Err(UNKNOWN_KEY)) => {
                let newer_keys = self
                    .jwks
                    .newer_than(known_keys)
                    .await
                    .ok_or(Rejection::NoKeys)?;
                self.claims(token, &header, &newer_keys)
            }
            Some(claims) => claims,
        };
        self.caller(&claims.map_err(Rejection::Invalid)?)
    }

    fn claims(&self, token: &[u8], header: &Header, keys: &KeySet) -> Result<Value, &'static str> {
        let mut rules = Validation::new(header.alg);
        rules.set_required_spec_claims(&["iss", "aud", "exp"]);
        rules.set_issuer(&[&self.settings.issuer]);
        rules.set_audience(&[self.settings.audience()]);
        rules.leeway = LEEWAY_SECS;
        rules.validate_nbf = true;
        for key in keys.fitting(header) {
            match decode::<Value>(token, key, &rules).map_err(|error| reason(error.kind())) {
                Err(UNKNOWN_KEY) => {}
                verdict => return verdict.map(|decoded| decoded.claims),
            }
        }
        Err(UNKNOWN_KEY)
    }

    fn caller(&self, claims: &Value) -> Result<Caller, Rejection> {
        let subject = ["sub", "client_id"]
            .iter()
            .find_map(|name| claims[name].as_str().filter(|text| !text.is_empty()))
            .filter(|subject| subject.len() <= MAX_SUBJECT_BYTES)
            .ok_or(Rejection::Invalid("it has no subject of up to 256 bytes"))?;
        let name = format!("oauth:{subject}").into();

        // Issuers write `scope` or `scp`, as text or as a list.
        let written = [&claims["scope"], &claims["scp"]]
            .into_iter()
            .flat_map(|claim| {
                claim
                    .as_array()
                    .map_or(std::slice::from_ref(claim), Vec::as_slice)
            });
        let grant = self.grant_for(
            written
                .filter_map(Value::as_str)
                .flat_map(|text| text.split(' ')),
        );
        if grant.scopes.is_empty() {
            return Err(Rejection::NoScope(name));
        }
        Ok(Caller {
            name,
            grant: Arc::new(grant),
            revoked: self.revoked.clone(),
            expires: expiry(claims),
        })
    }

    /// What those of these scopes that we know allow together.
    pub fn grant_for<'a>(&self, scopes: impl Iterator<Item = &'a str>) -> Grant {
        let mut grant = Grant::default();
        for (name, scope) in scopes.filter_map(|name| self.settings.scopes.get_key_value(name)) {
            grant.scopes.push(name.clone());
            grant.tools.push(scope.tools.clone());
            grant.resources.push(scope.resources.clone());
            grant.admin |= scope.admin;
        }
        grant
    }

    /// The scopes that we know.
    pub fn scopes(&self) -> Vec<&str> {
        self.settings.scopes.keys().map(String::as_str).collect()
    }

    /// The document at `METADATA_PATH`.
    pub fn metadata(&self) -> Value {
        json!({
            "resource": self.settings.resource,
            "authorization_servers": [self.settings.issuer],
            "scopes_supported": self.scopes(),
            "bearer_methods_supported": ["header"],
        })
    }

    /// The URL is under any path prefix that the resource has, since a proxy may pass us no other.
    pub fn metadata_url(&self) -> String {
        let resource = self.settings.resource.trim_end_matches('/');
        match resource
            .strip_suffix("/mcp")
            .filter(|base| !base.ends_with('/'))
        {
            Some(base) => format!("{base}{METADATA_PATH}/mcp"),
            None => format!("{resource}{METADATA_PATH}"),
        }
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
