//! Reads what a server's `WWW-Authenticate` asks for.

use http_auth::ChallengeParser;
use reqwest::header::{HeaderMap, WWW_AUTHENTICATE};

/// Scopes come from a server and are stored, so their number and length are bounded.
const MAX_SCOPES: usize = 200;
const MAX_SCOPE_BYTES: usize = 256;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Challenge {
    pub resource_metadata: Option<String>,
    pub scopes: Vec<String>,
    pub is_insufficient_scope: bool,
}

impl Challenge {
    /// The challenge among a reply's headers. It is empty if there is none.
    pub fn of(headers: &HeaderMap) -> Self {
        let lines = headers.get_all(WWW_AUTHENTICATE).into_iter();
        let challenges = lines
            .filter_map(|line| line.to_str().ok())
            .flat_map(|line| ChallengeParser::new(line).map_while(Result::ok));
        let bearers = challenges.filter(|found| found.scheme.eq_ignore_ascii_case("bearer"));
        let mut challenge = Self::default();
        for (name, value) in bearers.flat_map(|bearer| bearer.params) {
            let value = value.to_unescaped();
            match name.to_ascii_lowercase().as_str() {
                "resource_metadata" => challenge.resource_metadata = Some(value),
                "scope" => challenge.scopes = merge_scopes([value]),
                "error" => challenge.is_insufficient_scope = value == "insufficient_scope",
                _ => {}
            }
        }
        challenge
    }
}

/// Splits the texts at spaces, and returns each scope once, in the order of first appearance.
pub fn merge_scopes(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let is_scope = |word: &&str| {
        word.len() <= MAX_SCOPE_BYTES && word.bytes().all(|byte| byte.is_ascii_graphic())
    };
    let mut scopes: Vec<String> = Vec::new();
    for text in texts {
        for scope in text.as_ref().split_whitespace().filter(is_scope) {
            if scopes.len() < MAX_SCOPES && scopes.iter().all(|known| known != scope) {
                scopes.push(scope.into());
            }
        }
    }
    scopes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bearer_challenge_is_read() {
        let line = r#"Basic scope="no", bearer Scope="a b a", error=insufficient_scope, resource_metadata="https://a.test/m?x=\"1\"""#;
        let headers = HeaderMap::from_iter([(WWW_AUTHENTICATE, line.parse().unwrap())]);
        let expected = Challenge {
            resource_metadata: Some(r#"https://a.test/m?x="1""#.into()),
            scopes: vec!["a".into(), "b".into()],
            is_insufficient_scope: true,
        };
        assert_eq!(Challenge::of(&headers), expected);
    }
}
