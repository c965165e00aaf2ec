//! Names the tools, and their arguments.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

use super::operations::Operation;
use crate::text::shorten;
use crate::tools::portable_name;

/// Model APIs refuse a tool that has an argument with a longer name.
const MAX_ARGUMENT_LENGTH: usize = 64;
/// Many paths can refer to one operation, and each gets a copy of its id.
const MAX_ID_BYTES: usize = 512;

/// Names each operation. All that share a name get a suffix, so that the order does not matter.
pub fn of_tools(operations: &[Operation]) -> Vec<String> {
    let own_name = |operation: &Operation| match operation.node["operationId"].scalar_text() {
        Some(id) if id.contains(|letter: char| letter.is_ascii_alphanumeric()) => {
            shorten(id.trim(), MAX_ID_BYTES).into_owned()
        }
        _ => method_and_path(operation),
    };
    let mut names: Vec<_> = operations.iter().map(own_name).collect();
    for ending in [method_and_path, hash] {
        let mut counts = HashMap::<String, usize>::new();
        for name in &names {
            *counts.entry(portable_name(name)).or_default() += 1;
        }
        for (name, operation) in names.iter_mut().zip(operations) {
            let ending = ending(operation);
            if counts[&portable_name(name)] > 1 && *name != ending {
                *name = format!("{name}_{ending}");
            }
        }
    }
    names
}

fn method_and_path(operation: &Operation) -> String {
    let method = operation.method.as_str().to_lowercase();
    let words = operation
        .path
        .split(|letter: char| !letter.is_alphanumeric());
    let words: Vec<_> = [&*method]
        .into_iter()
        .chain(words)
        .filter(|word| !word.is_empty())
        .collect();
    words.join("_")
}

fn hash(operation: &Operation) -> String {
    let digest = Sha256::digest(format!("{} {}", operation.method, operation.path));
    hex::encode(&digest[..4])
}

/// Makes a name valid for an argument: `filter[name]` becomes `filter_name`.
pub fn of_argument(name: &str) -> String {
    let is_foreign = |letter: char| !letter.is_ascii_alphanumeric() && !"_.-".contains(letter);
    let words: Vec<_> = name
        .split(is_foreign)
        .filter(|word| !word.is_empty())
        .collect();
    let plain = words.join("_");
    if name.is_ascii() && (1..=MAX_ARGUMENT_LENGTH).contains(&plain.len()) {
        plain
    } else {
        portable_name(name)
    }
}

/// Returns a description line that gives the original name, if `of_argument` loses that.
pub fn introduce(name: &str) -> String {
    if name.is_ascii() {
        String::new()
    } else {
        format!("{name}\n")
    }
}
