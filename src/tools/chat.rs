//! The `chat` tool shows that the server responds.

use schemars::JsonSchema;
use serde::Deserialize;
use validator::Validate;

use super::{Context, Output, Reach, Tool, ToolError};

/// Answers every message with the same greeting.
pub struct Chat;

/// The arguments of `chat`.
#[derive(Deserialize, JsonSchema, Validate)]
pub struct Input {
    /// Any message.
    #[expect(dead_code, reason = "the greeting is the same for every message")]
    message: String,
}

impl Tool for Chat {
    const NAME: &str = "chat";
    const TITLE: &str = "Greeting";
    const DESCRIPTION: &str = "Answers any message with a fixed greeting; no model is involved. \
                               Use it to check that this server responds.";
    const REACH: Reach = Reach::Local;

    type Input = Input;

    async fn call(&self, _: Input, _: &Context<'_>) -> Result<Output, ToolError> {
        Ok(Output::text("Hello from MCP"))
    }
}
