//! The `file_sha256` tool hashes a file inside the roots.

use schemars::JsonSchema;
use serde::Deserialize;
use validator::Validate;

use super::{Context, Output, Reach, Tool, ToolError};
use crate::files::{Kind, digest};
use crate::limits::cpu::{self, Lane};

/// Returns a file's SHA-256 and its name, as `sha256sum` prints them.
pub struct FileSha256;

/// The arguments of `file_sha256`.
#[derive(Deserialize, JsonSchema, Validate)]
pub struct Input {
    /// A name from inbox_status, or a path inside the allowed roots.
    #[validate(length(min = 1, max = 4096))]
    path: String,
}

impl Tool for FileSha256 {
    const NAME: &str = "file_sha256";
    const TITLE: &str = "Hash a file";
    const DESCRIPTION: &str = "Get the SHA-256 of a file in the inbox. Use it to identify a file \
                               by its content, or to compare it with a known digest.";
    const REACH: Reach = Reach::Local;

    type Input = Input;

    async fn call(&self, input: Input, context: &Context<'_>) -> Result<Output, ToolError> {
        let roots = context.services.roots.clone();
        cpu::run(Lane::Hashing, context.caller, move |stop| {
            let file = roots.find(&input.path, Kind::File)?;
            let hash = digest::sha256(&file, stop).map_err(|error| file.unreadable(&error))?;
            let digits = hex::encode(hash);
            Ok(Output::text(format!("{digits}  {}", file.name())))
        })
        .await
    }
}
