//! Finds the password in a URL such as `postgres://app:PASSWORD@db/orders`.

use std::ops::Range;

use crate::secrets::Masked;

/// Yields the passwords in order.
pub fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    let parts = text.split("://").map(move |part| {
        let place = start;
        start += part.len() + "://".len();
        (place, part)
    });
    parts.skip(1).filter_map(|(place, after_scheme)| {
        let password = password_in(after_scheme)?;
        Some(place + password.start..place + password.end)
    })
}

fn password_in(after_scheme: &str) -> Option<Range<usize>> {
    let is_end = |it: char| it.is_whitespace() || "\"`".contains(it);
    let url = after_scheme.split(is_end).next()?;
    let (user, rest) = url.split_once(':')?;
    if user.contains(['/', '?', '#', '[']) {
        return None;
    }
    // People leave a `/` or an `@` in a password unescaped. Digits before a `/` are a port.
    let first_at = rest.find('@')?;
    let after_port = rest.trim_start_matches(|it: char| it.is_ascii_digit());
    if after_port.len() < rest.len() && after_port.starts_with(['/', '?', '#', ',']) {
        return None;
    }
    let end_of_host = rest[first_at..].find(['/', '?', ',', '\'', '<']);
    let authority = &rest[..end_of_host.map_or(rest.len(), |end| first_at + end)];
    let (password, _) = authority.rsplit_once('@')?;
    let start = user.len() + 1;
    (!is_a_placeholder(password)).then_some(start..start + password.len())
}

fn is_a_placeholder(password: &str) -> bool {
    let brackets = [("${", '}'), ("{", '}'), ("<", '>'), (Masked::OPENING, ']')];
    let mut brackets = brackets.into_iter();
    password.bytes().all(|byte| byte == b'*')
        || brackets.any(|(open, close)| password.starts_with(open) && password.ends_with(close))
}
