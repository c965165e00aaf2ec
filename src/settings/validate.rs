//! Checks the rules that a value's type does not express.

use std::collections::HashMap;

use sha2::{Digest, Sha256};
use url::Url;
use validator::{Validate, ValidationErrors, ValidationErrorsKind};

use super::{
    Endpoint, OAuth, RateLimit, Search, SearchProvider, Secret, Server, Settings, SettingsError,
    Transport, is_plain_name, references,
};

/// Fails with every mistake in the settings, together with the `mistakes` that were found earlier.
pub fn check(settings: &Settings, mut mistakes: Vec<String>) -> Result<(), SettingsError> {
    if let Err(errors) = settings.validate() {
        out_of_range("", &errors, &mut mistakes);
    }
    check_server(&settings.server, &mut mistakes);
    check_rate_limit(&settings.rate_limit, &mut mistakes);
    check_keys(settings, &mut mistakes);
    check_files_grants(settings, &mut mistakes);
    check_disabled_upstreams(settings, &mut mistakes);
    if let Some(oauth) = &settings.oauth {
        check_oauth(oauth, &mut mistakes);
    }
    check_views(settings, &mut mistakes);
    references::check(settings, &mut mistakes);
    check_per_caller(settings, &mut mistakes);
    check_open_server(settings, &mut mistakes);
    if let Some(name) = missing_search_variable(&settings.search) {
        mistakes.push(format!("search.provider: this provider needs {name}"));
    }

    mistakes.sort();
    if mistakes.is_empty() {
        Ok(())
    } else {
        Err(SettingsError(mistakes))
    }
}

fn check_server(server: &Server, mistakes: &mut Vec<String>) {
    if server.bind_host().is_empty() {
        mistakes.push("server.host: expected an address, such as 127.0.0.1".into());
    }
    for origin in &server.allowed_origins {
        let is_origin = Url::parse(origin).is_ok_and(|url| url.has_host() && url.path().len() <= 1);
        if origin != "*" && !is_origin {
            mistakes.push(format!(
                "server.allowed_origins: {origin:?} is not an origin, such as https://example.com"
            ));
        }
    }
    for host in &server.allowed_hosts {
        if host.contains(['/', '!']) {
            mistakes.push(format!(
                "server.allowed_hosts: {host:?} is not a host name, such as mcp.example.com"
            ));
        }
    }
    if !server.replica_name.is_empty() && !is_plain_name(&server.replica_name) {
        mistakes.push("server.replica_name: expected up to 64 letters, digits, _ and -".into());
    }
}

fn check_rate_limit(rate_limit: &RateLimit, mistakes: &mut Vec<String>) {
    if let Some(url) = rate_limit.redis_url.get()
        && redis::Client::open(url).is_err()
    {
        let mistake = "rate_limit.redis_url: expected a URL such as redis://host:6379 or \
                       rediss://user:password@host";
        mistakes.push(mistake.into());
    }
    for pattern in rate_limit.tools.keys() {
        if pattern.starts_with('!') {
            mistakes.push(format!(
                "rate_limit.tools: {pattern:?} cannot leave a tool out. Give that tool the limit 0"
            ));
        }
    }
}

fn check_views(settings: &Settings, mistakes: &mut Vec<String>) {
    for (key, view) in settings.all_views() {
        // A name that is cut ends in nine characters of a hash.
        if !(20..=128).contains(&view.max_name_length) {
            mistakes.push(format!("{key}.max_name_length: expected 20 to 128"));
        }
    }
    for name in settings.views.keys() {
        if !is_plain_name(name) {
            mistakes.push(format!(
                "views.{name}: a name is up to 64 letters, digits, _ and -"
            ));
        }
        if settings.upstreams.contains_key(name) {
            mistakes.push(format!(
                "views.{name}: the upstream of that name is a view already. Choose another name"
            ));
        }
    }
}

