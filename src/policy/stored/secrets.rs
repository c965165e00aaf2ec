//! Hides the secrets in an entry's table, and puts them back when that table is stored again.

use serde_json::{Map, Value, json};

use crate::secrets::{credentials_in, names_a_secret};
use crate::settings::HIDDEN;
use crate::settings::without_secrets::{
    without_credentials, without_secret_arguments, without_secret_words,
};

/// Every value in these tables counts as a secret.
const SECRET_TABLES: [&str; 6] = [
    "/env",
    "/headers",
    "/query",
    "/vars",
    "/oauth/params",
    "/hook/headers",
];
/// The keys of `oauth` with which a client proves itself.
const PROOFS: [&str; 2] = ["client_secret", "private_key"];
const URLS: [&str; 9] = [
    "/hook/url",
    "/url",
    "/openapi",
    "/base_url",
    "/oauth/issuer",
    "/oauth/token_url",
    "/oauth/authorize_url",
    "/oauth/redirect_url",
    "/oauth/client_metadata_url",
];
/// With `URLS`, these decide who gets an upstream's secrets.
const PROGRAM: [&str; 5] = ["/command", "/args", "/env", "/cwd", "/sandbox"];

/// Returns a table as managers may read it.
pub fn hidden(table: &Value) -> Value {
    let mut shown = table.clone();
    if let Some(fields) = shown.as_object_mut() {
        fields.retain(|key, _| key != "token" && key != "token_sha256");
    }
    for place in SECRET_TABLES {
        let values = shown.pointer_mut(place).and_then(Value::as_object_mut);
        for value in values.into_iter().flat_map(Map::values_mut) {
            *value = HIDDEN.into();
        }
    }
    for key in PROOFS {
        if let Some(secret) = shown.pointer_mut(&format!("/oauth/{key}")) {
            *secret = HIDDEN.into();
        }
    }
    for place in URLS {
        if let Some(Value::String(url)) = shown.pointer_mut(place) {
            *url = without_credentials(&without_tokens(url));
        }
    }
    if let Some(Value::String(line)) = shown.get_mut("command") {
        let words = without_secret_words(line.clone());
        *line = Vec::from_iter(words.split(' ').map(without_tokens)).join(" ");
    }
    if let Some(args) = shown.get_mut("args") {
        let written: Vec<String> = serde_json::from_value(args.take()).unwrap_or_default();
        let known = without_secret_arguments(&written);
        *args = known.iter().map(|arg| without_tokens(arg)).collect();
    }
    let pins = shown.get_mut("pin").and_then(Value::as_object_mut);
    for (name, value) in pins.into_iter().flatten() {
        if holds_a_secret(name, value) {
            *value = HIDDEN.into();
        }
    }
    shown
}

/// Hides whatever has the form of a generated token, such as a part of a webhook's path.
fn without_tokens(text: &str) -> String {
    let tokens = credentials_in("", text).into_iter();
    let tokens = tokens.filter(|token| token.len() >= HIDDEN.len());
    tokens.fold(text.into(), |text, token| text.replace(&token, HIDDEN))
}

pub(super) fn holds_a_secret(name: &str, value: &Value) -> bool {
    match value {
        _ if names_a_secret(name) => true,
        Value::String(text) => !credentials_in(name, text).is_empty(),
        Value::Array(items) => items.iter().any(|item| holds_a_secret(name, item)),
        Value::Object(members) => members.iter().any(|(name, it)| holds_a_secret(name, it)),
        _ => false,
    }
}

/// Gives a new table the secrets of the old one which it shows as hidden, or leaves out. Returns
/// the keys that were left out. A secret that is set to null is not given.
pub fn restore(new: &mut Value, old: &Value) -> Vec<String> {
    unhide(new, &hidden(old), old);
    let mut left_out = Vec::new();
    for table in SECRET_TABLES {
        let secrets = old.pointer(table).and_then(Value::as_object);
        for (name, secret) in secrets.into_iter().flatten() {
            if add_if_missing(new, table, name, secret) {
                left_out.push(format!("{}.{name}", table[1..].replace('/', ".")));
            }
        }
    }
    let has_a_new_proof = PROOFS.iter().any(|key| new["oauth"].get(key).is_some());
    for key in PROOFS.into_iter().filter(|_| !has_a_new_proof) {
        if let Some(secret) = old["oauth"].get(key)
            && new["oauth"].get("client_id") == old["oauth"].get("client_id")
            && add_if_missing(new, "/oauth", key, secret)
        {
            left_out.push(format!("oauth.{key}"));
        }
    }
    left_out
}

