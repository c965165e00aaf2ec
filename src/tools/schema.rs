//! Writes schemas in the small subset of JSON Schema that every client and model API accepts.

use rmcp::model::JsonObject;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

const PORTABLE: [&str; 13] = [
    "type",
    "description",
    "properties",
    "required",
    "items",
    "enum",
    "default",
    "minimum",
    "maximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
];

/// Returns the portable schema of a type. The doc comments of its fields become descriptions.
pub fn of<T: JsonSchema>() -> JsonObject {
    let generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    let mut root = portable(generator.into_root_schema_for::<T>().to_value());
    root.shift_remove("description");
    root
}

fn portable(schema: Value) -> JsonObject {
    let Value::Object(mut schema) = schema else {
        return JsonObject::new();
    };

    merge_union(&mut schema);
    if let Some(only) = schema.shift_remove("const") {
        schema.insert("enum".into(), json!([only]));
    }
    schema.retain(|key, value| PORTABLE.contains(&key.as_str()) && !value.is_null());

    for (key, value) in &mut schema {
        match (key.as_str(), &mut *value) {
            ("type", Value::Array(types)) => {
                let not_null = types.iter().find(|kind| *kind != "null");
                *value = not_null.cloned().unwrap_or_default();
            }
            ("enum", Value::Array(names)) => names.retain(|name| !name.is_null()),
            ("description", Value::String(text)) => *text = text.replace('\n', " "),
            ("items", items) => *items = portable(items.take()).into(),
            ("properties", Value::Object(properties)) => {
                for property in properties.values_mut() {
                    *property = portable(property.take()).into();
                }
            }
            _ => {}
        }
    }
    if schema.get("type").is_some_and(|kind| kind == "object") {
        schema.entry("properties").or_insert(json!({}));
    }
    schema
}

/// An optional value is simply left out of `required`, and an enum with documented variants is a
/// plain list.
fn merge_union(schema: &mut JsonObject) {
    let union = schema
        .shift_remove("anyOf")
        .or_else(|| schema.shift_remove("oneOf"));
    let Some(Value::Array(choices)) = union else {
        return;
    };
    let mut choices = choices
        .into_iter()
        .map(portable)
        .filter(|choice| choice.get("type") != Some(&json!("null")));
    for (key, value) in choices.next().unwrap_or_default() {
        schema.entry(key).or_insert(value);
    }
    if let Some(Value::Array(names)) = schema.get_mut("enum") {
        let more_names = choices.filter_map(|choice| choice.get("enum")?.as_array().cloned());
        names.extend(more_names.flatten());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[expect(dead_code, reason = "only the types' schemas are used")]
    fn options_and_documented_enums_become_plain() {
        #[derive(JsonSchema)]
        enum Pace {
            /// Quickly.
            Fast,
            /// Slowly.
            Slow,
        }
        #[derive(JsonSchema)]
        struct Empty {}
        #[derive(JsonSchema)]
        struct Input {
            /// How.
            pace: Option<Pace>,
            counts: Option<Vec<u32>>,
            empty: Empty,
        }
        let expected = json!({
            "type": "object",
            "properties": {
                "pace": { "description": "How.", "type": "string", "enum": ["Fast", "Slow"] },
                "counts": { "type": "array", "items": { "type": "integer", "minimum": 0 } },
                "empty": { "type": "object", "properties": {} },
            },
            "required": ["empty"],
        });
        assert_eq!(Value::from(of::<Input>()), expected);
    }
}
