//! Defines the sections of the settings file. `config/toolgate.toml` explains each key.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use validator::Validate;

use super::lenient::Verbatim;
use super::{Discovery, Endpoint, Mistake, Patterns, Schemas, Secret, USUAL_NAME_LENGTH, View};

pub fn secs(seconds: u32) -> Duration {
    Duration::from_secs(seconds.into())
}

/// `[server]` says where to listen, and sets the limits on requests and connections.
#[derive(Clone, PartialEq, SmartDefault, Deserialize, Serialize, Validate, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// The address to listen on. 0.0.0.0 serves other machines.
    #[default = "127.0.0.1"]
    pub host: String,
    /// The port to listen on. `PORT` sets it too.
    #[default = 8000]
    pub port: u16,
    pub transport: Transport,
    /// Where browsers reach this server, for links.
    pub public_url: Option<Endpoint>,
    /// The names that the Host header may have. `*` is a wildcard.
    pub allowed_hosts: Vec<String>,
    /// The web pages that may call this server, such as `https://studio.example.com`.
    pub allowed_origins: Vec<String>,
    /// The proxies whose X-Forwarded-For counts.
    pub trusted_proxies: Vec<Network>,
    /// The size of one request's body.
    #[default = 1_048_576]
    #[validate(range(min = 1))]
    pub max_body_bytes: usize,
    /// The JSON values in one request's body.
    #[default = 50_000]
    #[validate(range(min = 1))]
    pub max_json_values: usize,
    /// The memory of all bodies in flight, as parsed.
    #[default = 67_108_864]
    #[validate(range(min = 1))]
    pub max_body_memory_bytes: usize,
    /// The messages in one batch.
    #[default = 100]
    #[validate(range(min = 1))]
    pub max_batch: usize,
    /// The size of one result.
    #[default = 16_777_216]
    #[validate(range(min = 1))]
    pub max_result_bytes: usize,
    /// The memory of all results that clients have not taken yet.
    #[default = 134_217_728]
    #[validate(range(min = 1))]
    pub max_result_memory_bytes: usize,
    /// The calls that may run at once.
    #[default = 1024]
    #[validate(range(min = 1))]
    pub max_in_flight: usize,
    /// The children of all upstreams together. The one that has been idle longest makes room.
    #[default = 64]
    #[validate(range(min = 1))]
    pub max_children: usize,
    /// The streams that may be open with no call running.
    #[default = 1024]
    pub max_streams: usize,
    /// The connections that may be open, if the descriptor limit allows as many.
    #[default = 10_000]
    #[validate(range(min = 1))]
    pub max_connections: usize,
    /// The wait for a request's headers, for its body, and for a client to read its reply.
    #[default = 15]
    #[validate(range(min = 1))]
    pub read_timeout_secs: u32,
    /// How long an idle connection is kept.
    #[default = 620]
    #[validate(range(min = 1))]
    pub idle_timeout_secs: u32,
    /// How long to keep serving after a stop signal, with `/ready` at 503.
    pub shutdown_delay_secs: u32,
    /// How long to wait for calls in flight once the listener has closed.
    #[default = 25]
    pub shutdown_grace_secs: u32,
    /// The name by which a proxy routes legacy SSE messages to this replica.
    pub replica_name: String,
    /// Where other replicas reach this one.
    pub replica_url: Option<Endpoint>,
    /// Signs the state that clients carry. Every replica needs the same one.
    pub state_secret: Secret,
    /// An editor's file, or a list of them, whose servers become upstreams.
    pub mcp_config: Paths,
}

/// One path, which may hold commas, or a list of them.
#[derive(Clone, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Paths {
    One(String),
    Many(Vec<String>),
}

impl Default for Paths {
    fn default() -> Self {
        Self::One(String::new())
    }
}

impl<'de> Deserialize<'de> for Paths {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Verbatim::deserialize(deserializer)?.0 {
            serde_json::Value::String(path) => Ok(Self::One(path)),
            list => serde_json::from_value(list)
                .map(Self::Many)
                .map_err(|_| serde::de::Error::custom("expected a path, or a list of them")),
        }
    }
}

