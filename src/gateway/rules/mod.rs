//! The third step: applies every rule that matches a call, and has the user confirm it if one says
//! so. The same rules show in the tool's definition.

mod confirm;
mod enforce;
mod folder;
mod links;
mod show;

use std::collections::BTreeSet;

pub use confirm::question as confirmation;
pub use show::{Label, label, show};

use super::catalog::Entry;
use super::exit;
use super::journey::{Journey, Target};
use crate::auth::Caller;
use crate::limits::cpu;
use crate::protocol::Request;
use crate::secrets::{MARKER, Mask, has_marker};
use crate::settings::Rule;
use crate::sources::{Failure, RequestContext};
use crate::telemetry::{Outcome, metrics};

/// Whether a rule holds for this tool and this caller.
pub fn applies(rule: &Rule, tool: &Entry, caller: &Caller) -> bool {
    covers(rule, tool) && caller.is_among(&rule.callers)
}

/// Whether a rule holds for this tool, for those callers whom it names.
pub fn covers(rule: &Rule, tool: &Entry) -> bool {
    tool.connects.is_none() && rule.tools.restricts(tool.name())
}

/// The rules for this tool and the journey's caller.
pub fn matching<'a>(tool: &Entry, journey: &Journey<'a>) -> Vec<&'a Rule> {
    let caller = &journey.context.caller;
    let rules = journey.snapshot.settings.rules.iter();
    rules.filter(|rule| applies(rule, tool, caller)).collect()
}

/// The rules for a request. Only a call of a source's tool can have any.
pub fn of_target<'a>(target: &Target, journey: &Journey<'a>) -> Vec<&'a Rule> {
    match target {
        Target::Tool(call) => matching(call.entry(), journey),
        Target::List(_) | Target::Own(_) | Target::FirstOf(_) => Vec::new(),
    }
}

/// The arguments that these rules set in the caller's place.
pub fn pinned_names(rules: &[&Rule]) -> Vec<String> {
    let pins = rules.iter().flat_map(|rule| rule.pins());
    let names: BTreeSet<_> = pins.map(|(name, _)| name.to_owned()).collect();
    names.into_iter().collect()
}

/// The mask for a call under these rules, whose tool is given the credentials that they pin.
pub fn mask_with_pins(rules: &[&Rule], mask: &Mask) -> Mask {
    let pinning = rules.iter().filter(|rule| rule.pins().next().is_some());
    pinning.fold(mask.clone(), |mask, rule| {
        mask.for_source(rule.as_recipient())
    })
}

/// Leaves the request with the arguments that are to be sent. A call that the user has confirmed
/// goes on in the context that this gives.
pub async fn apply(
    rules: &[&Rule],
    target: &Target,
    request: &mut Request,
    journey: &Journey<'_>,
) -> Result<Option<Box<RequestContext>>, Failure> {
    let Target::Tool(call) = target else {
        return Ok(None);
    };
    let tool = call.entry();
    if !tool.is_read_only && !rules.iter().any(|rule| rule.allow_markers) {
        refuse_markers(request)?;
    }
    if rules.is_empty() {
        return Ok(None);
    }
    let refuse = |rule: &Rule, cause, why: String| {
        journey.record.set_reason(&rule.key);
        metrics::count_rule_refusal(&rule.key);
        Failure::Told(Outcome::Refused(cause), format!("Not allowed: {why}"))
    };
    let mut arguments = request.arguments();
    let bytes = arguments.size() + tool.definition_size();
    let enforce = || enforce::all(rules, call, &mut arguments, &journey.context.caller);
    let enforced = cpu::in_place_if_large(bytes, enforce);
    enforced.map_err(|(rule, why)| refuse(rule, "rule", why))?;
    if call.route.mount.runs_here {
        let followed = links::check(rules, &arguments, &journey.context.caller).await;
        followed.map_err(|(rule, why)| refuse(rule, "rule", why))?;
    }
    request.params.set("arguments", arguments.clone());

    let Some(rule) = rules.iter().find(|rule| rule.confirm) else {
        return Ok(None);
    };
    exit::mask_params(&mut arguments, journey.mask);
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

/// An agent that reads a file and writes it back would replace a credential with its marker.
fn refuse_markers(request: &Request) -> Result<(), Failure> {
    let arguments = request.params.get("arguments");
    if !arguments.is_some_and(|arguments| arguments.any_text(&mut has_marker)) {
        return Ok(());
    }
    let message = format!(
        "Not allowed: the arguments hold {MARKER}, which stands for a value that you were not \
         shown, and writing it would destroy that value. Leave that part out. A rule with \
         allow_markers = true allows the marker as text"
    );
    Err(Failure::Told(Outcome::Refused("marker"), message))
}
