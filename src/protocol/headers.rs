//! The HTTP headers of MCP. From 2026-07-28 on, they repeat what a proxy would route by.

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{Json, Object, RpcError, code};

pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");
/// The start of the headers that repeat a tool's arguments.
pub const PARAM_PREFIX: &str = "mcp-param-";

const BASE64_START: &str = "=?base64?";
const BASE64_END: &str = "?=";

/// A text as a header's value, in Base64 if it could not stand there as it is.
pub fn encode(text: &str) -> Option<HeaderValue> {
    let is_plain = text.bytes().all(|byte| (0x20..0x7f).contains(&byte))
        && text.trim() == text
        && !text.starts_with(BASE64_START);
    if is_plain {
        return text.parse().ok();
    }
    format!("{BASE64_START}{}{BASE64_END}", BASE64_STANDARD.encode(text))
        .parse()
        .ok()
}

/// The text of a header, which may be given at most once.
pub fn decode(headers: &HeaderMap, name: &HeaderName) -> Result<Option<String>, RpcError> {
    let mut values = headers.get_all(name).iter();
    let Some(value) = values.next() else {
        return Ok(None);
    };
    if values.next().is_some() {
        return Err(mismatch(format!("{name} is given twice")));
    }
    let text = value
        .to_str()
        .map_err(|_| mismatch(format!("{name} must be ASCII or Base64")))?;
    let Some(encoded) = text
        .strip_prefix(BASE64_START)
        .and_then(|rest| rest.strip_suffix(BASE64_END))
    else {
        return Ok(Some(text.into()));
    };
    let decoded = BASE64_STANDARD
        .decode(encoded)
        .ok()
        .and_then(|bytes| String::from_utf8(bytes).ok());
    decoded
        .map(Some)
        .ok_or_else(|| mismatch(format!("{name} is not valid Base64")))
}

/// The error for headers that do not say what the body says.
pub fn mismatch(problem: String) -> RpcError {
    RpcError::new(code::HEADER_MISMATCH, format!("Header mismatch: {problem}"))
}

/// An argument that a tool's schema wants repeated in a header, by `x-mcp-header`.
#[derive(Clone, Debug)]
pub struct MirroredArgument {
    header: HeaderName,
    path: Vec<String>,
}

impl MirroredArgument {
    /// Finds the mirrored arguments in a tool's definition.
    pub fn of_tool(tool: &Object) -> Vec<Self> {
        let mut found = Vec::new();
        if let Some(schema) = tool.get("inputSchema")
            && memchr::memmem::find(&schema.to_vec(), b"x-mcp-header").is_some()
        {
            Self::collect(&schema.to_value(), &[], &mut found);
        }
        found
    }

    fn collect(schema: &Value, path: &[String], found: &mut Vec<Self>) {
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let path = [path, std::slice::from_ref(name)].concat();
            Self::collect(property, &path, found);
            if let Some(suffix) = property["x-mcp-header"].as_str()
                && let Ok(header) = format!("{PARAM_PREFIX}{suffix}").parse()
            {
                found.push(Self { header, path });
            }
        }
    }

    /// The argument in a call's parameters, if it is one that a header can hold.
    fn value(&self, params: &Object) -> Option<Json> {
        let value = params.object("arguments")?.at(&self.path)?;
        Some(value).filter(|value| !value.is_null() && !value.is_object() && !value.is_array())
    }

    /// Sets the header for a call with these parameters.
    pub fn write(&self, params: &Object, headers: &mut HeaderMap) {
        headers.remove(&self.header);
        let Some(value) = self.value(params) else {
            return;
        };
        let text = value.text().map_or_else(|| value.to_string(), String::from);
        headers.extend(encode(&text).map(|encoded| (self.header.clone(), encoded)));
    }

    /// Checks that the header says what the argument does.
    pub fn check(&self, params: &Object, headers: &HeaderMap) -> Result<(), RpcError> {
        let agrees = match (decode(headers, &self.header)?, self.value(params)) {
            (Some(header), Some(value)) => match value.text() {
                Some(text) => header == text,
                // A header may say 42.0 for 42.
                None => without_zero_fraction(&header) == without_zero_fraction(&value.to_string()),
            },
            (header, value) => header.is_none() && value.is_none(),
        };
        let argument = self.path.join(".");
        let problem = || {
            mismatch(format!(
                "{} must repeat the argument {argument}",
                self.header
            ))
        };
        agrees.then_some(()).ok_or_else(problem)
    }
}

fn without_zero_fraction(number: &str) -> &str {
    match number.split_once('.') {
        Some((whole, fraction)) if fraction.bytes().all(|digit| digit == b'0') => whole,
        _ => number,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_text_comes_back_from_its_header(text in "(=\\?base64\\?|\\?=|[a é\n]){0,5}") {
            let headers = HeaderMap::from_iter([(NAME, encode(&text).unwrap())]);
            prop_assert_eq!(decode(&headers, &NAME), Ok(Some(text)));
        }
    }
}
