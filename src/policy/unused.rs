//! Warns of settings that are valid, but cannot do what they seem to say.

use super::Policy;
use super::credentials::FieldUse;
use crate::settings::{
    CallerField, Discovery, Files, Launch, Patterns, Settings, Transport, matches,
};

const GUESSABLE_LENGTH: usize = 16;

/// Returns a sentence for each such setting. Patterns of tools are checked in `unmatched`.
pub fn warnings(policy: &Policy) -> Vec<String> {
    let settings = &policy.settings;
    let mut warnings = Vec::new();
    check_access(policy, &mut warnings);
    check_tokens(policy, &mut warnings);
    check_resource_grants(policy, &mut warnings);
    check_upstreams(policy, &mut warnings);
    warnings.extend(settings.declarations().flat_map(|tool| tool.warnings()));
    for (name, script) in &policy.spec.scripts {
        if script.description.trim().is_empty() {
            warnings.push(format!(
                "scripts.{name} has no description, so a model cannot tell when to use it"
            ));
        }
    }
    check_caller_fields(policy, &mut warnings);
    check_default_key(policy, &mut warnings);
    check_views(policy, &mut warnings);
    check_sections(settings, &mut warnings);
    warnings
}

fn check_access(policy: &Policy, warnings: &mut Vec<String>) {
    let server = &policy.settings.server;
    if server.transport == Transport::Stdio {
        if !policy.spec.keys.is_empty() || policy.settings.oauth.is_some() {
            warnings.push(
                "keys and oauth do not apply on stdio, whose one client may use everything".into(),
            );
        }
        return;
    }
    if !policy.needs_token && !server.is_loopback() {
        warnings.push(format!(
            "anyone who can reach {} may use every tool; set ACCESS_TOKEN",
            server.host
        ));
    }
    if policy.needs_token && policy.settings.auth.allow_anonymous {
        warnings.push(
            "auth.allow_anonymous has no effect while there is a token, a key or oauth".into(),
        );
    }
    if policy.settings.oauth.is_some()
        && policy.spec.scopes.is_empty()
        && policy.spec.groups.is_empty()
        && policy.spec.people.is_empty()
    {
        warnings.push("oauth.scopes and groups are empty, so every OAuth token gets 403".into());
    }
    let sign_in = &policy.settings.sign_in;
    let exchanges = policy
        .spec
        .upstreams
        .values()
        .any(|it| it.exchanges_logins());
    if !sign_in.enabled && *sign_in != Default::default() && !exchanges {
        warnings.push("[sign_in] has no effect until sign_in.enabled is true".into());
    }
    if sign_in.enabled
        && policy
            .settings
            .oauth
            .as_ref()
            .is_some_and(|it| !it.console_client_id.is_empty())
    {
        warnings
            .push("oauth.console_client_id has no effect, since the console uses [sign_in]".into());
    }
    let mut blocks = policy.files.spec.blocks.keys();
    let has_owners = policy.spec.keys.values().any(|key| key.owner.is_some());
    if has_owners && blocks.any(|id| id.contains('@')) {
        let why = "auth.blocked: an address may not end the keys whose owner is given by subject. \
                   Add the person's subject too";
        warnings.push(why.into());
    }
    if policy.is_managed && !policy.settings.has_management() {
        let why = "the store has entries, and the settings have no manager. Add a [manage] table, \
                   so that a new replica waits for the store before it serves";
        warnings.push(why.into());
    }
    if let Some(oauth) = &policy.settings.oauth
        && !oauth.console_client_id.is_empty()
        && !policy.settings.console.enabled
    {
        warnings.push("oauth.console_client_id has no effect while the console is off".into());
    }
    for origin in &server.allowed_origins {
        if origin != "*" && origin.contains('*') {
            warnings.push(format!(
                "server.allowed_origins: {origin:?} matches nothing, since * must stand alone"
            ));
        }
    }
}

fn check_tokens(policy: &Policy, warnings: &mut Vec<String>) {
    let settings = &policy.settings;
    check_token("ACCESS_TOKEN", settings.auth.access_token.get(), warnings);
    check_length("store.secret", settings.store.secret.get(), warnings);
    for (name, key) in &policy.files.spec.keys {
        check_token(&format!("keys.{name}.token"), key.token.get(), warnings);
    }
}

fn check_length(name: &str, secret: Option<&str>, warnings: &mut Vec<String>) {
    if secret.is_some_and(|secret| secret.len() < GUESSABLE_LENGTH) {
        warnings.push(format!(
            "{name} is under {GUESSABLE_LENGTH} characters, and could be guessed"
        ));
    }
}

fn check_token(name: &str, token: Option<&str>, warnings: &mut Vec<String>) {
    check_length(name, token, warnings);
    let Some(token) = token else { return };
    let is_wrapped_in = |quote: char| token.starts_with(quote) && token.ends_with(quote);
    if is_wrapped_in('"') || is_wrapped_in('\'') {
        warnings.push(format!(
            "{name} starts and ends with a quote, which clients must send as a part of it"
        ));
    }
    let is_variable_name = |text: &str| text.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    if token.strip_prefix('$').is_some_and(is_variable_name) {
        warnings.push(format!(
            "{name} is taken as it is written. A variable needs braces: ${{NAME}}"
        ));
    }
}

