//! Turns one editor's entry into an upstream. A restriction that cannot be applied leaves the entry
//! out.

use std::path::Path;

use serde_json::{Map, Value};

use super::formats::change_texts;
use super::json::Entry;
use super::login;
use super::sandbox::SandboxKeys;
use crate::secrets::{Recipient, SecretKind, remember_path};
use crate::settings::expand::Expander;
use crate::settings::variables::escape;
use crate::settings::{
    AtKey, Mistake, Origin, Patterns, UpstreamSpec, Variables, dotenv, file, fold_name, lenient,
    matches, mistake,
};

/// The keys of `[upstreams]` that no editor has.
const OUR_OWN: [&str; 9] = [
    "start",
    "ca_file",
    "max_in_flight",
    "timeout_secs",
    "max_timeout_secs",
    "sessions",
    "max_sessions",
    "idle_secs",
    "client_features",
];
/// The keys that concern only the editor, and are ignored without a warning.
const EDITORS_OWN: [&str; 17] = [
    "autoapprove",
    "alwaysallow",
    "description",
    "name",
    "gallery",
    "version",
    "dev",
    "trust",
    "source",
    "settings",
    "metadata",
    "bundled",
    "connectiontimeout",
    "displayname",
    "required",
    "startuptimeoutms",
    "startuptimeoutsec",
];

/// An entry's keys, gathered under our names.
#[derive(Default)]
struct Draft {
    settings: Map<String, Value>,
    env_file: Option<String>,
    sandbox: SandboxKeys,
    login: Map<String, Value>,
    /// Each list names the only tools to keep.
    kept: Vec<Vec<String>>,
    excluded: Vec<String>,
}

/// Reads an entry, or says why it is left out and what to do. Its relative paths begin at `start`,
/// if there is one. `notes` gets a sentence for each key that is not used.
pub fn read_spec(
    entry: Entry,
    start: Option<&Path>,
    variables: &Variables,
    notes: &mut Vec<String>,
) -> Result<UpstreamSpec, Mistake> {
    let (is_disabled, draft, gathered) = gather(&entry, notes)?;
    if is_disabled {
        notes.clear();
        return Ok(disabled(gathered.unwrap_or_default()));
    }
    let mut spec = gathered?;
    let expander = Expander::for_setting(variables);
    if spec.command.is_some() {
        if let Some(start) = start {
            let cwd = expander.expand_unless_blank(&spec.cwd)?;
            let folder = cwd.map_or_else(|| start.into(), |cwd| start.join(cwd));
            spec.cwd = Some(escape(&folder.to_string_lossy()));
        }
        if let Some(path) = &draft.env_file {
            let from_file = read_env_file(path, start, &entry.name, expander);
            for (name, value) in from_file.at("envFile")? {
                spec.env.entry(name).or_insert(escape(&value));
            }
        }
    } else if draft.env_file.is_some() {
        notes.push("envFile has no effect on a url".into());
    }
    draft.add_login_and_sandbox(&mut spec, expander, notes)?;
    Ok(spec)
}

/// As `read_spec`, but no variable is filled in and no file is read.
pub fn read_as_text(mut entry: Entry, notes: &mut Vec<String>) -> Result<UpstreamSpec, Mistake> {
    for written in entry.files_sandbox.iter_mut().chain([&mut entry.value]) {
        change_texts(written, &escape);
    }
    let (is_disabled, draft, gathered) = gather(&entry, notes)?;
    let mut spec = gathered?;
    if draft.env_file.is_some() {
        return Err("envFile names a file. Give its values under env".into());
    }
    draft.add_login_and_sandbox(&mut spec, Expander::for_setting(&Variables::new()), notes)?;
    spec.disabled = is_disabled;
    Ok(spec)
}

/// Whether the entry is turned off, its keys, and the spec that they make.
type Gathered = (bool, Draft, Result<UpstreamSpec, Mistake>);

fn gather(entry: &Entry, notes: &mut Vec<String>) -> Result<Gathered, Mistake> {
    if entry.has_namesake {
        let name = &entry.name;
        return Err(mistake!("{name:?} is given twice. Rename or remove one"));
    }
    let Value::Object(fields) = &entry.value else {
        return Err("expected an object with a command or a url".into());
    };
    let switch = |key: &str| lenient::read::<bool>(fields.get(key)?.clone()).ok();
    let is_disabled = switch("disabled") == Some(true) || switch("enabled") == Some(false);

    let mut draft = Draft::default();
    draft.sandbox.of_the_file.clone_from(&entry.files_sandbox);
    let spec = draft
        .take_all(fields, &entry.ambiguous_keys, notes)
        .and_then(|()| draft.to_spec());
    Ok((is_disabled || entry.is_turned_off, draft, spec))
}

