//! The one road that every request takes:
//!
//! ```text
//! resolve ─▶ authorize ─▶ rules ─▶ admit ─▶ source ─▶ mask ─▶ rewrite ─▶ record
//! ```

use super::journey::{Journey, Target};
use super::trail::Trail;
use super::{Gateway, admit, ask, authorize, cut, exit, lists, record, resolve, rules};
use crate::limits::end_of_stage;
use crate::protocol::{Answer, Request};
use crate::sources::RequestContext;
use crate::telemetry::{Outcome, Record};

impl Gateway {
    /// Answers a request from any transport, the agent or a command. Dropping the future cancels
    /// it.
    pub async fn dispatch(
        &self,
        mut request: Request,
        context: &RequestContext,
        record: &Record,
    ) -> Answer {
        let snapshot = self.snapshot();
        record.set_outcome(Outcome::Cancelled);
        let mut trail = match Trail::begin(&snapshot, &request, &context.caller, record).await {
            Ok(trail) => trail,
            Err(failure) => return record::conclude(Err(failure), &request, record),
        };
        let mask = exit::mask_for_request(&request, &context.caller, &snapshot);
        let outcome = async {
            let journey = Journey::new(self, &snapshot, context, record, &mask)?;
            let target = resolve::resolve(&mut request, &journey).await?;
            let rules = rules::of_target(&target, &journey);
            trail.aim(&target, &rules, &request);
            authorize::authorize(&target, &request, &journey)?;
            let mask = &rules::mask_with_pins(&rules, &mask);
            let journey = Journey { mask, ..journey };
            let confirmed = rules::apply(&rules, &target, &mut request, &journey).await?;
            let context = confirmed.as_deref().unwrap_or(context);
            let journey = Journey { context, ..journey };
            // Before the slot, so that a call which is answered at once holds none while it waits.
            end_of_stage().await;
            let _slot = self.admit(&target, &journey).await?;
            trail.commit(&target, &request).await?;
            let result = match target {
                Target::List(list) => Box::pin(lists::gather(list, &request, &journey)).await?,
                Target::Own(tool) => return Box::pin(tool.answer(&request, &journey)).await,
                Target::Tool(call) => ask::ask_source(&call.route, &request, &journey).await?,
                Target::FirstOf(routes) => {
                    Box::pin(ask::first_answer(&routes, &request, &journey)).await?
                }
            };
            let result = admit::check_size(result, &request, &snapshot)?;
            Ok(cut::fit_to_view(result, &request, &journey))
        };
        let outcome = outcome.await;
        let outcome = outcome.map_err(|failure| exit::mask_failure(failure, &mask));
        let answer = record::conclude(outcome, &request, record);
        trail.end(&request, &answer);
        answer
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::auth::Caller;
    use crate::protocol::{Json, Silent, method};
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
        let context =
            RequestContext::local(Caller::local(), Arc::new(Silent), &gateway.result_memory);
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
