//! Lists the forms in which another program may repeat a credential.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

/// A longer token is not looked for in base64, which would take five times its memory.
const MAX_BYTES_IN_BASE64: usize = 256;

/// What RFC 3986 has percent-encoded in a value.
pub const ALL_BUT_UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const ALL_BUT_UNRESERVED_AND_SLASH: &AsciiSet = &ALL_BUT_UNRESERVED.remove(b'/');

/// Returns the credential as it may stand in plain text, in a URL, in JSON, and in JSON that is
/// itself sent as a string. For most credentials these are all the same.
pub fn in_text(secret: &str) -> BTreeSet<String> {
    let in_json = json_escaped(secret);
    let in_query: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let on_one_line: Vec<_> = secret.split_whitespace().collect();
    let forms = [
        secret.to_owned(),
        on_one_line.join(" "),
        // These are the habits of PHP, Python, Go and .NET.
        in_json.replace('/', "\\/"),
        unicode_escaped(&in_json, |letter| !letter.is_ascii(), false),
        unicode_escaped(&in_json, |letter| "<>&".contains(letter), false),
        unicode_escaped(&in_json, is_escaped_by_dotnet, true),
        in_json,
        utf8_percent_encode(secret, ALL_BUT_UNRESERVED).to_string(),
        utf8_percent_encode(secret, ALL_BUT_UNRESERVED_AND_SLASH).to_string(),
        in_query.replace('+', "%20"),
        in_query,
    ];
    let within_json = forms.iter().map(|form| json_escaped(form));
    within_json.chain(forms.iter().cloned()).collect()
}

/// Returns the characters that the credential alone decides in a longer base64 text. They differ
/// with its place in a group of three bytes.
pub fn in_base64(secret: &str) -> Vec<String> {
    if secret.len() > MAX_BYTES_IN_BASE64 {
        return Vec::new();
    }
    let after = |bytes_before: usize| {
        let padded = [&[0; 2][..bytes_before], secret.as_bytes()].concat();
        let encoded = BASE64_STANDARD_NO_PAD.encode(&padded);
        let first = (8 * bytes_before).div_ceil(6);
        let end = 8 * padded.len() / 6;
        encoded.get(first..end).unwrap_or_default().to_owned()
    };
    (0..3).map(after).collect()
}

fn json_escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn is_escaped_by_dotnet(letter: char) -> bool {
    !letter.is_ascii() || "<>&'+`".contains(letter)
}

fn unicode_escaped(text: &str, is_escaped: fn(char) -> bool, in_capitals: bool) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        if !is_escaped(letter) {
            escaped.push(letter);
            continue;
        }
        for unit in letter.encode_utf16(&mut [0; 2]) {
            escaped += &match in_capitals {
                true => format!("\\u{unit:04X}"),
                false => format!("\\u{unit:04x}"),
            };
        }
    }
    escaped
}
