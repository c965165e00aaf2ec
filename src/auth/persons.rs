//! Works out who is behind a caller, so that nobody approves their own call.

use std::collections::BTreeSet;

use super::Caller;
use super::blocks::in_one_spelling;
use crate::settings::{Key, Profile, Spec};

/// Returns every id under which the caller, the owner of their key, or the lead whose bounds their
/// key shares is known.
pub fn persons_behind(caller: &Caller, spec: &Spec) -> BTreeSet<String> {
    let maker = caller.grant.maker.as_ref().map(|maker| &maker.profile);
    let own = caller.profile();
    let mut ids = BTreeSet::new();
    for Profile {
        id, email, name, ..
    } in maker.into_iter().chain([&*own])
    {
        ids.insert(id.clone());
        ids.extend(
            email
                .iter()
                .chain(name)
                .map(|alias| format!("oauth:{alias}")),
        );
        if let Some(key) = key_named(id, spec) {
            ids.extend(key.owner.iter().chain(&key.owner_aliases).cloned());
        }
    }
    ids.iter().map(|id| in_one_spelling(id)).collect()
}

/// Returns the ids of everyone who may be using the caller's token: those behind it, and those who
/// have made or rotated its key.
pub fn possible_holders(caller: &Caller, spec: &Spec) -> BTreeSet<String> {
    let mut ids = persons_behind(caller, spec);
    let key = key_named(&caller.name, spec);
    for id in key.into_iter().flat_map(|key| &key.shown_to) {
        ids.insert(in_one_spelling(id));
        // A manager's key may have been given an owner since.
        let owner = key_named(id, spec).and_then(|key| key.owner.as_deref());
        ids.extend(owner.map(in_one_spelling));
    }
    ids
}

fn key_named<'s>(id: &str, spec: &'s Spec) -> Option<&'s Key> {
    spec.keys.get(id.strip_prefix("key:")?).map(|key| &**key)
}
