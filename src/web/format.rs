//! Decides a download's format from its content type, its file name or its first bytes.

use mime::Mime;

use super::error::LoadError;
use crate::text::excerpt;

/// The formats that can be read.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Html,
    Markdown,
    Text,
    Pdf,
}

fn format_by_type(kind: &Mime) -> Option<Format> {
    let suffix = kind.suffix().map(|suffix| suffix.as_str());
    match (kind.type_().as_str(), kind.subtype().as_str(), suffix) {
        ("text", "html", _) | ("application", "xhtml", _) => Some(Format::Html),
        ("text", "markdown" | "x-markdown", _) => Some(Format::Markdown),
        ("application", "pdf" | "x-pdf", _) => Some(Format::Pdf),
        ("text", ..)
        | ("application", _, Some("json" | "xml" | "yaml"))
        | (
            "application",
            "json" | "x-ndjson" | "xml" | "yaml" | "x-yaml" | "toml" | "javascript",
            _,
        ) => Some(Format::Text),
        _ => None,
    }
}

fn unreadable(kind: &Mime) -> LoadError {
    LoadError::Other(format!(
        "its type is {}, and only HTML, text, Markdown, JSON, XML and PDF can be read",
        excerpt(kind.essence_str(), 80)
    ))
}

/// Refuses a type that cannot be read. Servers send `application/octet-stream` for a file name that
/// they do not know, so then the name decides.
pub fn check_type(kind: &Mime) -> Result<(), LoadError> {
    if format_by_type(kind).is_some() || kind.subtype() == mime::OCTET_STREAM {
        Ok(())
    } else {
        Err(unreadable(kind))
    }
}

fn format_by_name(path: &str) -> Option<Format> {
    let path = path.to_ascii_lowercase();
    match path.rsplit('.').next() {
        Some("md" | "mdx" | "markdown") => Some(Format::Markdown),
        Some("txt") if path.contains("llms") => Some(Format::Markdown),
        Some("pdf") => Some(Format::Pdf),
        _ => None,
    }
}

/// Returns the format of a body that came from this path.
pub fn detect(content_type: Option<&Mime>, path: &str, body: &[u8]) -> Result<Format, LoadError> {
    let by_name = format_by_name(path);
    let Some(kind) = content_type else {
        if body.trim_ascii_start().starts_with(b"<") {
            return Ok(Format::Html);
        }
        return Ok(by_name.unwrap_or(Format::Text));
    };
    match format_by_type(kind) {
        Some(Format::Text) if by_name == Some(Format::Markdown) => Ok(Format::Markdown),
        Some(declared) => Ok(declared),
        None => by_name.ok_or_else(|| unreadable(kind)),
    }
}
