//! Defines `Spec`: the entries that say who may use what, as they are written.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Block, Key, RuleSpec, Scope, ScriptSpec, UpstreamSpec, View};

/// Plain data, which `policy::compile` checks and puts in force. Reading it has no side effect, and
/// writing it keeps its secrets, so print it only through `without_secrets`.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    pub keys: BTreeMap<String, Arc<Key>>,
    pub scopes: BTreeMap<String, Scope>,
    pub groups: BTreeMap<String, Scope>,
    pub people: BTreeMap<String, Scope>,
    pub blocks: BTreeMap<String, Block>,
    pub upstreams: BTreeMap<String, UpstreamSpec>,
    pub views: BTreeMap<String, View>,
    pub rules: Vec<RuleSpec>,
    pub scripts: BTreeMap<String, ScriptSpec>,
}

impl Spec {
    /// Yields what each key, OAuth scope, group and person may use, with its `key` filled in.
    pub fn grants(&self) -> impl Iterator<Item = Scope> {
        let of_keys = self.keys.iter().map(|(name, key)| key.scope(name));
        let of_tokens = self.oauth_tables().into_iter().flat_map(|(table, scopes)| {
            scopes.iter().map(move |(name, scope)| Scope {
                key: format!("{table}.{name}"),
                ..scope.clone()
            })
        });
        of_keys.chain(of_tokens)
    }

    /// Returns the grants for an issuer's tokens, each kind with its table in the settings.
    pub fn oauth_tables(&self) -> [(&'static str, &BTreeMap<String, Scope>); 3] {
        [
            ("oauth.scopes", &self.scopes),
            ("oauth.groups", &self.groups),
            ("oauth.people", &self.people),
        ]
    }
}
