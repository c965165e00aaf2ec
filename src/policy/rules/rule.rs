//! Compiles a rule: fills in its variables, and prepares its schemas.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::catalog::Entry;
use crate::secrets::{Recipient, names_a_secret};
use crate::settings::{
    CallerField, CallerText, Expander, Patterns, RuleSpec, Schema, Variables, Verbatim, matches,
    may_match_under,
};

/// What the names of callers start with.
const CALLER_KINDS: [&str; 4] = ["key:", "group:", "oauth:", "ip:"];

/// A rule that is ready to be applied.
#[derive(PartialEq)]
pub struct Rule {
    /// Where it is set, such as `rules[0]`.
    pub key: String,
    pub tools: Patterns,
    pub callers: Patterns,
    pub confirm: bool,
    pub allow_markers: bool,
    /// What it says of each argument, by the argument's name.
    pub bounds: Vec<(String, Bound)>,
}

/// What a rule says of one argument.
#[derive(PartialEq)]
pub enum Bound {
    Pin(Pinned),
    Require(Schema),
    /// It lies in one of these folders.
    Under(Vec<CallerText>),
}

/// A value whose texts may differ by caller.
#[derive(PartialEq)]
pub enum Pinned {
    Text(CallerText),
    List(Vec<Self>),
    Table(Vec<(String, Self)>),
    Fixed(Value),
}

impl Rule {
    /// Compiles the rule that is set at `key`. The error begins with that key.
    pub fn compile(key: String, spec: &RuleSpec, variables: &Variables) -> Result<Self, String> {
        let mut rule = Self {
            key,
            tools: spec.tools.clone(),
            callers: spec.callers.clone(),
            confirm: spec.confirm,
            allow_markers: spec.allow_markers,
            bounds: Vec::new(),
        };
        let checked = rule.check_lists();
        match checked.and_then(|()| rule.read_bounds(spec, variables)) {
            Ok(()) => Ok(rule),
            Err(why) => Err(format!("{}{why}", rule.key)),
        }
    }

    /// Whether it applies to this tool, for the callers whom it names.
    pub fn covers(&self, tool: &Entry) -> bool {
        tool.connects.is_none() && self.tools.restricts(tool.name())
    }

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

    fn read_bounds(&mut self, spec: &RuleSpec, variables: &Variables) -> Result<(), String> {
        let recipient = self.as_recipient();
        let expander = Expander::for_recipient(&recipient, variables);
        let mut bounds = Vec::new();
        let mut add = |table: &str, name: &String, bound: Result<Bound, String>| {
            let bound = bound.map_err(|why| format!(".{table}.{name}: {why}"));
            bound.map(|bound| bounds.push((name.clone(), bound)))
        };
        for (name, Verbatim(value)) in &spec.pin {
            add(
                "pin",
                name,
                Pinned::read(name, value, expander).map(Bound::Pin),
            )?;
        }
        for (name, Verbatim(schema)) in &spec.require {
            add(
                "require",
                name,
                Schema::strict(schema.clone()).map(Bound::Require),
            )?;
        }
        for (name, Verbatim(folders)) in &spec.under {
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

/// Returns the arguments that these rules set in the caller's place.
pub fn pinned_names(rules: &[&Rule]) -> Vec<String> {
    let pins = rules.iter().flat_map(|rule| rule.pins());
    let names: BTreeSet<_> = pins.map(|(name, _)| name.to_owned()).collect();
    names.into_iter().collect()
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
    pub fn caller_fields<'a>(&'a self, name: &'a str) -> Vec<(&'a str, &'a CallerField)> {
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
