//! Reads an argument that stands for a file.
//!
//! A bare string such as `done` could be the content, base64 or a file's name. So a bare string is
//! refused, and the argument must say which it is.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::protocol::Json;
use crate::tools::ArgumentError;

/// The forms of a file, in words.
pub const FILE_FORMS: &str =
    r#"{"text": "…"} or {"base64": "…"}, each with an optional "name" and "type", or a data: URL"#;

/// The choices of a schema's `anyOf` that show those forms.
pub fn file_schema() -> &'static Value {
    static CHOICES: LazyLock<Value> = LazyLock::new(|| {
        let text = json!({ "type": "string" });
        let members = json!({ "text": text, "base64": text, "name": text, "type": text });
        json!([
            { "type": "object", "properties": members },
            { "type": "string", "pattern": "^data:" },
        ])
    });
    &CHOICES
}

/// A file's bytes, and what the caller said of it.
#[derive(Debug, PartialEq)]
pub struct File {
    pub bytes: Vec<u8>,
    pub name: Option<String>,
    pub media_type: Option<String>,
}

/// Why a value is not a file.
#[derive(Debug, thiserror::Error)]
enum FileError {
    #[error("a file is {}", FILE_FORMS)]
    UnknownForm,
    #[error("its type is not a media type, such as text/csv")]
    MediaType,
    #[error("its base64 is damaged or cut short")]
    Base64,
}

/// A file as an object.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Described {
    text: Option<String>,
    base64: Option<String>,
    name: Option<String>,
    r#type: Option<String>,
}

impl File {
    /// Reads any of the forms. The error names the argument.
    pub fn read(value: &Json, argument: &str) -> Result<Self, ArgumentError> {
        let file = match value.text() {
            Some(text) => Self::of_data_url(&text),
            None if value.is_object() => Self::of_object(value),
            None => Err(FileError::UnknownForm),
        };
        file.map_err(|why| ArgumentError::invalid(argument, why))
    }

    fn of_object(value: &Json) -> Result<Self, FileError> {
        let described: Described = value.read().map_err(|_| FileError::UnknownForm)?;
        // Models fill the members that they do not need with an empty text.
        let bytes = match (described.text.as_deref(), described.base64.as_deref()) {
            (Some(text), None | Some("")) => text.into(),
            (None | Some(""), Some(encoded)) => decode(encoded)?,
            _ => return Err(FileError::UnknownForm),
        };
        let media_type = described.r#type.filter(|kind| !kind.is_empty());
        if media_type.as_deref().is_some_and(|it| !is_media_type(it)) {
            return Err(FileError::MediaType);
        }
        Ok(Self {
            bytes,
            name: described.name.filter(|name| !name.is_empty()),
            media_type,
        })
    }

    fn of_data_url(text: &str) -> Result<Self, FileError> {
        let parts = text.strip_prefix("data:").and_then(|it| it.split_once(','));
        let (head, data) = parts.ok_or(FileError::UnknownForm)?;
        let mut words = head.split(';');
        let media_type = words.next().filter(|kind| !kind.is_empty());
        if media_type.is_some_and(|kind| !is_media_type(kind)) {
            return Err(FileError::UnknownForm);
        }
        let mut words = words.map(str::trim);
        let name = words.clone().find_map(|word| word.strip_prefix("name="));
        let bytes = if words.any(|word| word.eq_ignore_ascii_case("base64")) {
            decode(data)?
        } else {
            percent_decode_str(data).collect()
        };
        Ok(Self {
            bytes,
            name: name.map(|name| percent_decode_str(name).decode_utf8_lossy().into()),
            media_type: media_type.map(Into::into),
        })
    }
}

fn is_media_type(text: &str) -> bool {
    text.parse::<mime::Mime>().is_ok()
}

/// Decodes base64. Line breaks are ignored, since the `base64` command adds them.
fn decode(encoded: &str) -> Result<Vec<u8>, FileError> {
    let decoded = BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], ""));
    decoded.map_err(|_| FileError::Base64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(value: Value) -> Result<File, ArgumentError> {
        File::read(&value.into(), "a")
    }

    #[test]
    fn a_file_says_what_it_holds() {
        let bytes = |value| read(value).unwrap().bytes;
        assert_eq!(bytes(json!({ "text": "done" })), b"done");
        assert_eq!(bytes(json!({ "text": "", "base64": null })), b"");
        assert_eq!(bytes(json!({ "text": "", "base64": "AP\r\n8=" })), [0, 255]);
        assert_eq!(bytes(json!("data:,a%20b")), b"a b");
        for value in [
            json!("data:image/png;name=a%20b.png;base64,AP8="),
            json!({ "base64": "AP8=", "name": "a b.png", "type": "image/png" }),
        ] {
            let expected = File {
                bytes: vec![0, 255],
                name: Some("a b.png".into()),
                media_type: Some("image/png".into()),
            };
            assert_eq!(read(value), Ok(expected));
        }
    }

    #[test]
    fn anything_else_is_refused_with_the_forms() {
        for value in [
            json!("done"),
            json!(""),
            json!("data: 1, 2"),
            json!(r#"{"text": "a"}"#),
            json!(["a", null, null, null]),
            json!({ "name": "a.txt" }),
            json!({ "text": "a", "base64": "AP8=" }),
            json!({ "text": "a", "filename": "a.txt" }),
        ] {
            assert!(read(value).unwrap_err().to_string().ends_with(FILE_FORMS));
        }
        let damaged = read(json!({ "base64": "AP8" })).unwrap_err();
        assert!(damaged.to_string().contains("damaged"));
        let split = read(json!({ "text": "", "type": "a/b\r\nX: y" })).unwrap_err();
        assert!(split.to_string().contains("media type"));
    }
}
