//! Builds a request's URL, encoding each value so that it cannot add a segment or a parameter.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::secrets::ALL_BUT_UNRESERVED;
use crate::settings::Template;
use crate::tools::ArgumentError;

/// The HTTP library refuses a longer URL, and few servers take one this long.
const MAX_URL_BYTES: usize = 65_000;

/// `&`, `;`, `#` and `+` are reserved too, but a server would take them for the value's end, or for
/// a space.
const ALL_BUT_RESERVED: &AsciiSet = &ALL_BUT_UNRESERVED
    .remove(b':')
    .remove(b'/')
    .remove(b'?')
    .remove(b'@')
    .remove(b'!')
    .remove(b'$')
    .remove(b'(')
    .remove(b')')
    .remove(b'*')
    .remove(b',')
    .remove(b'=');
/// Many servers do not decode a cookie, so only what it cannot hold is encoded.
const NOT_IN_A_COOKIE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b',').add(b';').add(b'\\');

/// Encodes a value for a path, a query or a form.
pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, ALL_BUT_UNRESERVED).to_string()
}

/// Encodes the value of a query parameter that has `allowReserved`.
pub fn encode_unless_reserved(text: &str) -> String {
    utf8_percent_encode(text, ALL_BUT_RESERVED).to_string()
}

/// Encodes the value of a cookie.
pub fn encode_for_cookie(text: &str) -> String {
    utf8_percent_encode(text, NOT_IN_A_COOKIE).to_string()
}

/// Appends `segments` to the server's path, and `query` to its query. `encoded_value` gives the
/// value of each placeholder.
pub fn url(
    server: &Url,
    segments: &[Template],
    encoded_value: impl Fn(&str) -> Option<String>,
    query: Vec<String>,
) -> Result<Url, ArgumentError> {
    let mut path = server.path().trim_end_matches('/').to_owned();
    for segment in segments {
        path.push('/');
        path += &fill_segment(segment, &encoded_value)?;
    }
    let own_query = server.query().map(str::to_owned);
    let query: Vec<_> = own_query.into_iter().chain(query).collect();
    let query = query.join("&");

    let mut url = server.clone();
    url.set_path(&path);
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
    if url.as_str().len() > MAX_URL_BYTES {
        return Err(ArgumentError::new(format!(
            "The arguments make a URL of more than {MAX_URL_BYTES} bytes"
        )));
    }
    Ok(url)
}

fn fill_segment(
    segment: &Template,
    encoded_value: impl Fn(&str) -> Option<String>,
) -> Result<String, ArgumentError> {
    if let Some(name) = segment.places().find(|name| encoded_value(name).is_none()) {
        return Err(ArgumentError::missing(name));
    }
    let text = segment.fill(encoded_value).unwrap_or_default();
    // Some proxies decode a slash before they resolve the path, so encoding alone is not enough.
    let decoded = percent_decode_str(&text).decode_utf8_lossy();
    let climbs = decoded.split(['/', '\\']).any(|part| part == "..");
    let vanishes = matches!(&*decoded, "" | ".");
    match segment.places().next() {
        Some(name) if climbs || vanishes => Err(ArgumentError::invalid(
            name,
            "a part of a path cannot be empty, . or ..",
        )),
        _ => Ok(text),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_value_is_one_segment_or_is_refused(value in r"([./\\?#;aé ]|%2e|%2F){0,5}") {
            let server = Url::parse("http://a.test/v1/").unwrap();
            let segments = Template::of_document("items/{id}/x").split('/');
            let Ok(url) = url(&server, &segments, |_| Some(encode(&value)), Vec::new()) else {
                prop_assert!(value.is_empty() || value.contains('.'));
                return Ok(());
            };
            let decode = |part| percent_decode_str(part).decode_utf8().unwrap();
            let sent: Vec<_> = url.path_segments().unwrap().map(decode).collect();
            prop_assert_eq!(sent, ["v1", "items", &value, "x"]);
            prop_assert_eq!((url.query(), url.fragment()), (None, None));
        }
    }
}
