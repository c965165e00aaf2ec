//! Says what a manager with patterns may store. One with `manage = true` may store anything.

use super::error::ManageError;
use crate::auth::Caller;
use crate::catalog::{Naming, prefix_of};
use crate::policy::stored::{Content, Entry, EntryId, Kind, check_names};
use crate::policy::{Policy, Rule};
use crate::settings::{Key, Patterns, RuleSpec, Scope, UpstreamSpec, matches, may_match_under};

/// Why a manager with patterns may not store a table, as the end of a sentence.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Beyond(String);

impl From<&str> for Beyond {
    fn from(why: &str) -> Self {
        Self(why.into())
    }
}

/// Refuses a caller who manages nothing.
pub fn check_manager(caller: &Caller) -> Result<(), ManageError> {
    if caller.grant.is_manager() {
        return Ok(());
    }
    let why = "This needs a key, scope, group or person with manage, which neither admin nor \
               ACCESS_TOKEN implies. `toolgate key NAME --manage` makes such a key";
    Err(ManageError::Forbidden(why.into()))
}

/// Whether an entry's name is among a manager's. A block of a key goes by the key's name.
pub fn is_theirs(id: &EntryId, manager: &Caller) -> bool {
    let name = match id.kind {
        Kind::Blocks => id.name.strip_prefix("key:"),
        _ => Some(&*id.name),
    };
    manager.grant.manages_everything() || name.is_some_and(|name| manager.grant.manages(name))
}

/// Whether a manager may learn of the caller with this id: any for a full one, and else their keys.
pub fn manages_caller(manager: &Caller, id: &str) -> bool {
    is_theirs(&EntryId::new(Kind::Blocks, id), manager)
}

/// Refuses a name that is not among a manager's.
pub fn check_name(id: &EntryId, manager: &Caller) -> Result<(), ManageError> {
    check_manager(manager)?;
    let why = || format!("{id} is not among the names that {} manages", manager.name);
    let theirs = is_theirs(id, manager).then_some(());
    theirs.ok_or_else(|| ManageError::Forbidden(why()))
}

/// Refuses to let a manager change, rotate or delete what they could not have made, or a
/// restriction that a full manager has made.
pub fn check_existing(
    id: &EntryId,
    entry: &Entry,
    manager: &Caller,
    policy: &Policy,
) -> Result<(), ManageError> {
    if manager.grant.manages_everything() {
        return Ok(());
    }
    let is_a_full_managers = entry.record.is_locked;
    let checked = match &entry.content {
        Err(_) => Err("it cannot be read".into()),
        Ok(Content::Block(_)) => Err("a block is lifted only by a full manager".into()),
        Ok(Content::Rule(_) | Content::Script(_)) if is_a_full_managers => {
            Err("a full manager has set it".into())
        }
        Ok(Content::Grant(scope)) if is_a_full_managers && has_limits(scope) => {
            Err("a full manager has set its limits".into())
        }
        Ok(content) => could_create(id, content, manager, policy),
    };
    let refusal = |why| format!("{} may not change {id}: {why}", manager.name);
    checked.map_err(|why| ManageError::Forbidden(refusal(why)))
}

fn has_limits(scope: &Scope) -> bool {
    scope.per_day.is_some()
        || scope.per_minute.is_some()
        || scope.expires.is_some()
        || scope.read_only
}

/// Refuses a change by which a key or an upstream would slip from what a full manager has set.
pub fn check_not_loosened(
    id: &EntryId,
    before: &Entry,
    after: &Content,
    manager: &Caller,
    policy: &Policy,
) -> Result<(), ManageError> {
    let is_locked = before.record.is_locked;
    let kept = match (&before.content, after) {
        _ if manager.grant.manages_everything() => return Ok(()),
        (Ok(Content::Key(old)), Content::Key(new)) if is_locked && !keeps_limits(old, new) => {
            "its owner, expires, read_only, per_minute and per_day"
        }
        (Ok(Content::Upstream(old)), Content::Upstream(new)) => {
            let is_ruled = is_under_others_rules(&prefix_of(&id.name, old), policy);
            let has_same_names = old.prefix == new.prefix && old.overrides == new.overrides;
            if is_locked && !old.tools.grants_all_of(&new.tools) {
                "the tools that it leaves out"
            } else if is_locked && old.review && !new.review {
                "its review"
            } else if (is_locked || is_ruled) && !has_same_names {
                "its prefix and overrides, on which rules and grants depend"
            } else {
                return Ok(());
            }
        }
        _ => return Ok(()),
    };
    let why = format!("{id}: only a full manager changes {kept}");
    Err(ManageError::Forbidden(why))
}

fn keeps_limits(old: &Key, new: &Key) -> bool {
    (old.owner.is_none() || old.owner == new.owner)
        && (old.expires.is_none() || old.expires == new.expires)
        && (old.per_minute.is_none() || old.per_minute == new.per_minute)
        && (old.per_day.is_none() || old.per_day == new.per_day)
        && (!old.read_only || new.read_only)
}

