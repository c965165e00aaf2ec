//! Takes secrets out of arguments and results, and cuts what is large.
//!
//! It passes once over the JSON's text, and builds no tree. So depth costs nothing, numbers keep
//! their digits, and a key that is given twice stays so.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::Value;

use super::cut::{self, Argument};
use super::known_values::{KnownValues, REDACTED, Remover};
use crate::protocol::Json;
use crate::protocol::json::{Token, tokens};
use crate::secrets::scrub;
use crate::settings::{Patterns, fold_name, matches};
use crate::text::shorten;

const MAX_NAME_BYTES: usize = 256;
const MAX_TEXT_BYTES: usize = 4096;
const MAX_RESULT_BYTES: usize = 65_536;
/// An escape makes a character up to six times as long, so this covers any text that is not cut.
const MAX_READ_WITHIN_TEXT: usize = 8 * MAX_TEXT_BYTES;
/// JSON within a string is redacted too. Deeper than this, the whole string is redacted.
const MAX_TEXT_LEVELS: usize = 4;

/// Applies `audit.redact`.
pub struct Redactor {
    included: Vec<String>,
    excluded: Vec<String>,
}

/// Arguments as they may be kept, and the values that were taken out of them.
pub struct Cleaned {
    pub json: String,
    pub redacted_values: KnownValues,
}

/// One pass over one value.
struct Pass<'a> {
    redactor: &'a Redactor,
    remover: Remover,
    found_values: KnownValues,
    /// How often something has been taken out.
    changes: usize,
}

impl Redactor {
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

    /// A call's arguments, within the limit that they share. `declared` are its tool's own.
    pub fn arguments(&self, arguments: &Json, declared: &HashSet<String>) -> Cleaned {
        let mut pass = self.pass(Remover::default());
        let json = match arguments.object() {
            Some(fields) => {
                let each = fields
                    .iter()
                    .map(|(name, value)| pass.argument(&name, value, declared.contains(&*name)));
                cut::fit(each.collect(), || arguments.to_string())
            }
            None => pass.within_limit(&arguments.to_string()),
        };
        Cleaned {
            json,
            redacted_values: pass.found_values,
        }
    }

    /// A result, which may repeat the values that were redacted from its arguments.
    pub fn result(&self, result: &Json, redacted_values: &KnownValues) -> String {
        match redacted_values.remover() {
            Some(remover) => self.pass(remover).within_limit(&result.to_string()),
            None => quoted(REDACTED),
        }
    }

    fn pass(&self, remover: Remover) -> Pass<'_> {
        Pass {
            redactor: self,
            remover,
            found_values: KnownValues::default(),
            changes: 0,
        }
    }
}

impl Pass<'_> {
    /// It reads the whole value, since a result may repeat a secret from any part of it.
    fn argument(&mut self, name: &str, value: &Json, is_declared: bool) -> Argument {
        let as_sent = value.to_string();
        let cleaned = if self.redactor.hides(name) {
            self.skip_value(&mut tokens(&as_sent));
            quoted(REDACTED)
        } else {
            self.clean(&as_sent, 0, usize::MAX)
        };
        Argument {
            name: quoted(&shorten(&scrub(name), MAX_NAME_BYTES)) + ":",
            as_sent,
            is_declared,
            cleaned,
        }
    }

    fn within_limit(&mut self, json: &str) -> String {
        let cleaned = self.clean(json, 0, MAX_RESULT_BYTES);
        if cleaned.len() > MAX_RESULT_BYTES {
            cut::keep_start(json, &cleaned)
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
                        0 if safe.len() > MAX_TEXT_BYTES => cut::keep_start(&text, &safe),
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
    fn clean_text<'t>(&mut self, text: &'t str, level: usize) -> Cow<'t, str> {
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
            cleaned.into()
        }
    }

    fn without_secrets<'t>(&mut self, text: &'t str) -> Cow<'t, str> {
        let safe = self.remover.remove_from(scrub(text));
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
                Token::Text(text) => self.found_values.add(&text),
                Token::Bare(number) => self.found_values.add(number),
            }
            if depth == 0 {
                return;
            }
        }
    }
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;
    use sha2::{Digest, Sha256};

    use super::*;

    fn redactor() -> Redactor {
        let patterns = ["*token*", "*api_key*", "!max_tokens"].map(String::from);
        Redactor::new(&Vec::from(patterns).into())
    }

    fn clean(json: &str) -> String {
        let json = Json::parse(json.to_owned().into()).unwrap();
        redactor().arguments(&json, &HashSet::new()).json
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

    #[test]
    fn a_long_list_is_found_by_its_last_item() {
        for count in [451, 45_100] {
            let paths: Vec<_> = (0..count).map(|n| format!("/a/{n:070}.txt")).collect();
            let kept = clean(&json!({ "paths": paths }).to_string());
            assert!(kept.contains(&paths[0]) && kept.contains(&paths[count - 1]));
            assert_eq!(kept.contains("$cut"), count > 451);
        }
    }

    #[test]
    fn no_shape_of_arguments_makes_a_large_record_or_hides_a_short_one() {
        let many =
            |count, value: Value| (0..count).map(move |n| (format!("a{n:05}"), value.clone()));
        for mut given in [
            Value::from_iter(many(240, "x".repeat(4000).into())),
            Value::from_iter(many(40, vec!["\"\\\u{1}".repeat(500); 9].into())),
            Value::from_iter(many(5000, "x".repeat(100).into())),
            json!({ "k".repeat(1_000_000): 1 }),
            json!({ "a": { "k".repeat(1_000_000): 1 } }),
        ] {
            given["path"] = "/etc/x".into();
            let kept = clean(&given.to_string());
            assert!(kept.len() < 66_000, "{}", kept.len());
            assert_eq!(kept.parse::<Value>().unwrap()["path"], "/etc/x");
        }
    }

    #[test]
    fn a_result_goes_whole_if_the_redacted_values_are_too_large_to_search_for() {
        let tokens: Vec<_> = (0..5000).map(|n| format!("hush-{n}")).collect();
        let echoed = Json::from(json!({ "text": tokens[4999] }));
        for count in [200, 5000] {
            let arguments = Json::from(json!({ "tokens": tokens[5000 - count..] }));
            let values = redactor()
                .arguments(&arguments, &HashSet::new())
                .redacted_values;
            let kept = redactor().result(&echoed, &values);
            assert!(!kept.contains("hush"));
            assert_eq!(kept.contains("text"), count == 200);
        }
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
