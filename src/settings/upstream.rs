//! `[upstreams]`: other MCP servers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize, Serializer};
use smart_default::SmartDefault;

use super::secret::HIDDEN;
use super::{Endpoint, Secret, Variables};

/// As written, with its `${VARIABLES}` unexpanded, so that printing it shows none of their values.
#[derive(Clone, Debug, SmartDefault, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Upstream {
    command: Option<String>,
    #[serde(serialize_with = "without_secret_arguments")]
    args: Vec<String>,
    env: BTreeMap<String, Secret>,
    cwd: Option<String>,
    #[serde(serialize_with = "without_credentials")]
    url: Option<String>,
    headers: BTreeMap<String, Secret>,
    transport: UrlTransport,
    pub prefix: Option<String>,
    #[default(vec!["*".into()])]
    pub tools: Vec<String>,
    #[default = 60]
    pub timeout_secs: u32,
    pub disabled: bool,
    /// How to reach it, with the variables filled in. `None` while it is disabled.
    #[serde(skip)]
    pub launch: Option<Launch>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum UrlTransport {
    #[default]
    Auto,
    Http,
    Sse,
}

#[derive(Clone, PartialEq)]
pub enum Launch {
    Command { command: String, args: Vec<String>, env: Variables, cwd: Option<PathBuf> },
    Url { url: Endpoint, headers: HeaderMap, transport: UrlTransport },
}

impl std::fmt::Debug for Launch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(HIDDEN)
    }
}

impl Upstream {
    /// Sets `launch`, or says what is wrong.
    pub(super) fn resolve(&mut self, variables: &Variables) -> Result<(), String> {
        if self.disabled {
            return Ok(());
        } else if self.timeout_secs == 0 {
            return Err("timeout_secs must be at least 1".into());
        } else if self.prefix.as_ref().is_some_and(|prefix| !prefix.is_empty() && !super::is_plain_name(prefix)) {
            return Err("a prefix may hold only letters, digits, _ and -, since clients refuse other names".into());
        }
        let fill = |text: &str| expand(text, variables);
        let given = |field: &Option<String>| {
            field.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(fill).transpose()
        };
        let fill_all = |table: &BTreeMap<String, Secret>| -> Result<Variables, String> {
            table.iter().map(|(name, value)| Ok((name.clone(), fill(value.exactly())?))).collect()
        };
        self.launch = Some(match (given(&self.command)?, given(&self.url)?) {
            (Some(_), None) if !self.headers.is_empty() => {
                return Err("headers go with a url; a command takes env".into());
            }
            (None, Some(_)) if !self.args.is_empty() || !self.env.is_empty() => {
                return Err("args and env go with a command; a url takes headers".into());
            }
            (Some(command), None) => {
                let mut words = vec![command];
                // Cursor and Cline accept a whole command line there.
                if self.args.is_empty() && words[0].contains(' ') && !Path::new(&words[0]).exists() {
                    words = shlex::split(&words[0])
                        .filter(|words| !words.is_empty())
                        .ok_or("command has a quote that is not closed")?;
                }
                words.extend(self.args.iter().map(|arg| fill(arg)).collect::<Result<Vec<_>, _>>()?);
                Launch::Command {
                    command: words.remove(0),
                    args: words,
                    env: fill_all(&self.env)?,
                    cwd: given(&self.cwd)?.map(Into::into),
                }
            }
            (None, Some(url)) => {
                let header = |(name, value): (String, String)| match (
                    name.parse::<HeaderName>(),
                    HeaderValue::from_str(value.trim()),
                ) {
                    (Ok(name), Ok(value)) => Ok((name, value)),
                    _ => Err(format!("the header {name:?} holds a character that HTTP does not allow")),
                };
                let headers = fill_all(&self.headers)?.into_iter().map(header).collect::<Result<_, _>>()?;
                Launch::Url {
                    url: url.try_into().map_err(|why| format!("url: {why}"))?,
                    headers,
                    transport: self.transport,
                }
            }
            _ => return Err("give exactly one of command and url".into()),
        });
        Ok(())
    }
}

/// Fills in `${NAME}`, `${env:NAME}` and `${NAME:-default}`. `$${` stands for `${`, and any other `$` for itself.
pub(super) fn expand(mut text: &str, variables: &Variables) -> Result<String, String> {
    let mut filled = String::new();
    while let Some((before, after)) = text.split_once("${") {
        filled += before;
        if before.ends_with('$') {
            filled.push('{');
            text = after;
            continue;
        }
        let (inside, rest) = after.split_once('}').ok_or("a ${ is not closed. Write $${ for those two characters")?;
        let inside = inside.strip_prefix("env:").unwrap_or(inside);
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let name = if name == "userHome" { "HOME" } else { name };
        filled +=
            variables.get(name).map(String::as_str).or(default).ok_or_else(|| match name.strip_prefix("input:") {
                Some(_) => format!("${{{name}}} asks VS Code for input. Use a variable instead, as in ${{env:NAME}}"),
                None => format!("the variable {name} is not set"),
            })?;
        text = rest;
    }
    Ok(filled + text)
}

/// Hides what stands before a URL's `@`, and its query.
fn shown_url(text: &str) -> String {
    let Some((scheme, rest)) = text.split_once("://") else { return text.into() };
    let rest = rest.rsplit_once('@').map_or_else(|| rest.into(), |(_, place)| format!("{HIDDEN}@{place}"));
    format!(
        "{scheme}://{}",
        rest.split_once('?').map_or_else(|| rest.clone(), |(place, _)| format!("{place}?{HIDDEN}"))
    )
}

fn without_credentials<S: Serializer>(url: &Option<String>, serializer: S) -> Result<S::Ok, S::Error> {
    url.as_deref().map(shown_url).serialize(serializer)
}

fn without_secret_arguments<S: Serializer>(args: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    let is_secret = |name: &str| {
        ["key", "token", "secret", "passw", "auth", "header"].iter().any(|word| name.to_lowercase().contains(word))
    };
    let previous = [""].into_iter().chain(args.iter().map(String::as_str));
    serializer.collect_seq(args.iter().zip(previous).map(|(arg, previous)| match arg.split_once('=') {
        Some((name, _)) if is_secret(name) && !name.contains("://") => format!("{name}={HIDDEN}"),
        _ if previous.starts_with('-') && !previous.contains('=') && is_secret(previous) => HIDDEN.into(),
        _ => shown_url(arg),
    }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn variables_are_filled_in_once() {
        let variables = Variables::from([("A".into(), "${B}".into())]);
        assert_eq!(expand("${A} ${env:A} ${B:-b} $A $${A}", &variables).unwrap(), "${B} ${B} b $A ${A}");
        assert_eq!(expand("${B}", &variables).unwrap_err(), "the variable B is not set");
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn escaped_text_comes_back_as_it_was(text in "[a${}:é-]{0,12}") {
            prop_assert_eq!(expand(&text.replace("${", "$${"), &Variables::new()), Ok(text));
        }
    }
}
