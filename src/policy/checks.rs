//! Finds the mistakes that show only when the entries are seen together.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

use super::Policy;
use crate::settings::{
    AtKey, Mistake, OAuthGrant, StorePlace, Transport, is_plain_name, is_quotable, mistake,
};

pub fn mistakes(policy: &Policy) -> Vec<Mistake> {
    let mut mistakes = Vec::new();
    check_keys(policy, &mut mistakes);
    check_scopes_and_groups(policy, &mut mistakes);
    check_files_grants(policy, &mut mistakes);
    check_disabled_upstreams(policy, &mut mistakes);
    check_views(policy, &mut mistakes);
    check_limits(policy, &mut mistakes);
    check_memory(policy, &mut mistakes);
    check_per_caller(policy, &mut mistakes);
    check_sign_in(policy, &mut mistakes);
    check_exchanges(policy, &mut mistakes);
    mistakes
}

fn check_sign_in(policy: &Policy, mistakes: &mut Vec<Mistake>) {
    let settings = &policy.settings;
    let sign_in = &settings.sign_in;
    if !sign_in.enabled || settings.server.transport != Transport::Http {
        return;
    }
    let has_a_url = settings.server.public_url.is_some() || settings.oauth.is_some();
    let is_for_an_issuer =
        !sign_in.client_id.is_empty() || !sign_in.scopes.is_empty() || !sign_in.params.is_empty();
    let faults = [
        (
            !has_a_url && !settings.server.is_loopback(),
            "sign_in.enabled needs server.public_url, the URL at which browsers reach toolgate",
        ),
        (
            !policy.needs_token && !policy.awaits_the_store(),
            "sign_in.enabled needs keys or [oauth], with which people sign in",
        ),
        (
            settings.store.place == StorePlace::Nowhere,
            "sign_in.enabled needs a store, and there is no home folder for one. Set store.url",
        ),
        (
            settings.oauth.is_some() && sign_in.client_id.is_empty(),
            "sign_in.client_id: register toolgate at oauth.issuer, and give its client id here",
        ),
        (
            settings.oauth.is_none() && is_for_an_issuer,
            "sign_in: client_id, scopes and params need [oauth], which names the issuer",
        ),
    ];
    let found = faults.into_iter().filter(|(is_so, _)| *is_so);
    mistakes.extend(found.map(|(_, why)| why.into()));
}

fn check_exchanges(policy: &Policy, mistakes: &mut Vec<Mistake>) {
    let sign_in = &policy.settings.sign_in;
    for (name, upstream) in policy.enabled_upstreams() {
        let Some(login) = upstream
            .oauth
            .as_ref()
            .filter(|it| it.grant.is_an_exchange())
        else {
            continue;
        };
        let why = match &policy.settings.oauth {
            None => "it needs [oauth], whose logins it exchanges",
            Some(_) if login.grant == OAuthGrant::IdJag && !sign_in.enabled => {
                "id_jag needs sign_in.enabled, which gets each person's ID token"
            }
            Some(_) if login.grant == OAuthGrant::IdJag => continue,
            Some(company)
                if login
                    .issuer
                    .as_ref()
                    .is_some_and(|it| !it.is(&company.issuer)) =>
            {
                "a caller's token goes only to its own issuer, and this table names another"
            }
            Some(_) if login.client_id.is_empty() && sign_in.client_id.is_empty() => {
                "token_exchange needs a client_id at the company's issuer, here or in [sign_in]"
            }
            Some(_) => continue,
        };
        mistakes.push(mistake!("upstreams.{name}.oauth.grant: {why}"));
    }
}

fn check_scopes_and_groups(policy: &Policy, mistakes: &mut Vec<Mistake>) {
    let oauth = policy.settings.oauth.as_ref();
    if oauth.is_some_and(|it| it.groups_claims.is_empty()) && !policy.spec.groups.is_empty() {
        mistakes.push("oauth.groups_claims: it is empty, so no token is in oauth.groups".into());
    }
    for name in policy.spec.people.keys() {
        let why = match name.strip_prefix("oauth:") {
            Some(_) => "write the subject without oauth:",
            None if name.contains('*') && !name.contains('@') => {
                "a * works only in an address, such as *@example.com"
            }
            None => continue,
        };
        mistakes.push(mistake!("oauth.people.{name}: {why}"));
    }
    for name in policy.spec.scopes.keys().filter(|name| !is_quotable(name)) {
        mistakes.push(mistake!(
            "oauth.scopes: {name:?} is not a scope, which has no spaces or quotes"
        ));
    }
}

fn check_limits(policy: &Policy, mistakes: &mut Vec<Mistake>) {
    let has_a_store = policy.settings.store.is_usable();
    for grant in &policy.grants {
        let why = match grant.per_day {
            Some(0) => "must be at least 1. Leave it out for no limit",
            Some(_) if !has_a_store => {
                "the store counts the calls, and there is none. Set store.url"
            }
            _ => continue,
        };
        mistakes.push(mistake!("{}.per_day: {why}", grant.key));
    }
}

/// Refuses what must be remembered, if there is no store to remember it.
fn check_memory(policy: &Policy, mistakes: &mut Vec<Mistake>) {
    if policy.settings.store.is_usable() {
        return;
    }
    let mut keys = Vec::new();
    for rule in &policy.rules {
        keys.extend(rule.after.as_ref().map(|_| format!("{}.after", rule.key)));
        keys.extend(
            rule.approvers
                .as_ref()
                .map(|_| format!("{}.approve", rule.key)),
        );
    }
    let reviewed = policy.enabled_upstreams().filter(|(_, it)| it.spec.review);
    keys.extend(reviewed.map(|(name, _)| format!("upstreams.{name}.review")));
    let why = "it needs the store, and there is none. Set store.url";
    mistakes.extend(keys.iter().map(|key| mistake!("{key}: {why}")));
}

