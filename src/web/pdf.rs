//! Extracts the text of a PDF.

use std::time::{Duration, Instant};

use lopdf::{Document, LoadOptions};

const MAX_UNPACKED_BYTES: usize = 16 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(15);

/// Returns the text of every page, within limits of size and time.
pub fn text(bytes: &[u8]) -> Result<String, String> {
    std::panic::catch_unwind(|| read(bytes)).unwrap_or_else(|_| Err("the PDF is damaged".into()))
}

fn read(bytes: &[u8]) -> Result<String, String> {
    let started = Instant::now();
    let unreadable = |error: lopdf::Error| format!("the PDF cannot be read: {error}");
    let options = LoadOptions {
        max_decompressed_size: Some(MAX_UNPACKED_BYTES),
        ..LoadOptions::default()
    };
    let document = Document::load_mem_with_options(bytes, options).map_err(unreadable)?;
    let mut text = String::new();
    let mut has_text = false;
    let mut failure = None;
    for number in document.get_pages().into_keys() {
        if started.elapsed() > TIME_LIMIT || text.len() > MAX_UNPACKED_BYTES {
            text += &format!(
                "[Pages from {number} on are left out: a PDF gets {TIME_LIMIT:?} and 16 MiB of \
                 text]"
            );
            break;
        }
        match document.extract_text_with_limit(&[number], MAX_UNPACKED_BYTES) {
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
        || "the PDF holds no text. It may be a scan, or need a password".into(),
        unreadable,
    ))
}
