//! Spells out the characters that hide, break a line or turn a text around, for a person who must
//! know exactly what they agree to.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Controls, formats, private and unassigned characters, all that a font may draw as nothing, and
/// every space but the plain one.
#[expect(clippy::expect_used, reason = "the pattern is a literal, never input")]
static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800--[ ]]").expect("a valid class")
});

/// Writes each such character as JSON would escape it, so that one line of JSON keeps its meaning.
pub fn make_visible(text: &str) -> Cow<'_, str> {
    INVISIBLE.replace_all(text, |found: &Captures| {
        let units = found[0].encode_utf16();
        String::from_iter(units.map(|unit| format!("\\u{unit:04x}")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_are_spelled_out_and_letters_stay() {
        let text = "é 語\u{202e}\u{200b}\u{a0}\u{3164}\u{fe0f}\u{e0041}";
        let expected = r"é 語\u202e\u200b\u00a0\u3164\ufe0f\udb40\udc41";
        assert_eq!(make_visible(text), expected);
    }
}
