//! Holds the built-in tools behind one type, with their published definitions.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use rmcp::model::{self, ToolAnnotations};

use super::arguments::Parameters;
use super::{Context, Output, Reach, Services, Tool, ToolError};
use crate::protocol::Object;

/// The built-in tools that are enabled.
pub struct Registry {
    pub services: Services,
    entries: Vec<Entry>,
}

/// One tool, whatever its type.
pub struct Entry {
    pub definition: model::Tool,
    pub handler: Box<dyn Handler>,
}

type Answer<'a> = BoxFuture<'a, Result<Output, ToolError>>;

/// Checks the arguments, and runs a tool.
pub trait Handler: Send + Sync {
    fn call<'a>(&'a self, given: Object, context: &'a Context<'a>) -> Answer<'a>;
}

impl<T: Tool> Handler for (T, Parameters) {
    fn call<'a>(&'a self, given: Object, context: &'a Context<'a>) -> Answer<'a> {
        let (tool, parameters) = self;
        let input = parameters.read(given);
        Box::pin(async move { tool.call(input?, context).await })
    }
}

impl Registry {
    /// Makes an empty registry.
    pub fn new(services: Services) -> Self {
        Self {
            services,
            entries: Vec::new(),
        }
    }

    /// Adds a tool.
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
            handler: Box::new((tool, Parameters::of(&definition.input_schema))),
            definition,
        });
        self
    }

    /// Returns the definition of each tool, as `tools/list` shows it.
    pub fn definitions(&self) -> impl Iterator<Item = &model::Tool> {
        self.entries.iter().map(|entry| &entry.definition)
    }

    /// Returns the tool of this name.
    pub fn find(&self, name: &str) -> Option<&Entry> {
        self.entries
            .iter()
            .find(|entry| entry.definition.name == name)
    }
}