/// Whether a rule of the file or of a full manager may cover some tool with this prefix.
fn is_under_others_rules(prefix: &str, policy: &Policy) -> bool {
    let stored = policy.stored.of_kind(Kind::Rules);
    let locked = stored.filter_map(|(_, entry)| match &entry.content {
        Ok(Content::Rule(rule)) if entry.record.is_locked => Some(&**rule),
        _ => None,
    });
    let mut rules = policy.files.spec.rules.iter().chain(locked);
    rules.any(|rule| rule.may_cover(prefix))
}

/// Refuses a table that gives more than its manager has.
pub fn check_new(
    id: &EntryId,
    content: &Content,
    manager: &Caller,
    policy: &Policy,
) -> Result<(), ManageError> {
    if manager.grant.manages_everything() {
        return Ok(());
    }
    let checked = could_create(id, content, manager, policy);
    checked.map_err(|why| ManageError::Forbidden(format!("{id}: {why}")))
}

fn could_create(
    id: &EntryId,
    content: &Content,
    manager: &Caller,
    policy: &Policy,
) -> Result<(), Beyond> {
    match content {
        Content::Upstream(upstream) => check_prefix(&id.name, upstream, manager, policy),
        Content::Key(key) => check_grant(&key.scope(&id.name), manager),
        Content::Grant(scope) => {
            check_grant(scope, manager).and_then(|()| check_unbound(scope, manager, policy))
        }
        Content::Rule(rule) => check_rule(rule, manager, policy),
        Content::View(view) => check_exclusions(&view.tools, manager),
        // Its calls are held to their rights while it runs.
        Content::Script(_) => Ok(()),
        Content::Block(_) => check_block(id, manager, policy),
    }
}

fn check_prefix(
    name: &str,
    upstream: &UpstreamSpec,
    manager: &Caller,
    policy: &Policy,
) -> Result<(), Beyond> {
    let prefix = prefix_of(name, upstream);
    if !prefix
        .strip_suffix("__")
        .is_some_and(|it| manager.grant.manages(it))
    {
        return Err("prefix: it must be a name that you manage, and then __".into());
    }
    let calls_it_read_only = upstream
        .overrides
        .values()
        .any(|it| it.read_only == Some(true));
    if calls_it_read_only && manager.grant.scopes().iter().all(|own| own.read_only) {
        return Err("overrides: read_only would let you use more than you may".into());
    }
    let checked = check_names(name, upstream, &policy.spec, &policy.settings);
    checked.map_err(|why| Beyond(why.to_string()))
}

fn check_grant(wanted: &Scope, manager: &Caller) -> Result<(), Beyond> {
    if wanted.manage.anything() {
        return Err("manage: only a full manager makes managers".into());
    }
    if wanted.admin && !manager.grant.is_admin() {
        return Err("admin: you are no admin yourself".into());
    }
    if !wanted.vars.0.is_empty() {
        return Err("vars: only a full manager sets them. A key that you make has yours".into());
    }
    check_exclusions(&wanted.tools, manager)?;
    let scopes = manager.grant.scopes().iter();
    let with_tools = scopes
        .clone()
        .filter(|own| wanted.read_only || !own.read_only);
    let with_tools = with_tools.map(|own| &own.tools);
    check_patterns("tools", &wanted.tools, &Vec::from_iter(with_tools))?;
    let with_resources = Vec::from_iter(scopes.map(|own| &own.resources));
    check_patterns("resources", &wanted.resources, &with_resources)
}

/// Leaving out another team's tool would show whether it exists, and keep its upstream from being
/// deleted.
fn check_exclusions(tools: &Patterns, manager: &Caller) -> Result<(), Beyond> {
    let grant = &manager.grant;
    let own = Vec::from_iter(grant.scopes().iter().flat_map(|own| own.tools.excluded()));
    let is_known = |pattern: &str| {
        pattern.starts_with('*')
            || grant.manages(pattern)
            || grant.allows_tool(pattern.into(), true)
            || own.contains(&pattern)
    };
    match tools.excluded().find(|pattern| !is_known(pattern)) {
        Some(pattern) => Err(Beyond(format!(
            "tools: \"!{pattern}\" is not among your tools"
        ))),
        None => Ok(()),
    }
}

/// Refuses a pattern that none of the manager's own lists covers.
fn check_patterns(key: &str, wanted: &Patterns, own_lists: &[&Patterns]) -> Result<(), Beyond> {
    for pattern in wanted.included() {
        if !own_lists.iter().any(|own| own.covers(pattern, wanted)) {
            return Err(Beyond(format!(
                "{key}: {pattern:?} is more than you may use yourself"
            )));
        }
    }
    Ok(())
}

