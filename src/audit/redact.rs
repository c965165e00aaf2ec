//! Takes secrets out of arguments and results, and cuts what is large.
//!
//! It passes once over the JSON's text, and builds no tree. So depth costs nothing, numbers keep
//! their digits, and a key that is given twice stays so.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::protocol::Json;
use crate::protocol::json::{Token, tokens};
use crate::secrets::scrub;
use crate::settings::{Patterns, fold_name, matches};

const REDACTED: &str = "(redacted)";
const MAX_TEXT_BYTES: usize = 4096;
const MAX_ARGUMENT_BYTES: usize = 16_384;
const MAX_RESULT_BYTES: usize = 65_536;
/// This much is kept of a value that is cut.
const START_BYTES: usize = 1024;
/// An escape makes a character up to six times as long, so this covers any text that is not cut.
const MAX_READ_WITHIN_TEXT: usize = 8 * MAX_TEXT_BYTES;
/// JSON within a text is redacted too. Past this many levels of that, the text goes whole.
const MAX_TEXT_LEVELS: usize = 4;
/// A result is searched for this many redacted values, if they are long enough to tell.
const MAX_REDACTED_VALUES: usize = 100;
const SHORTEST_REDACTED_VALUE: usize = 4;

/// Applies `audit.redact`.
pub struct Redactor {
    included: Vec<String>,
    excluded: Vec<String>,
}

/// Arguments as they may be kept, and the values that were taken out of them.
pub struct Cleaned {
    pub json: String,
    pub redacted_values: Vec<String>,
}

/// One pass over one value.
struct Pass<'a> {
    redactor: &'a Redactor,
    /// These are taken out wherever they stand.
    known_values: &'a [String],
    found_values: Vec<String>,
    /// How often something has been taken out.
    changes: usize,
}

impl Redactor {
    /// For the names that these patterns match.
    pub fn new(patterns: &Patterns) -> Self {
        Self {
            included: patterns.included().map(fold_name).collect(),
            excluded: patterns.excluded().map(fold_name).collect(),
        }
    }

    fn hides(&self, name: &str) -> bool {
        let name = fold_name(name);
        let is_match = |pattern: &String| matches(pattern, &name);
        self.included.iter().any(is_match) && !self.excluded.iter().any(is_match)
    }

    /// Each argument is cut by itself, so that a large one cannot push another out of the record.
    pub fn arguments(&self, arguments: &Json) -> Cleaned {
        let mut pass = self.pass(&[]);
        let json = match arguments.object() {
            Some(fields) => {
                let member = |(name, value): (std::borrow::Cow<str>, &Json)| {
                    let value = value.to_string();
                    let value = if self.hides(&name) {
                        pass.skip_value(&mut tokens(&value));
                        quoted(REDACTED)
                    } else {
                        pass.within_limit(&value, MAX_ARGUMENT_BYTES)
                    };
                    format!("{}:{value}", quoted(&scrub(&name)))
                };
                let members: Vec<_> = fields.iter().map(member).collect();
                format!("{{{}}}", members.join(","))
            }
            None => pass.within_limit(&arguments.to_string(), MAX_ARGUMENT_BYTES),
        };
        Cleaned {
            json,
            redacted_values: pass.found_values,
        }
    }

    /// A result, which may repeat the values that were redacted from its arguments.
    pub fn result(&self, result: &Json, redacted_values: &[String]) -> String {
        self.pass(redacted_values)
            .within_limit(&result.to_string(), MAX_RESULT_BYTES)
    }

    fn pass<'a>(&'a self, known_values: &'a [String]) -> Pass<'a> {
        Pass {
            redactor: self,
            known_values,
            found_values: Vec::new(),
            changes: 0,
        }
    }
}

