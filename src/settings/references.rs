//! Refuses a restriction that names a caller or an upstream which the settings cannot have. It
//! would restrict nobody. The gateway does the same for tools, since it alone knows them.

use super::{Patterns, Rule, Settings, matches};
use crate::text::nearest;

/// Adds a sentence for each such name.
pub fn check(settings: &Settings, mistakes: &mut Vec<String>) {
    for rule in &settings.rules {
        check_callers(rule, settings, mistakes);
    }
    for grant in settings.grants() {
        check_excluded_sources(&grant.key, grant.resources, settings, mistakes);
    }
    for (key, view) in settings.all_views() {
        check_excluded_sources(&key, &view.resources, settings, mistakes);
    }
}

fn check_callers(rule: &Rule, settings: &Settings, mistakes: &mut Vec<String>) {
    for pattern in rule.callers.included().chain(rule.callers.excluded()) {
        let why = match pattern.split_once(':') {
            Some(("key", name)) => missing_key(name, settings),
            Some(("group" | "oauth", _)) if settings.oauth.is_none() => {
                Some("there is no [oauth]".into())
            }
            Some(("ip", _)) if settings.needs_token() => {
                Some("a caller with a token is known by that, and not by an address".into())
            }
            _ => None,
        };
        let key = &rule.key;
        mistakes
            .extend(why.map(|why| format!("{key}.callers: {pattern:?} matches no caller: {why}")));
    }
}

/// The key `default` is `ACCESS_TOKEN`, which any start may bring.
fn missing_key(pattern: &str, settings: &Settings) -> Option<String> {
    let names = || settings.keys.keys().map(String::as_str).chain(["default"]);
    if pattern.starts_with('*') || names().any(|name| matches(pattern, name)) {
        return None;
    }
    let nearest = nearest(pattern, names())?;
    Some(format!(
        "there is no such key. The nearest is key:{nearest}"
    ))
}

fn check_excluded_sources(
    key: &str,
    list: &Patterns,
    settings: &Settings,
    mistakes: &mut Vec<String>,
) {
    let upstreams = settings.upstreams.keys().chain(settings.left_out.keys());
    let names = upstreams.map(String::as_str).chain(["files"]);
    for pattern in list.excluded().filter(|pattern| !pattern.starts_with('*')) {
        if !names.clone().any(|name| matches(pattern, name)) {
            let nearest = nearest(pattern, names.clone()).unwrap_or_default();
            mistakes.push(format!(
                "{key}.resources: there is no upstream named {pattern:?} to leave out. The \
                 nearest is {nearest}"
            ));
        }
    }
}
