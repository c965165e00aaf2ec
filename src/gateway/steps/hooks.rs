//! Asks the rules' hooks about a call and about its result. Anything but an `allow` denies.

use reqwest::header::{CONTENT_TYPE, HeaderValue};

use crate::gateway::exit::Exit;
use crate::gateway::scope::RequestScope;
use crate::outbound::{self, BodyError, ClientError};
use crate::policy::{Allowed, Hook, Rule, pinned_names};
use crate::protocol::{Json, Object};
use crate::sources::Failure;
use crate::telemetry::{Outcome, Record, metrics};
use crate::text::quote;

const MAX_REASON_CHARS: usize = 1000;

/// Why a hook has not allowed something. The caller is told only the first words of a failure.
#[derive(Debug, thiserror::Error)]
enum Denied {
    #[error("denied it{0}")]
    Said(String),
    #[error("did not answer within {0} seconds (hook.timeout_secs)")]
    TimedOut(u64),
    #[error("could not be reached")]
    Unreachable(String),
    #[error("gave no valid answer")]
    Invalid(String),
}

impl From<ClientError> for Denied {
    fn from(error: ClientError) -> Self {
        Self::Unreachable(error.to_string())
    }
}

impl From<reqwest::Error> for Denied {
    fn from(error: reqwest::Error) -> Self {
        Self::Unreachable(outbound::cause(&error))
    }
}

impl From<BodyError> for Denied {
    fn from(error: BodyError) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// What a hook has made of a call's arguments. When the call is decided again, the hook is asked
/// again, but its first arguments stay: a person may have agreed to those.
pub struct Rewrite {
    rule: String,
    given: Object,
    returned: Object,
}

/// Asks one rule's hook about a call, and returns the arguments that it wants instead, if any.
pub async fn ask_about_call(
    rule: &Rule,
    tool: &str,
    allowed: &Allowed<'_>,
    rewrites: &mut Vec<Rewrite>,
    scope: &RequestScope<'_>,
    exit: &Exit,
) -> Result<Option<Object>, HookRefusal> {
    let given = &allowed.arguments;
    let mut shown = given.clone();
    exit.under_rules(&allowed.rules).params(&mut shown);
    let answer = ask(
        rule,
        question("call", tool, shown, scope),
        "arguments",
        scope,
    )
    .await?;
    let mut earlier = rewrites.iter();
    if let Some(earlier) = earlier.find(|it| it.rule == rule.id && it.given == *given) {
        return Ok(Some(earlier.returned.clone()));
    }
    let Some(mut returned) = answer else {
        return Ok(None);
    };
    // The rules set these again. The hook was shown a marker for any credential among them.
    for name in pinned_names(&allowed.rules) {
        returned.remove(&name);
    }
    rewrites.push(Rewrite {
        rule: rule.id.clone(),
        given: given.clone(),
        returned: returned.clone(),
    });
    Ok(Some(returned))
}

/// Asks one rule's hook about a result, and returns the one that it wants instead, if any.
pub async fn ask_about_result(
    rule: &Rule,
    tool: &str,
    arguments: Object,
    result: Json,
    scope: &RequestScope<'_>,
) -> Result<Option<Object>, HookRefusal> {
    let question = question("result", tool, arguments, scope).with("result", result);
    ask(rule, question, "result", scope).await
}

fn question(stage: &str, tool: &str, arguments: Object, scope: &RequestScope<'_>) -> Object {
    Object::default()
        .with("stage", stage)
        .with("caller", &*scope.context.caller.name)
        .with("tool", tool)
        .with("arguments", arguments)
}

/// A hook's denial.
pub struct HookRefusal {
    rule: String,
    denied: Denied,
}

impl HookRefusal {
    /// Notes it for the log and the metrics, and words it. `consequence` says whether the call ran.
    pub fn into_failure(self, consequence: &str, record: &Record) -> Failure {
        let Self { rule, denied } = self;
        if let Denied::Unreachable(cause) | Denied::Invalid(cause) = &denied {
            tracing::warn!("the hook of {rule} {denied}: {cause}");
        }
        record.set_reason(&rule);
        metrics::count_rule_refusal(&rule);
        let message = format!("Not allowed: {consequence}, as the hook of {rule} {denied}");
        Failure::Message(Outcome::Refused("hook"), message)
    }
}

/// Returns the answer's object under the name `replacement`, if it has one.
async fn ask(
    rule: &Rule,
    question: Object,
    replacement: &str,
    scope: &RequestScope<'_>,
) -> Result<Option<Object>, HookRefusal> {
    let Some(hook) = &rule.hook else {
        return Ok(None);
    };
    let limit = scope.snapshot.settings.server.max_result_bytes;
    let answer = tokio::time::timeout(hook.timeout, post(hook, question.into(), limit)).await;
    let answer = answer.unwrap_or(Err(Denied::TimedOut(hook.timeout.as_secs())));
    answer
        .and_then(|it| read(it, replacement))
        .map_err(|denied| HookRefusal {
            rule: rule.key.clone(),
            denied,
        })
}

async fn post(hook: &Hook, question: Json, limit: usize) -> Result<Vec<u8>, Denied> {
    let mut headers = hook.headers.clone();
    headers
        .entry(CONTENT_TYPE)
        .or_insert(HeaderValue::from_static("application/json"));
    let request = hook
        .client()?
        .post(hook.endpoint.url().clone())
        .headers(headers);
    let response = request.body(question.to_vec()).send().await?;
    if !response.status().is_success() {
        return Err(Denied::Invalid(format!(
            "its status is {}",
            response.status()
        )));
    }
    Ok(outbound::read_body(response, limit).await?)
}

fn read(body: Vec<u8>, replacement: &str) -> Result<Option<Object>, Denied> {
    let invalid = |why: &str| Denied::Invalid(why.into());
    let answer = Json::parse(body.into()).ok().and_then(Json::into_object);
    let mut answer = answer.ok_or_else(|| invalid("it is not a JSON object"))?;
    if answer.has_text("decision", "deny") {
        let reason = answer
            .text("reason")
            .map(|it| format!(": {}", quote(&it, MAX_REASON_CHARS)));
        return Err(Denied::Said(reason.unwrap_or_default()));
    }
    let decisions = answer.iter().filter(|(name, _)| name == "decision");
    if !answer.has_text("decision", "allow") || decisions.count() > 1 {
        return Err(invalid("its decision is neither allow nor deny"));
    }
    let given = answer.remove(replacement).filter(|it| !it.is_null());
    let not_an_object = || invalid(&format!("its {replacement} is not an object"));
    given
        .map(|it| it.into_object().ok_or_else(not_an_object))
        .transpose()
}
