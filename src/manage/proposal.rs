//! Works out what a manager's request would make of the policy, and whether it may. Nothing is
//! stored or started here.

use std::sync::Arc;

use serde_json::Value;

use super::consequences::{
    check_a_manager_stays, check_blocked_key, check_no_orphans, check_outcome,
    check_pinned_secrets, owned_by_the_file,
};
use super::error::{ManageError, Misfit};
use super::rights;
use super::shown::{Shown, etag, in_the_file, missing};
use crate::auth::{Caller, possible_holders};
use crate::policy::stored::{Content, Entry, EntryId, Kind, Record, Stored, secrets};
use crate::policy::{Policy, recompile};
use crate::settings::{HIDDEN, Profile, new_token};

const MAX_ENTRY_BYTES: usize = 64 << 10;
/// What an entry counts for beside its table, since it is also compiled.
const BYTES_PER_ENTRY: usize = 1 << 10;
const MAX_BYTES: usize = 64 << 20;
/// Each upstream may keep connections and lists of its own.
const MAX_UPSTREAMS: usize = 1000;

/// What a manager asks for.
pub struct Request {
    pub id: EntryId,
    pub action: Action,
    pub precondition: Precondition,
}

pub enum Action {
    Put(Value),
    Delete,
    /// Gives a key a new token.
    Rotate,
}

/// The headers by which a manager says what they expect to replace.
#[derive(Default)]
pub struct Precondition {
    pub if_match: Option<String>,
    /// `If-None-Match: *`.
    pub must_be_new: bool,
}

/// A change that has been checked.
pub struct Proposal {
    pub policy: Policy,
    pub revision: i64,
    pub before: Option<Arc<Entry>>,
    pub after: Option<Arc<Entry>>,
    pub token: Option<String>,
    pub warnings: Vec<String>,
}

/// What is known of a request beside its own text.
#[derive(Default)]
pub struct Occasion {
    /// When it was made.
    pub time: String,
    /// The other ids of the person whom it names.
    pub aliases: Vec<String>,
}

/// Checks a request against the policy in force.
pub fn propose(
    request: &Request,
    manager: &Caller,
    running: &Policy,
    occasion: Occasion,
) -> Result<Proposal, ManageError> {
    let id = &request.id;
    rights::check_name(id, manager)?;
    let before = running.stored.entries.get(id).cloned();
    let is_a_deletion = matches!(request.action, Action::Delete);
    // A stored entry that the file has come to hide can still be deleted.
    if in_the_file(id, &running.files.spec).is_some() && !(is_a_deletion && before.is_some()) {
        return Err(owned_by_the_file(id));
    }
    if let Some(before) = &before {
        rights::check_existing(id, before, manager, running)?;
    }
    check_precondition(request, before.as_deref())?;

    let mut warnings = Vec::new();
    let old_table = before.as_ref().map(|entry| &entry.record.body);
    let mut table = match (&request.action, old_table) {
        (Action::Put(given), _) => Some(table_to_store(id, given, old_table, &mut warnings)?),
        (_, None) => return Err(missing(id)),
        (Action::Rotate, Some(old)) => Some(old.clone()),
        (Action::Delete, _) => None,
    };
    let is_a_rotation = matches!(request.action, Action::Rotate);
    let kept_token = old_table.filter(|_| !is_a_rotation);
    let token = table.as_mut().and_then(|it| give_token(id, it, kept_token));

    // Revisions are only ever compared for equality, so a restored backup is a change like any other.
    let revision = rand::random_range(1..1 << 53);
    let is_full_manager = manager.grant.manages_everything();
    let old_record = before.as_ref().map(|entry| &entry.record);
    let maker = match is_full_manager {
        true => old_record.and_then(|old| old.maker.clone()),
        false => Some(Profile::clone(&manager.profile())),
    };
    let was_locked = old_record.is_some_and(|old| old.is_locked);
    let aliases = match old_record {
        Some(old) if is_a_rotation || id.kind == Kind::Blocks && occasion.aliases.is_empty() => {
            old.aliases.clone()
        }
        _ => occasion.aliases,
    };
    let of_a_key = old_record.filter(|_| id.kind == Kind::Keys);
    let mut shown_to = of_a_key.map(Record::all_shown_to).unwrap_or_default();
    if token.is_some() {
        shown_to.extend(possible_holders(manager, &running.spec));
    }
    let after = table.map(|body| {
        let record = Record {
            body,
            changed_by: manager.name.to_string(),
            changed_by_name: manager.display_name().map(Into::into),
            changed_at: occasion.time,
            maker,
            is_locked: was_locked || (is_full_manager && !is_a_rotation),
            aliases,
            shown_to,
        };
        Arc::new(Entry::new(id, revision, Some(record)))
    });
    if before.is_none() {
        check_blocked_key(id, running)?;
        check_no_orphans(id, running)?;
    }
    let mut stored = Stored::clone(&running.stored);
    stored.revision = Some(revision);
    stored.entries.remove(id);
    if let Some(after) = &after {
        let content = after.content.as_ref();
        let content = content.map_err(|error| ManageError::invalid(id, &error.0))?;
        rights::check_new(id, content, manager, running)?;
        if let Some(before) = &before {
            rights::check_not_loosened(id, before, content, manager, running)?;
        }
        check_pinned_secrets(id, before.as_deref(), after, running)?;
        check_room(id, after, &stored)?;
        stored.entries.insert(id.clone(), after.clone());
    }
    let policy = recompile(running, stored);
    check_outcome(id, manager, running, &policy)?;
    check_a_manager_stays(id, manager, running, &policy)?;
    Ok(Proposal {
        policy,
        revision,
        before,
        after,
        token,
        warnings,
    })
}

