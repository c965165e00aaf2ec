//! Reads arguments as models really send them, then validates them.

use rmcp::model::JsonObject;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;
use validator::Validate;

use super::ToolError;

/// Reads a tool's input. The error names each argument at fault, and says what it accepts.
pub fn read<T: DeserializeOwned + Validate>(
    mut given: JsonObject,
    schema: &JsonObject,
) -> Result<T, ToolError> {
    let properties = schema.get("properties").unwrap_or(&Value::Null);
    let required = required_names(schema);
    let advice = |problem: &str, name: &str| {
        let expected = accepts(&properties[name]);
        format!("{problem} argument `{name}`: expected {expected}")
    };

    normalize(&mut given, properties, &required);
    let missing: Vec<String> = required
        .iter()
        .filter(|name| !given.contains_key(**name))
        .map(|name| advice("Missing", name))
        .collect();
    if !missing.is_empty() {
        return Err(one_error(missing));
    }
    let input: T = serde_path_to_error::deserialize(Value::Object(given)).map_err(|error| {
        match error.path().iter().next() {
            Some(Segment::Map { key }) => advice("Invalid", key),
            _ => format!("Invalid arguments: {}", error.inner()),
        }
    })?;
    if let Err(errors) = input.validate() {
        let invalid = errors.errors().keys().map(|name| advice("Invalid", name));
        return Err(one_error(invalid.collect()));
    }
    Ok(input)
}

fn required_names(schema: &JsonObject) -> Vec<&str> {
    let names = schema.get("required").and_then(Value::as_array);
    names
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .collect()
}

fn one_error(mut sentences: Vec<String>) -> ToolError {
    sentences.sort();
    ToolError(sentences.join(". "))
}

/// Drops unknown arguments and those for which null or "" stands, and converts the rest.
fn normalize(given: &mut JsonObject, properties: &Value, required: &[&str]) {
    given.retain(|name, value| {
        let is_left_out = value.is_null() || (*value == "" && !required.contains(&name.as_str()));
        !is_left_out && properties.get(name).is_some()
    });
    for (name, value) in given {
        if let Some(converted) = convert(value, &properties[name]) {
            *value = converted;
        }
    }
}

/// `value` in the type that `schema` asks for, where its meaning is plain.
pub fn convert(value: &Value, schema: &Value) -> Option<Value> {
    match (schema["type"].as_str()?, value) {
        ("number", Value::String(_)) => finite_number(value).map(Value::from),
        ("integer", _) if !value.is_i64() && !value.is_u64() => {
            let number = finite_number(value)?;
            let is_exact = number.fract() == 0.0 && number.abs() < 9e15;
            is_exact.then(|| Value::from(number as i64))
        }
        ("boolean", Value::String(text)) => {
            let word = text.trim().to_ascii_lowercase();
            word.parse().ok().map(Value::Bool)
        }
        ("string", Value::Number(_) | Value::Bool(_)) => Some(value.to_string().into()),
        ("string", Value::String(text)) => {
            let mut names = schema["enum"].as_array()?.iter().filter_map(Value::as_str);
            let name = names.find(|name| name.eq_ignore_ascii_case(text.trim()))?;
            Some(name.into())
        }
        ("array" | "object", Value::String(text)) => serde_json::from_str(text).ok(),
        _ => None,
    }
}

fn finite_number(value: &Value) -> Option<f64> {
    let number = match value {
        Value::String(text) => text.trim().parse().ok()?,
        other => other.as_f64()?,
    };
    number.is_finite().then_some(number)
}

/// What a property accepts, in words.
fn accepts(schema: &Value) -> String {
    if let Some(names) = schema["enum"].as_array() {
        let names: Vec<&str> = names.iter().filter_map(Value::as_str).collect();
        return format!("one of {}", names.join(", "));
    }
    let bounded = |noun: &str, low_key: &str, high_key: &str, unit: &str| match (
        schema[low_key].as_f64(),
        schema[high_key].as_f64(),
    ) {
        (Some(low), Some(high)) if unit.is_empty() => format!("{noun} from {low} to {high}"),
        (Some(low), Some(high)) => format!("{noun} of {low} to {high}{unit}"),
        (Some(low), None) => format!("{noun} of {low} or more{unit}"),
        (None, Some(high)) => format!("{noun} of at most {high}{unit}"),
        (None, None) => noun.into(),
    };
    match schema["type"].as_str() {
        Some("number") => bounded("a number", "minimum", "maximum", ""),
        Some("integer") => bounded("an integer", "minimum", "maximum", ""),
        Some("string") => bounded("a string", "minLength", "maxLength", " characters"),
        Some("array") => bounded("an array", "minItems", "maxItems", " items"),
        Some("boolean") => "true or false".into(),
        _ => "an object".into(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use schemars::JsonSchema;
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Debug, PartialEq, Deserialize, JsonSchema, Validate)]
    struct Input {
        #[validate(length(min = 1, max = 5))]
        text: String,
        #[validate(range(min = 1, max = 20))]
        count: Option<u32>,
        loud: Option<bool>,
    }

    fn input(given: Value) -> Result<Input, ToolError> {
        read(
            serde_json::from_value(given).unwrap(),
            &crate::tools::schema::of::<Input>(),
        )
    }

    #[test]
    fn values_take_the_type_of_their_field() {
        let read = input(json!({ "text": 7, "count": " 3.0", "loud": "True", "extra": [] }));
        assert_eq!(
            read,
            Ok(Input {
                text: "7".into(),
                count: Some(3),
                loud: Some(true)
            })
        );
        let read = input(json!({ "text": "007", "count": "", "loud": null }));
        assert_eq!(
            read,
            Ok(Input {
                text: "007".into(),
                count: None,
                loud: None
            })
        );
    }

    #[test]
    fn errors_name_the_field_and_what_it_accepts() {
        let error = |given| input(given).unwrap_err().0;
        assert_eq!(
            error(json!({})),
            "Missing argument `text`: expected a string of 1 to 5 characters"
        );
        for count in [
            json!(0),
            json!(-1),
            json!(2.5),
            json!("many"),
            json!([1]),
            json!("NaN"),
        ] {
            let message = error(json!({ "text": "a", "count": count }));
            assert_eq!(
                message,
                "Invalid argument `count`: expected an integer from 1 to 20"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_number_as_text_reads_as_the_number(count in -5..30_i32) {
            let text = json!({ "text": "a", "count": count.to_string() });
            let number = json!({ "text": "a", "count": count });
            prop_assert_eq!(input(text), input(number));
        }
    }
}
