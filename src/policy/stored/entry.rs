//! One stored entry: what the store keeps of it, and what that means.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::id::{EntryId, Kind};
use crate::settings::{
    Block, FILLED_LATER, Key, Patterns, Profile, RuleSpec, Scope, ScriptSpec, SettingsError,
    UpstreamSpec, View, change_texts, escape, read_table,
};

/// What the store keeps of an entry. This is a part of the store's format.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Record {
    /// Its table, with its secrets.
    pub body: Value,
    /// Who has last changed it, and what that person is called.
    pub changed_by: String,
    pub changed_by_name: Option<String>,
    /// In RFC 3339.
    pub changed_at: String,
    /// The manager with patterns who has last stored it. A full manager's change keeps them.
    pub maker: Option<Profile>,
    /// A full manager has stored it at some time, so no other may loosen it.
    pub is_locked: bool,
    /// The other ids of the person whom a block or a key's `owner` names.
    pub aliases: Vec<String>,
    /// The ids of all who have been shown a key's token, by making or rotating it.
    pub shown_to: BTreeSet<String>,
}

impl Record {
    /// Returns `shown_to`. A record of store format 5 or older knows only of its last change.
    pub fn all_shown_to(&self) -> BTreeSet<String> {
        if !self.shown_to.is_empty() {
            return self.shown_to.clone();
        }
        let maker = self.maker.iter().map(|maker| maker.id.clone());
        maker.chain([self.changed_by.clone()]).collect()
    }
}

/// An entry's table, as one of the settings file would be read.
#[derive(Clone)]
pub enum Content {
    Upstream(Box<UpstreamSpec>),
    Key(Arc<Key>),
    Grant(Scope),
    Rule(Box<RuleSpec>),
    View(View),
    Script(Box<ScriptSpec>),
    Block(Block),
}

/// An entry that has been read from the store.
pub struct Entry {
    pub version: i64,
    pub record: Record,
    pub content: Result<Content, SettingsError>,
    /// The size of its table.
    pub bytes: usize,
}

impl Entry {
    /// `record` is `None` if the entry's row is damaged.
    pub fn new(id: &EntryId, version: i64, record: Option<Record>) -> Self {
        let damaged = || {
            Err("its row in the store is damaged. Store it again"
                .to_owned()
                .into())
        };
        let content = record.as_ref().map_or_else(damaged, |it| in_force(id, it));
        let record = record.unwrap_or_default();
        Self {
            version,
            bytes: record.body.to_string().len(),
            record,
            content,
        }
    }

    /// Whether it fills in a value of its caller's, other than their id and their name.
    pub(super) fn sends_private_values(&self) -> bool {
        let text = self.record.body.to_string();
        let rest = text
            .replace("${caller.id}", "")
            .replace("${caller.name}", "");
        rest.contains("${caller.") || rest.contains("${request.")
    }
}

/// Reads a record. The keys that the settings would expand are escaped first.
fn in_force(id: &EntryId, record: &Record) -> Result<Content, SettingsError> {
    let mut body = record.body.clone();
    if let (Kind::Upstreams | Kind::Rules, Some(fields)) = (id.kind, body.as_object_mut()) {
        let fields = fields.iter_mut();
        for (_, value) in fields.filter(|(key, _)| FILLED_LATER.contains(&key.as_str())) {
            change_texts(value, &as_literal);
        }
    }
    let mut content = Content::read(id.kind, body)?;
    match &mut content {
        Content::Key(key) => {
            let key = Arc::make_mut(key);
            key.maker.clone_from(&record.maker);
            key.owner_aliases.clone_from(&record.aliases);
            key.shown_to = Vec::from_iter(record.all_shown_to());
        }
        Content::Script(script) => script.maker.clone_from(&record.maker),
        Content::Block(block) => block.aliases.clone_from(&record.aliases),
        Content::Rule(rule) => rule.name = Some(id.name.to_string()),
        _ => {}
    }
    Ok(content)
}

/// Escapes each `${` but those of a caller's values, which name no variable or file.
pub fn as_literal(text: &str) -> String {
    let escaped = escape(text).replace("$${caller.", "${caller.");
    escaped.replace("$${request.", "${request.")
}

impl Content {
    /// Reads a table of this kind, or names each key that is wrong.
    pub fn read(kind: Kind, body: Value) -> Result<Self, SettingsError> {
        Ok(match kind {
            Kind::Upstreams => Self::Upstream(read_table(body)?),
            Kind::Keys => Self::Key(read_table(body)?),
            Kind::Groups | Kind::People => Self::Grant(read_table(body)?),
            Kind::Rules => Self::Rule(read_table(body)?),
            Kind::Views => Self::View(read_table(body)?),
            Kind::Scripts => Self::Script(read_table(body)?),
            Kind::Blocks => Self::Block(read_table(body)?),
        })
    }

    /// Returns its table in one form, without the keys that have their defaults.
    pub fn to_table(&self) -> Value {
        let with_no_tools = json!({ "tools": Patterns::default() });
        let mut table = match self {
            Self::Upstream(upstream) => without_defaults(&**upstream, json!({})),
            Self::Key(key) => without_defaults(&**key, with_no_tools),
            Self::Grant(scope) => without_defaults(scope, json!({})),
            Self::Rule(rule) => without_defaults(&**rule, with_no_tools),
            Self::View(view) => without_defaults(view, json!({})),
            Self::Script(script) => without_defaults(&**script, json!({})),
            Self::Block(block) => without_defaults(block, json!({})),
        };
        // An entry's name stands beside its table.
        table.as_object_mut().map(|it| it.shift_remove("name"));
        for inner in ["oauth", "sandbox"] {
            if let Some(Value::Object(fields)) = table.get_mut(inner) {
                let unset = [json!(null), json!(false), json!(0), json!([]), json!({})];
                fields.retain(|key, it| !unset.contains(it) && (*it != "" || key == "resource"));
            }
        }
        let overrides = table.get_mut("overrides").and_then(Value::as_object_mut);
        for changes in overrides.into_iter().flat_map(|all| all.values_mut()) {
            let fields = changes.as_object_mut().into_iter();
            fields.for_each(|fields| fields.retain(|_, value| !value.is_null()));
        }
        table
    }
}

/// `least` is the smallest table of this type. Its keys always stay.
fn without_defaults<T: Serialize + DeserializeOwned>(entry: &T, least: Value) -> Value {
    let usual = json!(read_table::<T>(least.clone()).ok());
    let mut table = json!(entry);
    if let Some(fields) = table.as_object_mut() {
        fields.retain(|key, value| *value != usual[key] || least.get(key).is_some());
    }
    table
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::settings::{Expander, Variables};

    #[test]
    fn no_stored_text_reads_a_variable() {
        let variables = Variables::from([("A".into(), "leaked".into())]);
        let piece = r"(\$|\{|\}|\$\{|A|:-|caller\.|request\.|vars\.|id|env:){0,12}";
        proptest!(crate::seeded(), |(text in piece)| {
            let expander = Expander::for_setting(&variables);
            if let Ok(read) = expander.expand_for_callers(&as_literal(&text)) {
                let filled = read.fill(|_| Ok::<_, ()>(String::new())).unwrap();
                prop_assert!(!filled.contains("leaked"));
                prop_assert!(text.contains("caller.") || text.contains("request.") || filled == text);
            }
        });
    }
}
