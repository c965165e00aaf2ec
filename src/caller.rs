//! Who is calling, and what they may use.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

/// What a caller may use.
#[derive(Debug, Default)]
pub struct Grant {
    pub tools: Vec<String>,
    /// Whose resources and prompts: `files` for our own, or an upstream's name.
    pub resources: Vec<String>,
    pub admin: bool,
    /// Replaces `rate_limit.per_minute`.
    pub per_minute: Option<u32>,
}

impl Grant {
    pub fn everything() -> Self {
        Self { tools: vec!["*".into()], resources: vec!["*".into()], admin: true, per_minute: None }
    }

    pub fn allows_source(&self, name: &str) -> bool {
        matches_any(&self.resources, name)
    }

    pub fn allows_tool(&self, name: &str) -> bool {
        matches_any(&self.tools, name)
    }
}

#[derive(Clone, Debug)]
pub struct Caller {
    /// What limits count and logs name: `key:NAME`, `oauth:SUBJECT`, `ip:ADDRESS` or `local`.
    pub name: Arc<str>,
    pub grant: Arc<Grant>,
    /// Fires when the caller's credential stops being valid.
    pub revoked: CancellationToken,
}

impl Caller {
    pub fn new(name: impl Into<Arc<str>>, grant: Grant) -> Self {
        Self { name: name.into(), grant: Arc::new(grant), revoked: CancellationToken::new() }
    }

    /// The person who started this process.
    pub fn local() -> Self {
        Self::new("local", Grant::everything())
    }
}

/// An address as a caller's name. One IPv6 subscriber holds a whole /64, so that is what counts.
pub fn address_name(address: IpAddr) -> Arc<str> {
    match address.to_canonical() {
        IpAddr::V6(v6) if !v6.is_loopback() => format!("ip:{}/64", Ipv6Addr::from(u128::from(v6) >> 64 << 64)).into(),
        other => format!("ip:{other}").into(),
    }
}

pub fn matches_any(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern, name))
}

/// Whether `name` fits `pattern`, in which `*` is the only wildcard.
pub fn matches(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(head).and_then(|name| name.strip_suffix(tail));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn by_definition(pattern: &[u8], name: &[u8]) -> bool {
        match pattern {
            [] => name.is_empty(),
            [b'*', rest @ ..] => (0..=name.len()).any(|skip| by_definition(rest, &name[skip..])),
            [first, rest @ ..] => name.first() == Some(first) && by_definition(rest, &name[1..]),
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn patterns_match_by_their_definition(pattern in "[ab*]{0,6}", name in "[ab]{0,6}") {
            prop_assert_eq!(matches(&pattern, &name), by_definition(pattern.as_bytes(), name.as_bytes()));
        }
    }

    #[test]
    fn ipv6_counts_by_its_prefix() {
        let name = |text: &str| address_name(text.parse().unwrap()).to_string();
        assert_eq!(name("2001:db8:1:2:3:4:5:6"), "ip:2001:db8:1:2::/64");
        assert_eq!(name("::ffff:192.0.2.1"), "ip:192.0.2.1");
        assert_eq!(name("::1"), "ip:::1");
    }
}
