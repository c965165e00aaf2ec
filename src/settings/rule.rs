//! Defines `[[rules]]`, which bound what a call's arguments may be.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::expand::Expander;
use super::lenient::Verbatim;
use super::{
    CallerField, CallerText, Patterns, Schema, Variables, matches, may_match_under, shown,
};
use crate::secrets::{Recipient, names_a_secret};

/// What the names of callers start with.
const CALLER_KINDS: [&str; 4] = ["key:", "group:", "oauth:", "ip:"];

/// One rule as it is written, with its `${VARIABLES}` unexpanded.
#[derive(Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "One rule.")]
pub struct Rule {
    /// The tools that it applies to.
    pub tools: Patterns,
    /// The callers that it applies to, such as `key:ana` or `group:support`.
    #[serde(default = "Patterns::all")]
    pub callers: Patterns,
    /// Arguments that are always sent with these values, and that callers do not see.
    #[serde(default, serialize_with = "shown::unless_secret")]
    pin: BTreeMap<String, Verbatim>,
    /// A JSON Schema that each of these arguments must fit.
    #[serde(default)]
    require: BTreeMap<String, Verbatim>,
    /// The folder, or the list of folders, in which each of these arguments must lie.
    #[serde(default)]
    under: BTreeMap<String, Verbatim>,
    /// Whether the user must confirm each call.
    #[serde(default)]
    pub confirm: bool,
    /// Whether a call that may write can hold the marker of a masked value.
    #[serde(default)]
    pub allow_markers: bool,
    /// What it says of each argument, by the argument's name.
    #[serde(skip)]
    pub bounds: Vec<(String, Bound)>,
    /// Where it is set, such as `rules[0]`.
    #[serde(skip)]
    pub key: String,
}

/// What a rule says of one argument.
#[derive(Clone)]
pub enum Bound {
    Pin(Pinned),
    Require(Schema),
    /// It lies in one of these folders.
    Under(Vec<CallerText>),
}

/// A value whose texts may differ by caller.
#[derive(Clone)]
pub enum Pinned {
    Text(CallerText),
    List(Vec<Self>),
    Table(Vec<(String, Self)>),
    Fixed(Value),
}

impl std::fmt::Debug for Rule {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.key)
    }
}

/// Works out each rule's bounds, and returns the mistakes.
pub(super) fn resolve(rules: &mut [Rule], variables: &Variables) -> Vec<String> {
    let mut mistakes = Vec::new();
    for (index, rule) in rules.iter_mut().enumerate() {
        rule.key = format!("rules[{index}]");
        let resolved = rule
            .check_lists()
            .and_then(|()| rule.read_bounds(variables));
        mistakes.extend(resolved.err().map(|why| format!("{}{why}", rule.key)));
    }
    mistakes
}

impl Rule {
    /// Whether it refuses or changes any call. Otherwise it only allows markers.
    pub fn restricts(&self) -> bool {
        self.confirm || !self.bounds.is_empty()
    }

    /// Returns it as the recipient of the credentials that it pins.
    pub fn as_recipient(&self) -> Recipient {
        Recipient::Rule(self.key.as_str().into())
    }

    /// Yields each argument that it pins, with the value.
    pub fn pins(&self) -> impl Iterator<Item = (&str, &Pinned)> {
        self.bounds.iter().filter_map(|(name, bound)| match bound {
            Bound::Pin(pinned) => Some((name.as_str(), pinned)),
            Bound::Require(_) | Bound::Under(_) => None,
        })
    }

    /// Yields each argument that it keeps inside a folder.
    pub fn under_names(&self) -> impl Iterator<Item = &str> {
        let bounds = self.bounds.iter();
        let under = bounds.filter(|(_, bound)| matches!(bound, Bound::Under(_)));
        under.map(|(name, _)| name.as_str())
    }

    /// Whether it keeps any argument inside a folder.
    pub fn has_under(&self) -> bool {
        self.under_names().next().is_some()
    }

    /// A list that could match nothing would leave the rule off in silence.
    fn check_lists(&self) -> Result<(), String> {
        for (key, list) in [("tools", &self.tools), ("callers", &self.callers)] {
            if *list == Patterns::default() {
                return Err(format!(".{key} is empty, so the rule would never apply"));
            }
        }
        let could_match = |pattern: &&str| {
            matches(pattern, "local")
                || CALLER_KINDS
                    .iter()
                    .any(|kind| may_match_under(pattern, kind))
        };
        let mut callers = self.callers.included().chain(self.callers.excluded());
        match callers.find(|pattern| !could_match(pattern)) {
            Some(pattern) => Err(format!(
                ".callers: {pattern:?} is no caller. Write key:NAME, group:NAME, oauth:SUBJECT, \
                 ip:ADDRESS or local"
            )),
            None => Ok(()),
        }
    }

