//! Refuses a change for what it would do to other entries, or for what they would do to it.

use super::error::ManageError;
use crate::auth::Caller;
use crate::catalog::prefix_of;
use crate::policy::Policy;
use crate::policy::stored::{Content, Entry, EntryId, Kind, secrets};

pub fn owned_by_the_file(id: &EntryId) -> ManageError {
    ManageError::Conflict(format!(
        "{id} is set in the settings file, which always wins. Only the operator can change it"
    ))
}

/// A new block of a mistyped key would cut nobody off.
pub fn check_blocked_key(id: &EntryId, policy: &Policy) -> Result<(), ManageError> {
    match id
        .name
        .strip_prefix("key:")
        .filter(|_| id.kind == Kind::Blocks)
    {
        Some(name) if name != "default" && !policy.spec.keys.contains_key(name) => {
            Err(ManageError::in_field("name", "there is no such key"))
        }
        _ => Ok(()),
    }
}

/// A new key must not bring back the keys that an earlier one of its name has made.
pub fn check_no_orphans(id: &EntryId, policy: &Policy) -> Result<(), ManageError> {
    let caller = format!("key:{}", id.name);
    let mut keys = policy
        .stored
        .of_kind(Kind::Keys)
        .filter(|_| id.kind == Kind::Keys);
    match keys.find(|(_, key)| key.record.maker.as_ref().is_some_and(|it| it.id == caller)) {
        Some((orphan, _)) => Err(ManageError::Conflict(format!(
            "An earlier key of that name made {orphan}, which would work again. Delete that \
             first, or choose another name"
        ))),
        None => Ok(()),
    }
}

/// A secret that a stored rule pins must not reach an upstream that is new, or has moved.
pub fn check_pinned_secrets(
    id: &EntryId,
    before: Option<&Entry>,
    after: &Entry,
    policy: &Policy,
) -> Result<(), ManageError> {
    let Ok(Content::Upstream(upstream)) = &after.content else {
        return Ok(());
    };
    let table = &after.record.body;
    let is_unmoved = |old: &Entry| {
        let old = &old.record.body;
        secrets::has_same_destination(table, old) && table["prefix"] == old["prefix"]
    };
    if before.is_some_and(is_unmoved) {
        return Ok(());
    }
    let prefix = prefix_of(&id.name, upstream);
    for (rule_id, entry) in policy.stored.of_kind(Kind::Rules) {
        let body = &entry.record.body;
        if matches!(&entry.content, Ok(Content::Rule(rule)) if rule.may_cover(&prefix))
            && secrets::hidden(body)["pin"] != body["pin"]
        {
            return Err(ManageError::Conflict(format!(
                "{rule_id} pins a secret for {prefix}*, and a secret never follows an upstream to \
                 another address. Delete that rule, and store it again after this change"
            )));
        }
    }
    Ok(())
}

/// Refuses a change that leaves its own entry, or any that was sound, with a mistake.
pub fn check_outcome(
    id: &EntryId,
    manager: &Caller,
    running: &Policy,
    policy: &Policy,
) -> Result<(), ManageError> {
    if policy.shadowed.contains(id) {
        return Err(owned_by_the_file(id));
    }
    if let Some(mistakes) = policy.problems.get(id) {
        return Err(ManageError::invalid(id, mistakes));
    }
    let of_the_file = policy
        .mistakes
        .iter()
        .filter(|it| !running.mistakes.contains(it));
    let of_others = policy.problems.iter();
    let of_others = of_others.filter(|(other, _)| !running.problems.contains_key(other));
    let broken = Vec::from_iter(of_the_file.chain(of_others.flat_map(|(_, it)| it)));
    if broken.is_empty() {
        return Ok(());
    }
    let error = ManageError::invalid(id, broken);
    Err(match policy.stored.entries.contains_key(id) {
        false if manager.grant.manages_everything() => {
            ManageError::Conflict(format!("Other entries name {id}:\n{error}"))
        }
        false => ManageError::Conflict(format!("Other entries name {id}. Ask a full manager")),
        true => error,
    })
}

pub fn check_a_manager_stays(
    id: &EntryId,
    manager: &Caller,
    running: &Policy,
    policy: &Policy,
) -> Result<(), ManageError> {
    let why = if id.kind == Kind::Blocks && manager.profile().is_called(&id.name) {
        "Nobody blocks themselves. Ask another manager"
    } else if !has_a_full_manager(policy) && has_a_full_manager(running) {
        "That would leave nobody with manage = true. Make another manager first"
    } else {
        return Ok(());
    };
    Err(ManageError::Conflict(why.into()))
}

fn has_a_full_manager(policy: &Policy) -> bool {
    let blocks = &policy.spec.blocks;
    let grants = policy.grants.iter();
    let mut managers = grants.filter(|it| it.manage.everything() && !it.has_expired());
    managers.any(|grant| {
        if let Some(name) = grant.key.strip_prefix("keys.") {
            let owner = policy.spec.keys.get(name).and_then(|key| key.owner.clone());
            let mut ids = [format!("key:{name}")].into_iter().chain(owner);
            return ids.all(|id| !blocks.contains_key(&id));
        }
        let person = grant.key.strip_prefix("oauth.people.");
        person.is_none_or(|person| !blocks.contains_key(&format!("oauth:{person}")))
    })
}
