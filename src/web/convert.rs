//! Reads a download by its type and charset.

use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use tokio_util::sync::CancellationToken;

use super::download::Download;
use super::page::{Mode, Page};
use super::{html, markdown, pdf};
use crate::text::excerpt;

#[derive(Clone, Copy, PartialEq)]
enum Format {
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

fn unreadable(kind: &Mime) -> String {
    format!(
        "its type is {}, and only HTML, text, Markdown, JSON, XML and PDF can be read",
        excerpt(kind.essence_str(), 80)
    )
}

/// Refuses a type that cannot be read. Servers send `application/octet-stream` for a file name that
/// they do not know, so then the name decides.
pub fn check_type(kind: &Mime) -> Result<(), String> {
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

fn format_of(download: &Download) -> Result<Format, String> {
    let by_name = format_by_name(download.url.path());
    let Some(kind) = &download.content_type else {
        if download.body.trim_ascii_start().starts_with(b"<") {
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

/// This is the HTML standard's order. `decode` itself lets a byte-order mark win.
fn encoding_of(download: &Download, format: Format) -> &'static Encoding {
    let content_type = download.content_type.as_ref();
    let in_header = content_type
        .and_then(|kind| kind.get_param(mime::CHARSET))
        .and_then(|label| Encoding::for_label(label.as_str().as_bytes()));
    let in_page = || html::declared_charset(&download.body).filter(|_| format == Format::Html);
    in_header.or_else(in_page).unwrap_or(UTF_8)
}

/// Turns a download into a page of text. It gives up at `stop`.
pub fn page(download: &Download, mode: Mode, stop: &CancellationToken) -> Result<Page, String> {
    let url = &download.url;
    let format = format_of(download)?;
    if format == Format::Pdf {
        return Ok(Page::plain(url, pdf::text(&download.body, stop)?));
    }
    let (text, ..) = encoding_of(download, format).decode(&download.body);
    match format {
        Format::Html if mode != Mode::Raw => html::page(&text, url, mode, stop),
        Format::Markdown if mode != Mode::Raw => Ok(markdown::page(text.into_owned(), url)),
        _ => Ok(Page::plain(url, text.into_owned())),
    }
}
