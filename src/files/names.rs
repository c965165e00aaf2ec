//! File names as they are shown, and as people type them back.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use unicode_normalization::UnicodeNormalization;

/// One line with no tab in it, and different for each name.
pub fn shown(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_control() || matches!(c, '\\' | '\u{2028}' | '\u{2029}') {
                text.extend(c.escape_default());
            } else {
                text.push(c);
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// macOS stores an accent apart from its letter, and keyboards type them as one.
fn same_letters(a: &str, b: &str) -> bool {
    a == b || (!(a.is_ascii() && b.is_ascii()) && a.nfc().eq(b.nfc()))
}

/// The entry of `dir` that `given` stands for: as `shown` prints it, as it is, or with its accents composed otherwise.
pub fn on_disk(dir: &Dir, given: &OsStr) -> Option<OsString> {
    let as_it_is = dir
        .symlink_metadata(given)
        .is_ok()
        .then(|| given.to_owned());
    let text = given.to_string_lossy();
    if !text.contains('\\') && (as_it_is.is_some() || text.is_ascii()) {
        return as_it_is;
    }
    let names = dir.entries().ok()?.flatten().map(|entry| entry.file_name());
    names
        .filter(|name| same_letters(&shown(Path::new(name)), &text))
        .min()
        .or(as_it_is)
}

pub fn strip_prefix(path: &Path, prefix: &Path) -> Option<PathBuf> {
    let mut parts = path.iter();
    let mut is_next = |wanted: &OsStr| {
        parts
            .next()
            .is_some_and(|part| same_letters(&part.to_string_lossy(), &wanted.to_string_lossy()))
    };
    prefix
        .iter()
        .all(&mut is_next)
        .then(|| parts.as_path().to_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn shown_names_are_one_line_and_distinct(names in prop::collection::hash_set(prop::collection::vec(prop::sample::select(&b"\\tnx8\t\n\x88"[..]), 0..4), 2..40)) {
            let all: std::collections::HashSet<String> = names.iter().map(|name| shown(Path::new(OsStr::from_bytes(name)))).collect();
            prop_assert_eq!(all.len(), names.len());
            prop_assert!(all.iter().all(|name| !name.contains(char::is_control)));
        }
    }
}
