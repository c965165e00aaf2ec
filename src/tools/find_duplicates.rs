use schemars::JsonSchema;
use serde::Deserialize;
use validator::Validate;

use super::{Context, Output, Reach, Tool, ToolError};
use crate::files::digest::{self, Matches, Wanted};
use crate::files::{Kind, MAX_LISTED};
use crate::limits::cpu::{self, Lane};

pub struct FindDuplicates;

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
    const DESCRIPTION: &str = "List the other files in the inbox and its subfolders that have the same content as a \
                               file or a SHA-256. Use it to learn whether a file has been seen already.";
    const REACH: Reach = Reach::Local;

    type Input = Input;

    async fn call(&self, input: Input, context: &Context<'_>) -> Result<Output, ToolError> {
        let roots = context.services.roots.clone();
        let Matches {
            mut labels,
            unreadable,
        } = cpu::run(Lane::Hashing, move |stop| {
            let wanted = match (input.path, input.sha256) {
                (Some(path), None) => Wanted::SameAs(roots.find(&path, Kind::File)?),
                (None, Some(digits)) => {
                    let hash = hex::FromHex::from_hex(digits.trim());
                    Wanted::Hash(
                        hash.map_err(|_| "Invalid argument `sha256`: expected 64 hex digits")?,
                    )
                }
                _ => return Err("Give exactly one of the arguments `path` and `sha256`".into()),
            };
            digest::duplicates(&roots, &wanted, stop)
        })
        .await?;
        if labels.is_empty() {
            labels.push("(none)".into());
        } else if labels.len() > MAX_LISTED {
            let left_out = labels.drain(MAX_LISTED..).count();
            labels.push(format!("({left_out} more files left out)"));
        }
        labels.extend(
            (unreadable > 0).then(|| format!("({unreadable} files or folders could not be read)")),
        );
        Ok(Output::text(labels.join("\n")))
    }
}