impl Paths {
    /// Returns those that are not blank.
    pub fn paths(&self) -> Vec<PathBuf> {
        let all = match self {
            Self::One(path) => std::slice::from_ref(path),
            Self::Many(paths) => paths,
        };
        let trimmed = all.iter().map(|path| path.trim());
        trimmed
            .filter(|it| !it.is_empty())
            .map(PathBuf::from)
            .collect()
    }
}

impl Server {
    /// Returns `host` as a socket takes it: an IPv6 address may have been written in brackets.
    pub fn bind_host(&self) -> &str {
        self.host.trim().trim_matches(['[', ']'])
    }

    /// Whether only this machine can reach the server.
    pub fn is_loopback(&self) -> bool {
        is_loopback(self.bind_host())
    }
}

/// Whether a host is `localhost` or a loopback address. No name is looked up.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

/// How clients connect to this server.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    #[default]
    Http,
    Stdio,
}

/// A CIDR block, or a single address.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Network(IpNet);

impl Network {
    /// Whether the address lies in any of these networks.
    pub fn any_contains(networks: &[Self], address: IpAddr) -> bool {
        networks
            .iter()
            .any(|network| network.0.contains(&address.to_canonical()))
    }
}

impl TryFrom<String> for Network {
    type Error = Mistake;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let network = text
            .parse()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network
            .map(Self)
            .map_err(|_| "expected an address or a CIDR block, such as 10.0.0.0/8".into())
    }
}

/// `[log]` says how the log is written.
#[derive(Clone, PartialEq, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub format: LogFormat,
}

/// The form of a log line.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Auto,
    Text,
    Json,
}

/// `[rate_limit]` says how often a caller may send requests and call tools.
#[derive(Clone, PartialEq, SmartDefault, Deserialize, Serialize, Validate, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RateLimit {
    /// The requests that each caller may send in a minute. 0 turns the limit off.
    #[default = 1200]
    pub per_minute: u32,
    /// The requests that a caller may send at once.
    #[default = 200]
    #[validate(range(min = 1))]
    pub burst: u32,
    /// A Redis server through which replicas share the limits.
    pub redis_url: Secret,
    /// The calls that each caller may make in a minute, by tool.
    pub tools: BTreeMap<String, u32>,
}

/// `[tools]` turns tools off, limits the time of a call, and has a view's keys for `/mcp` itself.
#[derive(Clone, PartialEq, SmartDefault, Deserialize, Serialize, Validate, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tools {
    /// The tools that nobody is offered.
    pub disabled: Patterns,
    /// How long one call may take.
    #[default = 60]
    #[validate(range(min = 1))]
    pub timeout_secs: u32,
    /// How long a first list waits for an upstream that has never listed its tools.
    #[default = 30]
    pub wait_secs: u32,
    pub discovery: Discovery,
    /// The tools that are listed even when `discovery` is `search` or `code`.
    pub always: Patterns,
    pub schemas: Schemas,
    /// A longer name of a tool is shortened.
    #[default(USUAL_NAME_LENGTH)]
    pub max_name_length: usize,
    /// A longer text is cut, and `read_result` gives the rest. 0 is no limit.
    pub max_result_chars: usize,
}

impl Tools {
    /// Returns the view of `/mcp` itself, which leaves nothing out.
    pub fn view(&self) -> View {
        View {
            tools: Patterns::all(),
            resources: Patterns::all(),
            discovery: self.discovery,
            always: self.always.clone(),
            schemas: self.schemas,
            max_name_length: self.max_name_length,
            max_result_chars: self.max_result_chars,
        }
    }
}

/// `[embeddings]` names an OpenAI-compatible server, with which searches rank by meaning too.
#[derive(Clone, PartialEq, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Embeddings {
    /// The server's URL, up to and including `/v1`.
    pub base_url: Option<Endpoint>,
    /// The server's key, if it needs one.
    pub api_key: Secret,
    /// The model to ask for.
    pub model: String,
}

