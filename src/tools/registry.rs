//! Holds the built-in tools behind one type, with their published definitions.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use rmcp::model::{self, CallToolResult, ContentBlock, JsonObject, ToolAnnotations};

use super::{Context, Output, Reach, Services, Tool, ToolError, arguments};

pub struct Registry {
    pub services: Services,
    entries: Vec<Entry>,
}

pub struct Entry {
    pub definition: model::Tool,
    handler: Box<dyn Handler>,
}

type Answer<'a> = BoxFuture<'a, Result<Output, ToolError>>;

trait Handler: Send + Sync {
    fn handle<'a>(
        &'a self,
        given: JsonObject,
        schema: &'a JsonObject,
        context: &'a Context<'a>,
    ) -> Answer<'a>;
}

impl<T: Tool> Handler for T {
    fn handle<'a>(
        &'a self,
        given: JsonObject,
        schema: &'a JsonObject,
        context: &'a Context<'a>,
    ) -> Answer<'a> {
        Box::pin(async move { self.call(arguments::read(given, schema)?, context).await })
    }
}

impl Registry {
    pub fn new(services: Services) -> Self {
        Self {
            services,
            entries: Vec::new(),
        }
    }

    pub fn with<T: Tool>(mut self, tool: T) -> Self {
        let mut definition = model::Tool::new(
            T::NAME,
            T::DESCRIPTION,
            Arc::new(T::input_schema(&self.services.settings)),
        );
        definition.title = Some(T::TITLE.into());
        definition.output_schema = T::output_schema().map(Arc::new);
        definition.annotations = Some(
            ToolAnnotations::with_title(T::TITLE)
                .read_only(true)
                .destructive(false)
                .idempotent(T::REACH != Reach::Model)
                .open_world(T::REACH != Reach::Local),
        );
        self.entries.push(Entry {
            definition,
            handler: Box::new(tool),
        });
        self
    }

    pub fn definitions(&self) -> impl Iterator<Item = &model::Tool> {
        self.entries.iter().map(|entry| &entry.definition)
    }

    pub fn find(&self, name: &str) -> Option<&Entry> {
        self.entries
            .iter()
            .find(|entry| entry.definition.name == name)
    }
}

impl Entry {
    pub async fn call(&self, arguments: JsonObject, context: &Context<'_>) -> CallToolResult {
        match self
            .handler
            .handle(arguments, &self.definition.input_schema, context)
            .await
        {
            Ok(output) => {
                let mut result = CallToolResult::success(vec![ContentBlock::text(output.text)]);
                result.structured_content = output.structured;
                result
            }
            Err(error) => error.into_result(),
        }
    }
}

impl ToolError {
    pub fn into_result(self) -> CallToolResult {
        CallToolResult::error(vec![ContentBlock::text(self.0)])
    }
}
