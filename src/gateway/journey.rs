//! What the steps of the road hand to each other.

use std::sync::Arc;

use super::catalog::{Entry, Mount, Part};
use super::own_tools::OwnTool;
use super::view::{Access, View};
use super::{Gateway, Snapshot};
use crate::protocol::{RpcError, method};
use crate::secrets::Mask;
use crate::sources::RequestContext;
use crate::telemetry::Record;

/// One request on its way, under the settings that were in force when it came.
#[derive(Clone, Copy)]
pub struct Journey<'a> {
    pub gateway: &'a Gateway,
    pub snapshot: &'a Snapshot,
    pub view: &'a View,
    pub context: &'a RequestContext,
    pub record: &'a Record,
    /// What is masked in the answer, whichever source gives it.
    pub mask: &'a Mask,
}

impl<'a> Journey<'a> {
    /// Fails if a reload has removed the caller's view.
    pub fn new(
        gateway: &'a Gateway,
        snapshot: &'a Snapshot,
        context: &'a RequestContext,
        record: &'a Record,
        mask: &'a Mask,
    ) -> Result<Self, RpcError> {
        let view = snapshot.view_of(&context.caller);
        let view = view.ok_or_else(|| RpcError::invalid_params("This view no longer exists"))?;
        Ok(Self {
            gateway,
            snapshot,
            view,
            context,
            record,
            mask,
        })
    }

    /// What the caller may use in their view.
    pub fn access(&self) -> Access<'a> {
        self.view.narrow(&self.context.caller.grant)
    }
}

/// Where a request leads.
pub enum Target {
    /// It is answered from what all sources offer.
    List(List),
    /// A source's tool.
    Tool(ToolCall),
    /// One of the tools that a view adds.
    Own(OwnTool),
    /// The first of these sources that succeeds answers it.
    FirstOf(Vec<Route>),
}

/// A call of a source's tool.
pub struct ToolCall {
    pub route: Route,
    /// The tool's place in its source's list.
    pub position: usize,
    /// It came through `call_tool`, so the request's headers are not about it.
    pub is_indirect: bool,
}

impl ToolCall {
    /// The tool.
    pub fn entry(&self) -> &Entry {
        self.route.part.tools.at(self.position)
    }
}

/// One source, and the request's subject as that source knows it.
#[derive(Clone)]
pub struct Route {
    pub mount: Arc<Mount>,
    pub part: Arc<Part>,
    /// The source's own name, URI or task id.
    pub own_name: String,
}

impl Route {
    /// The mask for what comes back from this source.
    pub fn mask(&self, journey: &Journey<'_>) -> Mask {
        let source = self.mount.as_recipient(&self.own_name);
        journey.mask.for_source(source)
    }
}

/// A request that concerns all sources.
#[derive(Clone, Copy, PartialEq)]
pub enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
    Tasks,
    LogLevel,
}

impl List {
    /// The one that this method asks for.
    pub fn of(method_name: &str) -> Option<Self> {
        Some(match method_name {
            method::LIST_TOOLS => Self::Tools,
            method::LIST_PROMPTS => Self::Prompts,
            method::LIST_RESOURCES => Self::Resources,
            method::LIST_TEMPLATES => Self::Templates,
            method::LIST_TASKS => Self::Tasks,
            method::SET_LOG_LEVEL => Self::LogLevel,
            _ => return None,
        })
    }
}
