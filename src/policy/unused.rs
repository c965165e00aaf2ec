//! Warns of settings that are valid, but cannot do what they seem to say.

use super::Policy;
use super::credentials::FieldUse;
use crate::settings::{
    Audit, CallerField, Discovery, Files, Launch, Patterns, Server, Transport, UrlTransport,
    matches,
};

const GUESSABLE_LENGTH: usize = 16;

/// Returns a sentence for each such setting. Patterns of tools are checked in `unmatched`.
pub fn warnings(policy: &Policy) -> Vec<String> {
    let mut warnings = Vec::new();
    check_access(policy, &mut warnings);
    check_tokens(policy, &mut warnings);
    check_resource_grants(policy, &mut warnings);
    check_upstreams(policy, &mut warnings);
    warnings.extend(
        policy
            .settings
            .declarations()
            .flat_map(|tool| tool.warnings()),
    );
    check_caller_fields(policy, &mut warnings);
    check_default_key(policy, &mut warnings);
    check_views(policy, &mut warnings);
    check_replicas(&policy.settings.server, &mut warnings);
    check_audit(&policy.settings.audit, &mut warnings);
    if policy.settings.console.chat && !policy.settings.console.enabled {
        warnings.push("console.chat has no effect while console.enabled is false".into());
    }
    if policy.settings.files.roots != Files::default().roots {
        for root in policy
            .settings
            .files
            .roots
            .iter()
            .filter(|root| !root.is_dir())
        {
            warnings.push(format!("files.roots: {} is not a folder", root.display()));
        }
    }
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
    {
        warnings.push("oauth.scopes and groups are empty, so every OAuth token gets 403".into());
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
    check_token(
        "ACCESS_TOKEN",
        policy.settings.auth.access_token.get(),
        warnings,
    );
    let store_secret = policy.settings.store.secret.get();
    if store_secret.is_some_and(|secret| secret.len() < GUESSABLE_LENGTH) {
        warnings.push(format!(
            "store.secret is under {GUESSABLE_LENGTH} characters, and could be guessed"
        ));
    }
    for (name, key) in &policy.spec.keys {
        check_token(&format!("keys.{name}.token"), key.token.get(), warnings);
        if key
            .expires
            .as_ref()
            .is_some_and(|expiry| expiry.at.elapsed().is_ok())
        {
            warnings.push(format!("keys.{name} has expired"));
        }
    }
}

fn check_token(name: &str, token: Option<&str>, warnings: &mut Vec<String>) {
    let Some(token) = token else { return };
    if token.len() < GUESSABLE_LENGTH {
        warnings.push(format!(
            "{name} is under {GUESSABLE_LENGTH} characters, and could be guessed"
        ));
    }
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
    let sources = list.included().chain(list.excluded());
    for source in sources.filter(|source| !is_known(source)) {
        warnings.push(format!(
            "{key}.resources: there is no upstream named {source:?}"
        ));
    }
}

fn check_resource_grants(policy: &Policy, warnings: &mut Vec<String>) {
    for grant in policy.spec.grants() {
        check_sources(&grant.key, grant.resources, policy, warnings);
        for (list, patterns) in [("tools", grant.tools), ("resources", grant.resources)] {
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
        let mut warn_if = |is_set: bool, key: &str, why: &str| {
            warnings.extend(is_set.then(|| format!("upstreams.{name}.{key} {why}")));
        };
        let uses_tls = match &upstream.launch {
            Some(Launch::Url { url, .. }) => url.url().scheme() == "https",
            // An API's servers are known only once its document has been read.
            _ => upstream.api.is_some(),
        };
        let has_ca_file = upstream
            .spec
            .ca_file
            .as_ref()
            .is_some_and(|path| !path.is_empty());
        let is_needless = has_ca_file && !uses_tls && !upstream.spec.disabled;
        warn_if(is_needless, "ca_file", "has no effect without an https url");
        match upstream.launch {
            Some(Launch::Command { .. }) => {
                warn_if(
                    upstream.spec.transport != UrlTransport::Auto,
                    "transport",
                    "has no effect on a command",
                );
            }
            Some(Launch::Url { .. }) => {
                let follows_the_client =
                    "has no effect on a url, which is told what each client can do";
                warn_if(upstream.spec.cwd.is_some(), "cwd", "has no effect on a url");
                warn_if(
                    !upstream.spec.client_features.is_empty(),
                    "client_features",
                    follows_the_client,
                );
                warn_if(upstream.spec.roots, "roots", follows_the_client);
            }
            None if upstream.api.is_some() => {
                for key in upstream.spec.keys_for_a_server() {
                    warn_if(true, key, "has no effect with openapi");
                }
            }
            None => {
                warn_if(
                    upstream.spec.names_nothing(),
                    "disabled",
                    "turns nothing off: no upstream has that name",
                );
            }
        }
    }
}

fn check_caller_fields(policy: &Policy, warnings: &mut Vec<String>) {
    for FieldUse { field, .. } in &policy.field_uses {
        let lack = match field {
            CallerField::Var(name) => {
                let is_set = policy
                    .spec
                    .grants()
                    .any(|grant| grant.vars.0.contains_key(name));
                (!is_set).then_some("no key, scope or group has it among its vars")
            }
            CallerField::Claim(_) => policy
                .settings
                .oauth
                .is_none()
                .then_some("there is no [oauth]"),
            _ => None,
        };
        warnings.extend(lack.map(|why| format!("{field} has no value for anyone: {why}")));
    }
}

/// This is no mistake, since the shell that checks the settings may lack the server's token.
fn check_default_key(policy: &Policy, warnings: &mut Vec<String>) {
    if policy.settings.auth.access_token.get().is_some() || policy.spec.keys.contains_key("default")
    {
        return;
    }
    for rule in &policy.rules {
        let mut callers = rule.callers.included().chain(rule.callers.excluded());
        if callers.any(|pattern| pattern == "key:default") {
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
                "{key}.always has no effect unless discovery is \"search\""
            ));
        }
        check_sources(&key, &view.resources, policy, warnings);
    }
    let embeddings = &policy.settings.embeddings;
    if embeddings.base_url.is_none()
        && (!embeddings.model.is_empty() || embeddings.api_key.get().is_some())
    {
        warnings.push("embeddings has no effect without its base_url".into());
    }
}

fn check_audit(audit: &Audit, warnings: &mut Vec<String>) {
    if audit.results && !audit.enabled {
        warnings.push("audit.results has no effect while audit.enabled is false".into());
    }
}

fn check_replicas(server: &Server, warnings: &mut Vec<String>) {
    match server.state_secret.get() {
        None if server.replica_url.is_some() => {
            warnings.push(
                "server.replica_url has no effect until the replicas share a server.state_secret"
                    .into(),
            );
        }
        Some(secret) if secret.len() < GUESSABLE_LENGTH => {
            warnings.push(format!(
                "server.state_secret is under {GUESSABLE_LENGTH} characters, and could be guessed"
            ));
        }
        _ => {}
    }
}
