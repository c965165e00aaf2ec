//! Defines `Spec`: the entries that say who may use what, as they are written.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Key, RuleSpec, Scope, UpstreamSpec, View};

/// Plain data, which `policy::compile` checks and puts in force. Reading it has no side effect, and
/// writing it keeps its secrets, so print it only through `without_secrets`.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    pub keys: BTreeMap<String, Key>,
    pub scopes: BTreeMap<String, Scope>,
    pub groups: BTreeMap<String, Scope>,
    pub upstreams: BTreeMap<String, UpstreamSpec>,
    pub views: BTreeMap<String, View>,
    pub rules: Vec<RuleSpec>,
}

impl Spec {
    /// Yields what each key, OAuth scope and group may use, with its `key` filled in.
    pub fn grants(&self) -> impl Iterator<Item = Scope> {
        let of_keys = self.keys.iter().map(|(name, key)| key.scope(name));
        let tables = [("scopes", &self.scopes), ("groups", &self.groups)];
        let of_tokens = tables.into_iter().flat_map(|(table, scopes)| {
            scopes.iter().map(move |(name, scope)| Scope {
                key: format!("oauth.{table}.{name}"),
                ..scope.clone()
            })
        });
        of_keys.chain(of_tokens)
    }
}