/// An address is nobody's account, and a person proves who they are in the console.
fn check_per_caller(settings: &Settings, mistakes: &mut Vec<String>) {
    let lack = match settings.server.transport {
        Transport::Http if !settings.needs_token() => {
            "keys or [oauth], as anonymous callers have no accounts"
        }
        Transport::Http if !settings.console.enabled => "console.enabled, as people connect there",
        _ => return,
    };
    for (name, upstream) in &settings.upstreams {
        if upstream.is_per_caller() && !upstream.disabled {
            mistakes.push(format!("upstreams.{name}.oauth.per_caller needs {lack}"));
        }
    }
}

/// What costs money or reaches other servers is not offered to strangers unless that is asked for.
fn check_open_server(settings: &Settings, mistakes: &mut Vec<String>) {
    let server = &settings.server;
    let is_open =
        !settings.needs_token() && !server.is_loopback() && server.transport == Transport::Http;
    if !is_open || settings.auth.allow_anonymous {
        return;
    }
    let host = &server.host;
    let mut refuse = |what: &str| {
        mistakes.push(format!(
            "anyone who can reach {host} could use {what}. Set ACCESS_TOKEN, or \
             auth.allow_anonymous"
        ));
    };
    if settings.console.enabled && settings.console.chat {
        refuse("console.chat");
    }
    if settings
        .upstreams
        .values()
        .any(|upstream| !upstream.disabled)
    {
        refuse("the upstreams");
    }
    if settings.declarations().next().is_some() {
        refuse("the commands and requests");
    }
}

fn missing_search_variable(search: &Search) -> Option<&'static str> {
    match search.provider {
        SearchProvider::Serper if search.serper_api_key.get().is_none() => Some("SERPER_API_KEY"),
        SearchProvider::Brave if search.brave_api_key.get().is_none() => Some("BRAVE_API_KEY"),
        SearchProvider::Searxng if search.searxng_url.is_none() && search.base_url.is_none() => {
            Some("SEARXNG_URL")
        }
        _ => None,
    }
}

fn check_keys(settings: &Settings, mistakes: &mut Vec<String>) {
    let access_token = &settings.auth.access_token;
    mistakes.extend(unsendable("auth.access_token (ACCESS_TOKEN)", access_token));
    let mut owners: HashMap<[u8; 32], String> = HashMap::new();
    if let Some(token) = access_token.get() {
        owners.insert(Sha256::digest(token).into(), "ACCESS_TOKEN".to_owned());
    }
    for (name, key) in &settings.keys {
        let table = format!("keys.{name}");
        match key.hash() {
            Ok(hash) => {
                if let Some(other) = owners.insert(hash, table.clone()) {
                    mistakes.push(format!("{table}: it has the same token as {other}"));
                }
            }
            Err(why) => mistakes.push(format!("{table}: {why}")),
        }
        mistakes.extend(unsendable(&table, &key.token));
        if name == "default" && access_token.get().is_some() {
            mistakes.push(format!("{table}: ACCESS_TOKEN has that name"));
        }
    }
}

fn check_files_grants(settings: &Settings, mistakes: &mut Vec<String>) {
    if !settings.upstreams.contains_key("files") {
        return;
    }
    for grant in settings.grants() {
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
fn check_disabled_upstreams(settings: &Settings, mistakes: &mut Vec<String>) {
    let as_variable = |name: &str| name.to_lowercase().replace(['-', ' ', '.'], "_");
    for (name, upstream) in &settings.upstreams {
        if !upstream.disabled || !upstream.names_nothing() {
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
    let is_safe = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
    let is_quotable = |text: &str| !text.is_empty() && text.bytes().all(is_safe);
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
    if !oauth.scope_prefix.bytes().all(is_safe) {
        mistakes.push("oauth.scope_prefix: a scope has no spaces or quotes".into());
    }
    if oauth.audience_claim.trim().is_empty() {
        mistakes.push("oauth.audience_claim: expected the name of a claim, such as aud".into());
    }
    if oauth.groups_claims.is_empty() && !oauth.groups.is_empty() {
        mistakes.push("oauth.groups_claims: it is empty, so no token is in oauth.groups".into());
    }
    for name in oauth.scopes.keys().filter(|name| !is_quotable(name)) {
        mistakes.push(format!(
            "oauth.scopes: {name:?} is not a scope, which has no spaces or quotes"
        ));
    }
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
