//! Writes a shape as JSON Schema, in more or less detail.

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;

use super::keywords::{Choices, MAX_SAMPLE_BYTES};
use super::shapes::{Shape, ShapeId, Shapes};
use crate::sources::openapi::call::file_schema;
use crate::text::shorten;

/// Clients stop reading JSON at about 128 levels, and each shape takes two.
const MAX_NESTING: usize = 24;
/// No limit.
pub const ALL: usize = usize::MAX;

/// The levels of detail that are tried in turn. Descriptions shrink first, then depth, then the
/// remaining descriptions.
pub const DETAIL_LEVELS: [Detail; 13] = [
    Detail::new(12, [ALL, ALL, ALL], ALL),
    Detail::new(12, [4000, 1000, 200], 300),
    Detail::new(12, [2000, 400, 80], 100),
    Detail::new(12, [2000, 400, 0], 50),
    Detail::new(6, [2000, 400, 0], 50),
    Detail::new(5, [2000, 400, 0], 50),
    Detail::new(4, [2000, 400, 0], 50),
    Detail::new(3, [2000, 400, 0], 50),
    Detail::new(2, [1000, 200, 0], 50),
    Detail::new(1, [1000, 200, 0], 20),
    Detail::new(0, [500, 100, 0], 20),
    Detail::new(0, [200, 40, 0], 10),
    Detail::new(0, [60, 0, 0], 1),
];

/// How much a definition shows. The `prose` fields limit descriptions, in bytes.
#[derive(Clone, Copy)]
pub struct Detail {
    /// The levels of properties below an argument.
    depth: usize,
    pub tool_prose: usize,
    argument_prose: usize,
    nested_prose: usize,
    /// A longer `enum` is left out.
    choices: usize,
}

impl Detail {
    const fn new(depth: usize, prose: [usize; 3], choices: usize) -> Self {
        Self {
            depth,
            tool_prose: prose[0],
            argument_prose: prose[1],
            nested_prose: prose[2],
            choices,
        }
    }
}

/// One argument of a tool.
pub struct Argument<'a> {
    pub name: String,
    pub shape: ShapeId,
    /// Lines that toolgate adds before the description.
    pub introduction: String,
    /// The document's description. It is borrowed, since many arguments may share a long one.
    pub description: &'a str,
    pub is_required: bool,
    /// How many objects deep its files are, if it has any. Bytes at any other depth are base64.
    pub file_level: Option<usize>,
}

/// Schemas by name.
pub struct Table<'a>(pub Vec<(&'a str, Schema<'a>)>);

impl Serialize for Table<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, schema)| (name, schema)))
    }
}

/// A shape at one place in a definition. It is always inlined, since many clients and model APIs do
/// not follow `$ref`.
pub struct Schema<'a> {
    shapes: &'a Shapes<'a>,
    detail: Detail,
    id: ShapeId,
    introduction: &'a str,
    description: &'a str,
    /// How many objects lie between it and its argument.
    level: usize,
    /// The level at which bytes are a file.
    file_level: Option<usize>,
    parent: Option<&'a Schema<'a>>,
}

impl<'a> Schema<'a> {
    /// The schema of a tool's argument.
    pub fn of_argument(shapes: &'a Shapes, detail: Detail, argument: &'a Argument) -> Self {
        Self {
            shapes,
            detail,
            id: argument.shape,
            introduction: &argument.introduction,
            description: argument.description,
            level: 0,
            file_level: argument.file_level,
            parent: None,
        }
    }

    fn inner(&'a self, id: ShapeId, levels_down: usize) -> Self {
        Self {
            id,
            introduction: "",
            description: self.shapes[id].description,
            level: self.level + levels_down,
            parent: Some(self),
            ..*self
        }
    }

    /// Whether its members are left out, because the shape contains itself or is nested too deeply.
    fn is_left_open(&self) -> bool {
        let ancestors = std::iter::successors(self.parent, |schema| schema.parent);
        let mut ancestors = ancestors.enumerate();
        ancestors.any(|(count, ancestor)| ancestor.id == self.id || count == MAX_NESTING)
    }