/// A key shares its maker's bounds while it is used. A group or a person does not, so their grant
/// must have those bounds written in.
fn check_unbound(wanted: &Scope, manager: &Caller, policy: &Policy) -> Result<(), Beyond> {
    let own = &manager.grant;
    let passes = |wanted: Option<u32>, own: u32| wanted.is_none_or(|it| it == 0 || it > own);
    if own.per_day().is_some_and(|own| passes(wanted.per_day, own)) {
        return Err("per_day: set one that is no higher than yours".into());
    }
    let usual = policy.settings.rate_limit.per_minute;
    let own_rate = own.per_minute().unwrap_or(usual);
    if own_rate > 0 && passes(wanted.per_minute.or(Some(usual)), own_rate) {
        return Err("per_minute: set one that is no higher than yours".into());
    }
    let wanted_end = wanted.expires.as_ref().map(|expiry| expiry.at);
    if own
        .first_expiry()
        .is_some_and(|own| wanted_end.is_none_or(|end| end > own))
    {
        return Err("expires: set one that is no later than yours".into());
    }
    let binds_only_some = |rule: &&Rule| {
        let covered = rule.tools.with_implied_star();
        let overlaps = |pattern: &str| covered.included().any(|it| may_overlap(it, pattern));
        rule.callers != Patterns::all()
            && manager.is_among(&rule.callers)
            && wanted.tools.included().any(overlaps)
    };
    match policy.rules.iter().find(binds_only_some) {
        Some(rule) => Err(Beyond(format!(
            "tools: {} binds you, and would not bind them. Give them a key instead",
            rule.key
        ))),
        None => Ok(()),
    }
}

fn may_overlap(one: &str, other: &str) -> bool {
    match other.split_once('*') {
        Some((start, _)) => may_match_under(one, start),
        None => matches(one, other),
    }
}

fn check_rule(rule: &RuleSpec, manager: &Caller, policy: &Policy) -> Result<(), Beyond> {
    if rule.allow_markers {
        return Err("allow_markers: it loosens a check, so only a full manager sets it".into());
    }
    if rule.hook.is_some() {
        return Err("hook: it can change calls, so only a full manager sets one".into());
    }
    let mut values = rule.pin.values().chain(rule.under.values());
    if values.any(|value| value.0.to_string().contains("${caller.vars")) {
        return Err("vars: they may be secrets, so only a full manager's rule has them".into());
    }
    let approvers = rule.approve.iter().flat_map(Patterns::iter);
    let callers = rule.callers.iter().chain(approvers);
    let mut keys = callers.filter_map(|it| it.strip_prefix("key:"));
    let is_own_key = |name: &str| *manager.name == format!("key:{name}");
    if let Some(name) = keys.find(|it| *it != "*" && !manager.grant.manages(it) && !is_own_key(it))
    {
        return Err(Beyond(format!(
            "callers: key:{name} is not among your names"
        )));
    }
    check_exclusions(&rule.tools, manager)?;
    // A refusal would tell them which of another team's tools a caller has used, and when.
    if let Some(after) = &rule.after {
        let own = Vec::from_iter(manager.grant.scopes().iter().map(|own| &own.tools));
        check_patterns("after", &after.with_implied_star(), &own)?;
        check_exclusions(after, manager)?;
    }
    let is_own = |naming: &Naming| {
        let id = EntryId::new(Kind::Upstreams, &naming.source);
        let is_stored = policy.stored.entries.contains_key(&id) && !policy.shadowed.contains(&id);
        is_stored && is_theirs(&id, manager)
    };
    let our_own = policy.own_tool_names();
    let covers_only_own = |pattern: &str| {
        let namings = policy.namings.upstreams();
        let mut meant = namings.clone().filter(|it| it.may_have(pattern)).peekable();
        let is_under_own = |it: &Naming| is_own(it) && pattern.starts_with(&it.prefix);
        // A wider pattern must not reach an upstream that somebody else adds later.
        let is_within_their_names = manager.grant.manages(pattern)
            && meant.peek().is_some()
            && meant.all(is_own)
            && !our_own.iter().any(|name| matches(pattern, name));
        is_within_their_names || namings.clone().any(is_under_own)
    };
    let tools = rule.tools.with_implied_star();
    match tools.included().find(|pattern| !covers_only_own(pattern)) {
        Some(pattern) => Err(Beyond(format!(
            "tools: {pattern:?} is not within an upstream that you manage"
        ))),
        None => Ok(()),
    }
}

/// A manager with patterns may block a key that they could delete.
fn check_block(id: &EntryId, manager: &Caller, policy: &Policy) -> Result<(), Beyond> {
    let key = EntryId::new(Kind::Keys, id.name.trim_start_matches("key:"));
    let entry = policy.stored.entries.get(&key);
    match entry
        .filter(|_| !policy.shadowed.contains(&key))
        .map(|it| &it.content)
    {
        Some(Ok(content)) => could_create(&key, content, manager, policy),
        _ => Err("it is not a key that you could have made".into()),
    }
}
