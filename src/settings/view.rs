//! Defines `[views]`, each of which is a shorter list of tools at a URL of its own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{Patterns, is_plain_name};

/// The longest name of a tool that every client accepts.
pub const USUAL_NAME_LENGTH: usize = 60;

/// Whether every client accepts this as the name of a tool.
pub(super) fn is_tool_name(name: &str) -> bool {
    is_plain_name(name) && name.len() <= USUAL_NAME_LENGTH
}

/// One table of `[views]`.
#[derive(Clone, PartialEq, SmartDefault, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct View {
    /// The tools that it offers.
    #[default(Patterns::all())]
    pub tools: Patterns,
    /// Whose resources and prompts it offers.
    pub resources: Patterns,
    pub discovery: Discovery,
    /// The tools that are listed even when `discovery` is `search` or `code`.
    pub always: Patterns,
    pub schemas: Schemas,
    /// A longer name of a tool is shortened.
    #[default(USUAL_NAME_LENGTH)]
    pub max_name_length: usize,
    /// A longer text is cut, and `read_result` gives the rest. 0 is no limit.
    pub max_result_chars: usize,
}

/// How a client learns of the tools.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Discovery {
    #[default]
    List,
    Search,
    Code,
}

/// The form in which tools' schemas are shown.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Schemas {
    #[default]
    Original,
    Portable,
}
