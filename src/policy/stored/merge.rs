//! Adds the stored entries to the file's. The file always wins, and an entry with a mistake fails
//! closed without touching the others.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use serde_json::json;

use super::entry::{Content, Entry};
use super::id::{EntryId, Kind};
use super::prefixes::{check_names, check_script_name};
use super::reach;
use super::set::Stored;
use crate::catalog::prefix_of;
use crate::settings::{
    Block, Bounds, Key, Mistake, Origin, Patterns, RuleSpec, SandboxSpec, Scope, Settings, Spec,
    UpstreamSpec, mistake,
};
use crate::store::id_of;

/// What is wrong with each stored entry that is not in force as it is written.
pub type Problems = BTreeMap<EntryId, Vec<Mistake>>;

/// The file's entries and the stored ones together.
pub struct Merged {
    pub spec: Spec,
    pub problems: Problems,
    /// The stored entries whose names the file has too.
    pub shadowed: BTreeSet<EntryId>,
}

/// Merges the entries. Those in `known` have been found to have a mistake.
pub fn merge(file: &Spec, settings: &Settings, stored: &Stored, known: Problems) -> Merged {
    let mut merged = Merged {
        spec: file.clone(),
        problems: known,
        shadowed: BTreeSet::new(),
    };
    let hashes = file.keys.values().flat_map(|key| key.hash());
    let hashes: BTreeSet<_> = hashes.map(hex::encode).collect();
    for kind in Kind::ALL {
        let taken: HashSet<_> = names_of_the_file(kind, file, settings).collect();
        for (id, entry) in stored.of_kind(kind) {
            if taken.contains(&*id.name) {
                let why = mistake!("{id}: the settings file has that name too, and wins");
                merged.problems.insert(id.clone(), vec![why]);
                merged.shadowed.insert(id.clone());
                continue;
            }
            let is_known = merged.problems.contains_key(id);
            match check(id, entry, file, &hashes, &merged.spec, settings) {
                Ok(content) if !is_known => add(id, content, &mut merged.spec, settings),
                checked => {
                    let found = checked.err().into_iter().flatten();
                    let found = found.map(|why| located(id, &why));
                    merged.problems.entry(id.clone()).or_insert(found.collect());
                    add_closed(id, entry, &mut merged.spec, settings);
                }
            }
        }
    }
    merged
}

/// Upstreams and views share their names, since each upstream has a view.
fn names_of_the_file(kind: Kind, file: &Spec, settings: &Settings) -> impl Iterator<Item = String> {
    let names = match kind {
        Kind::Upstreams | Kind::Views => {
            let left_out = settings.left_out.keys().cloned().collect();
            [
                Kind::Upstreams.names_in(file),
                Kind::Views.names_in(file),
                left_out,
            ]
            .concat()
        }
        _ => kind.names_in(file),
    };
    names.into_iter()
}

/// Puts an entry's table before a mistake, which may begin with one of its keys.
fn located(id: &EntryId, Mistake(why): &Mistake) -> Mistake {
    let key = why.split_once(": ").filter(|(key, _)| !key.contains(' '));
    match key {
        Some(_) => mistake!("{id}.{why}"),
        None => mistake!("{id}: {why}"),
    }
}

fn check<'a>(
    id: &EntryId,
    entry: &'a Entry,
    file: &Spec,
    hashes_of_the_file: &BTreeSet<String>,
    so_far: &Spec,
    settings: &Settings,
) -> Result<&'a Content, Vec<Mistake>> {
    let content = entry.content.as_ref().map_err(|error| error.0.clone())?;
    let manage = &settings.manage;
    let checking = || match content {
        Content::Upstream(upstream) => {
            check_names(&id.name, upstream, so_far, settings)?;
            reach::check_upstream(upstream, manage)?;
            if entry.sends_private_values() || upstream.exchanges_logins() {
                reach::check_private_values(upstream, manage)?;
            }
            reach::check_pins_of_the_file(&prefix_of(&id.name, upstream), upstream, file, manage)
        }
        Content::Rule(rule) => {
            if entry.sends_private_values() {
                reach::check_private_pins(rule, so_far, manage)?;
            }
            reach::check_hook(rule, manage)
        }
        Content::Script(script) => {
            check_script_name(&id.name, so_far)?;
            reach::check_script(&id.name, script, so_far)
        }
        Content::Key(key) if hashes_of_the_file.contains(key.token_sha256.get().unwrap_or("")) => {
            Err("a key of the settings file has the same token, and wins".into())
        }
        Content::Grant(_) if settings.oauth.is_none() => {
            Err("the settings have no [oauth], so nobody has a login".into())
        }
        _ => Ok(()),
    };
    checking().map(|()| content).map_err(|why| vec![why])
}

