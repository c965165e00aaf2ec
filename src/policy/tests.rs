use proptest::prelude::*;
use proptest::sample::subsequence;
use serde_json::{Value, json};

use crate::settings::Spec;

/// Any of these members, with every `TEXT` in them replaced by one random text.
fn some_of(members: Value) -> impl Strategy<Value = Value> {
    let members = Vec::from_iter(members.as_object().unwrap().clone());
    let chosen = subsequence(members.clone(), 0..=members.len());
    (chosen, "[a-zA-Z0-9${}.'\"\\\\é]{1,12}").prop_map(|(chosen, text)| {
        let table = Value::from_iter(chosen).to_string();
        let filled = table.replace("\"TEXT\"", &json!(text).to_string());
        filled.parse().unwrap()
    })
}

fn with_tools(mut table: Value) -> Value {
    table["tools"] = json!(["a*", "!ab"]);
    table
}

#[test]
fn a_spec_survives_a_round_trip_through_toml_and_through_json() {
    let key = some_of(json!({
        "token": "TEXT", "token_sha256": "TEXT", "resources": ["*"], "admin": true,
        "vars": { "TEXT": "TEXT" }, "per_minute": 0, "expires": "2027-06-30",
    }));
    let scope = some_of(json!({ "tools": ["*"], "read_only": true, "vars": { "a": "TEXT" } }));
    let upstream = some_of(json!({
        "command": "TEXT", "args": ["TEXT", ""], "env": { "TEXT": "TEXT" }, "url": "TEXT",
        "openapi": "TEXT", "prefix": "", "tools": [], "max_timeout_secs": 5, "sessions": "caller",
        "overrides": { "TEXT": { "read_only": false } },
        "oauth": { "client_secret": "TEXT", "grant": "client_credentials" },
    }));
    let view = some_of(json!({ "tools": ["!a"], "discovery": "search", "max_result_chars": 9 }));
    let rule = some_of(json!({
        "callers": ["key:a"], "confirm": true, "pin": { "TEXT": [1, "TEXT", { "B": 1.5 }] },
        "require": { "n": { "enum": ["TEXT", true] } }, "under": { "path": "TEXT" },
    }));
    proptest!(crate::seeded(), |(key in key, scope in scope, upstream in upstream, view in view, rule in rule)| {
        let written = json!({
            "keys": { "k": with_tools(key) }, "scopes": { "a:b": scope }, "groups": { "G h": scope },
            "upstreams": { "u": upstream }, "views": { "v": view }, "rules": [with_tools(rule)],
        });
        let spec: Spec = serde_json::from_value(written).unwrap();
        let as_json = serde_json::to_string(&spec).unwrap();
        let as_toml = toml::to_string(&spec).unwrap();
        prop_assert!(spec == serde_json::from_str(&as_json).unwrap(), "{as_json}");
        prop_assert!(spec == toml::from_str(&as_toml).unwrap(), "{as_toml}");
    });
}