/// Disables a spec. One with no command or url gets an empty command, or it would be reported as a
/// misspelt name.
fn disabled(mut spec: UpstreamSpec) -> UpstreamSpec {
    spec.disabled = true;
    if spec.names_nothing() {
        spec.command = Some(String::new());
    }
    spec
}

fn read_env_file(
    path: &str,
    start: Option<&Path>,
    upstream: &str,
    expander: Expander,
) -> Result<Variables, Mistake> {
    let path = start.unwrap_or(Path::new("")).join(expander.expand(path)?);
    remember_path(
        &path,
        SecretKind::Value(Recipient::Upstream(upstream.into())),
    );
    dotenv::parse(&file::read(&path)?)
}

impl Draft {
    fn add_login_and_sandbox(
        &self,
        spec: &mut UpstreamSpec,
        expander: Expander,
        notes: &mut Vec<String>,
    ) -> Result<(), Mistake> {
        let has_a_token = spec
            .headers
            .keys()
            .any(|it| it.eq_ignore_ascii_case("authorization"));
        if spec.command.is_none() && !has_a_token {
            spec.oauth = login::read(&self.login, expander, notes)?;
        } else if !self.login.is_empty() {
            notes.push("oauth has no effect beside a command or an Authorization header".into());
        }
        let cwd = expander.expand_unless_blank(&spec.cwd)?;
        spec.sandbox = self
            .sandbox
            .to_spec(cwd.as_deref().map(Path::new), expander)?;
        if spec.command.is_none() && spec.sandbox.take().is_some() {
            notes.push("sandbox has no effect on a url".into());
        }
        Ok(())
    }

    fn take_all(
        &mut self,
        fields: &Map<String, Value>,
        ambiguous_keys: &[String],
        notes: &mut Vec<String>,
    ) -> Result<(), Mistake> {
        for (key, value) in fields {
            let is_used = self.take(key, value.clone(), notes)?;
            if is_used && ambiguous_keys.contains(key) {
                return Err(mistake!(
                    "{key}, or a key in it, is given twice. Remove one"
                ));
            }
        }
        Ok(())
    }

