//! The strings in valid JSON text.

use std::borrow::Cow;

/// The length of an escape such as `\ud83d`.
const ESCAPE: usize = 6;

/// The text of a string, given without its quotes.
pub fn decode(inner: &[u8]) -> Cow<'_, str> {
    if !inner.contains(&b'\\') {
        return std::str::from_utf8(inner).unwrap_or_default().into();
    }
    let quoted = [b"\"", &*without_lone_surrogates(inner), b"\""].concat();
    serde_json::from_slice::<String>(&quoted)
        .unwrap_or_default()
        .into()
}

/// JSON may hold half a surrogate pair, as when JavaScript cuts a text, and a Rust string may not.
pub fn without_lone_surrogates(json: &[u8]) -> Vec<u8> {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + ESCAPE)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut replaced = json.to_vec();
    let mut at = 0;
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        match (unit_at(at), unit_at(at + ESCAPE)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => at += 2 * ESCAPE,
            (Some(0xD800..0xE000), _) => {
                replaced[at..at + ESCAPE].copy_from_slice(b"\\ufffd");
                at += ESCAPE;
            }
            _ => at += 2,
        }
    }
    replaced
}

/// `json` with each string, keys included, passed through `change`.
pub fn map(mut json: &[u8], change: impl Fn(&str) -> Cow<'_, str>) -> Vec<u8> {
    let mut mapped = Vec::with_capacity(json.len());
    while let Some(open) = memchr::memchr(b'"', json) {
        let mut close = open + 1;
        while json.get(close).is_some_and(|&byte| byte != b'"') {
            close += if json[close] == b'\\' { 2 } else { 1 };
        }
        let Some(literal) = json.get(open..=close) else {
            break;
        };
        mapped.extend_from_slice(&json[..open]);
        let text = decode(&literal[1..literal.len() - 1]);
        match change(&text) {
            changed if changed == text => mapped.extend_from_slice(literal),
            changed => mapped.extend(serde_json::to_vec(&changed).unwrap_or_default()),
        }
        json = &json[close + 1..];
    }
    mapped.extend_from_slice(json);
    mapped
}
