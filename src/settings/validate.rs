//! Checks the process's own options, beyond what their types express.

use url::Url;
use validator::{Validate, ValidationErrors, ValidationErrorsKind};

use super::view::is_tool_name;
use super::{
    AtKey, Endpoint, Mistake, OAuth, RateLimit, Search, SearchProvider, Server, Settings,
    USUAL_NAME_LENGTH, is_plain_name, mistake,
};

/// Returns every mistake outside the `Spec`. No declared tool may take a built-in one's name.
pub fn check(settings: &Settings, built_in_names: &[&str]) -> Vec<Mistake> {
    let mut mistakes = Vec::new();
    if let Err(errors) = settings.validate() {
        out_of_range("", &errors, &mut mistakes);
    }
    check_server(&settings.server, &mut mistakes);
    check_rate_limit(&settings.rate_limit, &mut mistakes);
    mistakes.extend(settings.manage.mistakes());
    mistakes.extend(settings.approvals.webhook().err());
    mistakes.extend(settings.code.check().err());
    mistakes.extend(settings.sign_in.mistakes());
    if let Some(oauth) = &settings.oauth {
        check_oauth(oauth, &mut mistakes);
    }
    if let Some(name) = missing_search_variable(&settings.search) {
        mistakes.push(mistake!("search.provider: this provider needs {name}"));
    }
    for tool in settings.declarations() {
        let checked = check_name(tool.name, settings, built_in_names).and_then(|()| tool.check());
        mistakes.extend(checked.at(&tool.key).err());
    }
    mistakes
}

/// Refuses a name that a declared tool or a saved script cannot have.
pub fn check_name(name: &str, settings: &Settings, built_in_names: &[&str]) -> Result<(), Mistake> {
    if !is_tool_name(name) {
        return Err(mistake!(
            "a tool's name is up to {USUAL_NAME_LENGTH} letters, digits, _ and -"
        ));
    }
    let disabled = &settings.tools.disabled;
    let replaces_it =
        disabled.restricts(name.into()) && !disabled.without_star().restricts(name.into());
    if built_in_names.contains(&name) && !replaces_it {
        return Err(mistake!(
            "a built-in tool has that name, and a pattern for that one would disable this one \
             too. Choose another name, or write tools.disabled = [\"*\"], with \"!NAME\" for each \
             built-in tool that you keep"
        ));
    }
    if settings.commands.contains_key(name) && settings.requests.contains_key(name) {
        return Err("a command and a request have that name".into());
    }
    Ok(())
}

fn check_server(server: &Server, mistakes: &mut Vec<Mistake>) {
    if server.bind_host().is_empty() {
        mistakes.push("server.host: expected an address, such as 127.0.0.1".into());
    }
    for origin in &server.allowed_origins {
        let is_origin = Url::parse(origin).is_ok_and(|url| url.has_host() && url.path().len() <= 1);
        if origin != "*" && !is_origin {
            mistakes.push(mistake!(
                "server.allowed_origins: {origin:?} is not an origin, such as https://example.com"
            ));
        }
    }
    for host in &server.allowed_hosts {
        if host.contains(['/', '!']) {
            mistakes.push(mistake!(
                "server.allowed_hosts: {host:?} is not a host name, such as mcp.example.com"
            ));
        }
    }
    if !server.replica_name.is_empty() && !is_plain_name(&server.replica_name) {
        mistakes.push("server.replica_name: expected up to 64 letters, digits, _ and -".into());
    }
}

fn check_rate_limit(rate_limit: &RateLimit, mistakes: &mut Vec<Mistake>) {
    if let Some(url) = rate_limit.redis_url.get()
        && redis::Client::open(url).is_err()
    {
        let mistake = "rate_limit.redis_url: expected a URL such as redis://host:6379 or \
                       rediss://user:password@host";
        mistakes.push(mistake.into());
    }
    for pattern in rate_limit.tools.keys() {
        if pattern.starts_with('!') {
            mistakes.push(mistake!(
                "rate_limit.tools: {pattern:?} cannot leave a tool out. Give that tool the limit 0"
            ));
        }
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

fn check_oauth(oauth: &OAuth, mistakes: &mut Vec<Mistake>) {
    for (key, url) in [("issuer", &oauth.issuer), ("resource", &oauth.resource)] {
        if !is_quotable(url)
            || url.contains(['?', '#', '@'])
            || Endpoint::try_from(url.clone()).is_err()
        {
            mistakes.push(mistake!(
                "oauth.{key}: expected an http or https URL with no credentials, query or fragment"
            ));
        }
    }
    if !oauth.scope_prefix.is_empty() && !is_quotable(&oauth.scope_prefix) {
        mistakes.push("oauth.scope_prefix: a scope has no spaces or quotes".into());
    }
    if oauth.audience_claim.trim().is_empty() {
        mistakes.push("oauth.audience_claim: expected the name of a claim, such as aud".into());
    }
}

/// Whether a text can go between the quotes of a `WWW-Authenticate` challenge.
pub fn is_quotable(text: &str) -> bool {
    let is_safe = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
    !text.is_empty() && text.bytes().all(is_safe)
}

fn out_of_range(prefix: &str, errors: &ValidationErrors, mistakes: &mut Vec<Mistake>) {
    for (field, kind) in errors.errors() {
        match kind {
            ValidationErrorsKind::Struct(inner) => {
                out_of_range(&format!("{prefix}{field}."), inner, mistakes)
            }
            _ => mistakes.push(mistake!("{prefix}{field}: must be at least 1")),
        }
    }
}
