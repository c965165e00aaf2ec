//! Checks a JSON value and finds its end, without reading it.
//!
//! This is most of what passing on a large result costs. It accepts exactly what serde_json does
//! when that ignores a value, in less time.

/// Returns what follows the value that `json` starts with, or `None` if there is no valid one.
pub fn value(json: &[u8]) -> Option<&[u8]> {
    match json.first()? {
        b'[' | b'{' => container(json),
        b'"' => string(json),
        _ => word(json).filter(|rest| may_follow_a_word(rest)),
    }
}

fn may_follow_a_word(rest: &[u8]) -> bool {
    rest.first()
        .is_none_or(|byte| b",}]\"[{: \t\n\r".contains(byte))
}

/// The brackets that are open are kept in a list, since deep nesting would overflow the stack.
fn container(mut rest: &[u8]) -> Option<&[u8]> {
    let mut closers = Vec::new();
    loop {
        rest = match rest {
            [opener @ (b'[' | b'{'), inside @ ..] => {
                let closer = if *opener == b'[' { b']' } else { b'}' };
                match space(inside) {
                    [first, after @ ..] if *first == closer => after,
                    inside => {
                        closers.push(closer);
                        rest = start_of_item(inside, closer)?;
                        continue;
                    }
                }
            }
            [b'"', ..] => string(rest)?,
            _ => word(rest)?,
        };
        // A value has ended, and so may the containers around it.
        rest = loop {
            let Some(&closer) = closers.last() else {
                return Some(rest);
            };
            match space(rest) {
                [b',', after @ ..] => break start_of_item(space(after), closer)?,
                [next, after @ ..] if *next == closer => rest = after,
                _ => return None,
            }
            closers.pop();
        };
    }
}

/// In an object, a key and a colon come before each value.
#[inline(always)]
fn start_of_item(json: &[u8], closer: u8) -> Option<&[u8]> {
    if closer == b']' {
        return Some(json);
    }
    space(string(json)?).strip_prefix(b":").map(space)
}

fn space(mut rest: &[u8]) -> &[u8] {
    while let [b' ' | b'\t' | b'\n' | b'\r', after @ ..] = rest {
        rest = after;
    }
    rest
}

#[inline(always)]
fn string(json: &[u8]) -> Option<&[u8]> {
    let mut rest = json.strip_prefix(b"\"")?;
    loop {
        rest = match plain_text(rest) {
            [b'"', after @ ..] => return Some(after),
            [b'\\', b'"' | b'n', after @ ..] => quoted_lines(after),
            [b'\\', b'\\' | b'/' | b'b' | b'f' | b'r' | b't', after @ ..] => after,
            [b'\\', b'u', after @ ..] => {
                let (digits, after) = after.split_first_chunk::<4>()?;
                digits.iter().all(u8::is_ascii_hexdigit).then_some(after)?
            }
            _ => return None,
        };
    }
}

/// Passes the blocks of a string whose only escapes are `\"` and `\n`. JSON or code that is sent as
/// text has one every few bytes. The test has no branch, so that the compiler makes it SIMD.
fn quoted_lines(mut rest: &[u8]) -> &[u8] {
    const BLOCK: usize = 32;
    while let Some(block) = rest.first_chunk::<{ BLOCK + 1 }>() {
        let mut is_simple = block[0] != b'"';
        for (&byte, &next) in block.iter().zip(&block[1..]) {
            let escapes = byte == b'\\';
            let is_plain = !escapes & (byte >= b' ') & (next != b'"');
            is_simple &= is_plain | (escapes & ((next == b'"') | (next == b'n')));
        }
        if !is_simple {
            break;
        }
        rest = &rest[BLOCK + usize::from(block[BLOCK - 1] == b'\\')..];
    }
    rest
}

/// Goes on to the next quote, backslash or control character, eight bytes at a time.
#[inline(always)]
fn plain_text(mut rest: &[u8]) -> &[u8] {
    let each = |byte: u8| u64::from_le_bytes([byte; 8]);
    // The high bit is set in the first byte that is below the limit, and in none before it.
    let below = |bytes: u64, limit: u8| bytes.wrapping_sub(each(limit)) & !bytes & each(0x80);
    while let Some((chunk, after)) = rest.split_first_chunk() {
        let bytes = u64::from_le_bytes(*chunk);
        let quotes = below(bytes ^ each(b'"'), 1);
        let backslashes = below(bytes ^ each(b'\\'), 1);
        let special = quotes | backslashes | below(bytes, b' ');
        if special != 0 {
            return &rest[special.trailing_zeros() as usize / 8..];
        }
        rest = after;
    }
    let is_plain = |byte: &&u8| !matches!(byte, b'"' | b'\\' | ..b' ');
    &rest[rest.iter().take_while(is_plain).count()..]
}