    fn read_bounds(&mut self, variables: &Variables) -> Result<(), String> {
        let recipient = self.as_recipient();
        let expander = Expander::for_recipient(&recipient, variables);
        let mut bounds = Vec::new();
        let mut add = |table: &str, name: &String, bound: Result<Bound, String>| {
            let bound = bound.map_err(|why| format!(".{table}.{name}: {why}"));
            bound.map(|bound| bounds.push((name.clone(), bound)))
        };
        for (name, Verbatim(value)) in &self.pin {
            add(
                "pin",
                name,
                Pinned::read(name, value, expander).map(Bound::Pin),
            )?;
        }
        for (name, Verbatim(schema)) in &self.require {
            add(
                "require",
                name,
                Schema::strict(schema.clone()).map(Bound::Require),
            )?;
        }
        for (name, Verbatim(folders)) in &self.under {
            add(
                "under",
                name,
                read_folders(folders, variables).map(Bound::Under),
            )?;
        }
        self.bounds = bounds;
        if !self.restricts() && !self.allow_markers {
            return Err(" does nothing. Give it pin, require, under or confirm = true".into());
        }
        Ok(())
    }
}

fn read_folders(written: &Value, variables: &Variables) -> Result<Vec<CallerText>, String> {
    let mistake = || "expected an absolute path with no .., such as \"/srv/team-a\"".to_owned();
    let read = |folder: &Value| {
        let text = folder.as_str().ok_or_else(mistake)?;
        let folder = Expander::for_setting(variables).expand_for_callers(text)?;
        let sample = folder.fill(|_| Ok::<_, String>("a".into()))?;
        let is_plain = sample.starts_with('/') && sample.split('/').all(|part| part != "..");
        is_plain
            .then_some(folder)
            .ok_or_else(mistake)?
            .without_request_headers()
    };
    match written {
        Value::Array(folders) if !folders.is_empty() => folders.iter().map(read).collect(),
        folder => Ok(vec![read(folder)?]),
    }
}

impl Pinned {
    fn read(name: &str, written: &Value, expander: Expander) -> Result<Self, String> {
        Ok(match written {
            Value::String(text) => {
                let text = expander
                    .expand_for_callers(text)?
                    .without_request_headers()?;
                if names_a_secret(name) {
                    let secret = text.fixed().unwrap_or_default();
                    expander.recipient().remember(secret);
                }
                Self::Text(text)
            }
            Value::Array(items) => {
                let items = items.iter().map(|item| Self::read(name, item, expander));
                Self::List(items.collect::<Result<_, _>>()?)
            }
            Value::Object(members) => {
                let read = |(name, value): (&String, _)| {
                    Ok((name.clone(), Self::read(name, value, expander)?))
                };
                Self::Table(members.iter().map(read).collect::<Result<_, String>>()?)
            }
            other => Self::Fixed(other.clone()),
        })
    }

    /// Returns each field that it needs, with the name of the argument or member that holds it.
    pub(super) fn caller_fields<'a>(&'a self, name: &'a str) -> Vec<(&'a str, &'a CallerField)> {
        match self {
            Self::Text(text) => text.fields().map(|field| (name, field)).collect(),
            Self::List(items) => items
                .iter()
                .flat_map(|item| item.caller_fields(name))
                .collect(),
            Self::Table(members) => members
                .iter()
                .flat_map(|(name, member)| member.caller_fields(name))
                .collect(),
            Self::Fixed(_) => Vec::new(),
        }
    }

    /// The value, with each of its texts as `fill` gives it.
    pub fn value(
        &self,
        fill: &impl Fn(&CallerText) -> Result<String, String>,
    ) -> Result<Value, String> {
        Ok(match self {
            Self::Text(text) => fill(text)?.into(),
            Self::List(items) => items
                .iter()
                .map(|item| item.value(fill))
                .collect::<Result<_, _>>()?,
            Self::Table(members) => {
                let members = members
                    .iter()
                    .map(|(name, value)| Ok((name.clone(), value.value(fill)?)));
                members.collect::<Result<Map<_, _>, String>>()?.into()
            }
            Self::Fixed(value) => value.clone(),
        })
    }
}