/// An `etag` that comes back in the table counts as `If-Match`.
fn check_precondition(request: &Request, before: Option<&Entry>) -> Result<(), ManageError> {
    let id = &request.id;
    let in_table = match &request.action {
        Action::Put(table) if before.is_some() => table["etag"].as_str(),
        _ => None,
    };
    let expected = request.precondition.if_match.as_deref().or(in_table);
    let is_as_expected = |list: &str| {
        let tags = list.split(',').map(|it| it.trim().trim_start_matches("W/"));
        let mut tags = tags.map(|tag| tag.trim_matches('"'));
        before.is_some_and(|it| tags.any(|tag| tag == "*" || tag == etag(it).trim_matches('"')))
    };
    if expected.is_none_or(is_as_expected)
        && !(request.precondition.must_be_new && before.is_some())
    {
        return Ok(());
    }
    Err(ManageError::Stale(
        match before.map(|entry| &entry.record) {
            Some(record) => format!(
                "{id} was stored by {} at {}. Read it again before you change it",
                record
                    .changed_by_name
                    .as_ref()
                    .unwrap_or(&record.changed_by),
                record.changed_at
            ),
            None => format!("{id} has been deleted since you read it"),
        },
    ))
}

/// Returns the table in its one form, with the old table's secrets if they may stay.
fn table_to_store(
    id: &EntryId,
    given: &Value,
    old: Option<&Value>,
    warnings: &mut Vec<String>,
) -> Result<Value, ManageError> {
    id.check_name()
        .map_err(|why| ManageError::in_field("name", why))?;
    let given = without_own_keys(id, given)?;
    let read = |mut table: Value| {
        secrets::drop_nulls(&mut table);
        let content = Content::read(id.kind, table);
        let content = content.map_err(|error| ManageError::unreadable(id, error))?;
        Ok::<_, ManageError>(content.to_table())
    };
    let mut table = read(given.clone())?;
    let mut why_hidden = "there is no stored value to keep";
    if let Some(old) = old {
        let mut restored = given;
        let left_out = secrets::restore(&mut restored, old);
        let restored = read(restored)?;
        if secrets::has_same_destination(&restored, old) {
            table = restored;
        } else {
            why_hidden = "a secret never follows its entry to another address or program";
            let dropped = left_out.iter();
            warnings.extend(dropped.map(|key| format!("{id}.{key} was not kept: {why_hidden}")));
        }
    }
    let still_hidden = secrets::keys_still_hidden(&table);
    if !still_hidden.is_empty() {
        let misfit = |field: String| Misfit {
            message: format!("{field}: write the value in place of {HIDDEN}, since {why_hidden}"),
            field,
        };
        return Err(ManageError::Invalid(
            still_hidden.into_iter().map(misfit).collect(),
        ));
    }
    let text = table.to_string().replace("${caller.", "");
    if text.replace("${request.", "").contains("${") {
        warnings.push(format!(
            "{id}: stored text is never expanded, so a ${{…}} stays as it is"
        ));
    }
    Ok(table)
}

fn without_own_keys(id: &EntryId, given: &Value) -> Result<Value, ManageError> {
    let Value::Object(mut fields) = given.clone() else {
        return Err(ManageError::in_field("body", "expected a JSON object"));
    };
    if fields.get("name").is_some_and(|name| *name != *id.name) && !fields.contains_key("origin") {
        return Err(ManageError::in_field(
            "name",
            "it differs from the one in the path",
        ));
    }
    fields.retain(|key, _| !Shown::OWN_KEYS.contains(&key.as_str()));
    for key in ["token", "token_sha256"]
        .into_iter()
        .filter(|_| id.kind == Kind::Keys)
    {
        if fields
            .remove(key)
            .is_some_and(|value| !value.is_null() && value != "")
        {
            return Err(ManageError::in_field(
                key,
                "toolgate makes a stored key's token",
            ));
        }
    }
    Ok(fields.into())
}

/// Gives a key's table the token of the `old` one, or else a new token, which it returns.
fn give_token(id: &EntryId, table: &mut Value, old: Option<&Value>) -> Option<String> {
    let fields = table.as_object_mut().filter(|_| id.kind == Kind::Keys)?;
    if let Some(hash) = old.and_then(|old| old.get("token_sha256")) {
        fields.insert("token_sha256".into(), hash.clone());
        return None;
    }
    let (token, hash) = new_token();
    fields.insert("token_sha256".into(), hash.into());
    Some(token)
}

fn check_room(id: &EntryId, entry: &Entry, others: &Stored) -> Result<(), ManageError> {
    let entries = others.entries.values();
    let used: usize = entries.map(|it| it.bytes + BYTES_PER_ENTRY).sum();
    let upstreams = others.of_kind(Kind::Upstreams).count();
    let why = if entry.bytes > MAX_ENTRY_BYTES {
        format!("an entry may have {} KiB", MAX_ENTRY_BYTES >> 10)
    } else if id.kind == Kind::Upstreams && upstreams >= MAX_UPSTREAMS {
        format!("the store may have {MAX_UPSTREAMS} upstreams")
    } else if used + entry.bytes > MAX_BYTES && id.kind != Kind::Blocks {
        format!("all stored entries may have {} MiB", MAX_BYTES >> 20)
    } else if used > 2 * MAX_BYTES {
        // Blocks have room of their own, so that a full store stops nobody from cutting a caller off.
        format!(
            "all stored entries and blocks may have {} MiB",
            MAX_BYTES >> 19
        )
    } else {
        return Ok(());
    };
    Err(ManageError::in_field("body", why))
}
