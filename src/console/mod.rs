//! Holds the browser console: its files, and the few calls that MCP itself has no place for.

mod chat;

pub use chat::{Turn, agent};
use serde_json::{Value, json};

use crate::auth::Caller;
use crate::gateway::Snapshot;

/// The Content-Security-Policy of the console's files.
pub const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! assets {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("assets/", $name)))),*] };
}

const ASSETS: &[(&str, &str)] = &assets![
    "index.html",
    "console.css",
    "icon.svg",
    "main.js",
    "api.js",
    "accounts.js",
    "login.js",
    "dom.js",
    "form.js",
    "tools.js",
    "connect.js",
    "chat.js",
    "upstreams.js"
];

/// One of the console's files.
pub struct Asset {
    pub media_type: String,
    pub content: &'static str,
}

/// Returns the file of this name. No name means the page itself, as does the place that a browser
/// comes back to from an issuer.
pub fn asset(name: &str) -> Option<Asset> {
    let wanted = if ["", "callback"].contains(&name) {
        "index.html"
    } else {
        name
    };
    let (name, content) = ASSETS.iter().find(|(name, _)| *name == wanted)?;
    let media_type = format!(
        "{}; charset=utf-8",
        mime_guess::from_path(name).first_or_text_plain()
    );
    Some(Asset {
        media_type,
        content,
    })
}

/// Returns what the page needs to know of its user and of the server.
pub fn session(snapshot: &Snapshot, caller: &Caller) -> Value {
    let settings = &snapshot.settings;
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "caller": caller.name,
        "name": caller.display_name(),
        "accounts": snapshot.accounts_for(caller),
        "admin": caller.grant.is_admin(),
        "needs_token": settings.needs_token(),
        "views": snapshot.views_for(caller),
        "chat_is_off": agent(settings).err(),
    })
}
