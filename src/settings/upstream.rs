//! Defines `[upstreams]`, which names other MCP servers.

use std::collections::BTreeMap;
use std::path::Path;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize, Serializer};
use smart_default::SmartDefault;

use super::expand::Expander;
use super::launch::{SecretArgument, UrlTransport, secret_arguments};
use super::scrub::HIDDEN;
use super::{Launch, Patterns, Variables, file, is_plain_name};

const DEFAULT_MAX_TIMEOUT_SECS: u32 = 3600;

/// One upstream as it is written, with its `${VARIABLES}` unexpanded, so that printing it shows
/// none of their values.
#[derive(Clone, SmartDefault, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Upstream {
    #[serde(serialize_with = "without_secret_words")]
    pub(super) command: Option<String>,
    #[serde(serialize_with = "without_secret_arguments")]
    args: Vec<String>,
    #[serde(serialize_with = "without_values")]
    env: BTreeMap<String, String>,
    pub(super) cwd: Option<String>,
    #[serde(serialize_with = "without_credentials")]
    pub(super) url: Option<String>,
    #[serde(serialize_with = "without_values")]
    headers: BTreeMap<String, String>,
    pub(super) ca_file: Option<String>,
    pub(super) transport: UrlTransport,
    pub prefix: Option<String>,
    #[default(Patterns::all())]
    pub tools: Patterns,
    #[default = 60]
    pub timeout_secs: u32,
    #[default(DEFAULT_MAX_TIMEOUT_SECS)]
    max_timeout_secs: u32,
    /// 0 leaves only the limit of the whole server.
    pub max_in_flight: usize,
    pub sessions: Sharing,
    #[default = 32]
    pub max_sessions: usize,
    #[default = 600]
    pub idle_secs: u32,
    pub client_features: Vec<ClientFeature>,
    pub roots: bool,
    pub disabled: bool,
    /// How to reach it. `None` while it is disabled.
    #[serde(skip)]
    pub launch: Option<Launch>,
}

impl std::fmt::Debug for Upstream {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(HIDDEN)
    }
}

/// Who shares a connection to an upstream, or a child.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Sharing {
    #[default]
    Shared,
    Caller,
    Client,
}

/// What a shared child can be told that clients can do.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ClientFeature {
    Sampling,
    Elicitation,
}

impl Upstream {
    /// Returns how long a call may last in all. The default never cuts a longer `timeout_secs`
    /// short.
    pub fn longest_call_secs(&self) -> u32 {
        match self.max_timeout_secs {
            DEFAULT_MAX_TIMEOUT_SECS => self.timeout_secs.max(DEFAULT_MAX_TIMEOUT_SECS),
            chosen => chosen,
        }
    }

    /// Sets `launch`, or says what is wrong.
    pub(super) fn resolve(&mut self, variables: &Variables) -> Result<(), String> {
        if self.disabled {
            return Ok(());
        }
        self.check_values()?;
        let expander = Expander::for_upstream(variables);
        let command = filled(&self.command, expander)?;
        let url = filled(&self.url, expander)?;
        let launch = match (command, url) {
            (Some(command), None) => self.as_command(command, expander)?,
            (None, Some(url)) => self.as_url(url, expander)?,
            _ => return Err("give exactly one of command and url".into()),
        };
        self.launch = Some(launch);
        Ok(())
    }

    fn check_values(&self) -> Result<(), String> {
        let zeros = [
            ("timeout_secs", self.timeout_secs == 0),
            ("max_timeout_secs", self.max_timeout_secs == 0),
            ("max_sessions", self.max_sessions == 0),
            ("idle_secs", self.idle_secs == 0),
        ];
        if let Some((key, _)) = zeros.iter().find(|(_, is_zero)| *is_zero) {
            return Err(format!("{key} must be at least 1"));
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

    fn as_command(&self, command: String, expander: Expander) -> Result<Launch, String> {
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
        let args = words
            .map(Ok)
            .chain(self.args.iter().map(|arg| expander.expand(arg)));
        let env = self
            .env
            .iter()
            .map(|(name, value)| Ok((name.clone(), expander.expand(value)?)));
        Ok(Launch::Command {
            command,
            args: args.collect::<Result<_, _>>()?,
            env: env.collect::<Result<_, String>>()?,
            cwd: filled(&self.cwd, expander)?.map(Into::into),
        })
    }

    fn as_url(&self, url: String, expander: Expander) -> Result<Launch, String> {
        if !self.args.is_empty() || !self.env.is_empty() {
            return Err("args and env go with a command; a url takes headers".into());
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let value = HeaderValue::from_str(expander.expand(value)?.trim());
            let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), value) else {
                return Err(format!(
                    "the header {name:?} holds a character that HTTP does not allow"
                ));
            };
            headers.append(name, value);
        }
        let url = url.try_into().map_err(|why| format!("url: {why}"))?;
        let certificates = filled(&self.ca_file, expander)?.map(|path| {
            read_certificates(Path::new(&path)).map_err(|why| format!("ca_file: {why}"))
        });
        Ok(Launch::Url {
            url,
            headers,
            transport: self.transport,
            certificates: certificates.transpose()?.unwrap_or_default(),
        })
    }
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

/// Hides what stands before a URL's `@`, and its query.
fn shown_url(text: &str) -> String {
    let Some((scheme, rest)) = text.split_once("://") else {
        return text.into();
    };
    let rest = match rest.rsplit_once('@') {
        Some((_, place)) => format!("{HIDDEN}@{place}"),
        None => rest.into(),
    };
    match rest.split_once('?') {
        Some((place, _)) => format!("{scheme}://{place}?{HIDDEN}"),
        None => format!("{scheme}://{rest}"),
    }
}

fn shown_arguments(args: &[String]) -> Vec<String> {
    let show = |(arg, secret): (&String, Option<SecretArgument>)| match secret {
        Some(secret) => {
            let before = arg.strip_suffix(secret.value).unwrap_or_default();
            format!("{before}{HIDDEN}")
        }
        None => shown_url(arg),
    };
    args.iter().zip(secret_arguments(args)).map(show).collect()
}

fn without_credentials<S: Serializer>(
    url: &Option<String>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    url.as_deref().map(shown_url).serialize(serializer)
}

fn without_secret_arguments<S: Serializer>(
    args: &[String],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    shown_arguments(args).serialize(serializer)
}

/// A command may be a whole command line.
fn without_secret_words<S: Serializer>(
    command: &Option<String>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let show = |line: &String| {
        let words = shlex::split(line).unwrap_or_default();
        let shown = shown_arguments(&words);
        if shown == words {
            line.clone()
        } else {
            shown.join(" ")
        }
    };
    command.as_ref().map(show).serialize(serializer)
}

fn without_values<S: Serializer>(
    table: &BTreeMap<String, String>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let shown = table
        .iter()
        .map(|(name, value)| (name, if value.trim().is_empty() { "" } else { HIDDEN }));
    serializer.collect_map(shown)
}
