//! Writes to the terminal. Everything passes through here, since much of it is another party's
//! text.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use anyhow::Result;
use serde_json::Value;

/// Whether this is a control code, or a mark that breaks a line or reorders text.
fn is_unsafe(character: char) -> bool {
    (character.is_control() && !matches!(character, '\n' | '\t'))
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Shows each unsafe character as JSON would escape it, so that JSON stays valid and means the
/// same.
pub fn clean(text: impl Display) -> String {
    let text = text.to_string().replace("\r\n", "\n");
    let mut cleaned = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) {
            cleaned += &format!("\\u{:04x}", u32::from(character));
        } else {
            cleaned.push(character);
        }
    }
    cleaned
}

/// Writes a result to stdout. A closed pipe, as after `head`, is not an error.
pub fn print(text: impl Display) -> Result<()> {
    match writeln!(std::io::stdout(), "{}", clean(text)) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Writes indented JSON to stdout.
pub fn print_json(json: &Value) -> Result<()> {
    print(format_args!("{json:#}"))
}

/// Writes to stderr.
pub fn note(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", clean(text));
}
