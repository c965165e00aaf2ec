//! Decides, by its text alone, whether a path lies in a folder.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::Violation;
use crate::auth::Caller;
use crate::settings::{CallerField, CallerText};

/// Fills in the caller's values. Each value must be one part of a path, such as `ana`.
pub fn for_caller(folders: &[CallerText], caller: &Caller) -> Result<Vec<String>, Violation> {
    let one_part = |field: &CallerField| {
        let value = caller.value_of(field).map_err(Violation::new)?;
        if value.contains(['/', '\\']) || value.trim() == "." || may_climb(&value) {
            let why = format!("the value of {field} cannot be a folder's name");
            return Err(Violation::new(why));
        }
        Ok(value)
    };
    folders.iter().map(|folder| folder.fill(one_part)).collect()
}

/// Says in words which paths are allowed.
pub fn describe(folders: &[String]) -> String {
    format!(
        "an absolute path inside {}, with no ..",
        folders.join(" or ")
    )
}

/// Whether a path, or each of a list of paths, lies in one of the folders. An empty list is
/// refused, since a server may take it for everything.
pub fn holds(folders: &[String], value: &Value) -> bool {
    let is_held = |path: &Value| {
        let path = path.as_str().unwrap_or_default();
        folders.iter().any(|folder| is_inside(path, folder))
    };
    match value {
        Value::Array(paths) => !paths.is_empty() && paths.iter().all(is_held),
        path => is_held(path),
    }
}

/// Whether some path lies in a folder of each list. If one does, so does one of the folders itself.
pub fn overlap(lists: &[Vec<String>]) -> bool {
    let is_in_list = |path: &str, list: &[String]| list.iter().any(|it| is_inside(path, it));
    let mut candidates = lists.iter().flatten();
    candidates.any(|path| lists.iter().all(|list| is_in_list(path, list)))
}

fn is_inside(path: &str, folder: &str) -> bool {
    let mut given = parts(path);
    path.starts_with('/')
        && !may_climb(path)
        && parts(folder).all(|part| given.next() == Some(part))
}

fn parts(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|part| !matches!(*part, "" | "."))
}

/// Whether a server could read a part of the path as `..`. Even one that seems to stay inside
/// counts, since a link before it may lead anywhere. Some servers decode a path, take a backslash
/// for a slash, or strip quotes and spaces.
fn may_climb(path: &str) -> bool {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    let is_stripped = |letter: char| letter.is_whitespace() || "\"'\u{feff}".contains(letter);
    let mut parts = decoded.split(['/', '\\']);
    decoded.contains(char::is_control) || parts.any(|part| part.trim_matches(is_stripped) == "..")
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 2048, ..crate::seeded() })]
        #[test]
        fn a_path_is_inside_if_the_system_would_say_so(
            path in "(/srv/a|/srv|/|~)?(/|/a|2|/\\.|/\\.\\.){0,4}",
        ) {
            let system = Path::new(&path);
            let climbs = system.components().any(|part| part == Component::ParentDir);
            prop_assert_eq!(is_inside(&path, "/srv/a/"), system.starts_with("/srv/a") && !climbs);
        }
    }
}