impl Pass<'_> {
    fn within_limit(&mut self, json: &str, limit: usize) -> String {
        let cleaned = self.clean(json, 0, limit);
        if cleaned.len() > limit {
            cut(json, &cleaned)
        } else {
            cleaned
        }
    }

    /// It stops soon after `limit` bytes. `level` counts the texts that this JSON is within.
    fn clean(&mut self, json: &str, level: usize, limit: usize) -> String {
        let mut cleaned = String::new();
        let mut tokens = tokens(json);
        while cleaned.len() <= limit
            && let Some(token) = tokens.next()
        {
            match token {
                Token::Key(name) => {
                    cleaned += &quoted(&self.without_secrets(&name));
                    cleaned.push(':');
                    if self.redactor.hides(&name) {
                        self.skip_value(&mut tokens);
                        cleaned += &quoted(REDACTED);
                    }
                }
                Token::Text(text) => {
                    let safe = self.clean_text(&text, level);
                    cleaned += &match level {
                        0 if safe.len() > MAX_TEXT_BYTES => cut(&text, &safe),
                        _ => quoted(&safe),
                    };
                }
                Token::Bare(word) => match self.without_secrets(word) {
                    same if same == word => cleaned += word,
                    changed => cleaned += &quoted(&changed),
                },
                Token::Space(space) if level > 0 => cleaned += space,
                Token::Space(_) => {}
                Token::Mark(mark) => cleaned.push(mark),
            }
        }
        cleaned
    }

    /// A text that only looks like JSON, or has nothing to hide, stays as it was written.
    fn clean_text(&mut self, text: &str, level: usize) -> String {
        let text = self.without_secrets(text);
        if !text.trim_start().starts_with(['{', '[']) || !text.contains(':') {
            return text;
        }
        if level >= MAX_TEXT_LEVELS {
            self.changes += 1;
            return REDACTED.into();
        }
        let changes_before = self.changes;
        let cleaned = self.clean(&text, level + 1, MAX_READ_WITHIN_TEXT);
        if self.changes == changes_before {
            text
        } else {
            cleaned
        }
    }

    fn without_secrets(&mut self, text: &str) -> String {
        let mut safe = scrub(text).into_owned();
        for value in self.known_values {
            if safe.contains(value) {
                safe = safe.replace(value, REDACTED);
            }
        }
        self.changes += usize::from(safe != text);
        safe
    }

    /// Passes over the next value, and notes the texts and numbers in it.
    fn skip_value<'a>(&mut self, tokens: &mut impl Iterator<Item = Token<'a>>) {
        self.changes += 1;
        let mut depth = 0_usize;
        for token in tokens {
            match token {
                Token::Space(_) | Token::Key(_) => continue,
                Token::Mark('{' | '[') => depth += 1,
                Token::Mark('}' | ']') => depth = depth.saturating_sub(1),
                Token::Mark(_) | Token::Bare("true" | "false" | "null") => {}
                Token::Text(text) => self.note_value(&text),
                Token::Bare(number) => self.note_value(number),
            }
            if depth == 0 {
                return;
            }
        }
    }

    fn note_value(&mut self, value: &str) {
        if value.len() >= SHORTEST_REDACTED_VALUE && self.found_values.len() < MAX_REDACTED_VALUES {
            self.found_values.push(value.into());
        }
    }
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// What stands for a large value: the size and hash of the `whole`, and the start of it `cleaned`.
fn cut(whole: &str, cleaned: &str) -> String {
    let about = json!({
        "bytes": whole.len(),
        "sha256": hex::encode(Sha256::digest(whole)),
        "start": cleaned[..cleaned.floor_char_boundary(START_BYTES)],
    });
    json!({ "$cut": about }).to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn redactor() -> Redactor {
        let patterns = ["*token*", "*api_key*", "!max_tokens"].map(String::from);
        Redactor::new(&Vec::from(patterns).into())
    }

    fn clean(json: &str) -> String {
        let json = Json::parse(json.to_owned().into()).unwrap();
        redactor().arguments(&json).json
    }

    #[test]
    fn a_name_is_redacted_in_any_spelling_and_at_any_depth() {
        for (given, kept) in [
            (r#"{"ToKen": [1, {"a": 2}]}"#, r#"{"ToKen":"(redacted)"}"#),
            (
                r#"{"a": [{"\u0061piKey" : {"b": []}, "n": 1.10}]}"#,
                r#"{"a":[{"apiKey":"(redacted)","n":1.10}]}"#,
            ),
            (
                r#"{"body": "{\"X-Api-Key\": \"k\", \"b\": 1}"}"#,
                r#"{"body":"{\"X-Api-Key\":\"(redacted)\", \"b\": 1}"}"#,
            ),
            (
                r#"{"max_tokens":12345678901234567890123,"a":"token","a":"[x] \"y\" : \"z"}"#,
                r#"{"max_tokens":12345678901234567890123,"a":"token","a":"[x] \"y\" : \"z"}"#,
            ),
        ] {
            assert_eq!(clean(given), kept);
        }
    }

    #[test]
    fn a_large_value_is_cut_after_redaction_and_hides_no_other() {
        let text = "é".repeat(3000);
        let rows = vec![json!({ "token": "hush" }); 5000];
        let given = json!({ "text": text, "rows": rows, "last": 1 });
        let kept: Value = clean(&given.to_string()).parse().unwrap();
        let hash = hex::encode(Sha256::digest(&text));
        let about = json!({ "bytes": 6000, "sha256": hash, "start": "é".repeat(512) });
        assert_eq!(kept["text"]["$cut"], about);
        assert_eq!(
            kept["rows"]["$cut"]["bytes"],
            given["rows"].to_string().len()
        );
        assert_eq!(kept["last"], 1);
        assert!(!kept.to_string().contains("hush"));
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            r#"[ "\\{}\[\]:,a\n\x00é]{0,8}"#.prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            Just(json!({ "Token": "hush" })),
            Just(json!({ "token": { "a": ["hush"] } })),
        ];
        leaf.prop_recursive(6, 40, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                inner
                    .clone()
                    .prop_map(|value| json!({ "a": value, "b": 1 })),
                inner.prop_map(|value| format!("{:#}", json!({ "a": value })).into()),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn what_is_kept_is_one_line_of_json_without_the_secret(value in any_json()) {
            let given = json!({ "a": value });
            let kept = clean(&format!("{given:#}"));
            prop_assert!(!kept.contains("hush") && !kept.contains(['\n', '\0']), "{}", kept);
            let read: Value = kept.parse().unwrap();
            if !kept.contains(REDACTED) && !kept.contains("$cut") {
                prop_assert_eq!(read, given);
            }
        }
    }
}
