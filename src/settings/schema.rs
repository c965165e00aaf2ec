//! Compiles a JSON Schema that the operator wrote for an argument.

use std::sync::Arc;

use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

use super::{Mistake, mistake};

/// The keywords whose value is a table of schemas.
const TABLES: [&str; 3] = ["properties", "patternProperties", "dependentSchemas"];
/// The keywords whose value is a schema, or a list of them.
const NESTED: &str = "items prefixItems contains additionalProperties propertyNames allOf anyOf \
                      oneOf not if then else unevaluatedItems unevaluatedProperties";
const PLAIN: &str = "type enum const title description default examples deprecated format pattern \
                     minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength \
                     maxLength minItems maxItems uniqueItems minContains maxContains required \
                     dependentRequired minProperties maxProperties contentEncoding \
                     contentMediaType $comment";
/// Each type, with the keywords that constrain only values of that type.
const TYPED: [(&str, &str); 4] = [
    (
        "number",
        "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
    ),
    ("string", "minLength maxLength pattern format"),
    (
        "array",
        "items prefixItems contains minItems maxItems uniqueItems",
    ),
    (
        "object",
        "properties patternProperties additionalProperties propertyNames required minProperties \
         maxProperties",
    ),
];
const PATTERN_ADVICE: &str = ". A pattern must match in linear time, so it can have no lookahead, \
                              lookbehind or backreference. Join plain ones with allOf and not";
const MAX_COMPLAINTS: usize = 3;
const SHORT_VALUE_BYTES: usize = 1024;

/// A schema that is ready to check values.
#[derive(Clone)]
pub struct Schema {
    pub json: Value,
    validator: Arc<Validator>,
}

/// How a value differs from its schema. The sentence does not quote the value.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Mismatch(String);

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

impl Schema {
    /// Compiles a schema. It fails if the schema is not valid, or has an unknown keyword.
    pub fn new(json: Value) -> Result<Self, Mistake> {
        if let Some(word) = unknown_keyword(&json) {
            return Err(mistake!("{word:?} is not a keyword that can be used here"));
        }
        let validator = jsonschema::draft202012::options()
            .should_validate_formats(true)
            .should_ignore_unknown_formats(false)
            // This engine takes linear time, whatever text a caller sends.
            .with_pattern_options(PatternOptions::regex())
            .build(&json)
            .map_err(|error| {
                let place = error.instance_path().as_str().trim_start_matches('/');
                let is_of_pattern = error.to_string().ends_with(r#"is not a "regex""#);
                let advice = if is_of_pattern { PATTERN_ADVICE } else { "" };
                mistake!("it is not a valid JSON Schema at {place:?}: {error}{advice}")
            })?;
        Ok(Self {
            json,
            validator: Arc::new(validator),
        })
    }

    /// As `new`, but a bound also demands its type. JSON Schema lets `"51"` pass `maximum: 50`.
    pub fn strict(mut json: Value) -> Result<Self, Mistake> {
        if !json.is_object() {
            return Err("expected a JSON Schema, such as { maximum = 50 }".into());
        }
        let written = json.clone();
        add_implied_types(&mut json);
        Ok(Self {
            json: written,
            ..Self::new(json)?
        })
    }

    /// Whether a value fits the schema.
    pub fn accepts(&self, value: &Value) -> bool {
        self.validator.is_valid(value)
    }

    /// Returns the types of value that one schema's own keywords are about.
    pub fn types_implied_by(schema: &Value) -> impl Iterator<Item = &'static str> {
        let has_any = |words: &str| words.split(' ').any(|word| schema.get(word).is_some());
        let implied = TYPED.iter().filter(move |(_, words)| has_any(words));
        implied.map(|(name, _)| *name)
    }

    /// Checks a value against the schema.
    pub fn validate(&self, value: &Value) -> Result<(), Mismatch> {
        let Err(first) = self.validator.validate(value) else {
            return Ok(());
        };
        // The library makes every error before it gives the first, and a long list may have many.
        let errors = match value.to_string().len() {
            ..=SHORT_VALUE_BYTES => self
                .validator
                .iter_errors(value)
                .take(MAX_COMPLAINTS)
                .collect(),
            _ => vec![first],
        };
        let complaints: Vec<_> = errors
            .iter()
            .map(|error| match error.instance_path().as_str() {
                "" => error.masked_with("it").to_string(),
                place => error.masked_with(place).to_string(),
            })
            .collect();
        Err(Mismatch(complaints.join(", and ")))
    }
}

/// Adds the `type` that each schema's keywords imply. For a `not`, the type is added beside it and
/// not inside, where a value of another type would escape the ban.
fn add_implied_types(schema: &mut Value) {
    if let Value::Array(members) = schema {
        return members.iter_mut().for_each(add_implied_types);
    }
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    let has = |word| {
        keywords.contains_key(word)
            || keywords
                .get("not")
                .is_some_and(|ban| ban.get(word).is_some())
    };
    let implied = TYPED.iter().filter(|(_, words)| words.split(' ').any(has));
    let implied: Vec<_> = implied.map(|(name, _)| *name).collect();
    match implied[..] {
        [] => {}
        [only] => _ = keywords.entry("type").or_insert(only.into()),
        _ => _ = keywords.entry("type").or_insert(implied.into()),
    }
    for (word, value) in keywords {
        if TABLES.contains(&word.as_str()) {
            let table = value.as_object_mut().into_iter();
            table
                .flat_map(|table| table.values_mut())
                .for_each(add_implied_types);
        } else if NESTED.split(' ').any(|nested| nested == word) && word != "not" && word != "if" {
            add_implied_types(value);
        }
    }
}

/// Finds an unknown keyword. JSON Schema ignores one, so a mistyped bound would allow anything.
fn unknown_keyword(schema: &Value) -> Option<&str> {
    if let Value::Array(members) = schema {
        return members.iter().find_map(unknown_keyword);
    }
    schema.as_object()?.iter().find_map(|(word, value)| {
        let is_in = |words: &str| words.split(' ').any(|known| known == word);
        if TABLES.contains(&word.as_str()) {
            value.as_object()?.values().find_map(unknown_keyword)
        } else if is_in(NESTED) {
            unknown_keyword(value)
        } else {
            (!is_in(PLAIN)).then_some(word.as_str())
        }
    })
}