/// The base URL of Hugging Face's own service.
pub const HUGGING_FACE_ROUTER: &str = "https://router.huggingface.co/v1";

/// `[huggingface]` sets up the `huggingface` tool.
#[derive(Clone, PartialEq, SmartDefault, Deserialize, Serialize, Validate, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HuggingFace {
    /// The access token. `HF_TOKEN` sets it too.
    pub token: Secret,
    /// The router, or another OpenAI-compatible server.
    #[default(Endpoint::built_in(HUGGING_FACE_ROUTER))]
    pub base_url: Endpoint,
    /// How long one reply may take.
    #[default = 10]
    #[validate(range(min = 1))]
    pub timeout_secs: u32,
}

impl HuggingFace {
    /// Whether requests go to Hugging Face itself, rather than to another server.
    pub fn is_router(&self) -> bool {
        self.base_url.is(HUGGING_FACE_ROUTER)
    }
}

/// `[search]` chooses the provider of web search, and holds its key.
#[derive(Clone, PartialEq, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    pub provider: SearchProvider,
    /// `SERPER_API_KEY` sets it too.
    pub serper_api_key: Secret,
    /// `BRAVE_API_KEY` sets it too.
    pub brave_api_key: Secret,
    /// `TAVILY_API_KEY` sets it too.
    pub tavily_api_key: Secret,
    /// `SEARXNG_URL` sets it too.
    pub searxng_url: Option<Endpoint>,
    /// Replaces the chosen provider's origin, for a proxy or a test.
    pub base_url: Option<Endpoint>,
}

/// A provider of web search. `Auto` takes the first that is set up.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SearchProvider {
    #[default]
    Auto,
    Serper,
    Brave,
    Tavily,
    Searxng,
}

/// `[fetch]` limits what is downloaded from the web.
#[derive(Clone, PartialEq, SmartDefault, Deserialize, Serialize, Validate, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Fetch {
    /// The addresses that are not public, but may be fetched.
    pub allow_networks: Vec<Network>,
    /// The size of one download, after decompression.
    #[default = 10_485_760]
    #[validate(range(min = 1))]
    pub max_bytes: usize,
    /// How long one download may take.
    #[default = 30]
    #[validate(range(min = 1))]
    pub timeout_secs: u32,
    /// Whether a site's robots.txt is obeyed.
    #[default = true]
    pub respect_robots: bool,
    /// The memory for pages and site maps that were fetched lately.
    #[default = 33_554_432]
    pub cache_bytes: u64,
}

/// `[docs]` adds libraries to the `get_docs` tool.
#[derive(Clone, PartialEq, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Docs {
    /// The URL of each library's documentation, by its name.
    pub libraries: BTreeMap<String, Endpoint>,
}

/// `[files]` names the folders that may be read.
#[derive(Clone, PartialEq, SmartDefault, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Files {
    /// The only folders that the file tools and resources read.
    #[default(vec!["data/inbox".into()])]
    pub roots: Vec<PathBuf>,
}

/// `[agent]` sets up the model of `toolgate chat` and of the console's chat.
#[derive(Clone, PartialEq, SmartDefault, Deserialize, Serialize, Validate, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    /// An OpenAI-compatible server. `OPENAI_BASE_URL` sets it too.
    pub base_url: Option<Endpoint>,
    /// `OPENAI_API_KEY` sets it too.
    pub api_key: Secret,
    /// `OPENAI_MODEL` sets it too.
    pub model: String,
    /// It is sent to the model if it is set.
    pub reasoning_effort: String,
    /// The replies that the model may give in one turn.
    #[default = 12]
    #[validate(range(min = 1))]
    pub max_steps: u32,
    /// How long one reply may take.
    #[default = 120]
    #[validate(range(min = 1))]
    pub timeout_secs: u32,
}

/// `[console]` turns the browser console and its chat on or off.
#[derive(Clone, PartialEq, SmartDefault, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Console {
    /// Whether `/console` is served.
    #[default = true]
    pub enabled: bool,
    /// Whether the console has a chat, which spends your model credits.
    pub chat: bool,
}
