//! Asks the policy and its hooks about a call, and puts a denial into words.

use super::hooks::{self, Rewrite};
use super::record::AuditEntry;
use super::{admit, exposure, links, script_bounds};
use crate::gateway::exit::Exit;
use crate::gateway::scope::RequestScope;
use crate::gateway::target::ToolCall;
use crate::limits::cpu;
use crate::policy::{Allowed, Call, Denial, Exposures, Rule, Tool};
use crate::protocol::{Object, Request};
use crate::sources::Failure;
use crate::telemetry::Outcome;

/// Decides a call of a source's tool, and gives the request the arguments that are to be sent.
pub async fn decide<'p>(
    call: &ToolCall,
    request: &mut Request,
    scope: &RequestScope<'p>,
    audit: &mut AuditEntry<'_>,
) -> Result<Allowed<'p>, Failure> {
    if let Some(inner_call) = scope.inner_call {
        script_bounds::check(call, inner_call.script, scope)?;
    }
    let allowed = ask_policy(call, request.arguments(), scope, audit).await?;
    check_mirrored_headers(call, request, scope)?;
    if !allowed.rules.is_empty() {
        request.params.set("arguments", allowed.arguments.clone());
    }
    Ok(allowed)
}

/// Asks each hook that applies once, in the rules' order. What one returns is decided anew, so it
/// may bring further rules and hooks into play.
pub async fn ask_hooks<'p>(
    call: &ToolCall,
    mut allowed: Allowed<'p>,
    rewrites: &mut Vec<Rewrite>,
    scope: &RequestScope<'p>,
    exit: &Exit,
    audit: &mut AuditEntry<'_>,
) -> Result<Allowed<'p>, Failure> {
    let _slot = admit::own_or_lent_slot(scope).await?;
    let tool = &call.entry().names.public;
    let mut asked: Vec<&Rule> = Vec::new();
    loop {
        let mut hooked = allowed
            .rules
            .iter()
            .copied()
            .filter(|rule| rule.hook.is_some());
        let Some(rule) = hooked.find(|rule| asked.iter().all(|it| it.key != rule.key)) else {
            return Ok(allowed);
        };
        asked.push(rule);
        let answer = hooks::ask_about_call(rule, tool, &allowed, rewrites, scope, exit).await;
        let not_sent = "the call was not sent";
        if let Some(arguments) = answer.map_err(|it| it.into_failure(not_sent, audit.record))? {
            allowed = ask_policy(call, arguments, scope, audit).await?;
        }
    }
}

async fn ask_policy<'p>(
    call: &ToolCall,
    arguments: Object,
    scope: &RequestScope<'p>,
    audit: &mut AuditEntry<'_>,
) -> Result<Allowed<'p>, Failure> {
    let entry = call.entry();
    let mount = &call.route.mount;
    let decider = scope.decider();
    let covering = decider.rules_for(entry);
    audit.set_rules(&covering);
    let mut exposures = Exposures::default();
    if covering.iter().any(|rule| rule.after.is_some()) {
        exposures = Box::pin(exposure::read(&covering, scope)).await?;
    }
    let work = match covering.is_empty() {
        true => 0,
        false => arguments.size() + entry.definition_size(),
    };
    let decision = cpu::in_place_if_large(work, || {
        let tool = Tool {
            naming: &mount.naming,
            entry,
            refuses_argument: &|name| mount.source.refuses_argument(&entry.own_name, name),
        };
        decider.decide(Call {
            tool,
            arguments,
            exposures: &exposures,
        })
    });
    let allowed = decision.map_err(|denial| refuse(denial, call, audit))?;
    if allowed.rules.len() < covering.len() {
        audit.set_rules(&allowed.rules);
    }
    if !allowed.rules.is_empty() && !mount.traits.is_remote {
        let following = links::check(&allowed.rules, &allowed.arguments, &scope.context.caller);
        let followed = Box::pin(following).await;
        followed.map_err(|(rule, why)| refuse(Denial::Rule(rule, why), call, audit))?;
    }
    Ok(allowed)
}

/// A proxy before us may have routed or limited the call by its `Mcp-Param-*` headers.
fn check_mirrored_headers(
    call: &ToolCall,
    request: &Request,
    scope: &RequestScope<'_>,
) -> Result<(), Failure> {
    let headers = scope.context.param_headers.as_ref();
    if let Some(headers) = headers.filter(|_| !call.is_indirect) {
        for argument in &call.entry().mirrored {
            argument.check(&request.params, headers)?;
        }
    }
    Ok(())
}

fn refuse(denial: Denial, call: &ToolCall, audit: &mut AuditEntry<'_>) -> Failure {
    let (cause, why) = match denial {
        Denial::NotGranted => return Failure::NotFound,
        Denial::Withheld(cause) => {
            audit.record.set_reason(&cause.key);
            let tool = &call.entry().names.public;
            let sentence = cause.sentence;
            let why =
                format!("{tool} is withheld until the operator mends the settings. {sentence}");
            ("withheld", why)
        }
        Denial::Unreviewed(change) => {
            let tool = &call.entry().names.public;
            let why = format!("{tool} is withheld until a manager has reviewed it, as {change}");
            ("withheld", why)
        }
        Denial::Marker => {
            let why = "the arguments hold a marker such as [masked:secret], which stands for a value \
                       that you were not shown, and writing it would destroy that value. Leave that \
                       part out. A rule with allow_markers = true allows the marker as text";
            ("marker", why.into())
        }
        Denial::Rule(rule, why) => {
            audit.set_refusing_rule(rule);
            ("rule", why.to_string())
        }
    };
    Failure::Message(Outcome::Refused(cause), format!("Not allowed: {why}"))
}
