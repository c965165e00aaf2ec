//! Reads a download by its type and charset.

use encoding_rs::{Encoding, UTF_8};
use mime::Mime;

use super::download::Download;
use super::{Mode, Page, html, markdown, pdf};
use crate::text::excerpt;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Html,
    Markdown,
    Text,
    Pdf,
}

fn format(kind: &Mime) -> Option<Format> {
    match (
        kind.type_().as_str(),
        kind.subtype().as_str(),
        kind.suffix().map(|suffix| suffix.as_str()),
    ) {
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

/// Servers send `application/octet-stream` for a file name that they do not know, so then the name decides.
pub fn check_type(kind: &Mime) -> Result<(), String> {
    if format(kind).is_some() || kind.subtype() == mime::OCTET_STREAM {
        Ok(())
    } else {
        Err(unreadable(kind))
    }
}

pub fn page(download: &Download, mode: Mode) -> Result<Page, String> {
    let Download {
        url,
        content_type,
        body,
        ..
    } = download;
    let path = url.path().to_ascii_lowercase();
    let by_name = match path.rsplit('.').next() {
        Some("md" | "mdx" | "markdown") => Some(Format::Markdown),
        Some("txt") if path.contains("llms") => Some(Format::Markdown),
        Some("pdf") => Some(Format::Pdf),
        _ => None,
    };
    let format = match content_type
        .as_ref()
        .map(|kind| format(kind).ok_or_else(|| unreadable(kind)))
    {
        Some(Ok(Format::Text)) if by_name == Some(Format::Markdown) => Format::Markdown,
        Some(declared) => declared.or_else(|why| by_name.ok_or(why))?,
        None if body.trim_ascii_start().starts_with(b"<") => Format::Html,
        None => by_name.unwrap_or(Format::Text),
    };
    if format == Format::Pdf {
        return Ok(Page::plain(url, pdf::text(body)?));
    }
    // The HTML standard's order. `decode` itself lets a byte-order mark win.
    let in_header = content_type
        .as_ref()
        .and_then(|kind| Encoding::for_label(kind.get_param(mime::CHARSET)?.as_str().as_bytes()));
    let encoding =
        in_header.or_else(|| html::declared_charset(body).filter(|_| format == Format::Html));
    let text = encoding.unwrap_or(UTF_8).decode(body).0;
    match format {
        Format::Html if mode != Mode::Raw => html::page(&text, url, mode),
        Format::Markdown if mode != Mode::Raw => Ok(markdown::page(text.into_owned(), url)),
        _ => Ok(Page::plain(url, text.into_owned())),
    }
}
