//! What the sources that a caller may use add to our greeting.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use serde_json::Value;

use super::Gateway;
use super::catalog::{Mount, Part};
use super::view::{Access, View};
use crate::auth::Caller;
use crate::protocol::{Capabilities, ClientProfile, Request};
use crate::settings::Sharing;
use crate::sources::RequestContext;

/// The extensions that need no method but those that we carry.
const CARRIED_EXTENSIONS: [&str; 2] = [Capabilities::TASKS_EXTENSION, "io.modelcontextprotocol/ui"];

/// What a caller is told in `initialize` and `server/discover`.
#[derive(Default)]
pub struct About {
    /// Each source's instructions, under its name.
    pub instructions: Option<String>,
    /// There are upstreams, whose abilities may differ by era and may change.
    pub has_upstreams: bool,
    pub extensions: BTreeMap<String, Value>,
}

impl Gateway {
    /// Waits a bounded time for upstreams that have only just started, as a greeting is given once.
    pub async fn about(&self, context: &RequestContext) -> About {
        let caller = &context.caller;
        let snapshot = self.snapshot();
        let Some(view) = snapshot.view_of(caller) else {
            return About::default();
        };
        let access = view.narrow(&caller.grant);
        let mounts: Vec<_> = view
            .mounts
            .iter()
            .filter(|mount| access.may_serve(mount))
            .collect();
        // An upstream that differs by caller can be asked only in the caller's own session. One for
        // each client, or one that takes roots, must wait until the client has its session with us.
        let asker = |mount: &Mount| {
            let upstream = snapshot.settings.upstreams.get(mount.name())?;
            let can_open = upstream.sessions == Sharing::Caller && !upstream.roots;
            (mount.upstream.is_some() && upstream.differs_by_caller() && can_open)
                .then_some(context)
        };
        let parts = join_all(mounts.iter().map(|mount| mount.settled(asker(mount)))).await;
        let mut about = About::default();
        let mut sections = Vec::new();
        for (mount, part) in mounts.into_iter().zip(parts) {
            about.has_upstreams |= mount.upstream.is_some();
            for name in CARRIED_EXTENSIONS {
                let details = part.capabilities.extension(name);
                let named = details.map(|details| (name.into(), details.to_value()));
                about.extensions.extend(named);
            }
            sections.extend(instructions(mount, &part, view, access, asker(mount)));
        }
        about.instructions = Some(sections.join("\n\n")).filter(|text| !text.is_empty());
        about
    }

    /// Passes a client's notification to the sources that its caller may use.
    pub fn notify_sources(&self, notification: &Request, caller: &Caller, client: &ClientProfile) {
        let snapshot = self.snapshot();
        let Some(view) = snapshot.view_of(caller) else {
            return;
        };
        let access = view.narrow(&caller.grant);
        for mount in view.mounts.iter().filter(|mount| access.may_serve(mount)) {
            mount.source.notify(notification, caller, client);
        }
    }
}

fn instructions(
    mount: &Mount,
    part: &Part,
    view: &View,
    access: Access,
    asker: Option<&RequestContext>,
) -> Option<String> {
    let text = part
        .instructions
        .as_deref()
        .filter(|text| !text.trim().is_empty())?;
    let with_tools = view.upstream.as_deref().unwrap_or(mount).current(asker);
    let may_use =
        access.allows_source(mount) || with_tools.tools.iter().any(|tool| access.allows_tool(tool));
    if view.upstream.is_some() {
        return may_use.then(|| text.into());
    }
    let names = match mount.naming.prefix.as_str() {
        "" => String::new(),
        prefix => format!("The names of its tools and prompts start with `{prefix}` here.\n\n"),
    };
    may_use.then(|| format!("# {}\n\n{names}{text}", mount.name()))
}
