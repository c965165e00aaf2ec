//! Keeps configured secrets out of the errors, log lines and stderr that we pass on.
//!
//! The set is one for the process, and only grows: a secret that a reload replaced may still be
//! valid, and calls that began before the reload may still quote it.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

/// What stands in a secret's place.
pub const HIDDEN: &str = "(hidden)";

/// A shorter text would match too much that is no secret.
const MIN_LENGTH: usize = 8;
/// A part of a URL's path this long is taken for a token, as in a webhook's URL.
const TOKEN_IN_PATH: usize = 24;

const SECRET_WORDS: [&str; 7] = [
    "TOKEN",
    "KEY",
    "SECRET",
    "PASS",
    "CREDENTIAL",
    "AUTH",
    "COOKIE",
];
/// A name that ends in one of these words says where or what, and an error that names its value is
/// worth reading.
const PLAIN_ENDINGS: [&str; 22] = [
    "PATH", "DIR", "FILE", "FOLDER", "HOME", "ROOT", "HOST", "PORT", "ENV", "LEVEL", "LOG", "MODE",
    "USER", "NAME", "MODEL", "REGION", "VERSION", "TYPE", "TZ", "LANG", "ACCEPT", "AGENT",
];

struct Secrets {
    spellings: BTreeSet<String>,
    /// Built on first use after a change.
    finder: Option<Arc<AhoCorasick>>,
}

static SECRETS: Mutex<Secrets> = Mutex::new(Secrets {
    spellings: BTreeSet::new(),
    finder: None,
});

/// Remembers a secret, in each spelling in which another program may repeat it.
pub fn remember(secret: &str) {
    let secret = secret.trim();
    if secret.contains("://") {
        remember_url(secret);
    }
    let texts = secret.lines().map(str::trim).chain([secret]);
    let mut secrets = SECRETS.lock();
    for text in texts.filter(|text| text.len() >= MIN_LENGTH) {
        for spelling in spellings(text) {
            if secrets.spellings.insert(spelling) {
                secrets.finder = None;
            }
        }
    }
}

/// A text as it is, and as it may stand in JSON or in a URL's query.
fn spellings(text: &str) -> [String; 5] {
    let quoted = Value::from(text).to_string();
    let in_json = &quoted[1..quoted.len() - 1];
    let in_query: String = url::form_urlencoded::byte_serialize(text.as_bytes()).collect();
    [
        text.to_owned(),
        in_json.to_owned(),
        in_json.replace('/', "\\/"),
        in_query.replace('+', "%20"),
        in_query,
    ]
}

/// Remembers the credentials that a URL holds.
pub fn remember_url(text: &str) {
    let Ok(url) = Url::parse(text.trim()) else {
        return;
    };
    let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
    let user = decode(url.username());
    let password = url.password().map(decode);
    if !user.is_empty() || password.is_some() {
        let basic_auth = format!("{user}:{}", password.as_deref().unwrap_or_default());
        remember(&BASE64_STANDARD.encode(basic_auth));
    }
    // With no password, the user's name is the credential. A database's user is only ever a name.
    let is_database = url.scheme().starts_with("postgres");
    remember(
        &password
            .or((!is_database).then_some(user))
            .unwrap_or_default(),
    );
    remember(url.password().unwrap_or_default());
    for (name, value) in url.query_pairs() {
        remember_if_secret(&name, &value);
    }
    url.path()
        .split('/')
        .filter(|part| part.len() >= TOKEN_IN_PATH)
        .for_each(remember);
}

/// Remembers the value of a variable, header or argument, unless its name or its form shows that it
/// is no secret.
pub fn remember_if_secret(name: &str, value: &str) {
    let value = value.trim();
    let name = name.to_ascii_uppercase();
    if value.contains("://") && Url::parse(value).is_ok() {
        return remember_url(value);
    }
    let is_place = value == "localhost"
        || value.parse::<IpAddr>().is_ok()
        || (value.contains('/') && Path::new(value).exists());
    let last_word = name.rsplit(['_', '-']).next().unwrap_or_default();
    let is_plain = PLAIN_ENDINGS.contains(&last_word)
        || name.ends_with("PATH")
        || name.starts_with("WORKSPACE");
    if is_plain || (is_place && !names_a_secret(&name)) {
        return;
    }
    remember(value);
    if let Some((scheme, credential)) = value.split_once(' ')
        && (names_a_secret(&name) || scheme.eq_ignore_ascii_case("bearer"))
    {
        remember(credential);
    }
}

/// Whether a variable, header or flag of this name holds a secret.
pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

fn finder() -> Option<Arc<AhoCorasick>> {
    let mut secrets = SECRETS.lock();
    if secrets.finder.is_none() && !secrets.spellings.is_empty() {
        let built = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(&secrets.spellings);
        secrets.finder = built
            .or_else(|_| AhoCorasick::new(&secrets.spellings))
            .ok()
            .map(Arc::new);
    }
    secrets.finder.clone()
}

/// Returns `text` without any configured secret. Scrub a text before cutting it, since half a
/// secret is not recognised.
pub fn scrub(text: &str) -> Cow<'_, str> {
    let Some(finder) = finder().filter(|finder| finder.is_match(text)) else {
        return text.into();
    };
    let mut found: Vec<_> = finder
        .find_overlapping_iter(text)
        .map(|secret| secret.range())
        .collect();
    found.sort_by_key(|secret| secret.start);
    let mut scrubbed = String::new();
    let mut done = 0;
    for secret in found {
        if secret.start >= done {
            scrubbed += &text[done..secret.start];
            scrubbed += HIDDEN;
        }
        done = done.max(secret.end);
    }
    (scrubbed + &text[done..]).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_secret_is_hidden_in_each_spelling() {
        remember_if_secret("Authorization", "Token s3cret/\"one\"");
        remember_url("postgres://me:p%40ssw0rd-two@db/x?key=s3cret-three&sslmode=disable");
        for text in [
            "s3cret/\"one\"",
            r#"s3cret\/\"one\""#,
            "s3cret%2F%22one%22",
            "p@ssw0rd-two",
            "s3cret-three",
        ] {
            assert_eq!(scrub(&format!("<{text}>")), "<(hidden)>");
        }
    }

    #[test]
    fn plain_values_stay_readable() {
        remember_if_secret("NODE_ENV", "production");
        remember_if_secret("API_URL", "https://api.example.com/v1");
        remember_if_secret("KEY", "short");
        remember_url("postgres://toolgate@db/toolgate");
        let text = "toolgate production https://api.example.com/v1 short";
        assert_eq!(scrub(text), text);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn no_part_of_overlapping_secrets_is_left(
            head in "[ÄÖ]{4}",
            shared in "[ÄÖ]{4}",
            tail in "[ÄÖ]{4}",
        ) {
            remember(&format!("{head}{shared}"));
            remember(&format!("{shared}{tail}"));
            let text = format!("a {head}{shared}{tail} b");
            prop_assert_eq!(scrub(&text), "a (hidden) b");
        }
    }
}
