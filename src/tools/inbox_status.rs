use schemars::JsonSchema;
use serde::Deserialize;
use validator::Validate;

use super::{Context, Output, Reach, Tool, ToolError};
use crate::files::{Kind, MAX_LISTED};
use crate::limits::cpu::{self, Lane};

pub struct InboxStatus;

#[derive(Deserialize, JsonSchema, Validate)]
pub struct Input {
    /// A folder inside the allowed roots; the first root if left out.
    #[validate(length(max = 4096))]
    root: Option<String>,
}

impl Tool for InboxStatus {
    const NAME: &str = "inbox_status";
    const TITLE: &str = "List the inbox";
    const DESCRIPTION: &str = "List the files directly in the inbox, a line each with the name, a tab and the size in \
                               bytes. Use it to see what has arrived.";
    const REACH: Reach = Reach::Local;

    type Input = Input;

    async fn call(&self, input: Input, context: &Context<'_>) -> Result<Output, ToolError> {
        let roots = context.services.roots.clone();
        let listing = cpu::run(Lane::Reading, move |_| {
            let folder = input
                .root
                .map_or_else(|| roots.first(), |root| roots.find(&root, Kind::Directory))?;
            folder
                .list(MAX_LISTED)
                .map_err(|error| folder.unreadable(&error))
        })
        .await?;
        let mut lines: Vec<String> = listing
            .files
            .iter()
            .map(|(name, size)| format!("{name}\t{size}"))
            .collect();
        lines.extend(
            (listing.left_out > 0).then(|| format!("({} more files left out)", listing.left_out)),
        );
        Ok(Output::text(if lines.is_empty() {
            "(empty)".into()
        } else {
            lines.join("\n")
        }))
    }
}
