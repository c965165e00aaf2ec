//! Defines `[code]`, which limits every script, and `[scripts]`, whose tables are tools.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use validator::Validate;

use super::{Arguments, Mistake, Profile, mistake};

/// The engine needs a part of this before a script has begun.
const LEAST_MEMORY_BYTES: usize = 1 << 20;

/// The limits of `run_code` and of saved scripts.
#[derive(Clone, PartialEq, SmartDefault, Deserialize, Serialize, Validate, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Code {
    /// How long a script may take, not counting the time in which it waits for a person.
    #[default = 60]
    #[validate(range(min = 1))]
    pub timeout_secs: u32,
    /// The heap of one script.
    #[default(128 << 20)]
    pub memory_bytes: usize,
    /// The calls of one script, with those of the saved scripts that it calls.
    #[default = 500]
    #[validate(range(min = 1))]
    pub max_calls: usize,
    /// The calls of one script that run at once. Further ones wait.
    #[default = 8]
    #[validate(range(min = 1))]
    pub max_parallel: usize,
    /// The scripts that run at once. Further ones wait, and callers take turns.
    #[default = 16]
    #[validate(range(min = 1))]
    pub max_running: usize,
}

impl Code {
    pub(super) fn check(&self) -> Result<(), Mistake> {
        if self.memory_bytes < LEAST_MEMORY_BYTES {
            return Err(mistake!(
                "code.memory_bytes: must be at least {LEAST_MEMORY_BYTES}"
            ));
        }
        Ok(())
    }
}

/// JavaScript that is offered as a tool. It runs with its caller's rights.
#[derive(Clone, PartialEq, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScriptSpec {
    /// What a model is told of the tool.
    pub description: String,
    /// The body of an async function, which has `args` and `tools`. No variable is filled in.
    pub code: Option<String>,
    /// A file with the code.
    pub file: Option<String>,
    /// Whether the tool changes nothing. It can then call only read-only tools.
    pub read_only: bool,
    pub arguments: Arguments,
    /// The manager with patterns who has stored it. It can call only what they can.
    #[serde(skip)]
    pub maker: Option<Profile>,
}
