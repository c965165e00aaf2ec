//! Says which of the audit's rows are wanted, and holds what is found.

use std::collections::BTreeMap;

use super::AuditKey;
use crate::protocol::Json;
use crate::settings::Patterns;

/// As a query's outcome, this stands for every one but `ok`.
pub const FAILED: &str = "failed";

/// Which rows are wanted. `None` allows any.
#[derive(Clone, Default)]
pub struct AuditQuery {
    pub callers: Option<Vec<String>>,
    pub tools: Option<Vec<String>>,
    pub outcome: Option<String>,
    /// In microseconds since 1970.
    pub since: Option<i64>,
    pub until: Option<i64>,
    /// A text that the arguments hold, in small letters.
    pub contains: Option<String>,
    /// What a record with no tool must be about, in small letters: its prompt, resource or event.
    pub subjects: Option<Patterns>,
}

impl AuditQuery {
    pub fn allows_outcome(&self, outcome: &str) -> bool {
        match self.outcome.as_deref() {
            Some(FAILED) => outcome != "ok",
            wanted => wanted.is_none_or(|wanted| wanted == outcome),
        }
    }

    /// Whether the store cannot tell the wanted rows by its indexes, so that each must be read.
    pub fn needs_a_scan(&self) -> bool {
        self.contains.is_some() || self.subjects.is_some()
    }

    /// Decides what the store's own conditions leave open.
    pub fn allows_record(&self, record: &str) -> bool {
        self.allows_subject(record) && self.allows_arguments(record)
    }

    fn allows_subject(&self, record: &str) -> bool {
        let Some(wanted) = &self.subjects else {
            return true;
        };
        let record = Json::parse(record.to_owned().into()).ok();
        let record = record.and_then(Json::into_object).unwrap_or_default();
        let text = |key: &str| record.text(key).map(|text| text.to_lowercase());
        let event = || Vec::from_iter(["event", "source"].into_iter().filter_map(text)).join(" ");
        let subject = || text("prompt").or_else(|| text("uri")).unwrap_or_else(event);
        text("tool").is_some() || wanted.grants(subject().as_str().into())
    }

    /// Whether a record's arguments hold the text that is wanted, in a name or in a value.
    fn allows_arguments(&self, record: &str) -> bool {
        let Some(wanted) = &self.contains else {
            return true;
        };
        let record = Json::parse(record.to_owned().into()).ok();
        let arguments = record.and_then(|it| it.into_object()?.remove("arguments"));
        let Some(arguments) = arguments.filter(|it| !it.is_null()) else {
            return false;
        };
        let as_in_json = serde_json::Value::from(wanted.as_str()).to_string();
        let escaped = &as_in_json[1..as_in_json.len() - 1];
        let mut holds_it = |text: &[u8]| {
            let text = String::from_utf8_lossy(text).to_lowercase();
            text.contains(wanted) || text.contains(escaped)
        };
        arguments.any_text(&mut holds_it)
    }
}

/// How rows are ordered, and the place after which they start.
#[derive(Clone, Copy)]
pub enum Order<'a> {
    OldestFirst(Option<AuditKey>),
    NewestFirst(Option<AuditKey>),
    /// Only those that have these change numbers, in their order.
    ByChange(&'a [i64]),
}

#[derive(Clone, Copy)]
pub enum AuditColumn {
    Caller,
    Tool,
}

impl AuditColumn {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Caller => "caller",
            Self::Tool => "tool",
        }
    }
}

/// A tool's name, or a caller's id.
pub struct AuditName {
    pub id: String,
    /// What the caller is called, if they are a person.
    pub person: Option<String>,
}

impl AuditName {
    /// Takes the person's name from a record, or from its start.
    pub fn of(id: &str, record: &str) -> Self {
        // The arguments come after the id, and may have a member of the same name.
        let own_fields = record.split(r#","id":""#).next().unwrap_or_default();
        let person = own_fields.split_once(r#","name":"#).and_then(|(_, rest)| {
            let mut values = serde_json::Deserializer::from_str(rest).into_iter();
            values.next()?.ok()
        });
        Self {
            id: id.into(),
            person,
        }
    }
}

/// The calls of one tool, or of one caller.
#[derive(Default)]
pub struct AuditUsage {
    pub name: String,
    pub calls: i64,
    pub errors: i64,
    pub arguments_bytes: i64,
    pub result_bytes: i64,
}

pub struct FoundRow {
    pub key: AuditKey,
    pub change_number: i64,
    pub outcome: String,
    pub record: String,
}

/// Some tool calls, added up.
#[derive(Default)]
pub struct AuditSum {
    pub calls: i64,
    pub errors: i64,
    pub micros: i64,
}

/// The same tool calls, added up in three ways.
#[derive(Default)]
pub struct AuditTotals {
    /// The key is the start of a step of time, in microseconds since 1970.
    pub by_step: BTreeMap<i64, AuditSum>,
    pub by_caller: BTreeMap<String, AuditSum>,
    pub by_tool: BTreeMap<String, AuditSum>,
}

/// A `WHERE` clause. Numbers are written into it, and texts are bound.
#[derive(Default)]
pub(super) struct Conditions<'a> {
    pub all: Vec<String>,
    pub texts: Vec<&'a str>,
}

impl<'a> Conditions<'a> {
    pub fn of(query: &'a AuditQuery) -> Self {
        let mut conditions = Self::default();
        for (column, names) in [("caller", &query.callers), ("tool", &query.tools)] {
            if let Some(names) = names {
                conditions.one_of(column, names);
            }
        }
        match &query.outcome {
            Some(ok) if ok == "ok" => conditions.all.push("outcome = 'ok'".into()),
            Some(outcome) => {
                // The index of failures is used only by a query that repeats its condition.
                conditions.all.push("outcome <> 'ok'".into());
                if outcome != FAILED {
                    conditions.one_of("outcome", std::slice::from_ref(outcome));
                }
            }
            None => {}
        }
        let since = query.since.unwrap_or_default();
        conditions.all.push(format!("began >= {since}"));
        let until = query.until.map(|until| format!("began < {until}"));
        conditions.all.extend(until);
        // JSON may spell other characters in several ways, so the store looks only for the longest
        // plain word. `allows_record` then decides.
        let text = query.contains.as_deref().unwrap_or_default();
        let words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
        if let Some(word) = words
            .max_by_key(|word| word.len())
            .filter(|it| !it.is_empty())
        {
            conditions
                .all
                .push(format!("lower(record) LIKE '%{word}%'"));
        }
        conditions
    }

    fn one_of(&mut self, column: &str, texts: &'a [String]) {
        let mut places = Vec::new();
        for text in texts {
            self.texts.push(text);
            places.push(format!("${}", self.texts.len()));
        }
        self.all.push(match places.as_slice() {
            [] => "1 = 0".into(),
            _ => format!("{column} IN ({})", places.join(",")),
        });
    }

    pub fn clause(&self) -> String {
        self.all.join(" AND ")
    }
}
