//! Holds a saved script's call to the script's own bounds, beside those of its caller.

use crate::gateway::inner_call::CallingScript;
use crate::gateway::scope::RequestScope;
use crate::gateway::target::ToolCall;
use crate::settings::Profile;
use crate::sources::Failure;
use crate::telemetry::Outcome;

/// Refuses a write of a read-only script, and what a script's maker could not do themselves.
pub fn check(call: &ToolCall, script: &CallingScript, scope: &RequestScope) -> Result<(), Failure> {
    let tool = &call.entry().names.public;
    let why = if script.is_read_only && !call.entry().is_read_only {
        format!("the script is read-only, and {tool} is not")
    } else if script.makers.iter().any(|it| !may_call(it, call, scope)) {
        format!("whoever saved the script may not call {tool} as you may")
    } else {
        return Ok(());
    };
    Err(Failure::Message(
        Outcome::Refused("script"),
        format!("Not allowed: {why}"),
    ))
}

/// Otherwise a lead could get past their own grant and rules, by having someone else call their
/// script.
fn may_call(maker: &Profile, call: &ToolCall, scope: &RequestScope) -> bool {
    let Some(maker) = scope.snapshot.keys.manager(maker) else {
        return false;
    };
    let tool = call.entry();
    let caller = &scope.context.caller;
    let rules = scope.snapshot.policy.rules.iter();
    let mut binding = rules.filter(|rule| rule.covers(tool) && maker.is_among(&rule.callers));
    maker.grant.allows_tool(tool.name(), tool.is_read_only)
        && binding.all(|rule| caller.is_among(&rule.callers))
}
