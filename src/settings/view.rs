//! Defines `[views]`, each of which is a shorter list of tools at a URL of its own.

use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{Patterns, Tools};

/// Clients refuse a longer name for a tool.
pub const USUAL_NAME_LENGTH: usize = 60;

/// One table of `[views]`.
#[derive(Clone, Debug, SmartDefault, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct View {
    #[default(Patterns::all())]
    pub tools: Patterns,
    pub resources: Patterns,
    pub discovery: Discovery,
    pub always: Patterns,
    pub schemas: Schemas,
    #[default(USUAL_NAME_LENGTH)]
    pub max_name_length: usize,
    /// 0 is no limit.
    pub max_result_chars: usize,
}

/// How a client learns of the tools.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Discovery {
    #[default]
    List,
    Search,
}

/// The form in which tools' schemas are shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Schemas {
    #[default]
    Original,
    Portable,
}

impl View {
    /// The view of `/mcp` itself, which leaves nothing out.
    pub fn of_everything(tools: &Tools) -> Self {
        Self {
            tools: Patterns::all(),
            resources: Patterns::all(),
            discovery: tools.discovery,
            always: tools.always.clone(),
            schemas: tools.schemas,
            max_name_length: tools.max_name_length,
            max_result_chars: tools.max_result_chars,
        }
    }
}
