//! Asks the client's user before a call is sent.
//!
//! The call waits here, in either era, so an answer counts once and for these very arguments.

use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use super::record::AuditEntry;
use crate::gateway::exit::Exit;
use crate::gateway::scope::RequestScope;
use crate::policy::Allowed;
use crate::protocol::{Object, Request, code, method};
use crate::sources::{Failure, RequestContext};
use crate::telemetry::Outcome;
use crate::text::{excerpt, make_visible};

const TIMEOUT: Duration = Duration::from_secs(600);
/// Nobody reads more of one argument than this, and the question says that there is more.
const MAX_SHOWN_CHARS: usize = 4000;

/// Why a call was not confirmed.
#[derive(Debug, thiserror::Error)]
enum Unconfirmed<'a> {
    #[error("the key was revoked")]
    Revoked,
    #[error("{0} needs the user's confirmation, and this client cannot ask for it (elicitation)")]
    CannotAsk(&'a str),
    #[error("the user did not confirm this call of {0}")]
    Declined(&'a str),
    #[error("the user did not confirm this call of {0}, as their client gave no answer")]
    Unanswered(&'a str),
    #[error("the user did not confirm this call of {0} within 10 minutes")]
    TimedOut(&'a str),
}

/// What the user has said yes to. That holds for exactly this tool and these arguments.
#[derive(PartialEq)]
pub struct Confirmed {
    pub tool: String,
    pub arguments: Object,
}

/// Succeeds if the user says yes. One of the call's rules has asked for that.
pub async fn ask(
    tool: &str,
    allowed: &Allowed<'_>,
    scope: &RequestScope<'_>,
    exit: &Exit,
    audit: &mut AuditEntry<'_>,
) -> Result<(), Failure> {
    let rules = &allowed.rules;
    let rule = rules.iter().find(|rule| rule.confirm);
    let mut shown = allowed.arguments.clone();
    // They are masked before they are cut, since half a credential is not recognised.
    exit.under_rules(rules).params(&mut shown);
    audit.set_confirmation(rule.copied(), None);
    let answer = ask_client(tool, &shown, scope.context).await;
    let was_given = matches!(answer, Ok(()) | Err(Unconfirmed::Declined(_)));
    audit.set_confirmation(rule.copied(), was_given.then_some(answer.is_ok()));
    answer.map_err(|why| {
        rule.inspect(|rule| audit.set_refusing_rule(rule));
        Failure::Message(
            Outcome::Refused("not_confirmed"),
            format!("Not allowed: {why}"),
        )
    })
}

async fn ask_client<'a>(
    tool: &'a str,
    arguments: &Object,
    context: &RequestContext,
) -> Result<(), Unconfirmed<'a>> {
    let params = Object::default()
        .with("message", confirmation(tool, arguments).as_str())
        .with(
            "requestedSchema",
            json!({ "type": "object", "properties": {} }),
        );
    let asking = context
        .downstream
        .request(Request::new(method::ELICIT, params));
    let answer = tokio::select! {
        biased;
        () = context.caller.revoked.cancelled() => return Err(Unconfirmed::Revoked),
        answer = timeout(TIMEOUT, asking) => answer.map_err(|_| Unconfirmed::TimedOut(tool))?,
    };
    match answer {
        Ok(answer)
            if answer
                .object()
                .is_some_and(|it| it.has_text("action", "accept")) =>
        {
            Ok(())
        }
        Err(error) if error.code() == code::METHOD_NOT_FOUND => Err(Unconfirmed::CannotAsk(tool)),
        Err(_) => Err(Unconfirmed::Unanswered(tool)),
        Ok(_) => Err(Unconfirmed::Declined(tool)),
    }
}

/// Words the question about a call. Each argument is one line of JSON, so that no value can pose as
/// a part of the question.
pub fn confirmation(tool: &str, arguments: &Object) -> String {
    let mut text = format!("Allow this call of {tool}?");
    for (name, value) in arguments.iter() {
        let value = value.to_string();
        let shown = String::from_iter(value.chars().take(MAX_SHOWN_CHARS));
        text.push('\n');
        text += &make_visible(&format!("{}: {shown}", excerpt(&name, 100)));
        if let left @ 1.. = value.chars().count().saturating_sub(MAX_SHOWN_CHARS) {
            text += &format!("… (and {left} more characters)");
        }
    }
    text
}
