//! Refuses a restriction that names a caller or an upstream which the settings cannot have. It
//! would restrict nobody. `restrictions` does the same for tools.

use std::net::Ipv4Addr;

use ipnet::Ipv6Net;

use super::Policy;
use crate::settings::{Mistake, Patterns, matches, mistake};
use crate::text::{NormalizedName, nearest};

/// Returns a mistake for each such name.
pub fn mistakes(policy: &Policy) -> Vec<Mistake> {
    let mut all = Vec::new();
    let mistakes = &mut all;
    check_blocks(policy, mistakes);
    for rule in &policy.rules {
        let key = &rule.key;
        check_callers(&format!("{key}.callers"), &rule.callers, policy, mistakes);
        if let Some(approvers) = &rule.approvers {
            check_callers(&format!("{key}.approve"), approvers, policy, mistakes);
            if !policy.settings.needs_token(&policy.spec) {
                mistakes.push(mistake!("{key}.approve: approvers need keys or [oauth]"));
            }
        }
    }
    for grant in &policy.grants {
        check_excluded_sources(&grant.key, &grant.resources, policy, mistakes);
    }
    for (key, view) in policy.all_views() {
        check_excluded_sources(&key, &view.resources, policy, mistakes);
    }
    all
}

fn check_blocks(policy: &Policy, mistakes: &mut Vec<Mistake>) {
    for id in policy.spec.blocks.keys() {
        let is_of_the_file = policy.files.spec.blocks.contains_key(id);
        let why = match id.split_once(':') {
            _ if id.contains('*') => Some("a block names one caller, and takes no *".into()),
            // A stored block may outlast its key, so that a blocked key can be deleted.
            Some(("key", name)) => missing_key(name, policy).filter(|_| is_of_the_file),
            Some(("oauth", _)) if policy.settings.oauth.is_none() => {
                Some("there is no [oauth]".into())
            }
            Some(("oauth", subject)) if !subject.is_empty() => None,
            _ => Some("write key:NAME or oauth:SUBJECT".into()),
        };
        let Some(why) = why else { continue };
        mistakes.push(match is_of_the_file {
            true => mistake!("auth.blocked: {id:?} matches no caller: {why}"),
            false => mistake!("blocks.{id}.name: it matches no caller: {why}"),
        });
    }
}

fn check_callers(key: &str, callers: &Patterns, policy: &Policy, mistakes: &mut Vec<Mistake>) {
    for pattern in callers.iter() {
        let why = match pattern.split_once(':') {
            Some(("key", name)) => missing_key(name, policy),
            Some(("group" | "oauth", _)) if policy.settings.oauth.is_none() => {
                Some("there is no [oauth]".into())
            }
            Some(("ip", _)) if policy.needs_token => {
                Some("a caller with a token is known by that, and not by an address".into())
            }
            Some(("group", name)) => misspelt_group(name, policy),
            Some(("ip", address)) if !may_be_an_address(address) => {
                Some("write one address, a pattern such as ip:10.*, or an IPv6 /64".into())
            }
            _ => None,
        };
        mistakes.extend(why.map(|why| mistake!("{key}: {pattern:?} matches no caller: {why}")));
    }
}

/// Says so if a pattern matches no key. `default` always counts, since any start may set
/// `ACCESS_TOKEN`.
fn missing_key(pattern: &str, policy: &Policy) -> Option<String> {
    let names = policy.spec.keys.keys().map(String::as_str);
    let names = names.chain(["default"]);
    if pattern.starts_with('*') || names.clone().any(|name| matches(pattern, name)) {
        return None;
    }
    let nearest = nearest(pattern, names)?;
    Some(format!(
        "there is no such key. The nearest is key:{nearest}"
    ))
}

/// Says so if a name is one typo from a known group. Any other name is allowed, since a token may
/// have groups that the settings do not know.
fn misspelt_group(name: &str, policy: &Policy) -> Option<String> {
    let groups = &policy.spec.groups;
    if name.contains('*') || groups.contains_key(name) {
        return None;
    }
    let written = NormalizedName::of(name);
    let meant = groups
        .keys()
        .find(|it| written.looks_like(&NormalizedName::of(it)))?;
    Some(format!(
        "the nearest is group:{meant}. If both exist, give this one an empty table in oauth.groups"
    ))
}

/// Whether a pattern can match a caller's address. That is compared as text, and an IPv6 address is
/// written as its /64.
fn may_be_an_address(pattern: &str) -> bool {
    if pattern.contains('*') {
        let is_in_address = |letter: char| "0123456789abcdef.:/*".contains(letter);
        return pattern.chars().all(is_in_address);
    }
    let is_subscriber = |net: Ipv6Net| net.prefix_len() == 64 && net.trunc().to_string() == pattern;
    pattern == "::1"
        || pattern.parse::<Ipv4Addr>().is_ok()
        || pattern.parse().is_ok_and(is_subscriber)
}

fn check_excluded_sources(
    key: &str,
    list: &Patterns,
    policy: &Policy,
    mistakes: &mut Vec<Mistake>,
) {
    if list.excluded().next().is_none() {
        return;
    }
    let left_out = policy.settings.left_out.keys();
    let upstreams = policy.upstreams.keys().chain(left_out);
    let names = upstreams.map(String::as_str).chain(["files"]);
    for pattern in list.excluded().filter(|pattern| !pattern.starts_with('*')) {
        if !names.clone().any(|name| matches(pattern, name)) {
            let nearest = nearest(pattern, names.clone()).unwrap_or_default();
            mistakes.push(mistake!(
                "{key}.resources: there is no upstream named {pattern:?} to leave out. The \
                 nearest is {nearest}"
            ));
        }
    }
}
