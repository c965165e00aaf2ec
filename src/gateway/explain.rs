//! Says which tools a caller can use, and why.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::Gateway;
use super::scope::RequestScope;
use crate::auth::Caller;
use crate::policy::{Denial, Tool};
use crate::protocol::Silent;
use crate::sources::RequestContext;

/// Whether one caller can use one tool on `/mcp`.
#[derive(Serialize, JsonSchema)]
pub struct ToolAccess {
    pub tool: String,
    pub allowed: bool,
    /// The grants that allow it, or why it is refused.
    pub why: String,
    /// The rules that bound its calls.
    pub rules: Vec<String>,
}

/// Decides each tool that is listed so far. It starts no child and asks no upstream.
pub fn explain(gateway: &Gateway, caller: Caller) -> Vec<ToolAccess> {
    let snapshot = gateway.snapshot();
    let context = RequestContext::local(caller, Arc::new(Silent), gateway.result_memory());
    let Ok(scope) = RequestScope::new(gateway, &snapshot, &context) else {
        return Vec::new();
    };
    let mounts = snapshot.mounts.all.iter();
    let parts: Vec<_> = mounts.map(|it| (it, it.current(Some(&context)))).collect();
    let decider = scope.decider();
    let grant = &context.caller.grant;
    let mut all = Vec::new();
    for (mount, part) in &parts {
        for entry in part.tools.iter() {
            let tool = Tool {
                naming: &mount.naming,
                entry,
                refuses_argument: &|name| mount.source.refuses_argument(&entry.own_name, name),
            };
            let granting = |is_read_only| {
                let scopes = grant.scopes_allowing(entry.name(), is_read_only);
                Vec::from_iter(scopes.map(|scope| scope.key.as_str())).join(", ")
            };
            let rules = decider.rules_for(entry);
            let allowed = decider.could_allow(tool);
            let why = match decider.check_tool(tool, &rules) {
                Ok(()) if !allowed => "Its rules cannot be met by this caller".into(),
                Ok(()) if granting(entry.is_read_only).is_empty() => "Granted".into(),
                Ok(()) => format!("Granted by {}", granting(entry.is_read_only)),
                Err(Denial::Withheld(cause)) => format!("Withheld: {}", cause.sentence),
                Err(Denial::Unreviewed(change)) => format!("Withheld for review, as {change}"),
                Err(Denial::Rule(rule, _)) => format!("Denied by {}", rule.key),
                Err(_) if granting(true).is_empty() => "No grant of theirs has it".into(),
                Err(_) if granting(entry.is_read_only).is_empty() => {
                    format!("It may write, and {} is read-only", granting(true))
                }
                Err(_) => "The key's maker may not use it".into(),
            };
            all.push(ToolAccess {
                tool: entry.names.public.clone(),
                allowed,
                why,
                rules: rules.iter().map(|rule| rule.key.clone()).collect(),
            });
        }
    }
    all
}