    fn write_prose<M: SerializeMap>(&self, hints: &str, map: &mut M) -> Result<(), M::Error> {
        let prose_limit = match self.parent {
            None => self.detail.argument_prose,
            Some(_) => self.detail.nested_prose,
        };
        if prose_limit > 0 && self.introduction.len() + self.description.len() + hints.len() > 0 {
            let description =
                self.introduction.to_owned() + &shorten(self.description, prose_limit);
            let prose = shorten(description.trim_end(), prose_limit) + hints;
            map.serialize_entry("description", prose.trim_start())?;
        }
        Ok(())
    }

    fn write_keywords<M: SerializeMap>(&self, shape: &Shape, map: &mut M) -> Result<(), M::Error> {
        let keywords = &shape.keywords;
        match (&keywords.types[..], keywords.allows_null) {
            ([], _) => {}
            ([only], false) => map.serialize_entry("type", only)?,
            (types, false) => map.serialize_entry("type", types)?,
            (types, true) => map.serialize_entry("type", &[types, &["null"]].concat())?,
        }
        self.write_prose(&keywords.hints, map)?;
        let Choices { values, bytes, .. } = &keywords.choices;
        let max_bytes = self.detail.choices.saturating_mul(MAX_SAMPLE_BYTES);
        if (1..=self.detail.choices).contains(&values.len()) && *bytes <= max_bytes {
            let null = keywords.allows_null.then_some(&Value::Null);
            let choices: Vec<_> = values.iter().chain(null).collect();
            map.serialize_entry("enum", &choices)?;
        }
        if let Some(default) = &keywords.default {
            map.serialize_entry("default", default)?;
        }
        let mut others = keywords.others.iter();
        others.try_for_each(|(keyword, value)| map.serialize_entry(keyword, value))
    }

    fn write_members<M: SerializeMap>(&self, shape: &Shape, map: &mut M) -> Result<(), M::Error> {
        let properties = self.shapes.writable(shape);
        let schemas = properties
            .clone()
            .map(|own| (own.name.as_str(), self.inner(own.shape, 1)));
        let schemas = Table(schemas.collect());
        if !schemas.0.is_empty() {
            map.serialize_entry("properties", &schemas)?;
        }
        let required = properties.filter(|property| property.is_required);
        let required: Vec<_> = required.map(|property| &property.name).collect();
        if !required.is_empty() {
            map.serialize_entry("required", &required)?;
        }
        if let Some(extras) = shape.extras {
            map.serialize_entry("additionalProperties", &self.inner(extras, 1))?;
        }
        Ok(())
    }

    /// Writes the variants as `anyOf`, even for a `oneOf`, since shortened variants may overlap.
    fn write_variants<M: SerializeMap>(&self, shape: &Shape, map: &mut M) -> Result<(), M::Error> {
        let variants = shape.variants.iter();
        let mut variants: Vec<_> = variants.map(|id| Variant::Of(self.inner(*id, 0))).collect();
        if shape.keywords.allows_null {
            variants.push(Variant::Null { r#type: "null" });
        }
        map.serialize_entry("anyOf", &variants)
    }
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum Variant<'a> {
    Of(Schema<'a>),
    Null { r#type: &'a str },
}

impl Serialize for Schema<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let shape = &self.shapes[self.id];
        let is_open = self.is_left_open();
        let mut map = serializer.serialize_map(None)?;
        if shape.keywords.is_file && self.file_level == Some(self.level) {
            self.write_prose("", &mut map)?;
            map.serialize_entry("anyOf", file_schema())?;
            return map.end();
        }
        self.write_keywords(shape, &mut map)?;
        if shape.keywords.types.contains(&"array") {
            match shape.items.filter(|_| !is_open) {
                Some(items) => map.serialize_entry("items", &self.inner(items, 0))?,
                None => map.serialize_entry("items", &Table(Vec::new()))?,
            }
        }
        if !is_open && self.level < self.detail.depth {
            self.write_members(shape, &mut map)?;
        }
        if !is_open && self.detail.depth > 0 && !shape.variants.is_empty() {
            self.write_variants(shape, &mut map)?;
        }
        map.end()
    }
}
