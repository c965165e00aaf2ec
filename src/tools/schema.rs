//! Derives the published schema of a built-in tool's input or output from its Rust type.

use rmcp::model::JsonObject;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

use super::portable;

/// Returns the portable schema of a type. The doc comments of its fields become descriptions.
pub fn of<T: JsonSchema>() -> JsonObject {
    let generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true)
        .with_transform(RecursiveTransform(unwrap_description))
        .into_generator();
    let mut root = generator.into_root_schema_for::<T>();
    // The name and the doc comment of the Rust type itself mean nothing to a client.
    root.remove("title");
    root.remove("description");
    portable::rewrite_object(root.as_value())
}

/// Joins the lines of a doc comment.
fn unwrap_description(schema: &mut Schema) {
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
