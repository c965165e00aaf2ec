//! The built-in tools and prompts, as a source.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use rmcp::model::JsonObject;

use super::{Failure, RequestContext, Source};
use crate::catalog::Listing;
use crate::limits::Deadline;
use crate::protocol::shape::{text_block, tool_error};
use crate::protocol::{Json, Object, Request, RpcError, meta, method};
use crate::tools::{Context, Output, PROMPTS, Registry, ToolError};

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

    async fn call_tool(
        &self,
        request: Request,
        context: &RequestContext,
        deadline: &Deadline,
    ) -> Result<Json, Failure> {
        let tool = request
            .subject()
            .and_then(|name| self.registry.find(&name))
            .ok_or(Failure::NotFound)?;
        if request.params.has("arguments")
            && !request.params.get("arguments").is_some_and(Json::is_object)
        {
            return Ok(tool_error("Invalid arguments: expected an object"));
        }
        let tool_context = Context {
            services: &self.registry.services,
            caller: &context.caller.name,
            deadline: deadline.due(),
            progress: request
                .meta(meta::PROGRESS_TOKEN)
                .map(|_| &*context.downstream),
        };
        Ok(match tool.call(request.arguments(), &tool_context).await {
            Ok(output) => result_of(&output),
            Err(ToolError(why)) => tool_error(&why),
        })
    }
}

fn result_of(output: &Output) -> Json {
    let mut result = Object::default().with("content", vec![text_block(&output.text)]);
    if let Some(structured) = &output.structured {
        result.set("structuredContent", Json::of(structured));
    }
    result.with("isError", Json::literal("false")).into()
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

    fn handle<'a>(
        &'a self,
        request: Request,
        context: &'a RequestContext,
        deadline: &'a Arc<Deadline>,
    ) -> BoxFuture<'a, Result<Json, Failure>> {
        Box::pin(async move {
            match request.method.as_str() {
                method::CALL_TOOL => self.call_tool(request, context, deadline).await,
                method::GET_PROMPT => get_prompt(&request),
                _ => Err(Failure::NotFound),
            }
        })
    }
}
