//! Where a request may lead.

use std::sync::Arc;

use crate::catalog::search::{CALL_TOOL, FIND_TOOLS, READ_RESULT, RUN_CODE};
use crate::catalog::{Entry, Part};
use crate::control::Mount;
use crate::policy::View;
use crate::protocol::method;
use crate::settings::Discovery;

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
    /// It came through `call_tool` or a script, so the request's headers are not about it.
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
    pub fn new(mount: &Arc<Mount>, part: Arc<Part>, own_name: &str) -> Self {
        Self {
            mount: mount.clone(),
            part,
            own_name: own_name.into(),
        }
    }
}

/// A request that concerns all sources.
#[derive(Clone, Copy, PartialEq)]
pub enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
    Skills,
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
            method::LIST_SKILLS => Self::Skills,
            method::LIST_TASKS => Self::Tasks,
            method::SET_LOG_LEVEL => Self::LogLevel,
            _ => return None,
        })
    }
}

/// A tool that a view adds.
#[derive(Clone, Copy, PartialEq)]
pub enum OwnTool {
    Find,
    Call,
    Run,
    Read,
}

impl OwnTool {
    /// The one of this name, if the view has it.
    pub fn named(name: &str, view: &View) -> Option<Self> {
        let discovery = view.settings.discovery;
        match name {
            FIND_TOOLS if discovery != Discovery::List => Some(Self::Find),
            CALL_TOOL if discovery == Discovery::Search => Some(Self::Call),
            RUN_CODE if discovery == Discovery::Code => Some(Self::Run),
            READ_RESULT if view.settings.max_result_chars > 0 => Some(Self::Read),
            _ => None,
        }
    }

    /// What clients call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Find => FIND_TOOLS,
            Self::Call => CALL_TOOL,
            Self::Run => RUN_CODE,
            Self::Read => READ_RESULT,
        }
    }
}