    /// Takes one key, and returns whether toolgate uses it.
    fn take(&mut self, key: &str, value: Value, notes: &mut Vec<String>) -> Result<bool, Mistake> {
        // Capitals, `_` and `-` do not count, so that no spelling of a restriction is ignored.
        let spelling = fold_name(key);
        match (spelling.as_str(), value) {
            // Cline nests the whole connection, and Zed the command.
            ("transport" | "command", Value::Object(nested)) => {
                for (inner, value) in nested {
                    let inner = if inner == "path" { "command" } else { &inner };
                    self.take(inner, value, notes)?;
                }
            }
            ("args", args @ Value::Array(_)) => self.set("args", args),
            ("args", _) => return Err("args must be a list, such as [\"server.js\"]".into()),
            ("command" | "env" | "cwd" | "url" | "headers" | "disabled" | "prefix", value) => {
                self.set(&spelling, value)
            }
            ("serverurl" | "httpurl", value) => self.set("url", value),
            (_, value) if OUR_OWN.contains(&key) => self.set(key, value),
            // Another tool's `roots` may be a list of folders.
            ("roots", value @ Value::Bool(_)) => self.set("roots", value),
            ("enabled", value) => {
                lenient::read::<bool>(value).map_err(|_| "enabled must be true or false")?;
            }
            ("type" | "transport" | "transporttype", Value::String(kind)) => {
                self.take_transport(key, &kind)?
            }
            ("timeout", Value::String(text)) if let Ok(number @ 1.0..) = text.parse::<f64>() => {
                self.take_timeout(number)
            }
            ("envfile", Value::String(path)) => self.env_file = Some(path),
            ("envfile", _) => return Err("envFile must be one path".into()),
            ("oauth" | "auth", Value::Object(login)) => self.login = login,
            ("uses", _) => {
                return Err("it is a block of Continue's hub. Write out its command".into());
            }
            ("tools", value) if let Some(disabled) = disabled_among_objects(&value) => {
                self.excluded.extend(disabled);
                notes
                    .push("tools holds objects, so it removes only those that are disabled".into());
            }
            ("tools" | "includetools" | "enabledtools" | "allowedtools", value) => {
                self.kept.push(tool_names(key, value)?)
            }
            (
                "excludetools" | "excludedtools" | "disabledtools" | "deniedtools" | "blockedtools",
                value,
            ) => {
                self.excluded.extend(tool_names(key, value)?);
            }
            ("sandboxenabled", value) => {
                let is_enabled = lenient::read(value);
                let is_enabled = is_enabled.map_err(|_| mistake!("{key} must be true or false"))?;
                self.sandbox.is_enabled = Some(is_enabled);
            }
            ("sandbox", value) => self.sandbox.own = Some(value),
            (editors_own, _) if EDITORS_OWN.contains(&editors_own) => return Ok(false),
            ("type" | "transport" | "transporttype" | "timeout", _) => {
                notes.push(format!(
                    "{key} has a value that is not understood, and is ignored"
                ));
                return Ok(false);
            }
            (unknown, _) if let Some(meant) = restriction_like(unknown) => {
                return Err(mistake!("{key} is not known. Did you mean {meant}?"));
            }
            _ => {
                notes.push(format!("{key} is not known, and is ignored"));
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn set(&mut self, key: &str, value: Value) {
        self.settings.insert(key.into(), value);
    }

    fn take_timeout(&mut self, number: f64) {
        // Cline counts seconds, up to an hour. The others count milliseconds, from a second.
        let seconds = if number > 3600.0 {
            number / 1000.0
        } else {
            number
        };
        self.settings
            .entry("timeout_secs")
            .or_insert((seconds as u32).into());
    }

    fn take_transport(&mut self, key: &str, kind: &str) -> Result<(), Mistake> {
        match fold_name(kind).as_str() {
            "sse" => self.set("transport", "sse".into()),
            // An editor's "http" may mean either HTTP transport. Copilot calls stdio "local".
            "" | "auto" | "stdio" | "local" | "http" | "streamablehttp" => {}
            _ => {
                return Err(mistake!(
                    "its {key} is not one that toolgate speaks. Use stdio, http or sse"
                ));
            }
        }
        Ok(())
    }

    fn to_spec(&self) -> Result<UpstreamSpec, Mistake> {
        let mut settings = self.settings.clone();
        // Some editors write every key, whichever kind the server is.
        settings.retain(|key, value| key == "prefix" || *value != "");
        let mut spec: UpstreamSpec =
            lenient::read(settings.into()).map_err(|mistakes| Mistake(mistakes.join("; ")))?;
        spec.tools = self.tools();
        spec.origin = Origin::Editor;
        Ok(spec)
    }

    /// Returns the patterns for the tools that every list keeps, and none excludes.
    fn tools(&self) -> Patterns {
        let mut included = vec!["*".to_owned()];
        let mut excluded = self.excluded.clone();
        for list in self.kept.iter().cloned().map(Patterns::from) {
            excluded.extend(list.excluded().map(str::to_owned));
            if list.only_excludes() {
                continue;
            }
            included = intersect(&included, &list);
        }
        if !included.is_empty() {
            included.extend(excluded.iter().map(|name| format!("!{name}")));
        }
        included.into()
    }
}

/// Returns the patterns for the names that both sides include. If one pattern matches another as
/// plain text, the other is the narrower and is kept.
fn intersect(included: &[String], list: &Patterns) -> Vec<String> {
    let mut narrower = Vec::new();
    for ours in included {
        for theirs in list.included() {
            if matches(ours, theirs) {
                narrower.push(theirs.to_owned());
            } else if matches(theirs, ours) {
                narrower.push(ours.clone());
            }
        }
    }
    narrower
}

/// Returns the restriction that an unknown key is a slip for. The server must not run without it.
fn restriction_like(spelling: &str) -> Option<&'static str> {
    let restrictions = [
        "sandbox",
        "sandboxEnabled",
        "includeTools",
        "excludeTools",
        "disabledTools",
    ];
    let is_like = |it: &&str| strsim::damerau_levenshtein(spelling, &fold_name(it)) <= 2;
    restrictions.into_iter().find(is_like)
}

/// Returns the disabled tools, if `tools` describes them by objects, in a list or by name.
fn disabled_among_objects(tools: &Value) -> Option<Vec<String>> {
    let described: Vec<_> = match tools {
        Value::Object(by_name) => by_name.iter().map(|(name, it)| (&**name, it)).collect(),
        Value::Array(list) if !list.is_empty() => {
            let named = list.iter().map(|it| Some((it["name"].as_str()?, it)));
            named.collect::<Option<_>>()?
        }
        _ => return None,
    };
    let mut disabled = Vec::new();
    for (name, tool) in described {
        tool.as_object()?;
        if tool["enabled"] == false || tool["disabled"] == true {
            disabled.push(name.to_owned());
        }
    }
    Some(disabled)
}

/// Reads a list of tools. Gemini CLI may write one as `name(arguments)`.
fn tool_names(key: &str, value: Value) -> Result<Vec<String>, Mistake> {
    let names: Vec<String> = lenient::read(value)
        .map_err(|_| mistake!("{key} must be a list of tools' names, such as [\"search\"]"))?;
    Ok(names
        .iter()
        .map(|name| name.split('(').next().unwrap_or(name).to_owned())
        .collect())
}
