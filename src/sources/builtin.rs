//! The built-in tools and prompts, as a source.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use rmcp::model::JsonObject;

use super::{Failure, Job, RequestContext, Source};
use crate::catalog::Listing;
use crate::protocol::shape::{text_block, tool_error, tool_result};
use crate::protocol::{Json, Request, RpcError, meta, method};
use crate::tools::{Context, PROMPTS, Registry, ToolError};

/// Our own tools, and the prompts whose tools are enabled.
pub struct BuiltIn {
    registry: Registry,
    listing: Arc<Listing>,
}

impl BuiltIn {
    /// Offers the tools of this registry.
    pub fn new(registry: Registry) -> Self {
        let disabled = &registry.services.settings.tools.disabled;
        let prompts = PROMPTS
            .iter()
            .filter(|prompt| !disabled.restricts(prompt.tool.into()));
        let listing = Listing {
            tools: registry.definitions().map(Json::of).collect(),
            prompts: prompts.map(|prompt| prompt.definition().into()).collect(),
            ..Listing::default()
        };
        Self {
            registry,
            listing: Arc::new(listing),
        }
    }

    async fn call_tool(&self, job: Job<'_>) -> Result<Json, Failure> {
        let request = &job.request;
        let tool = self.registry.find(&job.tool()?).ok_or(Failure::NotFound)?;

        let tool_context = Context {
            services: &self.registry.services,
            caller: &job.context.caller.name,
            deadline: job.deadline.due(),
            progress: request
                .meta(meta::PROGRESS_TOKEN)
                .map(|_| &*job.context.downstream),
        };
        let calling = tool.handler.call(request.arguments(), &tool_context);
        Ok(match calling.await {
            Ok(output) => tool_result(
                vec![text_block(&output.text)],
                output.structured.map(Json::from),
            ),
            Err(ToolError(why)) => tool_error(&why),
        })
    }
}

fn get_prompt(request: &Request) -> Result<Json, Failure> {
    let prompt = PROMPTS
        .iter()
        .find(|prompt| request.params.has_text("name", prompt.name))
        .ok_or(Failure::NotFound)?;
    let given = request.params.get("arguments").map(Json::read).transpose();
    let given: Option<JsonObject> =
        given.map_err(|error| RpcError::invalid_params(format!("Invalid arguments: {error}")))?;
    match prompt.fill(&given.unwrap_or_default()) {
        Ok(filled) => Ok(filled.into()),
        Err(error) => Err(Failure::invalid_params(error)),
    }
}

impl Source for BuiltIn {
    fn listed(&self, _: Option<&RequestContext>) -> Arc<Listing> {
        self.listing.clone()
    }

    fn handle<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Result<Json, Failure>> {
        Box::pin(async move {
            match job.request.method.as_str() {
                method::CALL_TOOL => self.call_tool(job).await,
                method::GET_PROMPT => get_prompt(&job.request),
                _ => Err(Failure::NotFound),
            }
        })
    }
}
