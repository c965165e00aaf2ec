//! Decides a rule's `when`. It fails closed: only an argument that plainly does not fit lets a call
//! pass the rule by, and never one that a server could read in another way.

use serde_json::Value;

use super::argument::{self, Tool};
use crate::protocol::Object;
use crate::settings::Schema;

/// The keywords whose schemas are about the same value as the one that has them.
const IN_PLACE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];

/// Whether the argument is given once, can be read in one way only, and does not fit the schema.
pub fn plainly_misfits(name: &str, schema: &Schema, arguments: &Object, tool: Tool) -> bool {
    let Ok(Some(value)) = argument::sole_value(arguments, name) else {
        return false;
    };
    let tools_schema = tool.entry.schema().into_object().unwrap_or_default();
    !schema.accepts(&value)
        && argument::refuse_lookalikes(arguments, name, tool.entry).is_ok()
        && argument::check_type(&tools_schema, name, &value).is_ok()
        && !is_unclear(&value, &schema.json)
}

/// Whether the value, or a part that the schema looks at, is missing, is of another type than the
/// schema expects, or differs from a word of the schema only in its capitals or spaces.
fn is_unclear(value: &Value, schema: &Value) -> bool {
    let parts = parts_of(schema);
    let mut types = parts
        .iter()
        .flat_map(|part| expected_types(part))
        .peekable();
    let is_mistyped = types.peek().is_some() && !types.any(|name| has_type(value, name));
    is_mistyped
        || parts.iter().any(|part| {
            choices_of(part).any(|choice| is_a_respelling(value, choice))
                || has_an_unclear_part(value, part)
        })
}

/// Returns a schema, and all within it that are about the same value.
fn parts_of(schema: &Value) -> Vec<&Value> {
    let inner = IN_PLACE.iter().filter_map(|word| schema.get(word));
    let inner = inner.flat_map(one_or_many).flat_map(parts_of);
    [schema].into_iter().chain(inner).collect()
}

fn one_or_many(value: &Value) -> &[Value] {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn choices_of(schema: &Value) -> impl Iterator<Item = &Value> {
    let listed = schema["enum"].as_array().into_iter().flatten();
    listed.chain(schema.get("const"))
}

fn expected_types(schema: &Value) -> Vec<&str> {
    match schema.get("type") {
        Some(named) => one_or_many(named)
            .iter()
            .filter_map(Value::as_str)
            .collect(),
        None => {
            let of_choices = choices_of(schema).map(argument::type_of);
            let required = schema.get("required").map(|_| "object");
            of_choices
                .chain(Schema::types_implied_by(schema))
                .chain(required)
                .collect()
        }
    }
}

fn has_type(value: &Value, name: &str) -> bool {
    let is_whole = || value.as_f64().is_some_and(|number| number.fract() == 0.0);
    argument::type_of(value) == name || (name == "integer" && is_whole())
}

fn is_a_respelling(value: &Value, choice: &Value) -> bool {
    let plain = |text: &str| text.trim().to_lowercase();
    let texts = value.as_str().zip(choice.as_str());
    texts.is_some_and(|(text, choice)| text != choice && plain(text) == plain(choice))
}

fn has_an_unclear_part(value: &Value, schema: &Value) -> bool {
    if let Value::Array(items) = value {
        let mut of_items = ["items", "contains"]
            .iter()
            .filter_map(|word| schema.get(word));
        let mut in_order = items
            .iter()
            .zip(schema["prefixItems"].as_array().into_iter().flatten());
        return of_items.any(|own| items.iter().any(|item| is_unclear(item, own)))
            || in_order.any(|(item, own)| is_unclear(item, own));
    }
    let mut members = schema["properties"].as_object().into_iter().flatten();
    argument::misspelt_member(value, schema).is_some()
        || members.any(|(name, own)| value[name].is_null() || is_unclear(&value[name], own))
}
