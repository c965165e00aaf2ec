//! The `inbox_status` tool lists a folder inside the roots.

use schemars::JsonSchema;
use serde::Deserialize;
use validator::Validate;

use super::{Context, Output, Reach, Tool, ToolError};
use crate::files::{Kind, MAX_LISTED};
use crate::limits::cpu::{self, Lane};

/// Lists a folder's files, each with its size.
pub struct InboxStatus;

/// The arguments of `inbox_status`.
#[derive(Deserialize, JsonSchema, Validate)]
pub struct Input {
    /// A folder inside the allowed roots; the first root if left out.
    #[validate(length(max = 4096))]
    root: Option<String>,
}

impl Tool for InboxStatus {
    const NAME: &str = "inbox_status";
    const TITLE: &str = "List the inbox";
    const DESCRIPTION: &str = "List the files directly in the inbox, a line each with the name, a \
                               tab and the size in bytes. Use it to see what has arrived.";
    const REACH: Reach = Reach::Local;

    type Input = Input;

    async fn call(&self, input: Input, context: &Context<'_>) -> Result<Output, ToolError> {
        let roots = context.services.roots.clone();
        let listing = cpu::run(Lane::Reading, context.caller, move |_| {
            let folder = match input.root {
                Some(path) => roots.find(&path, Kind::Directory)?,
                None => roots.first()?,
            };
            folder
                .list(MAX_LISTED)
                .map_err(|error| folder.unreadable(&error))
        })
        .await?;
        let mut lines: Vec<String> = listing
            .files
            .iter()
            .map(|file| format!("{}\t{}", file.name, file.size))
            .collect();
        if listing.left_out > 0 {
            lines.push(format!("({} more files left out)", listing.left_out));
        }
        if lines.is_empty() {
            return Ok(Output::text("(empty)"));
        }
        Ok(Output::text(lines.join("\n")))
    }
}
