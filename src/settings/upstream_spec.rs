//! Defines `[upstreams]`, which names other MCP servers and APIs.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::view::is_tool_name;
use super::{
    Bounds, LoginSpec, Mistake, Patterns, SandboxSpec, USUAL_NAME_LENGTH, UrlTransport,
    is_plain_name, mistake,
};

const DEFAULT_MAX_TIMEOUT_SECS: u32 = 3600;
const DEFAULT_MAX_TOOL_BYTES: usize = 16_384;
/// The lowest `max_tool_bytes`. Hardly any tool would fit in less.
const MIN_TOOL_BYTES: usize = 256;

/// One upstream as it is written, with its `${VARIABLES}` unexpanded, so that printing it shows
/// none of their values.
#[derive(Clone, PartialEq, SmartDefault, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(description = "Another MCP server, or an API.")]
pub struct UpstreamSpec {
    /// A program that speaks MCP on stdio. Give one of `command`, `url` and `openapi`.
    pub command: Option<String>,
    /// The program's arguments.
    pub args: Vec<String>,
    /// The program's variables.
    pub env: BTreeMap<String, String>,
    /// The folder in which the program runs.
    pub cwd: Option<String>,
    /// `true` or a table gives the program only what is listed. `false` leaves it unconfined.
    pub sandbox: Option<SandboxSpec>,
    /// The URL of an MCP server.
    pub url: Option<String>,
    /// They are added to every request.
    pub headers: BTreeMap<String, String>,
    /// The URL or the file of an API's OpenAPI document.
    pub openapi: Option<String>,
    /// Replaces the server that the document names, path and all.
    pub base_url: Option<String>,
    /// It is added to every request to the API.
    pub query: BTreeMap<String, String>,
    /// Keeps only the operations that have one of these tags.
    pub tags: Vec<String>,
    /// The size of one operation's definition.
    #[default(DEFAULT_MAX_TOOL_BYTES)]
    pub max_tool_bytes: usize,
    /// Certificates in PEM form, which are trusted beside the system's.
    pub ca_file: Option<String>,
    pub transport: UrlTransport,
    /// What its tools' names start with. The default is its name and `__`.
    pub prefix: Option<String>,
    /// The tools to keep, by the upstream's own names.
    #[default(Patterns::all())]
    pub tools: Patterns,
    /// How long a call may go without progress.
    #[default = 60]
    pub timeout_secs: u32,
    /// How long a call may take in all. The default is 3,600, or `timeout_secs` if that is more.
    pub max_timeout_secs: Option<u32>,
    /// The calls that may run at once. 0 leaves only the limit of the whole server.
    pub max_in_flight: usize,
    pub sessions: Sharing,
    pub start: Option<Start>,
    /// The sessions that it may have at once. The default is 32 children, or 1,000 with a URL.
    pub max_sessions: Option<usize>,
    /// How long an idle session is kept. The default is 600 where there can be several callers,
    /// and no limit for one caller or a shared child.
    pub idle_secs: Option<u32>,
    /// What a child is told that clients can do, beside what its own caller declares.
    pub client_features: Vec<ClientFeature>,
    /// Whether a client's roots are passed to a child.
    pub roots: bool,
    /// Whether a manager must accept each change to its tools' definitions and its instructions.
    pub review: bool,
    /// Whether it is turned off.
    pub disabled: bool,
    /// Changes to its tools, by the upstream's own names for them.
    pub overrides: BTreeMap<String, Override>,
    pub oauth: Option<LoginSpec>,
    #[serde(skip)]
    pub origin: Origin,
}

/// Who has supplied an entry.
#[derive(Clone, Default, PartialEq)]
pub enum Origin {
    #[default]
    SettingsFile,
    /// The file of `server.mcp_config`.
    Editor,
    /// A manager, through the store.
    Store(Bounds),
}

impl Origin {
    /// What the entry is held to while it runs. The operator's own entries are held to nothing.
    pub fn bounds(&self) -> Option<&Bounds> {
        match self {
            Self::Store(bounds) => Some(bounds),
            Self::SettingsFile | Self::Editor => None,
        }
    }
}

