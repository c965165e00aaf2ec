//! Serialises the entries of a `Spec` without their secrets, for `serialize_with`.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::lenient::Verbatim;
use super::secret::HIDDEN;
use super::shown::{hide_values, without_credentials, without_secrets};
use super::{Key, OAuth, RuleSpec, UpstreamSpec};
use crate::secrets::{names_a_secret, scrub};

/// Hides each key's token and `vars`.
pub fn keys<S: Serializer>(keys: &BTreeMap<String, Key>, serializer: S) -> Result<S::Ok, S::Error> {
    let mut keys = keys.clone();
    for key in keys.values_mut() {
        key.token.hide();
        key.token_sha256.hide();
        hide_values(&mut key.vars.0);
    }
    keys.serialize(serializer)
}

/// Hides the `vars` of each scope and group.
pub fn oauth<S: Serializer>(oauth: &Option<OAuth>, serializer: S) -> Result<S::Ok, S::Error> {
    let mut oauth = oauth.clone();
    if let Some(OAuth { scopes, groups, .. }) = &mut oauth {
        for scope in scopes.values_mut().chain(groups.values_mut()) {
            hide_values(&mut scope.vars.0);
        }
    }
    oauth.serialize(serializer)
}

/// Hides the pinned values that are secrets.
pub fn rules<S: Serializer>(rules: &[RuleSpec], serializer: S) -> Result<S::Ok, S::Error> {
    let mut rules = rules.to_vec();
    for (name, Verbatim(value)) in rules.iter_mut().flat_map(|rule| &mut rule.pin) {
        let scrubbed = serde_json::from_str(&scrub(&value.to_string())).ok();
        let shown = scrubbed.filter(|_| !names_a_secret(name));
        *value = shown.unwrap_or_else(|| HIDDEN.into());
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
    upstream.command = upstream.command.take().map(command_line);
    upstream.args = without_secrets(&upstream.args);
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
        urls.push(&mut oauth.redirect_url);
        urls.push(&mut oauth.client_metadata_url);
        urls.push(&mut oauth.issuer);
    }
    for url in urls.into_iter().flatten() {
        *url = without_credentials(url);
    }
}

fn command_line(line: String) -> String {
    let words = shlex::split(&line).unwrap_or_default();
    let shown = without_secrets(&words);
    if shown == words {
        line
    } else {
        shown.join(" ")
    }
}
