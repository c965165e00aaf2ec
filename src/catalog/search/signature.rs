//! Writes a tool as a short TypeScript signature, for a model that calls it from a script.

use serde_json::Value;

use crate::text::excerpt;

const MAX_DEPTH: usize = 6;
/// The types of one tool spell out about this many bytes, and the rest of them is `any`.
const MAX_BYTES: usize = 6000;
const MAX_CHOICES: usize = 30;
const DESCRIPTION_CHARS: usize = 600;
const COMMENT_CHARS: usize = 150;

/// Returns the signature of a definition. Its result has a type if there is an `output` schema.
pub fn signature(definition: &Value, output: &Value) -> String {
    let name = definition["name"].as_str().unwrap_or_default();
    let access = match is_identifier(name) {
        true => format!(".{name}"),
        false => format!("[{}]", definition["name"]),
    };
    let input = &definition["inputSchema"];
    let arguments = match Writer::new(input, true).type_of(input, 0) {
        any if any == "object" || any == "any" => "args?: {}".into(),
        arguments => format!("args: {arguments}"),
    };
    let result = Writer::new(output, false).type_of(output, 0);
    let about = comment(&definition["description"], DESCRIPTION_CHARS);
    let is_read_only = definition["annotations"]["readOnlyHint"] == true;
    let note = if is_read_only { " // read-only" } else { "" };
    let whole = format!("{about}\ntools{access}({arguments}): Promise<{result}>{note}");
    whole.trim_start().into()
}

fn is_identifier(name: &str) -> bool {
    let is_inside = |byte: u8| byte.is_ascii_alphanumeric() || b"_$".contains(&byte);
    name.bytes().all(is_inside) && name.starts_with(|first: char| !first.is_ascii_digit())
}

fn comment(text: &Value, limit: usize) -> String {
    match excerpt(text.as_str().unwrap_or_default(), limit).replace("*/", "* /") {
        text if text.is_empty() => text,
        text => format!("/** {text} */"),
    }
}

struct Writer<'s> {
    root: &'s Value,
    has_comments: bool,
    /// References can repeat a part any number of times, so the work is counted.
    bytes_left: usize,
}

impl<'s> Writer<'s> {
    fn new(root: &'s Value, has_comments: bool) -> Self {
        Self {
            root,
            has_comments,
            bytes_left: MAX_BYTES,
        }
    }

    fn spend(&mut self, text: String) -> String {
        self.bytes_left = self.bytes_left.saturating_sub(text.len() + 8);
        text
    }

    fn type_of(&mut self, schema: &Value, depth: usize) -> String {
        self.spend(String::new());
        if depth > MAX_DEPTH || self.bytes_left == 0 {
            return "any".into();
        }
        if let Some(place) = schema["$ref"].as_str().and_then(|it| it.strip_prefix('#')) {
            return self.type_of(self.root.pointer(place).unwrap_or_default(), depth + 1);
        }
        let only = schema.get("const").map(std::slice::from_ref);
        let choices = only.or(schema["enum"].as_array().map(Vec::as_slice));
        if let Some(choices) = choices.filter(|it| (1..=MAX_CHOICES).contains(&it.len())) {
            let written = choices
                .iter()
                .map(|it| excerpt(&it.to_string(), COMMENT_CHARS));
            return self.spend(Vec::from_iter(written).join(" | "));
        }
        let own = self.own_type(schema, depth);
        let mut parts = Vec::from_iter(own.filter(|own| own != "object" || !is_composed(schema)));
        for (keyword, operator) in COMPOSING {
            let members = schema[keyword].as_array().into_iter().flatten();
            let members = members.take(MAX_CHOICES);
            let mut members = Vec::from_iter(members.map(|it| self.type_of(it, depth + 1)));
            members.dedup();
            members.retain(|member| member != "any");
            parts.extend((!members.is_empty()).then(|| members.join(operator)));
        }
        match &parts[..] {
            [] => "any".into(),
            [only] => only.clone(),
            _ => Vec::from_iter(parts.into_iter().map(bracketed)).join(" & "),
        }
    }

