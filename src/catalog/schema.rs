//! Fills the gaps in a schema for which a client or a model API would reject the whole list. What
//! the schema allows stays the same.

use serde_json::json;

use crate::protocol::{Json, Object};

/// Deeper parts are left as they are, since each level is scanned again.
const MAX_DEPTH: usize = 32;
/// The keywords whose value is a table of schemas.
const TABLES: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
/// The keywords whose value is a schema, or a list of them.
const NESTED: [&str; 10] = [
    "items",
    "prefixItems",
    "additionalProperties",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
    "if",
    "then",
    "else",
];

/// Repairs the schema of a tool's arguments or structured result.
pub fn repair_root(schema: &mut Object) {
    let text = Json::from(schema.clone()).to_vec();
    // Adding `items` would change what `unevaluatedItems` allows.
    let may_add_items = memchr::memmem::find(&text, b"unevaluatedItems").is_none();
    Repairer { may_add_items }.repair(schema, 0);
}

struct Repairer {
    may_add_items: bool,
}

impl Repairer {
    fn repair(&self, schema: &mut Object, depth: usize) {
        if depth > MAX_DEPTH {
            return;
        }
        schema.remove_nulls(&["title", "description", "items"]);
        if schema.get("required").is_some() && schema.read::<Vec<String>>("required").is_none() {
            schema.remove("required");
        }
        if schema
            .get("properties")
            .is_some_and(|table| !table.is_object())
        {
            schema.remove("properties");
        }
        if let Some(items) = schema.get_mut("items").filter(|items| items.is_true()) {
            *items = Object::default().into();
        }
        if self.may_add_items && allows_arrays(schema) && !schema.has("items") {
            schema.set("items", Object::default());
        }

        for keyword in TABLES {
            for member in schema
                .object_mut(keyword)
                .into_iter()
                .flat_map(Object::values_mut)
            {
                if keyword == "properties" {
                    make_object(member);
                }
                self.descend(member, depth);
            }
        }
        for keyword in NESTED {
            if let Some(nested) = schema.get_mut(keyword) {
                nested.for_each_item(|member| self.descend(member, depth));
                self.descend(nested, depth);
            }
        }
    }

    fn descend(&self, nested: &mut Json, depth: usize) {
        if let Some(schema) = nested.object_mut() {
            self.repair(schema, depth + 1);
        }
    }
}

fn allows_arrays(schema: &Object) -> bool {
    match schema.get("type") {
        Some(several) if several.is_array() => {
            let names = several.read::<Vec<String>>().unwrap_or_default();
            names.iter().any(|name| name == "array")
        }
        _ => schema.has_text("type", "array"),
    }
}

/// Rewrites a property's schema such as `true` as an object. The TypeScript SDK takes no other.
fn make_object(property: &mut Json) {
    if *property == Json::literal("false") {
        *property = json!({ "not": {} }).into();
    } else if !property.is_object() {
        *property = Object::default().into();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn repaired(schema: &Value) -> Value {
        let mut object = Json::of(schema).into_object().unwrap();
        repair_root(&mut object);
        Json::from(object).to_value()
    }

    #[test]
    fn an_array_gets_items_at_any_depth_but_not_in_data() {
        let around = |array: Value| {
            json!({
                "properties": { "type": { "anyOf": [array] }, "b": { "items": array } },
                "$defs": { "c": { "additionalProperties": array } },
                "default": { "type": "array" },
            })
        };
        for kind in [json!("array"), json!(["array", "null"])] {
            let filled = around(json!({ "type": kind, "items": {} }));
            assert_eq!(repaired(&around(json!({ "type": kind }))), filled);
        }
    }

    #[test]
    fn what_would_change_the_meaning_is_left() {
        for schema in [
            json!({ "allOf": [{ "type": "array" }], "unevaluatedItems": false }),
            json!({ "type": "array", "items": false, "additionalProperties": false }),
        ] {
            assert_eq!(repaired(&schema), schema);
        }
    }
}
