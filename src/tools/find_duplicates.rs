//! The `find_duplicates` tool finds files with the same content.

use schemars::JsonSchema;
use serde::Deserialize;
use validator::Validate;

use super::{Context, Output, Reach, Tool, ToolError};
use crate::files::digest::{self, Matches, Wanted};
use crate::files::{Kind, MAX_LISTED, Roots};
use crate::limits::cpu::{self, Lane};

/// Lists the files that match a file or a hash.
pub struct FindDuplicates;

/// The arguments of `find_duplicates`.
#[derive(Deserialize, JsonSchema, Validate)]
pub struct Input {
    /// The file whose copies to find. Give this or sha256.
    #[validate(length(max = 4096))]
    path: Option<String>,
    /// The content to find, as 64 hex digits.
    sha256: Option<String>,
}

impl Tool for FindDuplicates {
    const NAME: &str = "find_duplicates";
    const TITLE: &str = "Find duplicate files";
    const DESCRIPTION: &str = "List the other files in the inbox and its subfolders that have the \
                               same content as a file or a SHA-256. Use it to learn whether a \
                               file has been seen already.";
    const REACH: Reach = Reach::Local;

    type Input = Input;

    async fn call(&self, input: Input, context: &Context<'_>) -> Result<Output, ToolError> {
        let roots = context.services.roots.clone();
        let matches = cpu::run(Lane::Hashing, context.caller, move |stop| {
            let wanted = wanted(input, &roots)?;
            digest::duplicates(&roots, &wanted, stop).map_err(ToolError::from)
        })
        .await?;
        Ok(Output::text(describe(matches)))
    }
}

fn wanted(input: Input, roots: &Roots) -> Result<Wanted, ToolError> {
    match (input.path, input.sha256) {
        (Some(path), None) => Ok(Wanted::SameAs(roots.find(&path, Kind::File)?)),
        (None, Some(digits)) => hex::FromHex::from_hex(digits.trim())
            .map(Wanted::Hash)
            .map_err(|_| "Invalid argument `sha256`: expected 64 hex digits".into()),
        _ => Err("Give exactly one of the arguments `path` and `sha256`".into()),
    }
}

fn describe(Matches { labels, unreadable }: Matches) -> String {
    let mut lines = labels;
    if lines.is_empty() {
        lines.push("(none)".into());
    } else if lines.len() > MAX_LISTED {
        let left_out = lines.drain(MAX_LISTED..).count();
        lines.push(format!("({left_out} more files left out)"));
    }
    if unreadable > 0 {
        lines.push(format!("({unreadable} files or folders could not be read)"));
    }
    lines.join("\n")
}
