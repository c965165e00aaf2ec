//! Finds the mistakes that show only when the entries are seen together.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

use super::{Policy, references};
use crate::settings::{Transport, is_plain_name, is_quotable};

/// Returns a sentence for each mistake.
pub fn mistakes(policy: &Policy) -> Vec<String> {
    let mut mistakes = Vec::new();
    check_keys(policy, &mut mistakes);
    check_scopes_and_groups(policy, &mut mistakes);
    check_files_grants(policy, &mut mistakes);
    check_disabled_upstreams(policy, &mut mistakes);
    check_views(policy, &mut mistakes);
    references::check(policy, &mut mistakes);
    check_per_caller(policy, &mut mistakes);
    check_open_server(policy, &mut mistakes);
    mistakes
}

fn check_scopes_and_groups(policy: &Policy, mistakes: &mut Vec<String>) {
    let oauth = policy.settings.oauth.as_ref();
    if oauth.is_some_and(|it| it.groups_claims.is_empty()) && !policy.spec.groups.is_empty() {
        mistakes.push("oauth.groups_claims: it is empty, so no token is in oauth.groups".into());
    }
    for name in policy.spec.scopes.keys().filter(|name| !is_quotable(name)) {
        mistakes.push(format!(
            "oauth.scopes: {name:?} is not a scope, which has no spaces or quotes"
        ));
    }
}

fn check_views(policy: &Policy, mistakes: &mut Vec<String>) {
    for (key, view) in policy.all_views() {
        // A name that is cut ends in nine characters of a hash.
        if !(20..=128).contains(&view.max_name_length) {
            mistakes.push(format!("{key}.max_name_length: expected 20 to 128"));
        }
    }
    for name in policy.spec.views.keys() {
        if !is_plain_name(name) {
            mistakes.push(format!(
                "views.{name}: a name is up to 64 letters, digits, _ and -"
            ));
        }
        if policy.upstreams.contains_key(name) {
            mistakes.push(format!(
                "views.{name}: the upstream of that name is a view already. Choose another name"
            ));
        }
    }
}

/// An account needs a caller with a token, who connects it in the console.
fn check_per_caller(policy: &Policy, mistakes: &mut Vec<String>) {
    let lack = match policy.settings.server.transport {
        Transport::Http if !policy.needs_token => {
            "keys or [oauth], as anonymous callers have no accounts"
        }
        Transport::Http if !policy.settings.console.enabled => {
            "console.enabled, as people connect there"
        }
        _ => return,
    };
    for (name, upstream) in &policy.upstreams {
        if upstream.spec.is_per_caller() && !upstream.spec.disabled {
            mistakes.push(format!("upstreams.{name}.oauth.per_caller needs {lack}"));
        }
    }
}

/// What costs money or reaches other servers is not offered to strangers unless that is asked for.
fn check_open_server(policy: &Policy, mistakes: &mut Vec<String>) {
    let server = &policy.settings.server;
    let is_open =
        !policy.needs_token && !server.is_loopback() && server.transport == Transport::Http;
    if !is_open || policy.settings.auth.allow_anonymous {
        return;
    }
    let host = &server.host;
    let mut refuse = |what: &str| {
        mistakes.push(format!(
            "anyone who can reach {host} could use {what}. Set ACCESS_TOKEN, or \
             auth.allow_anonymous"
        ));
    };
    if policy.settings.console.enabled && policy.settings.console.chat {
        refuse("console.chat");
    }
    if policy
        .upstreams
        .values()
        .any(|upstream| !upstream.spec.disabled)
    {
        refuse("the upstreams");
    }
    if policy.settings.declarations().next().is_some() {
        refuse("the commands and requests");
    }
}

fn check_keys(policy: &Policy, mistakes: &mut Vec<String>) {
    let access_token = &policy.settings.auth.access_token;
    mistakes.extend(unsendable(
        "auth.access_token (ACCESS_TOKEN)",
        access_token.get(),
    ));
    let mut owners: HashMap<[u8; 32], String> = HashMap::new();
    if let Some(token) = access_token.get() {
        owners.insert(Sha256::digest(token).into(), "ACCESS_TOKEN".to_owned());
    }
    for (name, key) in &policy.spec.keys {
        let table = format!("keys.{name}");
        match key.hash() {
            Ok(hash) => {
                if let Some(other) = owners.insert(hash, table.clone()) {
                    mistakes.push(format!("{table}: it has the same token as {other}"));
                }
            }
            Err(why) => mistakes.push(format!("{table}: {why}")),
        }
        mistakes.extend(unsendable(&table, key.token.get()));
        if name == "default" && access_token.get().is_some() {
            mistakes.push(format!("{table}: ACCESS_TOKEN has that name"));
        }
    }
}

fn check_files_grants(policy: &Policy, mistakes: &mut Vec<String>) {
    if !policy.upstreams.contains_key("files") {
        return;
    }
    for grant in policy.spec.grants() {
        if grant.resources.included().any(|source| source == "files") {
            let table = grant.key;
            mistakes.push(format!(
                "{table}.resources: \"files\" means toolgate's own, so rename the upstream of \
                 that name"
            ));
        }
    }
}

/// A variable's name has no capitals or hyphens, so one that is meant to disable an upstream can
/// miss it.
fn check_disabled_upstreams(policy: &Policy, mistakes: &mut Vec<String>) {
    let as_variable = |name: &str| name.to_lowercase().replace(['-', ' ', '.'], "_");
    for (name, upstream) in &policy.upstreams {
        if !upstream.spec.disabled || !upstream.spec.names_nothing() {
            continue;
        }
        let running = policy
            .upstreams
            .iter()
            .filter(|(_, other)| !other.spec.disabled);
        for (other, _) in running.filter(|(other, _)| as_variable(other) == as_variable(name)) {
            mistakes.push(format!(
                "upstreams.{name}.disabled does not reach {other:?}. Disable that one in its file"
            ));
        }
    }
}

/// A token that no client could put in a header would lock everyone out.
fn unsendable(key: &str, token: Option<&str>) -> Option<String> {
    let bad = token?
        .bytes()
        .any(|byte| !byte.is_ascii() || byte.is_ascii_control());
    bad.then(|| format!("{key}: a token may hold only printable ASCII characters"))
}
