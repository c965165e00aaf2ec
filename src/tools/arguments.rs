//! Reads arguments as models really send them, then validates them.

use rmcp::model::JsonObject;
use serde::de::DeserializeOwned;
use serde::de::value::MapDeserializer;
use serde_json::Value;
use serde_path_to_error::Segment;
use validator::Validate;

use super::{ArgumentError, Others, check_unknown_arguments};
use crate::protocol::Object;

/// What a tool takes, as its schema says.
pub struct Parameters(Vec<Parameter>);

struct Parameter {
    name: String,
    is_required: bool,
    kind: Kind,
    /// What it accepts, in words.
    expected: String,
}

impl Parameters {
    /// Reads the parameters from an input schema.
    pub fn of(schema: &JsonObject) -> Self {
        let required = schema.get("required").and_then(Value::as_array);
        let properties = schema.get("properties").and_then(Value::as_object);
        let parameter = |(name, property): (&String, &Value)| Parameter {
            name: name.clone(),
            is_required: required.is_some_and(|names| names.iter().any(|it| it == name)),
            kind: Kind::of(property),
            expected: accepts(property),
        };
        Self(properties.into_iter().flatten().map(parameter).collect())
    }

    /// Reads a tool's input, and drops an unknown argument unless it looks like a typo. The error
    /// names each argument at fault, and says what it accepts.
    pub fn read<T: DeserializeOwned + Validate>(
        &self,
        mut given: Object,
    ) -> Result<T, ArgumentError> {
        let names: Vec<_> = self.0.iter().map(|it| it.name.as_str()).collect();
        check_unknown_arguments(&mut given, &names, Others::Allowed)?;
        let mut values = Vec::with_capacity(self.0.len());
        let mut missing = Vec::new();
        for parameter in &self.0 {
            match parameter.value_in(&given)? {
                Some(value) => values.push((parameter.name.as_str(), value)),
                None if parameter.is_required => missing.push(parameter.missing()),
                None => {}
            }
        }
        if !missing.is_empty() {
            return Err(join_errors(missing));
        }
        let values = MapDeserializer::<_, serde_json::Error>::new(values.into_iter());
        let input: T = serde_path_to_error::deserialize(values).map_err(|error| {
            match error.path().iter().next() {
                Some(Segment::Map { key }) => self.invalid(key),
                _ => ArgumentError(format!("Invalid arguments: {}", error.inner())),
            }
        })?;
        if let Err(errors) = input.validate() {
            let invalid = errors.errors().keys().map(|name| self.invalid(name));
            return Err(join_errors(invalid));
        }
        Ok(input)
    }

    fn invalid(&self, name: &str) -> ArgumentError {
        match self.0.iter().find(|parameter| parameter.name == name) {
            Some(parameter) => parameter.invalid(),
            None => ArgumentError(format!("Invalid argument `{name}`")),
        }
    }
}

impl Parameter {
    /// Returns the argument, converted to the schema's type. Null counts as left out, and so does
    /// "" unless the argument is required.
    fn value_in(&self, given: &Object) -> Result<Option<Value>, ArgumentError> {
        let Some(json) = given.get(&self.name) else {
            return Ok(None);
        };
        let value: Value = json.read().map_err(|_| self.invalid())?;
        let is_left_out = value.is_null() || (!self.is_required && value == "");
        Ok((!is_left_out).then(|| self.kind.convert(&value).unwrap_or(value)))
    }

    fn invalid(&self) -> ArgumentError {
        ArgumentError::unexpected(&self.name, &self.expected)
    }

    fn missing(&self) -> ArgumentError {
        ArgumentError::missing(&self.name).with_advice(format!("expected {}", self.expected))
    }
}

fn join_errors(errors: impl IntoIterator<Item = ArgumentError>) -> ArgumentError {
    let mut sentences: Vec<_> = errors.into_iter().map(|error| error.0).collect();
    sentences.sort();
    ArgumentError(sentences.join(". "))
}

/// The type that a schema asks for.
enum Kind {
    Number,
    Integer,
    Boolean,
    /// A string, with the values of its `enum` if it has one.
    Text(Vec<String>),
    ArrayOrObject,
    Other,
}

impl Kind {
    fn of(schema: &Value) -> Self {
        match schema["type"].as_str() {
            Some("number") => Self::Number,
            Some("integer") => Self::Integer,
            Some("boolean") => Self::Boolean,
            Some("string") => {
                let names = schema["enum"].as_array().into_iter().flatten();
                Self::Text(names.filter_map(Value::as_str).map(String::from).collect())
            }
            Some("array" | "object") => Self::ArrayOrObject,
            _ => Self::Other,
        }
    }

    fn convert(&self, value: &Value) -> Option<Value> {
        match (self, value) {
            (Self::Number, Value::String(_)) => finite_number(value).map(Value::from),
            (Self::Integer, _) if !value.is_i64() && !value.is_u64() => {
                let number = finite_number(value)?;
                let is_exact = number.fract() == 0.0 && number.abs() < 9e15;
                is_exact.then(|| Value::from(number as i64))
            }
            (Self::Boolean, Value::String(text)) => {
                let word = text.trim().to_ascii_lowercase();
                word.parse().ok().map(Value::Bool)
            }
            (Self::Text(_), Value::Number(_) | Value::Bool(_)) => Some(value.to_string().into()),
            (Self::Text(names), Value::String(text)) => {
                let name = names
                    .iter()
                    .find(|name| name.eq_ignore_ascii_case(text.trim()))?;
                Some(name.as_str().into())
            }
            (Self::ArrayOrObject, Value::String(text)) => serde_json::from_str(text).ok(),
            _ => None,
        }
    }
}

/// Converts `value` to the type that `schema` asks for, such as "3" to 3. Returns `None` if no
/// conversion applies.
pub fn convert(value: &Value, schema: &Value) -> Option<Value> {
    Kind::of(schema).convert(value)
}

fn finite_number(value: &Value) -> Option<f64> {
    let number = match value {
        Value::String(text) => text.trim().parse().ok()?,
        other => other.as_f64()?,
    };
    number.is_finite().then_some(number)
}

/// Describes in words what a property accepts.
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

    fn input(given: Value) -> Result<Input, ArgumentError> {
        let given = crate::protocol::Json::from(given).into_object().unwrap();
        Parameters::of(&crate::tools::schema::of::<Input>()).read(given)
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
