//! Finds e-mail addresses.

use std::ops::Range;

/// A name such as `logo@2x.png` is a file's.
const FILE_ENDINGS: [&str; 12] = [
    "png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "html", "json", "service", "socket",
];

/// Yields each address, after the place of its `@`.
pub fn find(text: &str) -> impl Iterator<Item = (usize, Range<usize>)> {
    memchr::memchr_iter(b'@', text.as_bytes()).filter_map(|at| {
        let name = name_before(&text[..at])?;
        let domain = domain_at(&text[at + 1..])?;
        Some((at, at - name.len()..at + 1 + domain.len()))
    })
}

/// The scripts from U+0E00 on put no spaces between words, so their letters end an address.
fn is_letter_or_digit(character: char) -> bool {
    character.is_alphanumeric() && character < '\u{e00}'
}

fn name_before(text: &str) -> Option<&str> {
    let is_in_name = |it: char| is_letter_or_digit(it) || "._+-'".contains(it);
    let name = &text[text.trim_end_matches(is_in_name).len()..];
    let name = name.trim_start_matches(['.', '\'', '-', '+']);
    (!name.is_empty()).then_some(name)
}

fn domain_at(text: &str) -> Option<&str> {
    let rest = text.trim_start_matches(|it: char| is_letter_or_digit(it) || ".-".contains(it));
    let whole = &text[..text.len() - rest.len()];
    // An ellipsis, a dash or a full stop may follow at once.
    let domain = whole.split("..").next()?.trim_end_matches(['.', '-']);
    let (name, last) = domain.rsplit_once('.')?;
    let top = last
        .split('-')
        .next()
        .filter(|it| *it != "xn")
        .unwrap_or(last);
    let is_a_word = top.len() >= 2 && top.chars().all(char::is_alphabetic);
    let is_a_file = FILE_ENDINGS.iter().any(|it| top.eq_ignore_ascii_case(it));
    let is_a_top_level = (is_a_word && !is_a_file) || top.starts_with("xn--");
    let is_a_domain = is_a_top_level && name.starts_with(is_letter_or_digit);
    is_a_domain.then(|| &domain[..name.len() + 1 + top.len()])
}
