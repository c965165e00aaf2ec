//! The one road that every request takes:
//!
//! ```text
//! resolve ─▶ decide ─▶ admit ─▶ record ─▶ send ─▶ exit
//!    ▲          │
//!    └─── ask ◀─┘
//! ```
//!
//! A request starts over after a person has answered, and after any wait in which the policy has
//! changed. So what reaches a source has been decided under the policy in force.

use futures_util::future::BoxFuture;

use super::code::Runner;
use super::exit::{Cleared, Exit};
use super::inner_call::InnerCall;
use super::scope::{RequestScope, refreshed};
use super::screening::Screening;
use super::steps::admit::{self, Spent};
use super::steps::approve::{self, Waiting};
use super::steps::confirm::{self, Confirmed};
use super::steps::hooks::Rewrite;
use super::steps::record::AuditEntry;
use super::steps::{decide, quota, reply, resolve, screen};
use super::target::{Route, Target, ToolCall};
use super::{Gateway, lists, own_tools};
use crate::policy::{Allowed, Provenance};
use crate::protocol::{Answer, Json, Request};
use crate::sources::{Failure, RequestContext};
use crate::telemetry::{Outcome, Record};

/// What a request keeps when it starts over.
struct Progress<'a> {
    audit: AuditEntry<'a>,
    spent: Spent,
    rewrites: Vec<Rewrite>,
    confirmed: Option<Box<Confirmed>>,
    approval: Option<Box<Waiting>>,
    /// Where the result is from, as far as any rule's `after` counts that.
    provenances: Vec<Provenance>,
}

/// Answers a request from any transport, the console, the agent or a command. Dropping the future
/// cancels it.
pub fn dispatch<'a>(
    gateway: &'a Gateway,
    request: Request,
    context: &'a RequestContext,
    record: &'a Record,
) -> impl Future<Output = Answer> {
    take_the_road(gateway, request, context, record, None)
}

/// Answers a script's call.
fn dispatch_inner<'a>(
    gateway: &'a Gateway,
    request: Request,
    context: &'a RequestContext,
    record: &'a Record,
    call: &'a InnerCall<'a>,
) -> BoxFuture<'a, Answer> {
    Box::pin(take_the_road(gateway, request, context, record, Some(call)))
}

async fn take_the_road(
    gateway: &Gateway,
    request: Request,
    context: &RequestContext,
    record: &Record,
    inner_call: Option<&InnerCall<'_>>,
) -> Answer {
    record.set_outcome(Outcome::Cancelled);
    let mut progress = Progress {
        audit: AuditEntry::new(record),
        spent: Spent::default(),
        rewrites: Vec::new(),
        confirmed: None,
        approval: None,
        provenances: Vec::new(),
    };
    loop {
        let revision = gateway.control.revisions.current();
        let snapshot = gateway.snapshot();
        let mut context = refreshed(context, &snapshot);
        context.revision = Some(revision);
        if progress.confirmed.is_some() || progress.approval.is_some() {
            // An upstream's own questions are asked within the call. Were the client to retry with
            // its answers, a person would have to agree again.
            context.client.takes_input_required = false;
        }
        let exit = Exit::for_request(&request, &context.caller, &snapshot);
        let mut request = request.clone();
        let outcome = async {
            progress
                .audit
                .open(&snapshot, &request, &context.caller)
                .await?;
            let mut scope = RequestScope::new(gateway, &snapshot, &context)?;
            scope.inner_call = inner_call;
            let runner = Runner::new(dispatch_inner, scope, record);
            scope.runner = Some(&runner);
            let result = attempt(&mut request, &scope, &exit, &mut progress).await;
            progress.provenances.append(&mut runner.provenances.lock());
            if let Some(call) = inner_call {
                call.provenances.lock().append(&mut progress.provenances);
            }
            reply::fit(result?, &request, &progress.provenances, &scope)
        };
        let outcome: Result<Json, Failure> = outcome.await;
        if !matches!(outcome, Err(Failure::DecideAgain)) {
            let answer = reply::answer(outcome, &request, &exit, record);
            progress.audit.close(&request, &answer);
            return answer;
        }
        inner_call.inspect(|call| call.set_is_a_sent_write(false));
    }
}

/// Takes the steps once, under one snapshot. It leaves `request` as it was decided.
async fn attempt(
    request: &mut Request,
    scope: &RequestScope<'_>,
    exit: &Exit,
    progress: &mut Progress<'_>,
) -> Result<Cleared, Failure> {
    let record = progress.audit.record;
    let caller = &scope.context.caller;
    admit::admit_caller(scope, &mut progress.spent).await?;
    let target = resolve::resolve(request, scope, record).await?;
    progress.audit.set_target(&target, request);
    // Any other target was looked for only among the sources that the caller may use.
    let mut allowed = Allowed::default();
    if let Target::Tool(call) = &target {
        allowed = decide::decide(call, request, scope, &mut progress.audit).await?;
    }
    admit::spend_on_tool(&target, scope, &mut progress.spent).await?;
    if let Target::Tool(call) = &target
        && allowed.rules.iter().any(|rule| rule.asks_anyone())
    {
        allowed = Box::pin(ask(call, allowed, request, scope, exit, progress)).await?;
    }
    let _slot = admit::slot_for(&target, scope).await?;
    quota::spend_on_day(&target, scope, &mut progress.spent).await?;
    progress.audit.commit(&target, request).await?;
    if let Some(approval) = progress
        .approval
        .as_mut()
        .filter(|_| allowed.needs_approval())
    {
        Box::pin(approve::spend(approval, scope)).await?;
    }
    scope.context.check_still_permitted()?;
    let own_result = match target {
        Target::Tool(call) => {
            let policy = &scope.snapshot.policy;
            let screening = Screening::of_call(call.entry(), &allowed.rules, caller, policy);
            progress.note(&screening);
            let exit = exit.under_rules(&allowed.rules);
            if let Some(inner_call) = scope.inner_call {
                inner_call.set_is_a_sent_write(!call.entry().is_read_only);
            }
            return screen::send(&call.route, request, &screening, scope, &exit, record).await;
        }
        Target::FirstOf(routes) => {
            return Box::pin(send_to_first_of(&routes, request, scope, exit, progress)).await;
        }
        Target::List(list) => Box::pin(lists::gather(list, request, scope, exit, record)).await?,
        Target::Own(tool) => Box::pin(own_tools::answer(tool, request, scope)).await?,
    };
    Ok(exit.result(own_result, caller).await)
}