fn unhide(new: &mut Value, shown: &Value, old: &Value) {
    if new == shown {
        new.clone_from(old);
    } else if let Some(fields) = new.as_object_mut() {
        for (key, value) in fields {
            if let Some((shown, old)) = shown.get(key).zip(old.get(key)) {
                unhide(value, shown, old);
            }
        }
    }
}

/// Adds a member to the table at this place, unless the table that holds that one is gone.
fn add_if_missing(new: &mut Value, place: &str, name: &str, value: &Value) -> bool {
    let (outer, key) = place.rsplit_once('/').unwrap_or_default();
    let Some(Value::Object(outer)) = new.pointer_mut(outer) else {
        return false;
    };
    let Value::Object(table) = outer.entry(key).or_insert(json!({})) else {
        return false;
    };
    let is_missing = table.keys().all(|other| !other.eq_ignore_ascii_case(name));
    if is_missing {
        table.insert(name.into(), value.clone());
    }
    is_missing
}

/// Takes out the keys that are null, which JSON has and the settings do not.
pub fn drop_nulls(table: &mut Value) {
    for place in ["", "/oauth", "/sandbox"].into_iter().chain(SECRET_TABLES) {
        if let Some(Value::Object(fields)) = table.pointer_mut(place) {
            fields.retain(|_, value| !value.is_null());
        }
    }
}

/// Whether the secrets of one table would go to the same place under the other.
pub fn has_same_destination(one: &Value, other: &Value) -> bool {
    // A shared server tells its sites apart by these.
    let host_headers = |table: &Value| {
        let headers = table["headers"].as_object().into_iter().flatten();
        let of_hosts = headers.filter(|(name, _)| {
            let name = name.to_ascii_lowercase();
            name.ends_with("host") || name == "forwarded"
        });
        Map::from_iter(of_hosts.map(|(name, value)| (name.clone(), value.clone())))
    };
    let is_same = |place: &str| one.pointer(place) == other.pointer(place);
    // A rule's pins go to its tools.
    let has_same_tools = one.get("pin").is_none() || is_same("/tools");
    URLS.into_iter().chain(PROGRAM).all(is_same)
        && has_same_tools
        && host_headers(one) == host_headers(other)
}

/// Returns the key of each text that still holds the word for a hidden secret.
pub fn keys_still_hidden(table: &Value) -> Vec<String> {
    let mut keys = Vec::new();
    for (key, value) in table.as_object().into_iter().flatten() {
        if value.is_object() {
            let inner = keys_still_hidden(value).into_iter();
            keys.extend(inner.map(|inner| format!("{key}.{inner}")));
        } else if value.to_string().contains(HIDDEN) {
            keys.push(key.clone());
        }
    }
    keys
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_secret_is_never_shown_and_comes_back_whole() {
        proptest!(crate::seeded(), |(secret in "([a-z][0-9]){10}")| {
            let table = json!({
                "url": format!("https://a.test/{secret}/mcp?key={secret}"),
                "base_url": format!("https://me:{secret}@a.test/"),
                "command": format!("server --token {secret} {secret}"),
                "args": ["--api-key", secret, secret, format!("postgres://me:{secret}@db/x")],
                "env": { "A": secret }, "headers": { "B": secret }, "vars": { "c": secret },
                "oauth": { "client_id": "me", "client_secret": secret, "private_key": secret, "params": { "d": secret } },
                "pin": { "api_key": secret, "options": { "list": [secret] }, "team": "plain" },
            });
            let mut shown = hidden(&table);
            prop_assert!(!shown.to_string().contains(&secret), "{shown}");
            prop_assert_eq!(&shown["pin"]["team"], "plain");
            shown["timeout_secs"] = 5.into();
            prop_assert_eq!(restore(&mut shown, &table), Vec::<String>::new());
            shown.as_object_mut().unwrap().remove("timeout_secs");
            prop_assert_eq!(shown, table);
        });
    }
}
