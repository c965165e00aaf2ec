//! Defines `Spec`: the entries that say who may use what, as they are written.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Key, Patterns, RuleSpec, Scope, UpstreamSpec, Vars, View};

/// Plain data, which `policy::compile` checks and puts in force. Reading it has no side effect, and
/// writing it keeps its secrets, so print it only through `without_secrets`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    pub keys: BTreeMap<String, Key>,
    pub scopes: BTreeMap<String, Scope>,
    pub groups: BTreeMap<String, Scope>,
    pub upstreams: BTreeMap<String, UpstreamSpec>,
    pub views: BTreeMap<String, View>,
    pub rules: Vec<RuleSpec>,
}

/// What a key, an OAuth scope or a group may use.
pub struct GrantLists<'a> {
    /// Where it is set, such as `keys.reports`.
    pub key: String,
    pub tools: &'a Patterns,
    pub resources: &'a Patterns,
    pub vars: &'a Vars,
}

impl Spec {
    /// Yields the lists of every key, scope and group.
    pub fn grants(&self) -> impl Iterator<Item = GrantLists<'_>> {
        let keys = self.keys.iter().map(|(name, key)| GrantLists {
            key: format!("keys.{name}"),
            tools: &key.tools,
            resources: &key.resources,
            vars: &key.vars,
        });
        let tables = [("scopes", &self.scopes), ("groups", &self.groups)];
        let of_tokens = tables.into_iter().flat_map(|(table, scopes)| {
            scopes.iter().map(move |(name, scope)| GrantLists {
                key: format!("oauth.{table}.{name}"),
                tools: &scope.tools,
                resources: &scope.resources,
                vars: &scope.vars,
            })
        });
        keys.chain(of_tokens)
    }
}
