//! Reads what a schema says of a value itself, apart from its members and items. Whatever a
//! document gets wrong here is mended or dropped, since one invalid schema can fail a whole list.

use serde_json::{Number, Value, json};

use super::layers::Layers;
use crate::sources::openapi::document::Node;
use crate::tools::convert_argument;

const COUNTS: [&str; 4] = ["minLength", "maxLength", "minItems", "maxItems"];
/// A longer default, pattern or example would crowd out more than it tells.
const MAX_SAMPLE_BYTES: usize = 200;

/// The plain keywords of a schema.
#[derive(Clone, Default)]
pub struct Keywords {
    /// The JSON types that it allows, but for null. With none, it allows all.
    pub types: Vec<&'static str>,
    pub allows_null: bool,
    /// It stands for bytes, which in a multipart or binary body are a file.
    pub is_file: bool,
    pub choices: Vec<Value>,
    pub default: Option<Value>,
    /// The format and the bounds.
    pub others: Vec<(&'static str, Value)>,
    /// Sentences for the description. A pattern goes here, since clients would enforce a wrong one.
    pub hints: String,
}

impl Keywords {
    /// A value of this one type.
    pub fn of_type(name: &'static str) -> Self {
        Self {
            types: vec![name],
            ..Self::default()
        }
    }

    /// Reads them from all that applies to a value.
    pub fn read(layers: &Layers) -> Self {
        let named = layers.first("type").map_or(&[][..], Node::items);
        let is_named = |name: &str| named.iter().any(|own| own.text() == Some(name));
        let format = layers.prose("format");
        let holds_bytes = layers
            .prose("contentMediaType")
            .is_some_and(|kind| !kind.ends_with("json"))
            && layers.first("contentEncoding").is_none();
        let mut keywords = Self {
            types: types(named, layers),
            allows_null: layers.allows_null || is_named("null"),
            is_file: is_named("file") || matches!(format, Some("binary" | "file")) || holds_bytes,
            hints: hints(layers),
            ..Self::default()
        };
        keywords.is_file &= keywords.may_be("string");
        if keywords.is_file {
            keywords.types = vec!["string"];
            keywords.others.push(("contentEncoding", "base64".into()));
            return keywords;
        }
        keywords.read_choices(layers);
        keywords.default = layers
            .first("default")
            .and_then(|default| keywords.fitted(default))
            .filter(|default| default.to_string().len() <= MAX_SAMPLE_BYTES);
        keywords
            .others
            .extend(format.map(|format| ("format", format.into())));
        keywords.others.extend(bounds(layers));
        keywords
    }

    /// Whether a value of this type is allowed.
    pub fn may_be(&self, name: &str) -> bool {
        self.types.is_empty() || self.types.contains(&name)
    }

    /// Whether only a list or an object is allowed.
    pub fn is_structured(&self) -> bool {
        let is_container = |name: &&str| matches!(*name, "array" | "object");
        !self.types.is_empty() && self.types.iter().all(is_container)
    }

    fn read_choices(&mut self, layers: &Layers) {
        let constant = layers.first("const").map(std::slice::from_ref);
        let listed = constant.or(layers.first("enum").map(Node::items));
        let listed = listed.unwrap_or_default();
        self.allows_null |= listed.iter().any(Node::is_null);
        self.choices = listed
            .iter()
            .filter_map(|choice| self.fitted(choice))
            .collect();
    }

    /// The value in the schema's own type. Documents often give `"1"` for an integer.
    fn fitted(&self, node: &Node) -> Option<Value> {
        let mut value = node.to_value();
        let fits = |value: &Value| match value {
            Value::Null => false,
            Value::Bool(_) => self.may_be("boolean"),
            Value::Number(number) => {
                self.may_be("number") || (self.may_be("integer") && !number.is_f64())
            }
            Value::String(_) => self.may_be("string"),
            Value::Array(_) => self.may_be("array"),
            Value::Object(_) => self.may_be("object"),
        };
        if !fits(&value) {
            value = convert_argument(&value, &json!({ "type": self.types.first() }))?;
        }
        Some(value).filter(fits)
    }
}

fn types(named: &[Node], layers: &Layers) -> Vec<&'static str> {
    let mut types: Vec<_> = named
        .iter()
        .filter_map(|name| type_named(name.text()?))
        .collect();
    types.sort_unstable();
    types.dedup();
    let has = |keyword| layers.first(keyword).is_some();
    if types.is_empty() && (has("properties") || has("additionalProperties")) {
        types.push("object");
    } else if types.is_empty() && has("items") {
        types.push("array");
    }
    types
}

fn type_named(name: &str) -> Option<&'static str> {
    Some(match &*name.to_ascii_lowercase() {
        "string" | "file" => "string",
        "integer" | "int" | "long" => "integer",
        "number" | "float" | "double" => "number",
        "boolean" | "bool" => "boolean",
        "array" => "array",
        "object" => "object",
        _ => return None,
    })
}

fn bounds(layers: &Layers) -> Vec<(&'static str, Value)> {
    let number = |keyword| match layers.first(keyword)? {
        Node::Number(number) => Some(number.clone()),
        _ => None,
    };
    let mut bounds = Vec::new();
    for (inclusive, exclusive) in [
        ("minimum", "exclusiveMinimum"),
        ("maximum", "exclusiveMaximum"),
    ] {
        // Before OpenAPI 3.1, a flag makes the other keyword exclusive.
        let is_flagged = layers.first(exclusive).is_some_and(Node::is_true);
        let keyword = if is_flagged { exclusive } else { inclusive };
        bounds.extend(number(inclusive).map(|bound| (keyword, bound.into())));
        bounds.extend(number(exclusive).map(|bound| (exclusive, bound.into())));
    }
    for keyword in COUNTS {
        let count = number(keyword).filter(Number::is_u64);
        bounds.extend(count.map(|count| (keyword, count.into())));
    }
    bounds
}

fn hints(layers: &Layers) -> String {
    let examples = layers.first("examples").and_then(|all| all.items().first());
    let example = layers.first("example").or(examples).and_then(Node::word);
    let example = example.filter(|_| layers.first("enum").is_none());
    let labelled = [
        ("Pattern", layers.prose("pattern")),
        ("Example", example.as_deref()),
    ];
    let sentences = labelled.into_iter().filter_map(|(label, text)| {
        let text = text.filter(|text| (1..=MAX_SAMPLE_BYTES).contains(&text.len()))?;
        Some(format!("\n{label}: {text}"))
    });
    sentences.collect()
}
