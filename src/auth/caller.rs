//! Who is calling.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use reqwest::header::HeaderMap;
use serde_json::Value;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Grant;
use crate::protocol::CallerId;
use crate::settings::{CallerField, CallerValueError, Patterns, matches};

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
    pub groups: Vec<String>,
    /// The value of `oauth.name_claim`.
    pub display_name: Option<Arc<str>>,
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

    /// Whether a rule's `callers` matches the caller's name or one of their groups.
    pub fn is_among(&self, callers: &Patterns) -> bool {
        let groups = self.login.iter().flat_map(|login| &login.groups);
        let groups: Vec<_> = groups.map(|group| format!("group:{group}")).collect();
        let means = |pattern: &str| {
            matches(pattern, &self.name) || groups.iter().any(|group| matches(pattern, group))
        };
        (callers.only_excludes() || callers.included().any(means)) && !callers.excluded().any(means)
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
                let given = login.and_then(|login| login.display_name.as_deref());
                Some(given.unwrap_or(without_kind).into())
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

    pub fn display_name(&self) -> Option<&Arc<str>> {
        self.login.as_ref()?.display_name.as_ref()
    }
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
