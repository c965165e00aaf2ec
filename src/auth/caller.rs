//! Who is calling, and what they may use.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::settings::{Patterns, ToolName, matches, may_match_under};

/// What a caller may use: whatever any one of its lists allows. A key has one list, and a token one
/// for each scope.
#[derive(Debug, Default)]
pub struct Grant {
    pub tools: Vec<Patterns>,
    /// Whose resources and prompts: `files` for our own, or an upstream's name.
    pub resources: Vec<Patterns>,
    pub admin: bool,
    /// Replaces `rate_limit.per_minute`.
    pub per_minute: Option<u32>,
    /// The OAuth scopes that it was made from.
    pub scopes: Vec<String>,
}

impl Grant {
    /// What `ACCESS_TOKEN` may use.
    pub fn everything() -> Self {
        Self {
            tools: vec![Patterns::all()],
            resources: vec![Patterns::all()],
            admin: true,
            ..Self::default()
        }
    }

    /// Whether it allows the resources and prompts of this source.
    pub fn allows_source(&self, name: &str) -> bool {
        self.resources.iter().any(|list| list.grants(name.into()))
    }

    /// Whether it allows this tool.
    pub fn allows_tool(&self, name: ToolName) -> bool {
        self.tools.iter().any(|list| list.grants(name))
    }

    /// Whether it could allow some tool whose name starts with `prefix`.
    pub fn allows_some_tool_under(&self, prefix: &str) -> bool {
        let covers_all = |pattern: &str| pattern.ends_with('*') && matches(pattern, prefix);
        let could_allow = |list: &Patterns| {
            list.included()
                .any(|pattern| may_match_under(pattern, prefix))
                && !list.excluded().any(covers_all)
        };
        self.tools.iter().any(could_allow)
    }
}

/// Whoever sent a request.
#[derive(Clone, Debug)]
pub struct Caller {
    /// What limits count and logs name: `key:NAME`, `oauth:SUBJECT`, `ip:ADDRESS` or `local`.
    pub name: Arc<str>,
    pub grant: Arc<Grant>,
    /// Fires when the caller's credential stops being valid.
    pub revoked: CancellationToken,
    /// When the caller's token runs out. That ends its streams, while a call that has begun may
    /// finish.
    pub expires: Option<Instant>,
}

impl Caller {
    pub fn new(name: impl Into<Arc<str>>, grant: Grant) -> Self {
        Self {
            name: name.into(),
            grant: Arc::new(grant),
            revoked: CancellationToken::new(),
            expires: None,
        }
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
        Self::new("local", Grant::everything())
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
