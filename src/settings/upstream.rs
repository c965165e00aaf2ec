//! Defines `[upstreams]`, which names other MCP servers and APIs.

use std::collections::BTreeMap;
use std::path::Path;

use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::expand::Expander;
use super::launch::UrlTransport;
use super::personal::PersonalArgument;
use super::shown::HIDDEN;
use super::{
    Api, Arguments, CallerText, DocumentPlace, Endpoint, Launch, Patterns, Personal, Template,
    USUAL_NAME_LENGTH, UpstreamOAuth, Variables, declared, file, is_plain_name, shown,
};
use crate::secrets::Recipient;

const DEFAULT_MAX_TIMEOUT_SECS: u32 = 3600;
const DEFAULT_MAX_TOOL_BYTES: usize = 16_384;
/// Hardly any tool would fit in less.
const MIN_TOOL_BYTES: usize = 256;

/// One upstream as it is written, with its `${VARIABLES}` unexpanded, so that printing it shows
/// none of their values.
#[derive(Clone, SmartDefault, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(description = "Another MCP server, or an API.")]
pub struct Upstream {
    /// A program that speaks MCP on stdio. Give one of `command`, `url` and `openapi`.
    #[serde(serialize_with = "shown::command")]
    pub(super) command: Option<String>,
    /// The program's arguments.
    #[serde(serialize_with = "shown::arguments")]
    args: Vec<String>,
    /// The program's variables.
    #[serde(serialize_with = "shown::names_only")]
    env: BTreeMap<String, String>,
    /// The folder in which the program runs.
    pub(super) cwd: Option<String>,
    /// The URL of an MCP server.
    #[serde(serialize_with = "shown::url")]
    pub(super) url: Option<String>,
    /// They are added to every request.
    #[serde(serialize_with = "shown::names_only")]
    headers: BTreeMap<String, String>,
    /// The URL or the file of an API's OpenAPI document.
    #[serde(serialize_with = "shown::url")]
    openapi: Option<String>,
    /// Replaces the server that the document names, path and all.
    #[serde(serialize_with = "shown::url")]
    base_url: Option<String>,
    /// It is added to every request to the API.
    #[serde(serialize_with = "shown::names_only")]
    query: BTreeMap<String, String>,
    /// Keeps only the operations that have one of these tags.
    tags: Vec<String>,
    /// The size of one operation's definition.
    #[default(DEFAULT_MAX_TOOL_BYTES)]
    max_tool_bytes: usize,
    /// Certificates in PEM form, which are trusted beside the system's.
    pub(super) ca_file: Option<String>,
    pub(super) transport: UrlTransport,
    /// What its tools' names start with. The default is its name and `__`.
    pub prefix: Option<String>,
    /// The tools to keep, by the upstream's own names.
    #[default(Patterns::all())]
    pub tools: Patterns,
    /// How long a call may go without progress.
    #[default = 60]
    pub timeout_secs: u32,
    /// How long a call may take in all. The default is 3,600, or `timeout_secs` if that is more.
    max_timeout_secs: Option<u32>,
    /// The calls that may run at once. 0 leaves only the limit of the whole server.
    pub max_in_flight: usize,
    pub sessions: Sharing,
    /// The sessions that callers or clients may have with it at once.
    #[default = 32]
    pub max_sessions: usize,
    /// How long a caller's or client's own session is kept when it is idle.
    #[default = 600]
    pub idle_secs: u32,
    /// What a shared child is told that clients can do.
    pub client_features: Vec<ClientFeature>,
    /// Whether a client's roots are passed to a child.
    pub roots: bool,
    /// Whether it is turned off.
    pub disabled: bool,
    /// Changes to its tools, by the upstream's own names for them.
    pub overrides: BTreeMap<String, Override>,
    pub oauth: Option<UpstreamOAuth>,
    /// Whether it comes from `server.mcp_config`.
    #[serde(skip)]
    pub is_from_an_editor: bool,
    /// What `launch` or `api` lacks, since it differs by caller.
    #[serde(skip)]
    pub personal: Personal,
    /// How to reach it, if it is an MCP server and is not disabled.
    #[serde(skip)]
    pub launch: Option<Launch>,
    /// How to call it, if it is an API and is not disabled.
    #[serde(skip)]
    pub api: Option<Api>,
}

