//! Finds the argument for a parameter or a field among those of a call.

use crate::protocol::{Json, Object};

/// A plan stores a name up to three times: as the API's name, the argument's and the header's.
pub const COPIES_OF_A_NAME: usize = 3;

/// The name under which a caller gives a parameter or a field.
pub struct ArgumentName {
    pub(super) name: String,
    /// The API's own spelling, if that is not a valid argument name. It is accepted too, since a
    /// model may know the API by it.
    alias: Option<String>,
}

impl ArgumentName {
    /// An argument of this name, for what the API calls `original`.
    pub fn new(name: String, original: &str) -> Self {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_.-".contains(letter);
        let alias = (!original.chars().all(is_plain)).then(|| original.into());
        Self { name, alias }
    }

    /// The name, and the alias if there is one.
    pub(super) fn spellings(&self) -> impl Iterator<Item = &str> {
        [self.name.as_str()]
            .into_iter()
            .chain(self.alias.as_deref())
    }

    /// Removes the argument from `given` under both spellings, and returns its value.
    pub(super) fn take(&self, given: &mut Object) -> Option<Json> {
        let by_alias = self.alias.as_ref().and_then(|alias| given.remove(alias));
        given.remove(&self.name).or(by_alias)
    }
}

/// Parses a string that holds a JSON list or object, as models often send. Other values stay.
pub fn parse_if_quoted(value: Json) -> Json {
    let text = value
        .text()
        .filter(|text| text.trim_start().starts_with(['[', '{']));
    let inner = text.and_then(|text| Json::parse(text.into_owned().into()).ok());
    inner.unwrap_or(value)
}