fn add(id: &EntryId, content: &Content, spec: &mut Spec, settings: &Settings) {
    let name = id.name.to_string();
    match content.clone() {
        Content::Upstream(mut upstream) => {
            upstream.origin = Origin::Store(bounds_of(&upstream, settings));
            if upstream.command.is_some() {
                upstream.sandbox.get_or_insert(SandboxSpec::Switch(true));
            }
            spec.upstreams.insert(name, *upstream);
        }
        Content::Key(key) => _ = spec.keys.insert(name, key),
        Content::Grant(scope) if id.kind == Kind::Groups => _ = spec.groups.insert(name, scope),
        Content::Grant(scope) => _ = spec.people.insert(name, scope),
        Content::Rule(mut rule) => {
            rule.origin = Origin::Store(Bounds {
                networks: settings.manage.allow_networks.clone(),
                folders: Vec::new(),
                destination: String::new(),
            });
            spec.rules.push(*rule);
        }
        Content::View(view) => _ = spec.views.insert(name, view),
        Content::Script(script) => _ = spec.scripts.insert(name, *script),
        Content::Block(block) => _ = spec.blocks.insert(name, block),
    }
}

fn bounds_of(upstream: &UpstreamSpec, settings: &Settings) -> Bounds {
    let login = upstream.oauth.clone().unwrap_or_default();
    // A login's tokens are bound to the upstream's own URL already.
    let places = json!([
        upstream.command,
        login.issuer,
        login.token_url,
        login.authorize_url
    ]);
    let space = settings.store.space.as_deref().unwrap_or_default();
    Bounds {
        networks: settings.manage.allow_networks.clone(),
        folders: settings.manage.folders.clone(),
        destination: id_of(&[space, &places.to_string()]),
    }
}

/// Adds what stands in for an entry with a mistake. It grants nothing, and restricts all that the
/// entry might have. It keeps the name, which other entries may refer to.
fn add_closed(id: &EntryId, entry: &Entry, spec: &mut Spec, settings: &Settings) {
    let written = entry.content.as_ref().ok();
    let stand_in = match (id.kind, written) {
        (Kind::Upstreams, _) => {
            let upstream = UpstreamSpec {
                disabled: true,
                command: Some(String::new()),
                ..UpstreamSpec::default()
            };
            if check_names(&id.name, &upstream, spec, settings).is_err() {
                return;
            }
            Content::Upstream(upstream.into())
        }
        // A key with no token lets nobody in.
        (Kind::Keys, _) => Content::Key(Arc::new(Key::default())),
        (_, Some(Content::Grant(scope))) => Content::Grant(Scope {
            per_minute: scope.per_minute,
            per_day: scope.per_day.map(|limit| limit.max(1)),
            ..Scope::default()
        }),
        (Kind::Rules, Some(Content::Rule(rule))) => Content::Rule(rule.closed().into()),
        (Kind::Rules, _) => Content::Rule(Box::new(RuleSpec {
            name: Some(id.name.to_string()),
            tools: Patterns::all(),
            callers: Patterns::all(),
            deny: true,
            ..RuleSpec::default()
        })),
        (Kind::Blocks, _) => Content::Block(Block::default()),
        (Kind::Groups | Kind::People | Kind::Views | Kind::Scripts, _) => return,
    };
    add(id, &stand_in, spec, settings);
}
