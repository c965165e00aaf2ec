//! The resource server's side of OAuth: turns an issuer's JWT into a caller.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Header, Validation, decode, decode_header};
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::jwks::{Jwks, KeySet};
use super::{Caller, Grant, Login};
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

    /// The caller that a token stands for. A token that was issued for a view works only there.
    pub async fn verify(&self, token: &[u8], view: Option<&str>) -> Result<Caller, Rejection> {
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
            .map(|keys| self.claims(token, &header, keys, view))
        {
            None | Some(Err(UNKNOWN_KEY)) => {
                let newer_keys = self
                    .jwks
                    .newer_than(known_keys)
                    .await
                    .ok_or(Rejection::NoKeys)?;
                self.claims(token, &header, &newer_keys, view)
            }
            Some(claims) => claims,
        };
        self.caller(claims.map_err(Rejection::Invalid)?)
    }

    fn claims(
        &self,
        token: &[u8],
        header: &Header,
        keys: &KeySet,
        view: Option<&str>,
    ) -> Result<Value, &'static str> {
        let mut rules = Validation::new(header.alg);
        rules.set_required_spec_claims(&["iss", "aud", "exp"]);
        rules.set_issuer(&[&self.settings.issuer]);
        let of_view = view.map(|_| self.resource(view));
        let audiences: Vec<_> = of_view
            .as_deref()
            .into_iter()
            .chain([self.settings.audience()])
            .collect();
        rules.set_audience(&audiences);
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

    fn caller(&self, claims: Value) -> Result<Caller, Rejection> {
        let subject = ["sub", "client_id"]
            .iter()
            .find_map(|name| claims[name].as_str().filter(|text| !text.is_empty()))
            .filter(|subject| subject.len() <= MAX_SUBJECT_BYTES)
            .ok_or(Rejection::Invalid("it has no subject of up to 256 bytes"))?;
        let name: Arc<str> = format!("oauth:{subject}").into();

        let expires = expiry(&claims);
        let login = Login {
            claims,
            ..Login::default()
        };
        let grant = self.grant_for(&login);
        if grant.is_empty() {
            return Err(Rejection::NoScope(name));
        }
        Ok(Caller {
            login: Some(Arc::new(login)),
            revoked: self.revoked.clone(),
            expires,
            ..Caller::new(name, grant)
        })
    }

    /// What those of a token's scopes that we know allow together.
    pub fn grant_for(&self, login: &Login) -> Grant {
        // Issuers write `scope` or `scp`, as text or as a list.
        let written = ["scope", "scp"]
            .into_iter()
            .flat_map(|name| texts(&login.claims[name]));
        let scopes = written.flat_map(|text| text.split(' '));
        let scopes = scopes.filter_map(|name| self.settings.scopes.get(name));
        Grant::of(scopes.cloned().collect())
    }

    /// The scopes that we know.
    pub fn scopes(&self) -> Vec<&str> {
        self.settings.scopes.keys().map(String::as_str).collect()
    }

    /// The document at `METADATA_PATH`, for a view or for the whole.
    pub fn metadata(&self, view: Option<&str>) -> Value {
        json!({
            "resource": self.resource(view),
            "authorization_servers": [self.settings.issuer],
            "scopes_supported": self.scopes(),
            "bearer_methods_supported": ["header"],
        })
    }

    /// Clients insist that this is the URL which they were given.
    fn resource(&self, view: Option<&str>) -> String {
        match view {
            Some(view) => format!("{}/mcp/{view}", self.split_resource().0),
            None => self.settings.resource.clone(),
        }
    }

    /// The URL is under any path prefix that the resource has, since a proxy may pass us no other.
    pub fn metadata_url(&self, view: Option<&str>) -> String {
        let (base, route) = self.split_resource();
        match view {
            Some(view) => format!("{base}{METADATA_PATH}/mcp/{view}"),
            None => format!("{base}{METADATA_PATH}{route}"),
        }
    }

    /// The resource as the gateway's own URL, and the `/mcp` after it if there is one.
    fn split_resource(&self) -> (&str, &str) {
        let resource = self.settings.resource.trim_end_matches('/');
        match resource.strip_suffix("/mcp") {
            Some(base) if !base.ends_with('/') => (base, "/mcp"),
            _ => (resource, ""),
        }
    }
}

/// The texts of a claim that is one, or a list of them.
fn texts(claim: &Value) -> impl Iterator<Item = &str> {
    let items = claim
        .as_array()
        .map_or(std::slice::from_ref(claim), Vec::as_slice);
    items.iter().filter_map(Value::as_str)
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
