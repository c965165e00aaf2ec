//! `Json` and `Object`, each of which can hold the other.

use bytes::Bytes;

use super::strings;

/// One JSON value. Cloning it copies no text.
#[derive(Clone)]
pub struct Json(pub(super) Form);

#[derive(Clone)]
pub(super) enum Form {
    /// One valid value in UTF-8, with no space around it.
    Raw(Bytes),
    Object(Object),
    Array(Vec<Json>),
}

/// An object's members. Of a key that is given twice, the last counts, as in JavaScript and Python.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Object(pub(super) Vec<Member>);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Member {
    /// The key as it was written, without its quotes.
    pub key: Bytes,
    pub key_has_escape: bool,
    pub value: Json,
}

impl Member {
    pub fn new(key: Bytes, value: Json) -> Self {
        Self {
            key_has_escape: key.contains(&b'\\'),
            key,
            value,
        }
    }

    #[inline]
    pub fn is(&self, name: &str) -> bool {
        if self.key_has_escape {
            strings::decode(&self.key) == name
        } else {
            self.key == name.as_bytes()
        }
    }
}