impl std::fmt::Debug for Upstream {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(HIDDEN)
    }
}

/// What is changed of one tool's definition.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Sharing {
    #[default]
    Shared,
    Caller,
    Client,
}

/// What a shared child can be told that clients can do.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ClientFeature {
    Sampling,
    Elicitation,
}

impl Upstream {
    /// Returns how long a call may last in all. The default never cuts a longer `timeout_secs`
    /// short.
    pub fn longest_call_secs(&self) -> u32 {
        let usual = self.timeout_secs.max(DEFAULT_MAX_TIMEOUT_SECS);
        self.max_timeout_secs.unwrap_or(usual)
    }

    /// Whether each caller connects an account of their own.
    pub fn is_per_caller(&self) -> bool {
        self.oauth.as_ref().is_some_and(|oauth| oauth.per_caller)
    }

    /// Whether callers reach it with values or accounts of their own.
    pub fn differs_by_caller(&self) -> bool {
        !self.personal.is_empty() || self.is_per_caller()
    }

    /// Whether its tools are known only from callers' own lists. An API's document is one for all.
    pub fn lists_differ_by_caller(&self) -> bool {
        self.is_per_caller() || (self.launch.is_some() && self.differs_by_caller())
    }

    /// Whether its requests may carry the token of a login, having no other credential there.
    pub fn takes_a_login(&self) -> bool {
        let (url, headers) = match (&self.launch, &self.api) {
            (Some(Launch::Url { url, headers, .. }), _) => (Some(url), headers),
            (_, Some(api)) => (api.base_url.as_ref(), &api.headers),
            _ => return false,
        };
        url.is_none_or(|url| url.url().username().is_empty() && url.url().password().is_none())
            && !headers.contains_key(header::AUTHORIZATION)
            && !self.personal.has_header(&header::AUTHORIZATION)
    }

    /// Whether it has none of `command`, `url` and `openapi`.
    pub(super) fn names_nothing(&self) -> bool {
        self.command.is_none() && self.url.is_none() && self.openapi.is_none()
    }

    /// Sets `launch` or `api`, or says what is wrong.
    pub(super) fn resolve(&mut self, name: &str, variables: &Variables) -> Result<(), String> {
        if self.disabled {
            return Ok(());
        }
        self.check_values()?;
        self.max_timeout_secs = Some(self.longest_call_secs());
        let recipient = Recipient::Upstream(name.into());
        let expander = Expander::for_recipient(&recipient, variables);
        let command = filled(&self.command, expander)?;
        let url = filled(&self.url, expander)?;
        let document = filled(&self.openapi, expander)?;
        if let Some(key) = self.key_for_an_api().filter(|_| document.is_none()) {
            return Err(format!("{key} goes only with openapi"));
        }
        for url in url.iter().chain(&document) {
            recipient.remember_url(url);
        }
        if let Some(oauth) = &self.oauth {
            recipient.remember(oauth.client_secret.get().unwrap_or_default());
        }
        let mut personal = Personal::default();
        match (command, url, document) {
            (Some(command), None, None) => {
                self.launch = Some(self.as_command(command, expander, &mut personal)?);
            }
            (None, Some(url), None) => {
                self.launch = Some(self.as_url(url, expander, &mut personal)?);
            }
            (None, None, Some(document)) => {
                self.api = Some(self.as_api(document, expander, &mut personal)?);
            }
            _ => return Err("give exactly one of command, url and openapi".into()),
        }
        self.personal = personal;
        if self.differs_by_caller() && self.launch.is_some() && self.sessions == Sharing::Shared {
            self.sessions = Sharing::Caller;
        }
        match &self.oauth {
            Some(_) if !self.takes_a_login() => Err(
                "oauth goes with a url or openapi that has no Authorization header or user".into(),
            ),
            Some(oauth) => Ok(oauth.check()?),
            None => Ok(()),
        }
    }