fn check_sources(key: &str, list: &Patterns, policy: &Policy, warnings: &mut Vec<String>) {
    let is_known = |source: &&str| {
        matches(source, "files") || policy.upstreams.keys().any(|name| matches(source, name))
    };
    for source in list.iter().filter(|source| !is_known(source)) {
        warnings.push(format!(
            "{key}.resources: there is no upstream named {source:?}"
        ));
    }
}

fn check_resource_grants(policy: &Policy, warnings: &mut Vec<String>) {
    for grant in &policy.grants {
        if grant.has_expired() {
            warnings.push(format!("{} has expired", grant.key));
        }
        let grants_nothing = grant
            .tools
            .iter()
            .chain(grant.resources.iter())
            .next()
            .is_none();
        if grant.expires.is_some() && grants_nothing && !grant.admin && !grant.manage.anything() {
            warnings.push(format!(
                "{}.expires ends only this grant, which has no tools. A block cuts a caller off",
                grant.key
            ));
        }
        check_sources(&grant.key, &grant.resources, policy, warnings);
        for (list, patterns) in [("tools", &grant.tools), ("resources", &grant.resources)] {
            if patterns.only_excludes() {
                warnings.push(format!(
                    "{}.{list} grants nothing, as it only leaves out. Add \"*\" for the rest",
                    grant.key
                ));
            }
        }
    }
}

fn check_upstreams(policy: &Policy, warnings: &mut Vec<String>) {
    for (name, upstream) in &policy.upstreams {
        let spec = &upstream.spec;
        let mut warn = |why: &str| warnings.push(format!("upstreams.{name}.{why}"));
        if spec.disabled {
            if spec.names_nothing() {
                warn("disabled turns nothing off: no upstream has that name");
            }
            continue;
        }
        let uses_tls = match &upstream.launch {
            Some(Launch::Url { url, .. }) => url.url().scheme() == "https",
            // An API's servers are known only once its document has been read.
            _ => upstream.api.is_some(),
        };
        if !uses_tls && spec.ca_file.as_ref().is_some_and(|path| !path.is_empty()) {
            warn("ca_file has no effect without an https url");
        }
        for key in spec.keys_for_a_server() {
            let circumstance = match (&upstream.launch, key) {
                (None, _) => "with openapi",
                (Some(Launch::Command { .. }), "transport") => "on a command",
                (Some(Launch::Url { .. }), "cwd" | "start") => "on a url",
                (Some(Launch::Url { .. }), "client_features" | "roots") => {
                    "on a url, which is told what each client can do"
                }
                _ => continue,
            };
            warn(&format!("{key} has no effect {circumstance}"));
        }
    }
}

fn check_caller_fields(policy: &Policy, warnings: &mut Vec<String>) {
    let is_set = |name| policy.grants.iter().any(|it| it.vars.0.contains_key(name));
    for FieldUse { field, .. } in &policy.field_uses {
        let why = match field {
            CallerField::Var(name) if !is_set(name) => {
                "no key, scope or group has it among its vars"
            }
            CallerField::Claim(_) if policy.settings.oauth.is_none() => "there is no [oauth]",
            _ => continue,
        };
        warnings.push(format!("{field} has no value for anyone: {why}"));
    }
}

/// Warns of `key:default` while no token is set. That is no mistake, since the shell that checks
/// the settings may lack the server's token.
fn check_default_key(policy: &Policy, warnings: &mut Vec<String>) {
    if policy.settings.auth.access_token.get().is_some() || policy.spec.keys.contains_key("default")
    {
        return;
    }
    for rule in &policy.rules {
        if rule.callers.iter().any(|pattern| pattern == "key:default") {
            let key = &rule.key;
            warnings.push(format!(
                "{key}.callers: \"key:default\" matches no caller while ACCESS_TOKEN is not set"
            ));
        }
    }
}

fn check_views(policy: &Policy, warnings: &mut Vec<String>) {
    for (key, view) in policy.all_views() {
        if view.discovery == Discovery::List && view.always != Patterns::default() {
            warnings.push(format!(
                "{key}.always has no effect unless discovery is \"search\" or \"code\""
            ));
        }
        check_sources(&key, &view.resources, policy, warnings);
    }
}

/// Checks the sections that do not depend on the `Spec`.
fn check_sections(settings: &Settings, warnings: &mut Vec<String>) {
    let embeddings = &settings.embeddings;
    if embeddings.base_url.is_none()
        && (!embeddings.model.is_empty() || embeddings.api_key.get().is_some())
    {
        warnings.push("embeddings has no effect without its base_url".into());
    }
    let state_secret = settings.server.state_secret.get();
    check_length("server.state_secret", state_secret, warnings);
    if state_secret.is_none() && settings.server.replica_url.is_some() {
        let why = "server.replica_url has no effect until the replicas share a server.state_secret";
        warnings.push(why.into());
    }
    if settings.audit.results && !settings.audit.enabled {
        warnings.push("audit.results has no effect while audit.enabled is false".into());
    }
    if settings.console.chat && !settings.console.enabled {
        warnings.push("console.chat has no effect while console.enabled is false".into());
    }
    if settings.files != Files::default() {
        for root in settings.files.roots.iter().filter(|root| !root.is_dir()) {
            warnings.push(format!("files.roots: {} is not a folder", root.display()));
        }
    }
}