/// What is changed of one tool's definition.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Override {
    /// The whole public name.
    pub name: Option<String>,
    /// What a model is told of the tool.
    pub description: Option<String>,
    /// Whether the tool changes nothing.
    pub read_only: Option<bool>,
}

/// Who shares a connection to an upstream, or a child.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Sharing {
    Shared,
    #[default]
    Caller,
    Client,
}

/// When a child is started.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    OnDemand,
    Always,
}

/// What a child can be told that clients can do.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ClientFeature {
    Sampling,
    Elicitation,
}

impl UpstreamSpec {
    /// Returns how long a call may last in all. The default never cuts a longer `timeout_secs`
    /// short.
    pub fn longest_call_secs(&self) -> u32 {
        let usual = self.timeout_secs.max(DEFAULT_MAX_TIMEOUT_SECS);
        self.max_timeout_secs.unwrap_or(usual)
    }

    /// Whether each caller connects an account of their own.
    pub fn is_per_caller(&self) -> bool {
        self.oauth.as_ref().is_some_and(|oauth| oauth.per_caller) && !self.exchanges_logins()
    }

    /// Whether each caller's company login is traded for their token.
    pub fn exchanges_logins(&self) -> bool {
        self.oauth
            .as_ref()
            .is_some_and(|oauth| oauth.grant.is_an_exchange())
    }

    /// Whether it has none of `command`, `url` and `openapi`.
    pub fn names_nothing(&self) -> bool {
        self.command.is_none() && self.url.is_none() && self.openapi.is_none()
    }

    /// Returns a key that is set, and that goes only with `openapi`.
    pub(super) fn key_for_an_api(&self) -> Option<&'static str> {
        let has_own_size = self.max_tool_bytes != DEFAULT_MAX_TOOL_BYTES;
        let keys = [
            ("base_url", self.base_url.is_some()),
            ("query", !self.query.is_empty()),
            ("tags", !self.tags.is_empty()),
            ("max_tool_bytes", has_own_size),
        ];
        keys_where_true(keys).next()
    }

    /// Yields the keys that are set, and that only an MCP server can use.
    pub fn keys_for_a_server(&self) -> impl Iterator<Item = &'static str> {
        let usual = Self::default();
        let keys = [
            ("cwd", self.cwd.is_some()),
            ("transport", self.transport != usual.transport),
            ("sessions", self.sessions != usual.sessions),
            ("start", self.start.is_some()),
            ("max_sessions", self.max_sessions.is_some()),
            ("idle_secs", self.idle_secs.is_some()),
            ("client_features", !self.client_features.is_empty()),
            ("roots", self.roots),
        ];
        keys_where_true(keys)
    }

    /// Refuses a number or a name that is out of range.
    pub(super) fn check_values(&self) -> Result<(), Mistake> {
        let zeros = [
            ("timeout_secs", self.timeout_secs == 0),
            ("max_timeout_secs", self.max_timeout_secs == Some(0)),
            ("max_sessions", self.max_sessions == Some(0)),
            ("idle_secs", self.idle_secs == Some(0)),
        ];
        if let Some(key) = keys_where_true(zeros).next() {
            return Err(mistake!("{key} must be at least 1"));
        }
        if self.max_tool_bytes < MIN_TOOL_BYTES {
            return Err(mistake!("max_tool_bytes must be at least {MIN_TOOL_BYTES}"));
        }
        for (tool, Override { name, .. }) in &self.overrides {
            if name.as_ref().is_some_and(|name| !is_tool_name(name)) {
                return Err(mistake!(
                    "overrides.{tool}.name: expected up to {USUAL_NAME_LENGTH} letters, digits, _ \
                     and -"
                ));
            }
        }
        let prefix = self.prefix.as_deref().unwrap_or_default();
        if !prefix.is_empty() && !is_plain_name(prefix) {
            return Err(mistake!(
                "a prefix may hold only letters, digits, _ and -, since clients refuse other names"
            ));
        }
        Ok(())
    }
}

fn keys_where_true<const N: usize>(keys: [(&str, bool); N]) -> impl Iterator<Item = &str> {
    keys.into_iter().filter_map(|(key, is)| is.then_some(key))
}
