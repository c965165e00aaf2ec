//! Reads a download by its type and charset.

use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use tokio_util::sync::CancellationToken;

use super::download::Download;
use super::page::{Body, Mode, Page};
use super::{html, index, markdown, pdf};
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

/// This is the order of the HTML and XML standards. `decode` itself lets a byte-order mark win.
fn encoding_of(download: &Download, format: Format, stop: &CancellationToken) -> &'static Encoding {
    let content_type = download.content_type.as_ref();
    let in_header = content_type
        .and_then(|kind| kind.get_param(mime::CHARSET))
        .and_then(|label| Encoding::for_label(label.as_str().as_bytes()));
    let is_xml = content_type
        .is_some_and(|kind| kind.subtype() == mime::XML || kind.suffix() == Some(mime::XML));
    let in_meta = || html::declared_charset(&download.body, stop);
    let in_declaration = || xml_encoding(&download.body);
    let in_body = || match format {
        Format::Html if is_xml => in_declaration().or_else(in_meta),
        Format::Html => in_meta().or_else(in_declaration),
        _ => in_declaration().filter(|_| is_xml),
    };
    in_header.or_else(in_body).unwrap_or(UTF_8)
}

/// The encoding in `<?xml version="1.0" encoding="NAME"?>`.
fn xml_encoding(body: &[u8]) -> Option<&'static Encoding> {
    let declaration = body.trim_ascii_start().strip_prefix(b"<?xml")?;
    let declaration = declaration.split(|byte| *byte == b'>').next()?;
    let (_, after_name) = str::from_utf8(declaration).ok()?.split_once("encoding")?;
    let label = after_name.split(['"', '\'']).nth(1)?;
    // A document that could be read this far is not UTF-16, whatever it says.
    Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding)
}

/// Turns a download into a page of text. It gives up at `stop`.
pub fn page(download: &Download, mode: Mode, stop: &CancellationToken) -> Result<Page, String> {
    let url = &download.url;
    let format = format_of(download)?;
    if format == Format::Pdf {
        return Ok(Page::plain(url, pdf::text(&download.body, stop)?));
    }
    let (text, ..) = encoding_of(download, format, stop).decode(&download.body);
    match format {
        Format::Html if mode != Mode::Raw => html::page(&text, url, mode, stop),
        Format::Markdown if mode != Mode::Raw => Ok(markdown::page(text.into_owned(), url)),
        _ => Ok(Page::plain(url, text.into_owned())),
    }
}

/// Turns one of a site's maps into a page that has only links and hints.
pub fn map(download: &Download, stop: &CancellationToken) -> Result<Page, String> {
    if let Some(index) = index::read(&download.url, &download.body) {
        return Ok(index);
    }
    let page = page(download, Mode::Page, stop)?;
    Ok(Page {
        body: Body::default(),
        ..page
    })
}
