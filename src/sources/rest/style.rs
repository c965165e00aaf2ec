//! Writes a value in each of OpenAPI's parameter styles.

use crate::protocol::Json;
use crate::tools::ArgumentError;

/// A name is repeated for each item of its list, so a long one would make a huge request.
const MAX_NAME_BYTES: usize = 512;

/// How a list or an object is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Simple,
    Label,
    Matrix,
    Form,
    /// As `Form`, with this between the items rather than a comma.
    Delimited(char),
    /// `a[b][0]=c`
    Deep,
}

/// A style, with OpenAPI's `explode`: whether each item is written as a value of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    pub style: Style,
    pub explode: bool,
}

impl Layout {
    /// The default for a query: `a=1&a=2`.
    pub const REPEATED: Self = Self {
        style: Style::Form,
        explode: true,
    };
    /// `a[b][0]=c`
    pub const DEEP: Self = Self {
        style: Style::Deep,
        explode: true,
    };
}

/// Escapes a text for one part of a request, such as a query or a cookie.
pub type Encoder = fn(&str) -> String;

/// A string's text, and any other value's JSON, with a number's digits as they came.
pub fn plain(value: &Json) -> String {
    match value.text() {
        Some(text) => text.into_owned(),
        None if value.is_null() => String::new(),
        None => value.to_string(),
    }
}

/// A list's items, or an object's members with their names. Nulls count as left out.
fn parts(value: &Json) -> Option<Vec<(Option<String>, Json)>> {
    let mut parts: Vec<_> = match value.object() {
        Some(object) => {
            let members = object.iter();
            members
                .map(|(key, member)| (Some(key.into()), member.clone()))
                .collect()
        }
        None => {
            let items = value.clone().into_array()?.into_iter();
            items.map(|item| (None, item)).collect()
        }
    };
    parts.retain(|(_, part)| !part.is_null());
    Some(parts)
}

/// Returns a list's items, or an object's names and values in turn, for a style without `explode`.
fn flattened(value: &Json) -> Vec<String> {
    let Some(parts) = parts(value) else {
        return vec![plain(value)];
    };
    let texts = parts
        .into_iter()
        .flat_map(|(key, part)| [key, Some(plain(&part))]);
    texts.flatten().collect()
}

fn join(texts: &[String], separator: &str, encode: Encoder) -> String {
    let encoded: Vec<_> = texts.iter().map(|text| encode(text)).collect();
    encoded.join(separator)
}

/// A value as one text, for a path or a header.
pub fn text(name: &str, value: &Json, layout: Layout, encode: Encoder) -> String {
    let (start, separator) = match layout.style {
        Style::Label => (".".into(), ".".into()),
        Style::Matrix => (";".into(), ";".into()),
        Style::Delimited(delimiter) => (String::new(), encode(&delimiter.to_string())),
        _ => (String::new(), ",".to_owned()),
    };
    let named = |key: Option<&str>, text: String| match key {
        Some(key) if text.is_empty() && layout.style == Style::Matrix => encode(key),
        Some(key) => format!("{}={text}", encode(key)),
        None => text,
    };
    let own_name = Some(name).filter(|_| layout.style == Style::Matrix);
    let Some(parts) = parts(value).filter(|_| layout.explode) else {
        let is_delimited = matches!(layout.style, Style::Delimited(_));
        let separator = if is_delimited { &separator } else { "," };
        return start + &named(own_name, join(&flattened(value), separator, encode));
    };
    let exploded: Vec<_> = parts
        .iter()
        .map(|(key, part)| named(key.as_deref().or(own_name), encode(&plain(part))))
        .collect();
    start + &exploded.join(&separator)
}

/// Names with their values, for a query, cookies or a form. Only the values are encoded.
#[derive(Default)]
pub struct Pairs(pub Vec<(String, String)>);

impl Pairs {
    /// Adds the pairs that one value is written as.
    pub fn add(
        &mut self,
        name: &str,
        value: &Json,
        layout: Layout,
        encode: Encoder,
    ) -> Result<(), ArgumentError> {
        check_name(name)?;
        let Some(parts) = parts(value) else {
            self.0.push((name.into(), encode(&plain(value))));
            return Ok(());
        };
        if layout.style != Style::Deep && !layout.explode {
            return self.add_flattened(name, value, layout.style, encode);
        }
        for (index, (key, part)) in parts.into_iter().enumerate() {
            match key {
                _ if layout.style == Style::Deep => {
                    let key = key.unwrap_or_else(|| index.to_string());
                    self.add(&format!("{name}[{key}]"), &part, layout, encode)?;
                }
                Some(key) if part.is_array() => self.add(&key, &part, layout, encode)?,
                key => self
                    .0
                    .push((key.unwrap_or(name.into()), encode(&plain(&part)))),
            }
        }
        Ok(())
    }

    fn add_flattened(
        &mut self,
        name: &str,
        value: &Json,
        style: Style,
        encode: Encoder,
    ) -> Result<(), ArgumentError> {
        let texts = flattened(value);
        let separator = match style {
            // A server could not tell a delimiter within an item from one between items.
            Style::Delimited(delimiter) if texts.iter().any(|text| text.contains(delimiter)) => {
                let why = format!("{delimiter:?} separates its items, and cannot stand in one");
                return Err(ArgumentError::invalid(name, why));
            }
            Style::Delimited(delimiter) => encode(&delimiter.to_string()),
            _ => ",".into(),
        };
        if !texts.is_empty() {
            self.0.push((name.into(), join(&texts, &separator, encode)));
        }
        Ok(())
    }

    /// Each pair as `name=value`.
    pub fn written(&self) -> Vec<String> {
        let write =
            |(name, value): &(String, String)| format!("{}={value}", super::target::encode(name));
        self.0.iter().map(write).collect()
    }
}

/// Refuses a field's name that is too long to repeat.
pub fn check_name(name: &str) -> Result<(), ArgumentError> {
    if name.len() > MAX_NAME_BYTES {
        return Err(ArgumentError::new(format!(
            "A field's name, with those around it, is longer than {MAX_NAME_BYTES} bytes"
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::sources::rest::target::encode;

    #[test]
    fn a_list_cannot_multiply_a_long_name() {
        let value = Json::from(json!({ "k".repeat(500_000): vec![1; 10_000] }));
        for (style, explode) in [(Style::Form, true), (Style::Deep, true)] {
            let refusal = Pairs::default().add("a", &value, Layout { style, explode }, encode);
            assert!(refusal.unwrap_err().to_string().contains("512 bytes"));
        }
    }
}