    /// A key that is set, and that only an API can use.
    fn key_for_an_api(&self) -> Option<&'static str> {
        let keys = [
            ("base_url", self.base_url.is_some()),
            ("query", !self.query.is_empty()),
            ("tags", !self.tags.is_empty()),
            (
                "max_tool_bytes",
                self.max_tool_bytes != DEFAULT_MAX_TOOL_BYTES,
            ),
        ];
        keys.iter().find(|(_, is_set)| *is_set).map(|(key, _)| *key)
    }

    /// The keys that are set, and that an API has no use for.
    pub(super) fn keys_for_a_server(&self) -> impl Iterator<Item = &'static str> {
        let usual = Self::default();
        let keys = [
            ("cwd", self.cwd.is_some()),
            ("transport", self.transport != usual.transport),
            ("sessions", self.sessions != usual.sessions),
            ("max_sessions", self.max_sessions != usual.max_sessions),
            ("idle_secs", self.idle_secs != usual.idle_secs),
            ("client_features", !self.client_features.is_empty()),
            ("roots", self.roots),
        ];
        keys.into_iter()
            .filter(|(_, is_set)| *is_set)
            .map(|(key, _)| key)
    }

    fn check_values(&self) -> Result<(), String> {
        let zeros = [
            ("timeout_secs", self.timeout_secs == 0),
            ("max_timeout_secs", self.max_timeout_secs == Some(0)),
            ("max_sessions", self.max_sessions == 0),
            ("idle_secs", self.idle_secs == 0),
        ];
        if let Some((key, _)) = zeros.iter().find(|(_, is_zero)| *is_zero) {
            return Err(format!("{key} must be at least 1"));
        }
        if self.max_tool_bytes < MIN_TOOL_BYTES {
            return Err(format!("max_tool_bytes must be at least {MIN_TOOL_BYTES}"));
        }
        for (tool, Override { name, .. }) in &self.overrides {
            if name
                .as_ref()
                .is_some_and(|name| !is_plain_name(name) || name.len() > USUAL_NAME_LENGTH)
            {
                return Err(format!(
                    "overrides.{tool}.name: expected up to {USUAL_NAME_LENGTH} letters, digits, _ \
                     and -"
                ));
            }
        }
        let prefix = self.prefix.as_deref().unwrap_or_default();
        if !prefix.is_empty() && !is_plain_name(prefix) {
            return Err(
                "a prefix may hold only letters, digits, _ and -, since clients refuse other names"
                    .into(),
            );
        }
        Ok(())
    }

    fn as_command(
        &self,
        command: String,
        expander: Expander,
        personal: &mut Personal,
    ) -> Result<Launch, String> {
        if !self.headers.is_empty() {
            return Err("headers go with a url; a command takes env".into());
        }
        // Cursor and Cline accept a whole command line there.
        let is_command_line =
            self.args.is_empty() && command.contains(' ') && !Path::new(&command).exists();
        let words = if is_command_line {
            shlex::split(&command)
        } else {
            Some(vec![command])
        };
        let mut words = words.into_iter().flatten();
        let command = words
            .next()
            .ok_or("command has a quote that is not closed")?;
        let read = |written| {
            expander
                .expand_for_callers(written)?
                .without_request_headers()
        };
        let mut args: Vec<_> = words.collect();
        for written in &self.args {
            let text: CallerText = read(written)?;
            let word = text.without_fields();
            if text.fixed().is_none() {
                let flag = match args.last() {
                    Some(previous) if word.is_empty() && previous.starts_with('-') => previous,
                    _ => &word,
                };
                personal.args.push(PersonalArgument {
                    position: args.len(),
                    flag: flag.clone(),
                    text,
                });
            }
            args.push(word);
        }
        if !personal.args.is_empty() {
            self.check_scripts(&command, expander)?;
        }
        let mut env = Variables::new();
        for (name, written) in &self.env {
            let text = read(written)?;
            match text.fixed() {
                Some(value) => _ = env.insert(name.clone(), value.into()),
                None => personal.env.push((name.clone(), text)),
            }
        }
        Ok(Launch::Command {
            command,
            args,
            env,
            cwd: filled(&self.cwd, expander)?.map(Into::into),
        })
    }

    /// A caller's own value must not stand in a shell's script, as an argument must not.
    fn check_scripts(&self, command: &str, expander: Expander) -> Result<(), String> {
        let mut words = vec![Template::of_document(command)];
        for written in &self.args {
            words.push(Template::read(written, |it| {
                expander.expand_for_callers(it)
            })?);
        }
        let words: Vec<_> = words.iter().collect();
        declared::check_scripts(&words, &Template::default(), &Arguments::default())
    }

    fn as_url(
        &self,
        url: String,
        expander: Expander,
        personal: &mut Personal,
    ) -> Result<Launch, String> {
        Ok(Launch::Url {
            headers: self.filled_headers(expander, personal)?,
            url: url.try_into().map_err(|why| format!("url: {why}"))?,
            transport: self.transport,
            certificates: certificates(&self.ca_file, expander)?,
        })
    }

    fn as_api(
        &self,
        document: String,
        expander: Expander,
        personal: &mut Personal,
    ) -> Result<Api, String> {
        let recipient = expander.recipient();
        let base_url = filled(&self.base_url, expander)?;
        recipient.remember_url(base_url.as_deref().unwrap_or_default());
        let base_url = base_url.map(Endpoint::try_from);
        let mut query = Vec::new();
        for (name, value) in &self.query {
            let text = expander.expand_for_callers(value)?;
            match text.fixed() {
                Some(value) => {
                    recipient.remember_if_secret(name, value);
                    query.push((name.clone(), value.into()));
                }
                None => personal.query.push((name.clone(), text)),
            }
        }
        Ok(Api {
            document: DocumentPlace::read(document).map_err(|why| format!("openapi: {why}"))?,
            base_url: base_url
                .transpose()
                .map_err(|why| format!("base_url: {why}"))?,
            headers: self.filled_headers(expander, personal)?,
            query,
            personal: personal.clone(),
            has_login: self.oauth.is_some(),
            certificates: certificates(&self.ca_file, expander)?,
            tags: self.tags.clone(),
            max_tool_bytes: self.max_tool_bytes,
        })
    }

    fn filled_headers(
        &self,
        expander: Expander,
        personal: &mut Personal,
    ) -> Result<HeaderMap, String> {
        if !self.args.is_empty() || !self.env.is_empty() {
            return Err("args and env go with a command; a url takes headers".into());
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let text = expander.expand_for_callers(value)?;
            let value = HeaderValue::from_str(text.without_fields().trim());
            let (Ok(header), Ok(value)) = (name.parse::<HeaderName>(), value) else {
                return Err(bad_header(name));
            };
            match text.fixed() {
                Some(fixed) => {
                    expander.recipient().remember_if_secret(name, fixed);
                    headers.append(header, value);
                }
                None => personal.headers.push((header, text)),
            }
        }
        Ok(headers)
    }
}

/// Says that a header cannot be sent.
pub(super) fn bad_header(name: &str) -> String {
    format!("the header {name:?} holds a character that HTTP does not allow")
}

/// Reads the certificates that a `ca_file` names.
pub(super) fn certificates(
    ca_file: &Option<String>,
    expander: Expander,
) -> Result<Vec<CertificateDer<'static>>, String> {
    let Some(path) = filled(ca_file, expander)? else {
        return Ok(Vec::new());
    };
    read_certificates(Path::new(&path)).map_err(|why| format!("ca_file: {why}"))
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let pem = file::read(path)?;
    let unusable = || {
        format!(
            "{} holds no certificate in PEM form, or a damaged one",
            path.display()
        )
    };
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let found = found.map_err(|_| unusable())?;
    let (_, damaged) = RootCertStore::empty().add_parsable_certificates(found.clone());
    if found.is_empty() || damaged > 0 {
        return Err(unusable());
    }
    Ok(found)
}

/// A field with its variables filled in, unless it is blank.
fn filled(field: &Option<String>, expander: Expander) -> Result<Option<String>, String> {
    let text = field
        .as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty());
    text.map(|text| expander.expand(text)).transpose()
}
