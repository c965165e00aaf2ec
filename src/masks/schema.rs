//! Loosens an output schema, since a client refuses a result that does not fit it.
//!
//! A masked string has no format or length, a masked number or member is a string, and a masked
//! name is another name. So only the keywords that give a result's shape are kept.

use serde_json::{Map, Value, json};

use super::set::Masks;
use super::text::TextMasker;

const KEPT_AS_THEY_ARE: [&str; 5] = ["$schema", "title", "description", "minItems", "maxItems"];

/// Returns a schema that fits whatever fits this one, also once it is masked.
pub fn loosen(schema: &Value, masks: &Masks) -> Value {
    let keywords = match schema {
        Value::Object(keywords) => keywords,
        Value::Array(schemas) => return schemas.iter().map(|it| loosen(it, masks)).collect(),
        _ => return json!({}),
    };
    let is_untouched = |value: &Value| TextMasker::new(masks).json(&value.to_string()).is_none();
    let mut loose = Map::new();
    for (word, value) in keywords {
        let (word, value) = match word.as_str() {
            word if KEPT_AS_THEY_ARE.contains(&word) => (word, value.clone()),
            "type" => ("type", loosen_type(value, masks)),
            // The name of a member decides whether a number in it is masked, as with `ssn`.
            "enum" | "const" if is_untouched(value) && !has_digits(value) => {
                (&**word, value.clone())
            }
            "items" | "prefixItems" | "allOf" | "anyOf" => (&**word, loosen(value, masks)),
            "oneOf" if !keywords.contains_key("anyOf") => ("anyOf", loosen(value, masks)),
            "$ref" if is_of_a_definition(value) => ("$ref", value.clone()),
            "$defs" | "definitions" => (&**word, each_of(value, |_, it| loosen(it, masks))),
            "properties" => {
                let loosen_member = |name: &str, member: &Value| match masks.hides_field(name) {
                    true => json!({ "type": "string", "description": "It is masked." }),
                    false => loosen(member, masks),
                };
                ("properties", each_of(value, loosen_member))
            }
            "required" => {
                let names = value.as_array().into_iter().flatten();
                (
                    "required",
                    names.filter(|it| is_untouched(it)).cloned().collect(),
                )
            }
            _ => continue,
        };
        loose.insert(word.into(), value);
    }
    loose.into()
}

fn has_digits(value: &Value) -> bool {
    value.to_string().contains(|it: char| it.is_ascii_digit())
}

fn each_of(table: &Value, change: impl Fn(&str, &Value) -> Value) -> Value {
    let entries = table.as_object().into_iter().flatten();
    entries
        .map(|(name, value)| (name.clone(), change(name, value)))
        .collect()
}

/// A reference to any other place may lead to a part that is gone.
fn is_of_a_definition(reference: &Value) -> bool {
    let parts = Vec::from_iter(reference.as_str().unwrap_or_default().split('/'));
    matches!(parts[..], ["#"] | ["#", "$defs" | "definitions", _])
}

fn loosen_type(written: &Value, masks: &Masks) -> Value {
    let mut types = written.as_array().cloned().unwrap_or(vec![written.clone()]);
    let masks_numbers = masks.kinds.may_be_a_number() || !masks.patterns.is_empty();
    let has_numbers = types
        .iter()
        .any(|name| name == "number" || name == "integer");
    if !masks_numbers || !has_numbers || types.contains(&json!("string")) {
        return written.clone();
    }
    types.push(json!("string"));
    types.into()
}
