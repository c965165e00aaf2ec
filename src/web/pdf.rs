//! Extracts the text of a PDF.

use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use lopdf::{Document, LoadOptions, ObjectId, dictionary};
use tokio_util::sync::CancellationToken;

use super::error::LoadError;
use crate::limits::cpu::check_cancelled;

const MAX_UNPACKED_BYTES: usize = 16 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(15);

/// Returns the text of every page, within limits of size and time.
pub fn text(bytes: &[u8], stop: &CancellationToken) -> Result<String, LoadError> {
    std::panic::catch_unwind(AssertUnwindSafe(|| read(bytes, stop)))
        .unwrap_or_else(|_| Err(LoadError::other("the PDF is damaged")))
}

fn read(bytes: &[u8], stop: &CancellationToken) -> Result<String, LoadError> {
    let started = Instant::now();
    let unreadable = |error| LoadError::Other(format!("the PDF cannot be read: {error}"));
    let options = LoadOptions {
        max_decompressed_size: Some(MAX_UNPACKED_BYTES),
        ..LoadOptions::default()
    };
    let mut document = Document::load_mem_with_options(bytes, options).map_err(unreadable)?;
    let mut text = String::new();
    let mut has_text = false;
    let mut failure = None;
    for (number, page) in document.get_pages() {
        check_cancelled(stop).map_err(LoadError::other)?;
        if started.elapsed() > TIME_LIMIT || text.len() > MAX_UNPACKED_BYTES {
            text += &format!(
                "[Pages from {number} on are left out: a PDF gets {TIME_LIMIT:?} and 16 MiB of \
                 text]"
            );
            break;
        }
        match page_text(&mut document, page) {
            Ok(page) => {
                has_text |= !page.trim().is_empty();
                text.extend([page.trim(), "\n\n"]);
            }
            Err(error) => {
                text += &format!("[Page {number} cannot be read]\n\n");
                failure = Some(error);
            }
        }
    }
    if has_text {
        return Ok(text.trim().to_owned());
    }
    Err(failure.map_or_else(
        || LoadError::other("the PDF holds no text. It may be a scan, or need a password"),
        unreadable,
    ))
}

/// lopdf walks the whole tree of pages for each extraction, so it is given a tree of this one page.
/// The page keeps its own parent, and with that the fonts that it inherits.
fn page_text(document: &mut Document, page: ObjectId) -> lopdf::Result<String> {
    let tree = dictionary! { "Type" => "Pages", "Kids" => vec![page.into()], "Count" => 1 };
    let tree = document.add_object(tree);
    document.catalog_mut()?.set("Pages", tree);
    document.extract_text_with_limit(&[1], MAX_UNPACKED_BYTES)
}
