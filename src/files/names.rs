//! Shows file names, and recognises them as people type them back.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use unicode_normalization::UnicodeNormalization;

/// Shows a path as one line with no tab in it, and differently for each name.
pub fn display_path(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_control() || matches!(character, '\\' | '\u{2028}' | '\u{2029}') {
                text.extend(character.escape_default());
            } else {
                text.push(character);
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// Compares names by their NFC forms. macOS stores an accent apart from its letter, and keyboards
/// type them as one.
fn same_letters(left: &str, right: &str) -> bool {
    let are_ascii = left.is_ascii() && right.is_ascii();
    left == right || (!are_ascii && left.nfc().eq(right.nfc()))
}

/// Finds the entry of `dir` that `given` stands for: as `display_path` prints it, as it is, or with
/// its accents composed otherwise.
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
        .filter(|name| same_letters(&display_path(Path::new(name)), &text))
        .min()
        .or(as_it_is)
}

/// Returns what follows `prefix` in `path`, however the accents of either are composed.
pub fn strip_prefix(path: &Path, prefix: &Path) -> Option<PathBuf> {
    let mut parts = path.iter();
    for wanted in prefix {
        let part = parts.next()?;
        if !same_letters(&part.to_string_lossy(), &wanted.to_string_lossy()) {
            return None;
        }
    }
    Some(parts.as_path().to_owned())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;

    use super::*;

    fn awkward_name() -> impl Strategy<Value = Vec<u8>> {
        prop::collection::vec(prop::sample::select(&b"\\tnx8\t\n\x88"[..]), 0..4)
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn shown_names_are_one_line_and_distinct(
            names in prop::collection::hash_set(awkward_name(), 2..40),
        ) {
            let paths = names.iter().map(|name| Path::new(OsStr::from_bytes(name)));
            let all: HashSet<String> = paths.map(display_path).collect();
            prop_assert_eq!(all.len(), names.len());
            prop_assert!(all.iter().all(|name| !name.contains(char::is_control)));
        }
    }
}
