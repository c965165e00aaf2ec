//! What the steps of the road hand to each other.

use std::sync::Arc;

use super::Snapshot;
use super::catalog::{Entry, Mount, Part};
use crate::protocol::method;
use crate::sources::RequestContext;
use crate::telemetry::Record;

/// One request on its way, under the settings that were in force when it came.
pub struct Journey<'a> {
    pub snapshot: &'a Snapshot,
    pub context: &'a RequestContext,
    pub record: &'a Record,
}

/// Where a request leads.
pub enum Target {
    /// It is answered from what all sources offer.
    List(List),
    /// The first of these sources that succeeds answers it.
    FirstOf(Vec<Route>),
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
    /// The tool of this public name.
    pub fn tool(&self, name: &str) -> Option<&Entry> {
        self.part.tools.get(name)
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
