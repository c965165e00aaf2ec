//! Defines `Settings`, the whole of the settings file.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use validator::Validate;

use super::declared::{Command, Declaration, Request};
use super::sections::*;
use super::{
    Approvals, Audit, Auth, Block, Code, Key, Manage, OAuth, RuleSpec, ScriptSpec, SignIn, Spec,
    Store, Traces, Upstream, UpstreamSpec, View, without_secrets,
};

/// All the settings, with a field for each section of the file. The sections that make up a `Spec`
/// are private, since the policy is what puts them in force.
#[derive(Clone, Default, Deserialize, Serialize, Validate, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "toolgate", description = "The settings file of toolgate.")]
pub struct Settings {
    #[validate(nested)]
    pub server: Server,
    pub log: Log,
    pub auth: Auth,
    /// Tokens by name. `toolgate key NAME` makes one.
    #[serde(serialize_with = "without_secrets::keys")]
    pub(super) keys: BTreeMap<String, Arc<Key>>,
    #[serde(serialize_with = "without_secrets::oauth")]
    pub oauth: Option<OAuth>,
    pub sign_in: SignIn,
    #[validate(nested)]
    pub rate_limit: RateLimit,
    #[validate(nested)]
    pub tools: Tools,
    #[validate(nested)]
    pub huggingface: HuggingFace,
    pub search: Search,
    #[validate(nested)]
    pub fetch: Fetch,
    pub docs: Docs,
    pub files: Files,
    #[validate(nested)]
    pub agent: Agent,
    pub console: Console,
    /// Other MCP servers and APIs, by name.
    #[serde(serialize_with = "without_secrets::upstreams")]
    pub(super) upstreams: BTreeMap<String, UpstreamSpec>,
    /// Programs that are offered as tools, by the tool's name.
    pub commands: BTreeMap<String, Command>,
    /// HTTP requests that are offered as tools, by the tool's name.
    pub requests: BTreeMap<String, Request>,
    /// JavaScript that is offered as tools, by the tool's name.
    scripts: BTreeMap<String, ScriptSpec>,
    #[validate(nested)]
    pub code: Code,
    /// What calls are held to. Every rule that matches a call applies.
    #[serde(serialize_with = "without_secrets::rules")]
    rules: Vec<RuleSpec>,
    #[validate(nested)]
    pub approvals: Approvals,
    /// Shorter lists of tools, each served at `/mcp/NAME`.
    views: BTreeMap<String, View>,
    pub embeddings: Embeddings,
    pub store: Store,
    pub audit: Audit,
    pub manage: Manage,
    /// Read from the `OTEL_` variables, not from the file.
    #[serde(skip)]
    pub traces: Option<Traces>,
    /// The warnings that came up while the settings were read.
    #[serde(skip)]
    pub notes: Vec<String>,
    /// The servers in an editor's file that cannot be used, each with the reason.
    #[serde(skip)]
    pub left_out: BTreeMap<String, String>,
}

impl Settings {
    /// Returns the entries that the file supplies.
    pub fn spec(&self) -> Spec {
        let oauth = self.oauth.as_ref();
        let blocked = self.auth.blocked.iter();
        let blocked = blocked.map(|id| (id.trim().to_owned(), Block::default()));
        Spec {
            keys: self.keys.clone(),
            scopes: oauth.map(|it| it.scopes.clone()).unwrap_or_default(),
            groups: oauth.map(|it| it.groups.clone()).unwrap_or_default(),
            people: oauth.map(|it| it.people.clone()).unwrap_or_default(),
            blocks: blocked.collect(),
            upstreams: self.upstreams.clone(),
            views: self.views.clone(),
            rules: self.rules.clone(),
            scripts: self.scripts.clone(),
        }
    }

    /// Whether a request over HTTP must carry a token, given the keys of this spec.
    pub fn needs_token(&self, spec: &Spec) -> bool {
        self.auth.access_token.get().is_some()
            || !spec.keys.is_empty()
            || self.oauth.is_some()
            || self.auth.stays_on
    }

    /// Whether they have a manager or `[manage]`, so that the store may have entries.
    pub fn has_management(&self) -> bool {
        let tables = self
            .oauth
            .iter()
            .flat_map(|it| [&it.scopes, &it.groups, &it.people]);
        let mut of_tokens = tables.flat_map(BTreeMap::values);
        self.manage.is_written
            || self.keys.values().any(|key| key.manage.anything())
            || of_tokens.any(|scope| scope.manage.anything())
    }

    /// Yields every command, and then every request.
    pub fn declarations(&self) -> impl Iterator<Item = Declaration<'_>> {
        let commands = self.commands.iter();
        let requests = self.requests.iter();
        commands
            .map(|(name, command)| command.declaration(name))
            .chain(requests.map(|(name, request)| request.declaration(name)))
    }

    /// Returns the settings as TOML without their secrets, with the values that these upstreams
    /// have in force.
    pub fn to_toml(
        &self,
        upstreams: &BTreeMap<String, Upstream>,
    ) -> Result<String, toml::ser::Error> {
        let mut shown = self.clone();
        for (name, written) in &mut shown.upstreams {
            if let Some(upstream) = upstreams.get(name) {
                written.clone_from(&upstream.spec);
            }
        }
        toml::to_string(&shown)
    }
}