/// A number, `true`, `false` or `null`.
#[inline(always)]
fn word(json: &[u8]) -> Option<&[u8]> {
    match json {
        [b't', ..] => json.strip_prefix(b"true"),
        [b'f', ..] => json.strip_prefix(b"false"),
        [b'n', ..] => json.strip_prefix(b"null"),
        [b'-', unsigned @ ..] | unsigned => number(unsigned),
    }
}

#[inline(always)]
fn number(json: &[u8]) -> Option<&[u8]> {
    let mut rest = json.strip_prefix(b"0").or_else(|| digits(json))?;
    if let [b'.', fraction @ ..] = rest {
        rest = digits(fraction)?;
    }
    match rest {
        [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] => {
            digits(exponent)
        }
        _ => Some(rest),
    }
}

/// One digit or more.
fn digits(json: &[u8]) -> Option<&[u8]> {
    let count = json.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (count > 0).then(|| &json[count..])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde::de::IgnoredAny;

    use super::*;

    fn ours(json: &str) -> Option<usize> {
        value(json.as_bytes()).map(|rest| json.len() - rest.len())
    }

    fn serdes(json: &str) -> Option<usize> {
        let mut values = serde_json::Deserializer::from_str(json).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        Some(values.byte_offset())
    }

    fn valid_json() -> impl Strategy<Value = String> {
        let text = r#""([a-zé /\x7f]{1,12}|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4}){0,4}""#;
        let number = r"-?(0|[1-9][0-9]{0,3})(\.[0-9]{1,2})?([eE][+-]?[0-9]{1,3})?";
        let leaf = prop_oneof![text, number, "true|false|null"];
        leaf.prop_recursive(4, 20, 4, move |inner| {
            let gap = "[ \t\r\n]?";
            let item = (gap, inner.clone(), gap).prop_map(|(a, item, b)| format!("{a}{item}{b}"));
            let member = (gap, text, gap, item.clone());
            let member = member.prop_map(|(a, key, b, item)| format!("{a}{key}{b}:{item}"));
            prop_oneof![
                prop::collection::vec(item, 0..4).prop_map(|all| format!("[{}]", all.join(","))),
                prop::collection::vec(member, 0..4)
                    .prop_map(|all| format!("{{{}}}", all.join(",")))
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn it_agrees_with_serde_on_a_value_and_on_each_slip_in_it(
            json in valid_json(),
            slip in r#"[\[\]{},:"\\0-9eEux.+\- \n\x00\x0c\x1f]"#,
        ) {
            prop_assert_eq!(ours(&json), Some(json.len()));
            for (at, letter) in json.char_indices() {
                let (before, from) = json.split_at(at);
                let after = &from[letter.len_utf8()..];
                for parts in [["", ""], ["", after], [&slip, after], [&slip, from]] {
                    let changed = [before, parts[0], parts[1]].concat();
                    let changed = changed.trim_start_matches([' ', '\t', '\r', '\n']);
                    prop_assert_eq!(ours(changed), serdes(changed), "{:?}", changed);
                }
            }
        }
    }

    #[test]
    fn it_agrees_with_serde_wherever_in_a_block_something_stands() {
        let things = [
            "\"", "\\\"", "\\n", "\\\\", "\\\\\"", "\\\"\"", "\\x", "\\u12", "\n", "é",
        ];
        for thing in things {
            for place in 0..100 {
                let json = format!(r#""\n{}{thing}{}""#, "a".repeat(place), "b".repeat(70));
                assert_eq!(ours(&json), serdes(&json), "{json}");
            }
        }
    }

    #[test]
    fn deep_nesting_takes_no_stack() {
        let json = "[".repeat(1_000_000) + &"]".repeat(1_000_000);
        assert_eq!(ours(&json), Some(json.len()));
    }
}
