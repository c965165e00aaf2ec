//! Reads arguments as models really send them, then validates them.

use rmcp::model::JsonObject;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;
use validator::Validate;

use super::ToolError;

pub fn read<T: DeserializeOwned + Validate>(
    mut given: JsonObject,
    schema: &JsonObject,
) -> Result<T, ToolError> {
    let properties = schema.get("properties").unwrap_or(&Value::Null);
    let required = || {
        schema
            .get("required")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
    };
    let advice = |problem: &str, name: &str| {
        format!(
            "{problem} argument `{name}`: expected {}",
            accepts(&properties[name])
        )
    };
    let all = |mut lines: Vec<String>| {
        lines.sort();
        ToolError(lines.join(". "))
    };

    // Unknown arguments are ignored, and null or "" stands for one left out.
    given.retain(|name, value| {
        let left_out =
            value.is_null() || (*value == "" && !required().any(|required| required == name));
        !left_out && properties.get(name).is_some()
    });
    for (name, value) in &mut given {
        if let Some(converted) = convert(value, &properties[name]) {
            *value = converted;
        }
    }
    let missing: Vec<String> = required()
        .filter(|name| !given.contains_key(*name))
        .map(|name| advice("Missing", name))
        .collect();
    if !missing.is_empty() {
        return Err(all(missing));
    }
    let input: T = serde_path_to_error::deserialize(Value::Object(given)).map_err(|error| {
        match error.path().iter().next() {
            Some(Segment::Map { key }) => advice("Invalid", key),
            _ => format!("Invalid arguments: {}", error.inner()),
        }
    })?;
    input.validate().map_err(|errors| {
        all(errors
            .errors()
            .keys()
            .map(|name| advice("Invalid", name))
            .collect())
    })?;
    Ok(input)
}

/// `value` in the type that `schema` asks for, where its meaning is plain.
fn convert(value: &Value, schema: &Value) -> Option<Value> {
    let number = || {
        value
            .as_f64()
            .or_else(|| value.as_str()?.trim().parse().ok())
            .filter(|n: &f64| n.is_finite())
    };
    match (schema["type"].as_str()?, value) {
        ("number", Value::String(_)) => number().map(Value::from),
        ("integer", _) if !value.is_i64() && !value.is_u64() => number()
            .filter(|n| n.fract() == 0.0 && n.abs() < 9e15)
            .map(|n| Value::from(n as i64)),
        ("boolean", Value::String(text)) => text
            .trim()
            .to_ascii_lowercase()
            .parse::<bool>()
            .ok()
            .map(Value::from),
        ("string", Value::Number(_) | Value::Bool(_)) => Some(value.to_string().into()),
        ("string", Value::String(text)) => {
            let same = |name: &&Value| {
                name.as_str()
                    .is_some_and(|name| name.eq_ignore_ascii_case(text.trim()))
            };
            schema["enum"].as_array()?.iter().find(same).cloned()
        }
        ("array" | "object", Value::String(text)) => serde_json::from_str(text).ok(),
        _ => None,
    }
}

/// What a property accepts, in words.
fn accepts(schema: &Value) -> String {
    if let Some(names) = schema["enum"].as_array() {
        return format!(
            "one of {}",
            names
                .iter()
                .filter_map(Value::as_str)
                .collect::<Vec<_>>()
                .join(", ")
        );
    }
    let (noun, low, high, unit) = match schema["type"].as_str() {
        Some("number") => ("a number", "minimum", "maximum", ""),
        Some("integer") => ("an integer", "minimum", "maximum", ""),
        Some("string") => ("a string", "minLength", "maxLength", " characters"),
        Some("array") => ("an array", "minItems", "maxItems", " items"),
        Some("boolean") => return "true or false".into(),
        _ => return "an object".into(),
    };
    match (schema[low].as_f64(), schema[high].as_f64()) {
        (Some(low), Some(high)) if unit.is_empty() => format!("{noun} from {low} to {high}"),
        (Some(low), Some(high)) => format!("{noun} of {low} to {high}{unit}"),
        (Some(low), None) => format!("{noun} of {low} or more{unit}"),
        (None, Some(high)) => format!("{noun} of at most {high}{unit}"),
        (None, None) => noun.into(),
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
            let (text, number) = (json!({ "text": "a", "count": count.to_string() }), json!({ "text": "a", "count": count }));
            prop_assert_eq!(input(text), input(number));
        }
    }
}
