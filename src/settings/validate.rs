//! Rules that a value's type does not express.

use std::collections::HashMap;

use sha2::{Digest, Sha256};
use url::Url;
use validator::{Validate, ValidationErrors, ValidationErrorsKind};

use super::{Endpoint, OAuth, SearchProvider, Secret, Settings, SettingsError, Transport};

pub fn check(settings: &Settings, mut mistakes: Vec<String>) -> Result<(), SettingsError> {
    if let Err(errors) = settings.validate() {
        out_of_range("", &errors, &mut mistakes);
    }
    if settings.server.bind_host().is_empty() {
        mistakes.push("server.host: expected an address, such as 127.0.0.1".into());
    }
    for origin in &settings.server.allowed_origins {
        if origin != "*"
            && !Url::parse(origin).is_ok_and(|url| url.has_host() && url.path().len() <= 1)
        {
            mistakes.push(format!(
                "server.allowed_origins: {origin:?} is not an origin, such as https://example.com"
            ));
        }
    }
    for host in settings
        .server
        .allowed_hosts
        .iter()
        .filter(|host| host.contains(['/', '!']))
    {
        mistakes.push(format!(
            "server.allowed_hosts: {host:?} is not a host name, such as mcp.example.com"
        ));
    }
    mistakes.extend(unsendable(
        "auth.access_token (ACCESS_TOKEN)",
        &settings.auth.access_token,
    ));

    if settings
        .rate_limit
        .redis_url
        .get()
        .is_some_and(|url| redis::Client::open(url).is_err())
    {
        mistakes.push(
            "rate_limit.redis_url: expected a URL such as redis://host:6379 or rediss://user:password@host".into(),
        );
    }
    if !settings.server.replica_name.is_empty()
        && !super::is_plain_name(&settings.server.replica_name)
    {
        mistakes.push("server.replica_name: expected up to 64 letters, digits, _ and -".into());
    }
    for pattern in settings
        .rate_limit
        .tools
        .keys()
        .filter(|pattern| pattern.starts_with('!'))
    {
        mistakes.push(format!(
            "rate_limit.tools: {pattern:?} cannot leave a tool out. Give that tool the limit 0"
        ));
    }
    check_keys(settings, &mut mistakes);
    check_disabled_upstreams(settings, &mut mistakes);
    settings
        .oauth
        .iter()
        .for_each(|oauth| check_oauth(oauth, &mut mistakes));
    let is_open = !settings.needs_token()
        && !settings.server.is_loopback()
        && settings.server.transport == Transport::Http;
    let costly = [
        (
            settings.console.enabled && settings.console.chat,
            "console.chat",
        ),
        (
            settings
                .upstreams
                .values()
                .any(|upstream| !upstream.disabled),
            "the upstreams",
        ),
    ];
    for (_, what) in costly
        .iter()
        .filter(|(is_on, _)| *is_on && is_open && !settings.auth.allow_anonymous)
    {
        let host = &settings.server.host;
        mistakes
            .push(format!("anyone who can reach {host} could use {what}. Set ACCESS_TOKEN, or auth.allow_anonymous"));
    }

    let search = &settings.search;
    let missing = match search.provider {
        SearchProvider::Serper if search.serper_api_key.get().is_none() => Some("SERPER_API_KEY"),
        SearchProvider::Brave if search.brave_api_key.get().is_none() => Some("BRAVE_API_KEY"),
        SearchProvider::Searxng if search.searxng_url.is_none() && search.base_url.is_none() => {
            Some("SEARXNG_URL")
        }
        _ => None,
    };
    mistakes.extend(missing.map(|name| format!("search.provider: this provider needs {name}")));

    mistakes.sort();
    if mistakes.is_empty() {
        Ok(())
    } else {
        Err(SettingsError(mistakes))
    }
}

fn check_keys(settings: &Settings, mistakes: &mut Vec<String>) {
    let default = settings
        .auth
        .access_token
        .get()
        .map(|token| (Sha256::digest(token).into(), "ACCESS_TOKEN".to_owned()));
    let mut owners: HashMap<[u8; 32], String> = default.into_iter().collect();
    for (name, key) in &settings.keys {
        let at = format!("keys.{name}");
        match key.hash() {
            Ok(hash) => mistakes.extend(
                owners
                    .insert(hash, at.clone())
                    .map(|other| format!("{at}: it has the same token as {other}")),
            ),
            Err(why) => mistakes.push(format!("{at}: {why}")),
        }
        mistakes.extend(unsendable(&at, &key.token));
        if name == "default" && settings.auth.access_token.get().is_some() {
            mistakes.push(format!("{at}: ACCESS_TOKEN has that name"));
        }
    }
    for grant in settings
        .grants()
        .filter(|_| settings.upstreams.contains_key("files"))
    {
        if grant.resources.included().any(|source| source == "files") {
            let at = grant.key;
            mistakes
                .push(format!("{at}.resources: \"files\" means toolgate's own, so rename the upstream of that name"));
        }
    }
}

/// A variable's name has no capitals or hyphens, so one that is meant to disable an upstream can miss it.
fn check_disabled_upstreams(settings: &Settings, mistakes: &mut Vec<String>) {
    let as_variable = |name: &str| name.to_lowercase().replace(['-', ' ', '.'], "_");
    for (name, upstream) in &settings.upstreams {
        if !upstream.disabled || upstream.command.is_some() || upstream.url.is_some() {
            continue;
        }
        let running = settings
            .upstreams
            .iter()
            .filter(|(_, other)| !other.disabled);
        for (other, _) in running.filter(|(other, _)| as_variable(other) == as_variable(name)) {
            mistakes.push(format!(
                "upstreams.{name}.disabled does not reach {other:?}. Disable that one in its file"
            ));
        }
    }
}

fn check_oauth(oauth: &OAuth, mistakes: &mut Vec<String>) {
    // These go between the quotes of a challenge.
    let is_quotable = |text: &str| {
        !text.is_empty()
            && text
                .bytes()
                .all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte))
    };
    for (key, url) in [("issuer", &oauth.issuer), ("resource", &oauth.resource)] {
        if !is_quotable(url)
            || url.contains(['?', '#', '@'])
            || Endpoint::try_from(url.clone()).is_err()
        {
            mistakes.push(format!(
                "oauth.{key}: expected an http or https URL with no credentials, query or fragment"
            ));
        }
    }
    let bad_scopes = oauth.scopes.keys().filter(|name| !is_quotable(name));
    mistakes.extend(bad_scopes.map(|name| {
        format!("oauth.scopes: {name:?} is not a scope, which has no spaces or quotes")
    }));
}

/// A token that no client could put in a header would lock everyone out.
fn unsendable(key: &str, token: &Secret) -> Option<String> {
    let bad = token
        .get()?
        .bytes()
        .any(|byte| !byte.is_ascii() || byte.is_ascii_control());
    bad.then(|| format!("{key}: a token may hold only printable ASCII characters"))
}

fn out_of_range(prefix: &str, errors: &ValidationErrors, mistakes: &mut Vec<String>) {
    for (field, kind) in errors.errors() {
        match kind {
            ValidationErrorsKind::Struct(inner) => {
                out_of_range(&format!("{prefix}{field}."), inner, mistakes)
            }
            _ => mistakes.push(format!("{prefix}{field}: must be at least 1")),
        }
    }
}
