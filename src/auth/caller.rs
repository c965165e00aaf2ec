//! Who is calling.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::SystemTime;

use reqwest::header::HeaderMap;
use serde_json::Value;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Grant;
use super::blocks::in_one_spelling;
use crate::protocol::CallerId;
use crate::settings::{CallerField, CallerValueError, Patterns, Profile, Scope, matches};

const LOCAL: &str = "local";

#[derive(Clone)]
pub struct Caller {
    /// What limits count and logs name: `key:NAME`, `oauth:SUBJECT`, `ip:ADDRESS` or `local`.
    pub name: Arc<str>,
    /// A key's hash, or the issuer and subject. Accounts are bound to this, since a key's name can
    /// be given to somebody else. An anonymous caller has none.
    pub identity: Option<Arc<str>>,
    pub grant: Arc<Grant>,
    /// This is kept only where the settings need it.
    pub http: Option<Arc<HttpOrigin>>,
    /// This is set if the caller sent an issuer's token.
    pub login: Option<Arc<Login>>,
    /// This is set if their token is of a sign-in at toolgate.
    pub signed_in: Option<Arc<SignedIn>>,
    /// The view through which they call, which narrows the grant.
    pub view: Option<Arc<str>>,
    /// Fires when the caller's credential stops being valid.
    pub revoked: CancellationToken,
    /// When the caller's token runs out. That ends its streams, while a call that has begun may
    /// finish.
    pub expires: Option<Instant>,
}

/// How a caller's request came.
pub struct HttpOrigin {
    /// Only the headers that a `${request.headers.…}` in the settings names.
    pub headers: HeaderMap,
    /// The gateway's URL as this caller reaches it, with no slash at its end.
    pub base_url: String,
}

/// What an issuer's token says.
#[derive(Default)]
pub struct Login {
    pub claims: Value,
    pub profile: Arc<Profile>,
    pub expires: Option<Instant>,
    /// The token itself, if the caller has sent it. It goes only to its own issuer.
    pub token: Option<Arc<str>>,
}

/// The sign-in that a caller's token is of.
pub struct SignedIn {
    pub id: String,
    /// The only view in which the token works.
    pub view: Option<String>,
    /// What a client or a caller's own key is held to. The console has all its caller's rights.
    pub within: Option<Arc<Scope>>,
}

impl From<Profile> for Login {
    fn from(profile: Profile) -> Self {
        Self {
            profile: Arc::new(profile),
            ..Self::default()
        }
    }
}

impl Caller {
    /// A caller with no view, whose credential does not run out.
    pub fn new(name: impl Into<Arc<str>>, grant: Grant) -> Self {
        Self {
            name: name.into(),
            identity: None,
            grant: Arc::new(grant),
            http: None,
            login: None,
            signed_in: None,
            view: None,
            revoked: CancellationToken::new(),
            expires: None,
        }
    }

    /// What their sessions, tasks and kept results belong to.
    pub fn id(&self) -> CallerId {
        CallerId {
            name: self.name.clone(),
            identity: self.identity.clone(),
        }
    }

    /// Returns the caller with streams that end as soon as any part of their grant does.
    pub(super) fn ending_with_its_grant(mut self) -> Self {
        let end_of_grant = self.grant.first_expiry().and_then(|end| {
            let left = end.duration_since(SystemTime::now()).unwrap_or_default();
            Instant::now().checked_add(left)
        });
        self.expires = self.expires.into_iter().chain(end_of_grant).min();
        self
    }

    /// Takes from the grant what the caller's sign-in does not carry.
    pub(super) fn narrow_to_its_sign_in(&mut self) {
        if let Some(within) = self.signed_in.as_ref().and_then(|it| it.within.clone()) {
            Arc::make_mut(&mut self.grant).within = Some(within);
        }
    }

    /// The hex digits of the hash of their key's token, if they are a key.
    pub(super) fn key_hash(&self) -> Option<String> {
        self.identity.as_ref()?.strip_prefix("key ").map(Into::into)
    }

    /// Returns all that decides the caller's grants.
    pub fn profile(&self) -> Arc<Profile> {
        let of_a_person = self.login.as_ref().map(|login| login.profile.clone());
        of_a_person.unwrap_or_else(|| Arc::new(Profile::of(&self.name)))
    }

    /// Yields each name under which their calls are counted, with the grant that has its limits.
    pub fn payers(&self) -> impl Iterator<Item = (&str, &Grant)> {
        let maker = self.grant.maker.iter();
        let maker = maker.map(|maker| (maker.profile.id.as_str(), &*maker.grant));
        [(&*self.name, &*self.grant)].into_iter().chain(maker)
    }

