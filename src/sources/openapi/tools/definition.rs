//! Writes a tool's definition in as much detail as `max_tool_bytes` allows.

use std::borrow::Cow;

use reqwest::Method;
use serde::Serialize;
use serde_json::Value;

use super::schema::{ALL, Argument, DETAIL_LEVELS, Detail, Schema, Table};
use super::shapes::Shapes;
use crate::settings::USUAL_NAME_LENGTH;
use crate::sources::openapi::document::DocumentError;
use crate::sources::rest;
use crate::text::shorten;

/// A tool in full detail.
pub struct Definition<'a> {
    pub name: &'a str,
    pub description: String,
    pub method: &'a Method,
    pub arguments: Vec<Argument<'a>>,
    pub takes_other_arguments: bool,
}

impl Definition<'_> {
    /// Writes the definition as JSON of at most `max_bytes`. As a last resort, optional arguments
    /// are hidden, though they still work.
    pub fn write(&self, shapes: &Shapes, max_bytes: usize) -> Result<Vec<u8>, DocumentError> {
        // The gateway may lengthen the name with its prefix.
        let room = max_bytes - USUAL_NAME_LENGTH.saturating_sub(self.name.len());
        let attempt = |detail: Detail, optional_count: usize| {
            let tool = self.shown(shapes, detail, optional_count);
            let mut buffer = BoundedBuffer {
                bytes: Vec::new(),
                room,
            };
            serde_json::to_writer(&mut buffer, &tool).ok()?;
            Some(buffer.bytes)
        };
        let fewer = |count: &usize| (*count > 0).then(|| count * 4 / 5);
        let optional_counts = std::iter::successors(Some(self.arguments.len()), fewer);
        let [.., least] = DETAIL_LEVELS;
        let steps = DETAIL_LEVELS.into_iter().map(|detail| (detail, ALL));
        steps
            .chain(optional_counts.map(|count| (least, count)))
            .find_map(|(detail, optional_count)| attempt(detail, optional_count))
            .ok_or_else(|| {
                DocumentError::new(format!(
                    "its required arguments alone take more than {max_bytes} bytes (max_tool_bytes)"
                ))
            })
    }

    fn shown<'s>(&'s self, shapes: &'s Shapes, detail: Detail, optional_count: usize) -> Tool<'s> {
        let mut optional_seen = 0;
        let arguments = self.arguments.iter().filter(|argument| {
            optional_seen += usize::from(!argument.is_required);
            argument.is_required || optional_seen <= optional_count
        });
        let arguments: Vec<_> = arguments.collect();
        let mut description = shorten(&self.description, detail.tool_prose);
        let hidden = self.arguments.len() - arguments.len();
        if hidden > 0 {
            *description.to_mut() += &format!("\n{hidden} more optional arguments are not shown.");
        }
        let show = |argument: &&'s Argument| {
            let schema = Schema::of_argument(shapes, detail, argument);
            (argument.name.as_str(), schema)
        };
        let required = arguments.iter().filter(|argument| argument.is_required);
        Tool {
            name: self.name,
            description,
            input_schema: InputSchema {
                r#type: "object",
                properties: Table(arguments.iter().map(show).collect()),
                required: required.map(|argument| argument.name.as_str()).collect(),
                additional_properties: self.takes_other_arguments.then_some(true),
            },
            annotations: rest::annotations(self.method),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tool<'a> {
    name: &'a str,
    description: Cow<'a, str>,
    input_schema: InputSchema<'a>,
    annotations: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct InputSchema<'a> {
    r#type: &'a str,
    properties: Table<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    required: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    additional_properties: Option<bool>,
}

/// A buffer that fails once it is full, so that an attempt to write a huge schema ends early.
struct BoundedBuffer {
    bytes: Vec<u8>,
    room: usize,
}

impl std::io::Write for BoundedBuffer {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.bytes.len() + bytes.len() > self.room {
            return Err(std::io::ErrorKind::StorageFull.into());
        }
        self.bytes.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
