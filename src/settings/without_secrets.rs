//! Serialises settings without their secrets. The functions that take a serializer are for
//! `serialize_with`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::launch::{SecretArgument, secret_arguments};
use super::lenient::Verbatim;
use super::secret::HIDDEN;
use super::{Key, OAuth, RuleSpec, UpstreamSpec};
use crate::secrets::{names_a_secret, scrub};

/// Hides each key's token and `vars`.
pub fn keys<S: Serializer>(
    keys: &BTreeMap<String, Arc<Key>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut keys = keys.clone();
    for key in keys.values_mut().map(Arc::make_mut) {
        key.token.hide();
        key.token_sha256.hide();
        hide_values(&mut key.vars.0);
    }
    keys.serialize(serializer)
}

/// Hides the `vars` of each scope, group and person.
pub fn oauth<S: Serializer>(oauth: &Option<OAuth>, serializer: S) -> Result<S::Ok, S::Error> {
    let mut oauth = oauth.clone();
    if let Some(oauth) = &mut oauth {
        let tables = [&mut oauth.scopes, &mut oauth.groups, &mut oauth.people];
        for scope in tables.into_iter().flat_map(BTreeMap::values_mut) {
            hide_values(&mut scope.vars.0);
        }
    }
    oauth.serialize(serializer)
}

/// Hides the pinned values that are secrets, and the hooks' credentials.
pub fn rules<S: Serializer>(rules: &[RuleSpec], serializer: S) -> Result<S::Ok, S::Error> {
    let mut rules = rules.to_vec();
    for (name, Verbatim(value)) in rules.iter_mut().flat_map(|rule| &mut rule.pin) {
        let scrubbed = serde_json::from_str(&scrub(&value.to_string())).ok();
        let shown = scrubbed.filter(|_| !names_a_secret(name));
        *value = shown.unwrap_or_else(|| HIDDEN.into());
    }
    for hook in rules.iter_mut().flat_map(|rule| &mut rule.hook) {
        hook.url = without_credentials(&scrub(&hook.url));
        hide_values(&mut hook.headers);
    }
    rules.serialize(serializer)
}

/// Hides whatever in an upstream may hold a credential.
pub fn upstreams<S: Serializer>(
    upstreams: &BTreeMap<String, UpstreamSpec>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut upstreams = upstreams.clone();
    upstreams.values_mut().for_each(hide_in_upstream);
    upstreams.serialize(serializer)
}

fn hide_in_upstream(upstream: &mut UpstreamSpec) {
    upstream.command = upstream.command.take().map(without_secret_words);
    upstream.args = without_secret_arguments(&upstream.args);
    hide_values(&mut upstream.env);
    hide_values(&mut upstream.headers);
    hide_values(&mut upstream.query);
    let mut urls = vec![
        &mut upstream.url,
        &mut upstream.openapi,
        &mut upstream.base_url,
    ];
    if let Some(oauth) = &mut upstream.oauth {
        oauth.client_secret.hide();
        oauth.private_key.hide();
        hide_values(&mut oauth.params);
        urls.push(&mut oauth.authorize_url);
        urls.push(&mut oauth.token_url);
        urls.push(&mut oauth.redirect_url);
        urls.push(&mut oauth.client_metadata_url);
        urls.push(&mut oauth.issuer);
    }
    for url in urls.into_iter().flatten() {
        *url = without_credentials(url);
    }
}

/// Hides the secrets in a whole command line.
pub fn without_secret_words(line: String) -> String {
    let words = shlex::split(&line).unwrap_or_default();
    let shown = without_secret_arguments(&words);
    if shown == words {
        line
    } else {
        shown.join(" ")
    }
}

/// Hides a URL's credentials and query.
pub fn url<S: Serializer>(url: &Option<String>, serializer: S) -> Result<S::Ok, S::Error> {
    let shown = url.as_deref().map(without_credentials);
    shown.serialize(serializer)
}

/// As `url`, for a setting that is a URL or a path.
pub fn place<S: Serializer>(place: &str, serializer: S) -> Result<S::Ok, S::Error> {
    without_credentials(place).serialize(serializer)
}

/// Hides those of a command's arguments that hold a secret.
pub fn arguments<S: Serializer>(args: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    without_secret_arguments(args).serialize(serializer)
}

/// Hides a table's values.
pub fn names_only<S: Serializer>(
    table: &BTreeMap<String, String>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut shown = table.clone();
    hide_values(&mut shown);
    shown.serialize(serializer)
}

/// Hides each value of a table, unless it is blank.
fn hide_values(table: &mut BTreeMap<String, String>) {
    for value in table.values_mut() {
        *value = if value.trim().is_empty() { "" } else { HIDDEN }.into();
    }
}

/// Hides all of a request's body but the names of its members.
pub fn body<S: Serializer>(body: &Option<Verbatim>, serializer: S) -> Result<S::Ok, S::Error> {
    match body.as_ref().map(|Verbatim(body)| body.as_object()) {
        None => serializer.serialize_none(),
        Some(None) => serializer.serialize_str(HIDDEN),
        Some(Some(members)) => serializer.collect_map(members.keys().map(|name| (name, HIDDEN))),
    }
}

/// Hides what stands before a URL's `@`, and its query.
pub fn without_credentials(text: &str) -> String {
    let Some((scheme, rest)) = text.split_once("://") else {
        return text.into();
    };
    let rest = match rest.rsplit_once('@') {
        Some((_, place)) => format!("{HIDDEN}@{place}"),
        None => rest.into(),
    };
    match rest.split_once('?') {
        Some((place, _)) => format!("{scheme}://{place}?{HIDDEN}"),
        None => format!("{scheme}://{rest}"),
    }
}

/// Hides those of a command's arguments that are known to hold a secret.
pub fn without_secret_arguments(args: &[String]) -> Vec<String> {
    let show = |(arg, secret): (&String, Option<SecretArgument>)| match secret {
        Some(secret) => {
            let before = arg.strip_suffix(secret.value).unwrap_or_default();
            format!("{before}{HIDDEN}")
        }
        None => without_credentials(arg),
    };
    args.iter().zip(secret_arguments(args)).map(show).collect()
}
