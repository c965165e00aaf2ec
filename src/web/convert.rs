//! Decodes a download, and converts it to a page.

use encoding_rs::{Encoding, UTF_8};
use tokio_util::sync::CancellationToken;

use super::download::Download;
use super::error::LoadError;
use super::format::{self, Format};
use super::page::{Body, Mode, Page};
use super::{html, index, markdown, pdf};

/// Finds the encoding, in the order that the HTML and XML standards give. `decode` itself lets a
/// byte-order mark win.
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
pub fn page(download: &Download, mode: Mode, stop: &CancellationToken) -> Result<Page, LoadError> {
    let url = &download.url;
    let format = format::detect(download.content_type.as_ref(), url.path(), &download.body)?;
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
pub fn map(download: &Download, stop: &CancellationToken) -> Result<Page, LoadError> {
    if let Some(index) = index::read(&download.url, &download.body) {
        return Ok(index);
    }
    let page = page(download, Mode::Page, stop)?;
    Ok(Page {
        body: Body::default(),
        ..page
    })
}
