//! Chooses among a body's media types, and decides how each is written.

use super::shapes::Shape;
use crate::sources::openapi::call::Format;
use crate::sources::rest::form::URL_ENCODED;

pub const JSON: &str = "application/json";
pub const MULTIPART: &str = "multipart/form-data";
const BYTES: &str = "application/octet-stream";
const TEXT_WORDS: [&str; 8] = [
    "text/", "xml", "yaml", "json", "graphql", "sql", "script", "csv",
];

/// Ranks a media type by how well a model can fill in a body of it. The lowest is the best.
pub fn rank(media_type: &str) -> usize {
    let preferred = [
        JSON,
        "application/merge-patch+json",
        "+json",
        "*/*",
        URL_ENCODED,
        "multipart/",
        "text/",
    ];
    let essence = essence(media_type);
    let is_meant = |word: &&str| essence == *word || (*word != JSON && essence.contains(word));
    preferred
        .iter()
        .position(is_meant)
        .unwrap_or(preferred.len())
}

fn essence(media_type: &str) -> String {
    media_type
        .split(';')
        .next()
        .unwrap_or_default()
        .trim()
        .to_lowercase()
}

/// How a body of this type and shape is written, and the type that it is sent as.
pub fn format_of<'k>(media_type: &'k str, shape: &Shape) -> (Format, &'k str) {
    let essence = essence(media_type);
    let keywords = &shape.keywords;
    let is_described = !shape.properties.is_empty() || keywords.types == ["array"];
    let is_lines = ["ndjson", "jsonl", "json-seq"]
        .iter()
        .any(|word| essence.contains(word));
    let format = if essence == URL_ENCODED {
        Format::Form
    } else if essence.starts_with("multipart/") {
        Format::Multipart
    } else if essence.contains("json") && !is_lines && !keywords.is_file {
        Format::Json
    } else if essence.contains("yaml") && is_described {
        // JSON is YAML too.
        Format::Json
    } else if TEXT_WORDS.iter().any(|word| essence.contains(word)) && !essence.contains("openxml") {
        Format::Text
    } else if keywords.is_file {
        Format::Binary
    } else if is_described || matches!(&*essence, "*/*" | "application/*") {
        Format::Json
    } else if keywords.types == ["string"]
        && essence != BYTES
        && essence.starts_with("application/")
    {
        Format::Text
    } else {
        Format::Binary
    };
    let is_sendable = !essence.contains('*') && media_type.parse::<mime::Mime>().is_ok();
    let sent_as = match format {
        Format::Multipart if !is_sendable || media_type.contains(';') => MULTIPART,
        _ if is_sendable => media_type,
        Format::Json => JSON,
        Format::Form => URL_ENCODED,
        Format::Text => "text/plain",
        Format::Binary | Format::Multipart => BYTES,
    };
    (format, sent_as)
}
