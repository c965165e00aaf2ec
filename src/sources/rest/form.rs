//! Writes the bodies that are made of fields: URL-encoded and multipart.

use super::Body;
use super::style::{Layout, Pairs};
use super::target::encode;
use crate::protocol::{Json, Object};
use crate::tools::ArgumentError;

pub const URL_ENCODED: &str = "application/x-www-form-urlencoded";

/// A URL-encoded body. A field with no layout of its own repeats its name for a plain list, and
/// nests anything deeper in brackets.
pub fn url_encoded(
    fields: &Object,
    layout_of: impl Fn(&str) -> Option<Layout>,
) -> Result<Body, ArgumentError> {
    let mut pairs = Pairs::default();
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        let usual = if is_nested(value) {
            Layout::DEEP
        } else {
            Layout::REPEATED
        };
        pairs.add(&name, value, layout_of(&name).unwrap_or(usual), encode)?;
    }
    Ok(Body {
        media_type: URL_ENCODED.into(),
        bytes: pairs.written().join("&").into(),
    })
}

/// Whether a value is an object, or a list that holds an object or a list.
fn is_nested(value: &Json) -> bool {
    let items = value.clone().into_array().unwrap_or_default();
    value.is_object() || items.iter().any(|item| item.is_object() || item.is_array())
}

/// One part of a multipart body.
pub struct Part {
    pub name: String,
    pub file_name: Option<String>,
    pub media_type: Option<String>,
    pub bytes: Vec<u8>,
}

/// Builds a multipart body in memory, so that it has a length and can be resent after a redirect.
pub fn multipart(essence: &str, parts: Vec<Part>) -> Body {
    let boundary = hex::encode(rand::random::<[u8; 16]>());
    let mut bytes = Vec::new();
    for part in parts {
        let name = quoted(&part.name);
        let mut head = format!("--{boundary}\r\nContent-Disposition: form-data; name={name}");
        if let Some(file_name) = &part.file_name {
            head += &format!("; filename={}", quoted(file_name));
        }
        if let Some(media_type) = &part.media_type {
            head += &format!("\r\nContent-Type: {}", media_type.replace(['\r', '\n'], ""));
        }
        bytes.extend([head.as_bytes(), b"\r\n\r\n", &part.bytes, b"\r\n"].concat());
    }
    bytes.extend(format!("--{boundary}--\r\n").bytes());
    Body {
        media_type: format!("{essence}; boundary={boundary}"),
        bytes: bytes.into(),
    }
}

/// Quotes a name as browsers do, and encodes a backslash, which some servers take for an escape.
fn quoted(name: &str) -> String {
    let escaped = name
        .replace('"', "%22")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
        .replace('\\', "%5C");
    format!("\"{escaped}\"")
}
