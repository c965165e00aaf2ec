//! Makes another party's text fit for a message or a log.

use std::borrow::Cow;

use url::{Position, Url};

use crate::secrets::{scrub, widen_to_whole_secrets};

/// Returns the text as one line of at most `limit` characters.
pub fn excerpt(text: &str, limit: usize) -> String {
    let is_gap = |character: char| character.is_whitespace() || character.is_control();
    let words = text.split(is_gap).filter(|word| !word.is_empty());
    let mut characters = words
        .flat_map(|word| " ".chars().chain(word.chars()))
        .skip(1);
    let mut line: String = characters.by_ref().take(limit).collect();
    line.extend(characters.next().map(|_| '…'));
    line
}

/// Returns an excerpt of an error, without any secret of ours that it repeats.
pub fn quote(text: &str, limit: usize) -> String {
    excerpt(&scrub(text), limit)
}

/// Returns about the first `limit` bytes of an error that a caller will get. The cut never splits a
/// credential, because half of one would escape the masking that follows.
pub fn start_of_error(text: &str, limit: usize) -> Cow<'_, str> {
    shorten(text, widen_to_whole_secrets(text, 0..limit).end)
}

/// Returns the text with its lines, cut after `limit` bytes.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let kept = &text[..text.floor_char_boundary(limit)];
    format!("{}…", kept.trim_end()).into()
}

/// Returns a URL without its credentials, query and fragment.
pub fn bare_url(url: &Url) -> String {
    let place = &url[Position::BeforeHost..Position::AfterPath];
    format!("{}://{place}", url.scheme())
}
