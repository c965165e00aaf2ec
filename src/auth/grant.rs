//! What a caller may use.

use crate::settings::{Patterns, Scope, ToolName, matches, may_match_under};

/// A grant allows whatever any of its scopes allows. A key has one scope. A token has one for each
/// of its OAuth scopes and groups.
#[derive(Default)]
pub struct Grant {
    scopes: Vec<Scope>,
    /// Replaces `rate_limit.per_minute`.
    pub per_minute: Option<u32>,
}

impl Grant {
    pub fn of(scopes: Vec<Scope>) -> Self {
        Self {
            scopes,
            per_minute: None,
        }
    }

    /// What `ACCESS_TOKEN` may use.
    pub fn everything() -> Self {
        Self::of(vec![Scope {
            tools: Patterns::all(),
            resources: Patterns::all(),
            admin: true,
            ..Scope::default()
        }])
    }

    pub fn is_empty(&self) -> bool {
        self.scopes.is_empty()
    }

    /// Whether it allows the metrics, the upstreams' state and reloading.
    pub fn is_admin(&self) -> bool {
        self.scopes.iter().any(|scope| scope.admin)
    }

    /// Whether it allows the resources and prompts of this source: `files` for our own, or an
    /// upstream's name.
    pub fn allows_source(&self, name: &str) -> bool {
        self.scopes
            .iter()
            .any(|scope| scope.resources.grants(name.into()))
    }

    pub fn allows_tool(&self, name: ToolName, is_read_only: bool) -> bool {
        self.scopes_allowing(name, is_read_only).next().is_some()
    }

    pub fn scopes_allowing(
        &self,
        name: ToolName,
        is_read_only: bool,
    ) -> impl Iterator<Item = &Scope> {
        let scopes = self.scopes.iter();
        scopes.filter(move |scope| (is_read_only || !scope.read_only) && scope.tools.grants(name))
    }

    /// Whether it could allow some tool whose name starts with `prefix`.
    pub fn allows_some_tool_under(&self, prefix: &str) -> bool {
        let covers_all = |pattern: &str| pattern.ends_with('*') && matches(pattern, prefix);
        self.scopes.iter().any(|Scope { tools, .. }| {
            tools
                .included()
                .any(|pattern| may_match_under(pattern, prefix))
                && !tools.excluded().any(covers_all)
        })
    }

    /// Each value that its scopes give for one of `vars`.
    pub fn values_of(&self, var: &str) -> impl Iterator<Item = &str> {
        let values = self
            .scopes
            .iter()
            .filter_map(move |scope| scope.vars.0.get(var));
        values.map(String::as_str)
    }
}
