//! Knows the credentials that toolgate holds, and takes them out of whatever it passes on.
//!
//! What the operator reads goes through `scrub`, which masks every credential. What a caller gets
//! goes through a `Mask`, which leaves those that the caller could otherwise learn by guessing.

mod files;
mod index;
mod marker;
mod mask;
mod names;
mod recognize;
mod registry;
mod spellings;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

pub use files::{SecretKind, remember_path, secret_paths};
use index::Index;
pub use marker::Masked;
pub use mask::Mask;
pub use names::{CLEAR_SECRET_WORDS, mentions_a_secret, names_a_secret};
pub use registry::{IssuedToken, Recipient};
pub use spellings::ALL_BUT_UNRESERVED;

/// Returns the text without any credential that toolgate holds. Scrub a text before cutting it,
/// since half a credential is not recognised.
pub fn scrub(text: &str) -> Cow<'_, str> {
    Mask::everything().apply(text)
}

/// Registers a value for masking if its name says that it is a credential. The value is sent to
/// nobody, so its form is not judged: it may as well be an id.
pub fn remember_by_name(name: &str, value: &str) {
    Recipient::Nobody.remember_url_login(value);
    if names_a_secret(name) {
        Recipient::Nobody.remember_if_secret(name, value);
    }
}

/// Returns the parts of a value that look like credentials, under this name or under none.
pub fn credentials_in(name: &str, value: &str) -> Vec<String> {
    recognize::in_named_value(name, value)
}

/// Widens a part of a text until it cuts no credential in two, so that it can be masked later.
pub fn widen_to_whole_secrets(text: &str, part: Range<usize>) -> Range<usize> {
    let mut widened = part.clone();
    for secret in Mask::everything().find(text.as_bytes()).ranges {
        if secret.start < part.end && part.start < secret.end {
            widened.start = widened.start.min(secret.start);
            widened.end = widened.end.max(secret.end);
        }
    }
    widened
}

/// Whether the text holds a marker, in any spelling in which a result may have carried it.
pub fn has_marker(text: &[u8]) -> bool {
    const SHORTEST: usize = Masked::Ssn.marker().len();
    static MARKERS: LazyLock<Index> = LazyLock::new(|| {
        let mut index = Index::for_spellings_of(SHORTEST);
        for kind in Masked::ALL {
            index.insert(&kind.marker().into());
        }
        index
    });
    text.len() >= SHORTEST && MARKERS.matches(text).next().is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_moves_to_the_edges_of_a_secret() {
        Recipient::Nobody.remember("cut-in-two-by-nobody");
        let text = "ab cut-in-two-by-nobody cd";
        assert_eq!(widen_to_whole_secrets(text, 0..5), 0..23);
        assert_eq!(widen_to_whole_secrets(text, 20..26), 3..26);
        assert_eq!(widen_to_whole_secrets(text, 0..3), 0..3);
    }

    #[test]
    fn the_marker_is_found_in_a_url_and_in_base64() {
        assert!(has_marker(b"key=[masked:secret]"));
        assert!(has_marker(b"key=%5Bmasked%3Asecret%5D"));
        assert!(has_marker(b"a2V5PVttYXNrZWQ6c2VjcmV0XQo="));
        assert!(!has_marker(b"the masked:secret of it"));
    }
}
