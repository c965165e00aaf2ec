//! The third step: applies every rule that matches a call, and has the user confirm it if one says
//! so. The same rules show in the tool's definition.

mod confirm;
mod enforce;
mod folder;
mod show;

pub use show::show;

use super::catalog::Entry;
use super::journey::{Journey, Target};
use crate::protocol::Request;
use crate::settings::Rule;
use crate::sources::{Failure, RequestContext};
use crate::telemetry::{Outcome, metrics};

/// The rules for this tool and the journey's caller.
pub fn matching<'a>(tool: &Entry, journey: &Journey<'a>) -> Vec<&'a Rule> {
    let caller = &journey.context.caller;
    let rules = journey
        .snapshot
        .settings
        .rules
        .iter()
        .filter(|_| tool.connects.is_none());
    rules
        .filter(|rule| rule.tools.restricts(tool.name()) && caller.is_among(&rule.callers))
        .collect()
}

/// Leaves the request with the arguments that are to be sent. A call that the user has confirmed
/// goes on in the context that this gives.
pub async fn apply(
    target: &Target,
    request: &mut Request,
    journey: &Journey<'_>,
) -> Result<Option<Box<RequestContext>>, Failure> {
    let Target::Tool(call) = target else {
        return Ok(None);
    };
    let tool = call.entry();
    let rules = matching(tool, journey);
    if rules.is_empty() {
        return Ok(None);
    }
    let refuse = |rule: &Rule, cause, why: String| {
        journey.record.set_reason(&rule.key);
        metrics::count_rule_refusal(&rule.key);
        Failure::Told(Outcome::Refused(cause), format!("Not allowed: {why}"))
    };
    let mut arguments = request.arguments();
    let enforced = enforce::all(&rules, tool, &mut arguments, &journey.context.caller);
    enforced.map_err(|(rule, why)| refuse(rule, "rule", why))?;
    request.params.set("arguments", arguments.clone());

    let Some(rule) = rules.iter().find(|rule| rule.confirm) else {
        return Ok(None);
    };
    let asking = Box::pin(confirm::ask(
        &tool.names.public,
        &arguments,
        journey.context,
    ));
    let confirmed = asking
        .await
        .map_err(|why| refuse(rule, "not_confirmed", why))?;
    Ok(Some(Box::new(confirmed)))
}