    fn own_type(&mut self, schema: &Value, depth: usize) -> Option<String> {
        let mut names = match &schema["type"] {
            Value::String(name) => vec![name.as_str()],
            Value::Array(names) => names.iter().filter_map(Value::as_str).take(7).collect(),
            _ if schema["properties"].is_object() => vec!["object"],
            _ => return None,
        };
        names.extend((schema["nullable"] == true).then_some("null"));
        let types = names.into_iter().map(|name| match name {
            "object" => self.object(schema, depth),
            "array" => bracketed(self.type_of(&schema["items"], depth + 1)) + "[]",
            "integer" => "number".into(),
            "string" | "number" | "boolean" | "null" => name.into(),
            _ => "any".into(),
        });
        Some(Vec::from_iter(types).join(" | ")).filter(|it| !it.is_empty())
    }

    fn object(&mut self, schema: &Value, depth: usize) -> String {
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let mut members = Vec::new();
        for (name, member) in schema["properties"].as_object().into_iter().flatten() {
            if self.bytes_left == 0 {
                members.push("[more: string]: any".into());
                break;
            }
            let is_required = required.iter().any(|it| it == name);
            let start = self.start_of_member(name, member, is_required);
            members.push(start + &self.type_of(member, depth + 1));
        }
        match &schema["additionalProperties"] {
            _ if !members.is_empty() => format!("{{ {} }}", members.join("; ")),
            values @ Value::Object(_) => {
                format!("Record<string, {}>", self.type_of(values, depth + 1))
            }
            _ => "object".into(),
        }
    }

    fn start_of_member(&mut self, name: &str, schema: &Value, is_required: bool) -> String {
        let name = excerpt(name, COMMENT_CHARS);
        let name = match is_identifier(&name) {
            true => name,
            false => Value::from(name).to_string(),
        };
        let mark = if is_required { "" } else { "?" };
        let about = match self.has_comments {
            true => comment(&schema["description"], COMMENT_CHARS),
            false => String::new(),
        };
        self.spend(format!("{about} {name}{mark}: ").trim_start().into())
    }
}

const COMPOSING: [(&str, &str); 3] = [("anyOf", " | "), ("oneOf", " | "), ("allOf", " & ")];

fn is_composed(schema: &Value) -> bool {
    COMPOSING
        .iter()
        .any(|(keyword, _)| schema[keyword].is_array())
}

/// Brackets a type that has `|` or `&` outside its braces.
fn bracketed(written: String) -> String {
    let mut depth = 0_i32;
    let is_open = written.chars().any(|character| {
        depth += i32::from("{(<".contains(character)) - i32::from("})>".contains(character));
        depth <= 0 && "|&".contains(character)
    });
    if is_open {
        format!("({written})")
    } else {
        written
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tool_is_written_with_its_arguments_and_its_result() {
        let definition = json!({
            "name": "crm__list-rows",
            "description": "Lists rows.\n*/ Really.",
            "annotations": { "readOnlyHint": true },
            "inputSchema": { "type": "object", "required": ["id"], "properties": {
                "id": { "type": "integer", "description": "The customer" },
                "sort-by": { "type": "array", "items": { "enum": ["due", 1] } },
                "note": { "anyOf": [{ "type": "string" }, { "type": "null" }] },
            }},
        });
        let output = json!({
            "properties": { "rows": { "type": "array", "items": { "$ref": "#/$defs/Row" } } },
            "$defs": { "Row": { "type": "object", "additionalProperties": { "type": "number" } } },
        });
        assert_eq!(
            signature(&definition, &output),
            "/** Lists rows. * / Really. */\ntools[\"crm__list-rows\"](args: { /** The customer */ \
             id: number; \"sort-by\"?: (\"due\" | 1)[]; note?: string | null }): \
             Promise<{ rows?: Record<string, number>[] }> // read-only"
        );
        let bare = json!({ "name": "ping", "inputSchema": { "type": "object" } });
        assert_eq!(
            signature(&bare, &Value::Null),
            "tools.ping(args?: {}): Promise<any>"
        );
    }

    #[test]
    fn a_schema_that_refers_to_itself_stays_short() {
        let members = (0..500).map(|n| {
            (
                format!("m{n}"),
                json!({ "anyOf": vec![json!({ "$ref": "#" }); 30] }),
            )
        });
        let schema = json!({ "properties": serde_json::Map::from_iter(members) });
        let written = signature(&json!({ "name": "a", "inputSchema": schema }), &schema);
        assert!(written.len() < 3 * MAX_BYTES, "{}", written.len());
    }
}