    /// Whether a rule's `callers` matches the caller, or the maker of their key.
    pub fn is_among(&self, callers: &Patterns) -> bool {
        let groups = self.login.as_ref().map(|login| &login.profile.groups[..]);
        let mut maker = self.grant.maker.iter().map(|maker| &maker.profile);
        is_among(&self.name, groups.unwrap_or_default(), callers)
            || maker.any(|maker| is_among(&maker.id, &maker.groups, callers))
    }

    /// Whether a rule's `approve` names the caller themselves: by id, group or verified address.
    pub fn is_named_by(&self, approvers: &Patterns) -> bool {
        let profile = self.profile();
        let address = profile.email.iter().filter(|_| profile.is_email_verified);
        let addresses = address.map(|address| format!("oauth:{address}"));
        let groups = profile.groups.iter().map(|it| format!("group:{it}"));
        let names = Vec::from_iter(groups.chain(addresses).chain([profile.id.clone()]));
        let means = |pattern: &str| {
            let pattern = in_one_spelling(pattern);
            names
                .iter()
                .any(|name| matches(&pattern, &in_one_spelling(name)))
        };
        approvers.included().any(means) && !approvers.excluded().any(means)
    }

    /// The caller's value for a field of the settings, such as `${caller.name}`.
    pub fn value_of(&self, field: &CallerField) -> Result<String, CallerValueError> {
        let login = self.login.as_deref();
        let value = match field {
            CallerField::Id => Some(self.name.to_string()),
            CallerField::Name => {
                let without_kind = self
                    .name
                    .split_once(':')
                    .map_or(&*self.name, |(_, rest)| rest);
                Some(self.display_name().unwrap_or(without_kind).into())
            }
            CallerField::Var(name) => {
                let mut values = self.grant.values_of(name);
                let first = values.next();
                if values.any(|other| Some(other) != first) {
                    let why = format!("the grants of {} differ on {field}", self.name);
                    return Err(CallerValueError(why));
                }
                first.map(Into::into)
            }
            CallerField::Claim(name) => login.and_then(|login| as_text(claim(&login.claims, name))),
            CallerField::Header(name) => {
                let mut values = self.http.iter().flat_map(|http| http.headers.get_all(name));
                let first = values.next();
                if values.next().is_some() {
                    let why = format!("the request has {field} more than once");
                    return Err(CallerValueError(why));
                }
                first.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
            }
        };
        let value = value.filter(|value| !value.is_empty());
        value.ok_or_else(|| CallerValueError(format!("{} has no value for {field}", self.name)))
    }

    /// Waits until the caller's credential is revoked or runs out.
    pub async fn lapsed(&self) {
        match self.expires {
            Some(expiry) => drop(tokio::time::timeout_at(expiry, self.revoked.cancelled()).await),
            None => self.revoked.cancelled().await,
        }
    }

    /// The person who started this process.
    pub fn local() -> Self {
        Self::new(LOCAL, Grant::everything())
    }

    pub fn is_local(&self) -> bool {
        *self.name == *LOCAL
    }

    /// The value of `oauth.name_claim`.
    pub fn display_name(&self) -> Option<&str> {
        self.login.as_ref()?.profile.name.as_deref()
    }
}

fn is_among(name: &str, groups: &[String], callers: &Patterns) -> bool {
    let groups: Vec<_> = groups.iter().map(|it| format!("group:{it}")).collect();
    let means =
        |pattern: &str| matches(pattern, name) || groups.iter().any(|it| matches(pattern, it));
    (callers.only_excludes() || callers.included().any(means)) && !callers.excluded().any(means)
}

/// A claim by its whole name, which may be a URL, or else by a path such as `realm_access.roles`.
pub fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    let by_path = || name.split('.').fold(claims, |outer, key| &outer[key]);
    claims.get(name).unwrap_or_else(by_path)
}

/// A list's items are joined by commas.
fn as_text(claim: &Value) -> Option<String> {
    match claim {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        Value::Array(items) => Some(
            items
                .iter()
                .filter_map(as_text)
                .collect::<Vec<_>>()
                .join(","),
        ),
        other => Some(other.to_string()),
    }
}

/// An address as a caller's name. One IPv6 subscriber holds a whole /64, so that is what counts.
pub fn address_name(address: IpAddr) -> Arc<str> {
    match address.to_canonical() {
        IpAddr::V6(v6) if !v6.is_loopback() => {
            format!("ip:{}/64", Ipv6Addr::from(u128::from(v6) >> 64 << 64)).into()
        }
        other => format!("ip:{other}").into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ipv6_counts_by_its_prefix() {
        let name = |text: &str| address_name(text.parse().unwrap()).to_string();
        assert_eq!(name("2001:db8:1:2:3:4:5:6"), "ip:2001:db8:1:2::/64");
        assert_eq!(name("::ffff:192.0.2.1"), "ip:192.0.2.1");
        assert_eq!(name("::1"), "ip:::1");
    }
}