/// Asks all whose word the call's rules want: the hooks, then the user, and then the approvers.
async fn ask<'p>(
    call: &ToolCall,
    allowed: Allowed<'p>,
    request: &mut Request,
    scope: &RequestScope<'p>,
    exit: &Exit,
    progress: &mut Progress<'_>,
) -> Result<Allowed<'p>, Failure> {
    let audit = &mut progress.audit;
    let allowed =
        decide::ask_hooks(call, allowed, &mut progress.rewrites, scope, exit, audit).await?;
    request.params.set("arguments", allowed.arguments.clone());
    let tool = &call.entry().names.public;
    let question = Confirmed {
        tool: tool.clone(),
        arguments: allowed.arguments.clone(),
    };
    if allowed.rules.iter().any(|it| it.confirm) && progress.confirmed.as_deref() != Some(&question)
    {
        confirm::ask(tool, &allowed, scope, exit, audit).await?;
        progress.confirmed = Some(Box::new(question));
        return Err(Failure::DecideAgain);
    }
    if allowed.needs_approval() {
        let is_new = progress.approval.is_none();
        approve::obtain(tool, &allowed, &mut progress.approval, scope, exit, audit).await?;
        if is_new {
            // It was approved before it came, and its context must yet take that into account.
            return Err(Failure::DecideAgain);
        }
    }
    Ok(allowed)
}

/// Tries each route until one succeeds. Only a resource can have more than one.
async fn send_to_first_of(
    routes: &[Route],
    request: &Request,
    scope: &RequestScope<'_>,
    exit: &Exit,
    progress: &mut Progress<'_>,
) -> Result<Cleared, Failure> {
    let caller = &scope.context.caller;
    let mut first_failure = Failure::NotFound;
    for route in routes {
        let screening = Screening::of_source(&route.mount.naming, caller, &scope.snapshot.policy);
        progress.note(&screening);
        match screen::send(
            route,
            request,
            &screening,
            scope,
            exit,
            progress.audit.record,
        )
        .await
        {
            outcome @ (Ok(_) | Err(Failure::DecideAgain)) => return outcome,
            Err(failure) if matches!(first_failure, Failure::NotFound) => first_failure = failure,
            Err(_) => {}
        }
    }
    Err(first_failure)
}

impl Progress<'_> {
    fn note(&mut self, screening: &Screening) {
        self.audit.set_masker(&screening.masker);
        self.provenances = Vec::from_iter(screening.provenance.clone());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::auth::Caller;
    use crate::control::Control;
    use crate::policy::{Files, compile};
    use crate::protocol::{Json, Silent, method};
    use crate::settings::Settings;
    use crate::tools::{Context, Output, Reach, Registry, Tool, ToolError};

    struct Faulty;

    #[derive(serde::Deserialize, schemars::JsonSchema, validator::Validate)]
    struct Input {
        fail: bool,
    }

    impl Tool for Faulty {
        const NAME: &str = "faulty";
        const TITLE: &str = "Faulty";
        const DESCRIPTION: &str = "Panics when asked to.";
        const REACH: Reach = Reach::Local;
        type Input = Input;

        async fn call(&self, input: Input, _: &Context<'_>) -> Result<Output, ToolError> {
            tokio::task::yield_now().await;
            assert!(!input.fail, "private detail");
            Ok(Output::text("fine"))
        }
    }

    #[tokio::test]
    async fn a_panic_is_a_tool_error_and_frees_its_slot() {
        let mut settings = Settings::default();
        settings.server.max_in_flight = 1;
        let policy = compile(
            Files::new(settings, Default::default()).into(),
            Default::default(),
        );
        let tools = |services| Registry::new(services).with(Faulty);
        let gateway = Gateway::over(Control::start(
            Arc::new(policy.unwrap()),
            crate::control::Purpose::Serving,
            tools,
        ));
        let context =
            RequestContext::local(Caller::local(), Arc::new(Silent), gateway.result_memory());
        let record = Record::new("test", None);
        let call = async |fail: bool| {
            let params = Json::from(json!({ "name": "faulty", "arguments": { "fail": fail } }));
            let request = Request::new(method::CALL_TOOL, params.into_object().unwrap());
            dispatch(&gateway, request, &context, &record)
                .await
                .unwrap()
                .to_value()
        };
        let failed = call(true).await;
        assert_eq!(failed["isError"], true);
        assert_eq!(record.outcome(), Outcome::Panic);
        let expected = format!(
            "Tool faulty failed with an internal error (request {})",
            record.id
        );
        assert_eq!(failed["content"][0]["text"], expected);
        assert_eq!(call(false).await["content"][0]["text"], "fine");
    }
}
