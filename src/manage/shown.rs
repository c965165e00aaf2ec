//! Shows the entries to a manager, without their secrets.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use super::error::ManageError;
use super::rights;
use crate::auth::Caller;
use crate::policy::Policy;
use crate::policy::stored::{Content, Entry, EntryId, Kind, secrets};
use crate::secrets::scrub;
use crate::settings::{Spec, change_texts};

/// An entry: the keys of its table, and beside them what toolgate knows of it.
#[derive(Default, Serialize, JsonSchema)]
pub struct Shown {
    pub name: String,
    /// `file` or `store`. An entry of the file is read-only.
    pub origin: &'static str,
    #[serde(flatten)]
    pub table: Map<String, Value>,
    /// Send it back as `If-Match`, so that nobody else's change is overwritten.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub etag: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed_at: Option<String>,
    /// The manager whose rules, quota, expiry and block hold for this key too, or whose rights
    /// bound this script's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound_to: Option<String>,
    /// Why a stored entry of this name is not in force as it is written.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// A new or rotated key's token. It is shown only this once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

impl Shown {
    /// The keys that stand beside a table. A table that is sent back may still have them.
    pub const OWN_KEYS: [&str; 8] = [
        "name",
        "origin",
        "etag",
        "changed_by",
        "changed_at",
        "bound_to",
        "problems",
        "warnings",
    ];
}

/// Returns a stored entry's `ETag`.
pub fn etag(entry: &Entry) -> String {
    format!("\"{:x}\"", entry.version)
}

/// Returns the entries of one kind that are among a manager's, the file's first.
pub fn list(kind: Kind, manager: &Caller, policy: &Policy) -> Result<Vec<Shown>, ManageError> {
    rights::check_manager(manager)?;
    let of_the_file = kind.names_in(&policy.files.spec);
    let of_the_file = of_the_file.iter().map(|name| EntryId::new(kind, name));
    let stored = policy.stored.of_kind(kind).map(|(id, _)| id.clone());
    let stored = stored.filter(|id| in_the_file(id, &policy.files.spec).is_none());
    let theirs = of_the_file.chain(stored);
    let theirs = theirs.filter(|id| rights::is_theirs(id, manager));
    Ok(theirs.filter_map(|id| describe(&id, policy)).collect())
}

/// Returns one entry, with the warnings about it.
pub fn show(id: &EntryId, manager: &Caller, policy: &Policy) -> Result<Shown, ManageError> {
    rights::check_name(id, manager)?;
    describe_in_full(id, policy).ok_or_else(|| missing(id))
}

pub(super) fn missing(id: &EntryId) -> ManageError {
    ManageError::NotFound(format!(
        "There is no {} named {:?}",
        id.kind.noun(),
        id.name
    ))
}

pub(super) fn describe_in_full(id: &EntryId, policy: &Policy) -> Option<Shown> {
    let mut shown = describe(id, policy)?;
    if shown.origin == "store" && shown.problems.is_empty() {
        let warnings = policy.warnings.iter();
        let own = warnings.filter(|warning| policy.stored.subject_of(warning) == Some(id));
        shown.warnings = own.cloned().collect();
    }
    Some(shown)
}

fn describe(id: &EntryId, policy: &Policy) -> Option<Shown> {
    let problems = policy.problems.get(id).into_iter().flatten();
    let mut shown = Shown {
        name: id.name.to_string(),
        problems: problems.map(ToString::to_string).collect(),
        ..Shown::default()
    };
    let table = if let Some(content) = in_the_file(id, &policy.files.spec) {
        shown.origin = "file";
        let mut table = secrets::hidden(&content.to_table());
        // The file's variables may have put a credential under any key.
        change_texts(&mut table, &|text| scrub(text).into_owned());
        table
    } else {
        let entry = policy.stored.entries.get(id)?;
        let record = &entry.record;
        shown.origin = "store";
        shown.etag = Some(etag(entry));
        shown.changed_by = Some(
            record
                .changed_by_name
                .as_ref()
                .unwrap_or(&record.changed_by)
                .clone(),
        );
        shown.changed_at = Some(record.changed_at.clone());
        let maker = record
            .maker
            .as_ref()
            .filter(|_| id.kind.is_bound_to_its_maker());
        shown.bound_to = maker.map(|maker| maker.name.as_ref().unwrap_or(&maker.id).clone());
        secrets::hidden(&record.body)
    };
    if let Value::Object(table) = table {
        shown.table = table;
    }
    Some(shown)
}

/// Returns the file's entry of this kind and name.
pub(super) fn in_the_file(id: &EntryId, file: &Spec) -> Option<Content> {
    let name = &*id.name;
    Some(match id.kind {
        Kind::Upstreams => Content::Upstream(file.upstreams.get(name)?.clone().into()),
        Kind::Keys => Content::Key(Arc::clone(file.keys.get(name)?)),
        Kind::Groups => Content::Grant(file.groups.get(name)?.clone()),
        Kind::People => Content::Grant(file.people.get(name)?.clone()),
        Kind::Views => Content::View(file.views.get(name)?.clone()),
        Kind::Scripts => Content::Script(file.scripts.get(name)?.clone().into()),
        Kind::Blocks => Content::Block(file.blocks.get(name)?.clone()),
        Kind::Rules => {
            let place = Kind::Rules.names_in(file).iter().position(|it| it == name);
            Content::Rule(file.rules.get(place?)?.clone().into())
        }
    })
}