fn check_views(policy: &Policy, mistakes: &mut Vec<Mistake>) {
    for (key, view) in policy.all_views() {
        // A name that is cut ends in nine characters of a hash.
        if !(20..=128).contains(&view.max_name_length) {
            mistakes.push(mistake!("{key}.max_name_length: expected 20 to 128"));
        }
    }
    for name in policy.spec.views.keys() {
        if !is_plain_name(name) {
            mistakes.push(mistake!(
                "views.{name}: a name is up to 64 letters, digits, _ and -"
            ));
        }
        if policy.upstreams.contains_key(name) {
            mistakes.push(mistake!(
                "views.{name}: the upstream of that name is a view already. Choose another name"
            ));
        }
    }
}

/// Refuses `per_caller` unless callers have tokens, and a console in which to connect accounts.
fn check_per_caller(policy: &Policy, mistakes: &mut Vec<Mistake>) {
    let lack = match policy.settings.server.transport {
        Transport::Http if !policy.needs_token => {
            "keys or [oauth], as anonymous callers have no accounts"
        }
        Transport::Http if !policy.settings.console.enabled => {
            "console.enabled, as people connect there"
        }
        _ => return,
    };
    for (name, upstream) in policy.enabled_upstreams() {
        if upstream.spec.is_per_caller() {
            mistakes.push(mistake!("upstreams.{name}.oauth.per_caller needs {lack}"));
        }
    }
}

/// Refuses to offer chat, upstreams or declared tools to other machines with no token, unless
/// `auth.allow_anonymous` is set.
pub fn check_open_server(policy: &Policy, mistakes: &mut Vec<Mistake>) {
    let server = &policy.settings.server;
    let is_open =
        !policy.needs_token && !server.is_loopback() && server.transport == Transport::Http;
    if !is_open || policy.settings.auth.allow_anonymous {
        return;
    }
    let host = &server.host;
    let mut refuse = |what: &str| {
        mistakes.push(mistake!(
            "anyone who can reach {host} could use {what}. Set ACCESS_TOKEN, or \
             auth.allow_anonymous"
        ));
    };
    if policy.settings.console.enabled && policy.settings.console.chat {
        refuse("console.chat");
    }
    if policy.enabled_upstreams().next().is_some() {
        refuse("the upstreams");
    }
    if policy.settings.declarations().next().is_some() {
        refuse("the commands and requests");
    }
}

fn check_keys(policy: &Policy, mistakes: &mut Vec<Mistake>) {
    let access_token = &policy.settings.auth.access_token;
    let its_key = "auth.access_token (ACCESS_TOKEN)";
    mistakes.extend(check_sendable(access_token.get()).at(its_key).err());
    let mut owners: HashMap<[u8; 32], String> = HashMap::new();
    if let Some(token) = access_token.get() {
        owners.insert(Sha256::digest(token).into(), "ACCESS_TOKEN".to_owned());
    }
    for (name, key) in &policy.spec.keys {
        if key
            .owner
            .as_ref()
            .is_some_and(|it| !it.starts_with("oauth:"))
        {
            mistakes.push(mistake!("keys.{name}.owner: expected oauth:SUBJECT"));
        }
    }
    // toolgate has made the tokens of the stored keys itself.
    for (name, key) in &policy.files.spec.keys {
        let table = format!("keys.{name}");
        match key.hash().at(&table) {
            Ok(hash) => {
                if let Some(other) = owners.insert(hash, table.clone()) {
                    mistakes.push(mistake!("{table}: it has the same token as {other}"));
                }
            }
            Err(mistake) => mistakes.push(mistake),
        }
        mistakes.extend(check_sendable(key.token.get()).at(&table).err());
        if name == "default" && access_token.get().is_some() {
            mistakes.push(mistake!("{table}: ACCESS_TOKEN has that name"));
        }
    }
}

fn check_files_grants(policy: &Policy, mistakes: &mut Vec<Mistake>) {
    if !policy.upstreams.contains_key("files") {
        return;
    }
    for grant in &policy.grants {
        if grant.resources.included().any(|source| source == "files") {
            let table = &grant.key;
            mistakes.push(mistake!(
                "{table}.resources: \"files\" means toolgate's own, so rename the upstream of \
                 that name"
            ));
        }
    }
}

/// Refuses a disabled upstream that is another one's name in a variable's spelling. For example,
/// `TOOLGATE__UPSTREAMS__MY_NOTES__DISABLED` does not reach `My-Notes`.
fn check_disabled_upstreams(policy: &Policy, mistakes: &mut Vec<Mistake>) {
    let as_variable = |name: &str| name.to_lowercase().replace(['-', ' ', '.'], "_");
    for (name, upstream) in &policy.upstreams {
        if !upstream.spec.disabled || !upstream.spec.names_nothing() {
            continue;
        }
        let running = policy.enabled_upstreams();
        for (other, _) in running.filter(|(other, _)| as_variable(other) == as_variable(name)) {
            mistakes.push(mistake!(
                "upstreams.{name}.disabled does not reach {other:?}. Disable that one in its file"
            ));
        }
    }
}

/// Refuses a token that no client could put in a header, which would lock everyone out.
fn check_sendable(token: Option<&str>) -> Result<(), Mistake> {
    let is_unprintable = |letter: char| !letter.is_ascii() || letter.is_ascii_control();
    if token.is_some_and(|token| token.contains(is_unprintable)) {
        return Err("a token may hold only printable ASCII characters".into());
    }
    Ok(())
}
