//! Asks the policy about a call, and puts its denial into words.

use super::links;
use super::record::AuditEntry;
use crate::gateway::scope::RequestScope;
use crate::gateway::target::{Target, ToolCall};
use crate::limits::cpu;
use crate::policy::{Call, Decision, Denial, Question, Rule, Tool};
use crate::protocol::Request;
use crate::secrets::MARKER;
use crate::sources::Failure;
use crate::telemetry::Outcome;

/// A decision that lets the request go on.
#[derive(Default)]
pub struct Verdict<'p> {
    pub rules: Vec<&'p Rule>,
    /// What the user must say yes to first.
    pub question: Option<Box<Question>>,
}

/// Decides a call of a source's tool, and gives the request the arguments that are to be sent. Any
/// other target was looked for only among the sources that the caller may use.
pub async fn decide<'p>(
    target: &Target,
    request: &mut Request,
    confirmed: Option<&Question>,
    scope: &RequestScope<'p>,
    audit: &mut AuditEntry<'_>,
) -> Result<Verdict<'p>, Failure> {
    let Target::Tool(call) = target else {
        return Ok(Verdict::default());
    };
    let (rules, decision) = ask_policy(call, request, confirmed, scope);
    audit.set_rules(&rules);
    let (arguments, question) = match decision {
        Decision::Allow(arguments) => (arguments, None),
        Decision::Ask(question) => (question.arguments.clone(), Some(Box::new(question))),
        Decision::Deny(denial) => return Err(refuse(denial, call, audit)),
    };
    check_mirrored_headers(call, request, scope)?;
    if !rules.is_empty() {
        if !call.route.mount.traits.is_remote {
            let followed = links::check(&rules, &arguments, &scope.context.caller).await;
            followed.map_err(|(rule, why)| refuse(Denial::Rule(rule, why), call, audit))?;
        }
        request.params.set("arguments", arguments);
    }
    Ok(Verdict { rules, question })
}

fn ask_policy<'p>(
    call: &ToolCall,
    request: &Request,
    confirmed: Option<&Question>,
    scope: &RequestScope<'p>,
) -> (Vec<&'p Rule>, Decision<'p>) {
    let entry = call.entry();
    let mount = &call.route.mount;
    let decider = scope.decider();
    let rules = decider.rules_for(entry);
    let call = Call {
        tool: Tool {
            naming: &mount.naming,
            entry,
            refuses_argument: &|name| mount.source.refuses_argument(&entry.own_name, name),
        },
        arguments: request.arguments(),
        confirmed,
    };
    let work = if rules.is_empty() {
        0
    } else {
        request.params.size() + entry.definition_size()
    };
    (rules, cpu::in_place_if_large(work, || decider.decide(call)))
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
        Denial::Marker => {
            let why = format!(
                "the arguments hold {MARKER}, which stands for a value that you were not shown, and \
                 writing it would destroy that value. Leave that part out. A rule with \
                 allow_markers = true allows the marker as text"
            );
            ("marker", why)
        }
        Denial::Rule(rule, why) => {
            audit.set_refusing_rule(rule);
            ("rule", why.to_string())
        }
    };
    Failure::Message(Outcome::Refused(cause), format!("Not allowed: {why}"))
}
