//! Holds the browser console: its files, and the few calls that MCP itself has no place for.

mod chat;
mod files;
pub mod markdown;
mod questions;

pub use chat::{Turn, agent};
pub use files::{POLICY, asset};
pub use questions::{OpenQuestions, Ticket};
use serde_json::{Value, json};

use crate::approvals::is_an_approver;
use crate::auth::Caller;
use crate::control::{Snapshot, statuses};
use crate::settings::Discovery;

/// Returns what the page needs to know of its user and of the server.
pub fn session(snapshot: &Snapshot, caller: &Caller) -> Value {
    let settings = &snapshot.settings;
    let oauth_url = snapshot.keys.oauth.as_ref().map(|it| it.base_url());
    let spec = &snapshot.policy.spec;
    let declares_none = settings.declarations().next().is_none();
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "caller": caller.name,
        "name": caller.display_name(),
        "accounts": snapshot.accounts_for(caller),
        "admin": caller.grant.is_admin(),
        "approver": is_an_approver(caller, snapshot),
        "reviews": spec.upstreams.values().any(|it| it.review),
        "manager": caller.grant.is_manager(),
        "manages_everything": caller.grant.manages_everything(),
        "has_a_manager": snapshot.policy.grants.iter().any(|it| it.manage.anything()),
        "has_oauth": settings.oauth.is_some(),
        "is_a_person": caller.login.is_some(),
        "is_empty": spec.upstreams.is_empty() && spec.scripts.is_empty() && declares_none,
        "clients_sign_in": snapshot.sign_ins.is_some(),
        "key_days": settings.sign_in.key_days,
        "public_url": settings.server.public_url.as_ref().map(|it| it.url().as_str()).or(oauth_url),
        "needs_token": snapshot.policy.needs_token,
        "views": snapshot.views_for(caller),
        "code_views": code_views(snapshot, caller),
        "chat_is_off": agent(settings).err().map(|why| why.to_string()),
    })
}

/// Returns the caller's views that have `run_code`. That of `/mcp` has an empty name.
fn code_views<'s>(snapshot: &'s Snapshot, caller: &Caller) -> Vec<&'s str> {
    let names = [None]
        .into_iter()
        .chain(snapshot.views_for(caller).into_iter().map(Some));
    let has_code = |name: &Option<&str>| {
        let view = snapshot.policy.views.get(*name);
        view.is_some_and(|view| view.settings.discovery == Discovery::Code)
    };
    names
        .filter(has_code)
        .map(Option::unwrap_or_default)
        .collect()
}

/// Returns each upstream's state, and then the upstreams that are switched off.
pub fn upstreams(snapshot: &Snapshot) -> Vec<Value> {
    let running = statuses(snapshot).into_iter().map(|status| json!(status));
    let all = snapshot.policy.spec.upstreams.iter();
    let disabled = all.filter(|(_, upstream)| upstream.disabled);
    let disabled = disabled.map(|(name, _)| json!({ "name": name, "state": "disabled" }));
    running.chain(disabled).collect()
}
