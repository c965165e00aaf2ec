//! The one road that every request takes:
//!
//! ```text
//! resolve ─▶ authorize ─▶ admit ─▶ source ─▶ rewrite ─▶ record
//! ```

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use super::resolve::{self, Route, Target};
use super::{Gateway, Snapshot, admit, authorize, lists, record, rewrite, tasks};
use crate::protocol::{Answer, Json, Request, RpcError, code};
use crate::sources::{Failure, RequestContext};
use crate::telemetry::{Outcome, Record};

/// One request on its way, under the settings that were in force when it came.
pub struct Journey<'a> {
    pub snapshot: &'a Snapshot,
    pub context: &'a RequestContext,
    pub record: &'a Record,
}

impl Gateway {
    /// Answers a request from any transport, the agent or a command. Dropping the future cancels it.
    pub async fn dispatch(
        &self,
        mut request: Request,
        context: &RequestContext,
        record: &Record,
    ) -> Answer {
        let journey = Journey {
            snapshot: &self.snapshot(),
            context,
            record,
        };
        record.set_outcome(Outcome::Cancelled);
        let outcome = async {
            let target = resolve::resolve(&mut request, &journey).await?;
            authorize::authorize(&target, &request, &journey)?;
            let _slot = self.admit(&target, &request, &journey).await?;
            let result = match target {
                Target::List(list) => Box::pin(lists::gather(list, &request, &journey)).await?,
                Target::FirstOf(routes) => first_answer(&routes, &request, &journey).await?,
            };
            admit::check_size(result, &request, journey.snapshot)
        };
        let outcome = outcome.await;
        record::conclude(outcome, &request, record)
    }
}

/// Tries each route until one succeeds. Only a resource can have more than one.
async fn first_answer(
    routes: &[Route],
    request: &Request,
    journey: &Journey<'_>,
) -> Result<Json, Failure> {
    let mut first_failure = Failure::NotMine;
    for route in routes {
        match ask_source(route, request, journey).await {
            Ok(result) => return Ok(result),
            Err(failure) if matches!(first_failure, Failure::NotMine) => first_failure = failure,
            Err(_) => {}
        }
    }
    Err(first_failure)
}

/// Hands a request to one source, under the source's own names and within its time limit.
pub async fn ask_source(
    route: &Route,
    request: &Request,
    journey: &Journey<'_>,
) -> Result<Json, Failure> {
    let ids = tasks::TaskIds::new(route, journey.context, journey.snapshot);
    let context = ids.relayed(journey.context);
    let deadline = route.mount.time_limit.start(request);
    let handling =
        route
            .mount
            .source
            .handle(rewrite::request(request, route, &ids), &context, &deadline);
    let mut result = tokio::select! {
        biased;
        handled = AssertUnwindSafe(handling).catch_unwind() => handled.map_err(|_| {
            let message = format!("{} failed with an internal error (request {})", subject(request), journey.record.id);
            Failure::Told(Outcome::Panic, message)
        })??,
        expiry = deadline.expired() => {
            let message = format!("{} {}", subject(request), route.mount.time_limit.explain(request, expiry));
            return Err(Failure::Told(Outcome::Timeout, message));
        }
        () = context.caller.revoked.cancelled() => {
            return Err(Failure::Protocol(Outcome::Cancelled, RpcError::new(code::REVOKED, "The key was revoked")));
        }
    };
    rewrite::result(&mut result, request, route, &ids);
    Ok(result)
}

/// What a sentence calls the request.
fn subject(request: &Request) -> String {
    match request.subject() {
        Some(tool) if request.method == crate::protocol::method::CALL_TOOL => {
            format!("Tool {tool}")
        }
        _ => "The request".into(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::auth::Caller;
    use crate::protocol::{Silent, method};
    use crate::settings::Settings;
    use crate::tools::{Context, Output, Reach, Registry, Services, Tool, ToolError};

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
        let gateway = Gateway::with_tools(Registry::new(Services::new(&settings)).with(Faulty));
        let context = RequestContext::local(Caller::local(), Arc::new(Silent));
        let record = Record::new("test", None);
        let call = async |fail: bool| {
            let params = Json::from(json!({ "name": "faulty", "arguments": { "fail": fail } }));
            let request = Request::new(method::CALL_TOOL, params.into_object().unwrap());
            gateway
                .dispatch(request, &context, &record)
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
