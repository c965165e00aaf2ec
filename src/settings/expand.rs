//! Fills in `${NAME}` and `${file:PATH}`.

use std::path::Path;

use serde_json::{Map, Value};

use super::variables::is_our_own;
use super::{CallerField, CallerText, Variables, file, lenient};
use crate::secrets::Recipient;

/// An upstream, a declared tool or a rule fills these in when it is resolved, and keeps them as
/// written, so that `check` shows no value.
const FILLED_LATER: [&str; 16] = [
    "command", "args", "env", "cwd", "url", "headers", "ca_file", "openapi", "base_url", "query",
    "run", "stdin", "json", "form", "pin", "under",
];
const NOT_CLOSED: &str = "a ${ is not closed. Write $${ for those two characters";

/// Fills in references. `$${` stands for `${`, and any other `$` for itself. No value is expanded a
/// second time.
#[derive(Clone, Copy)]
pub struct Expander<'a> {
    variables: &'a Variables,
    /// Whom the text is sent to, unless it is one of toolgate's own settings.
    recipient: Option<&'a Recipient>,
}

impl<'a> Expander<'a> {
    /// Makes an expander for one of toolgate's own settings.
    pub fn for_setting(variables: &'a Variables) -> Self {
        Self {
            variables,
            recipient: None,
        }
    }

    /// Makes an expander for what an upstream or a tool is given. It remembers each credential that
    /// it fills in.
    pub fn for_recipient(recipient: &'a Recipient, variables: &'a Variables) -> Self {
        Self {
            variables,
            recipient: Some(recipient),
        }
    }

    /// Returns whom the text is sent to.
    pub fn recipient(self) -> &'a Recipient {
        self.recipient.unwrap_or(&Recipient::Nobody)
    }

    /// Returns `text` with its references filled in.
    pub fn expand(self, text: &str) -> Result<String, String> {
        if self.recipient.is_some() {
            refuse_misspelt_field(text)?;
        }
        let filled = self.fill_in(text)?;
        filled.fill(|field| {
            Err(format!(
                "{field} works only in headers, query, env and args, and in a rule's pin and under"
            ))
        })
    }

    /// Returns a setting with its references filled in, unless it is absent or blank.
    pub fn expand_unless_blank(self, setting: &Option<String>) -> Result<Option<String>, String> {
        let text = setting.as_deref().map(str::trim);
        let text = text.filter(|text| !text.is_empty());
        text.map(|text| self.expand(text)).transpose()
    }

    /// Returns `text` with its references filled in, but for those to the caller.
    pub fn expand_for_callers(self, text: &str) -> Result<CallerText, String> {
        refuse_misspelt_field(text)?;
        self.fill_in(text)
    }

    fn fill_in(self, mut text: &str) -> Result<CallerText, String> {
        let mut filled = CallerText::default();
        while let Some((before, after)) = text.split_once("${") {
            filled.end += before;
            text = after;
            if before.ends_with('$') {
                filled.end.push('{');
                continue;
            }
            match self.split_reference(after) {
                Some((reference, rest)) => {
                    match CallerField::read(reference) {
                        Some(field) => filled.push_field(field?),
                        None => filled.end += &self.value_of(reference)?,
                    }
                    text = rest;
                }
                // A generated password may hold these two characters.
                None if self.recipient.is_none() && !filled.end.is_empty() => filled.end += "${",
                None => return Err(NOT_CLOSED.into()),
            }
        }
        filled.end += text;
        Ok(filled)
    }

    /// Splits the text after a `${` at the brace that closes it.
    fn split_reference(self, text: &str) -> Option<(&str, &str)> {
        let mut depth = 1_usize;
        for (at, character) in text.char_indices() {
            match character {
                '{' if text[..at].ends_with('$') => depth += 1,
                '}' if depth == 1 => return Some((&text[..at], &text[at + 1..])),
                '}' => depth -= 1,
                _ => {}
            }
        }
        None
    }

    fn value_of(self, reference: &str) -> Result<String, String> {
        if let Some(path) = reference.strip_prefix("file:") {
            let value = file::read_value(Path::new(self.expand(path)?.trim()))?;
            if let Some(recipient) = self.recipient {
                recipient.remember(&value);
            }
            return Ok(value);
        }
        let reference = reference.strip_prefix("env:").unwrap_or(reference);
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (reference, None),
        };
        if let Some(value) = self.variable(name) {
            if let Some(recipient) = self.recipient {
                recipient.remember_if_secret(name, value);
            }
            return Ok(value.to_owned());
        }
        match default {
            Some(default) => self.expand(default),
            None => Err(self.missing(name)),
        }
    }

    fn variable(self, name: &str) -> Option<&'a str> {
        let get = |name: &str| self.variables.get(name).map(String::as_str);
        match name {
            "/" | "pathSeparator" => Some(std::path::MAIN_SEPARATOR_STR),
            "userHome" => get("HOME"),
            // An input's default, if it has one, is kept under the whole reference.
            _ => input_variables(name)
                .iter()
                .find_map(|variable| get(variable))
                .or_else(|| get(name)),
        }
    }

    fn missing(self, name: &str) -> String {
        let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.:".contains(&byte);
        let is_name = name.len() <= 64 && name.bytes().all(is_name_byte);
        match input_variables(name).first() {
            Some(variable) => {
                format!("${{{name}}} asks VS Code for input. Set the variable {variable}")
            }
            None if name.starts_with("input:") => {
                format!(
                    "${{{name}}} would hand over one of toolgate's own variables. Give the input \
                     another id"
                )
            }
            None if is_name => format!("the variable {name} is not set"),
            // It may be a part of a password.
            None => "a ${…} names no variable. Write $${ for those two characters".into(),
        }
    }
}

/// Without its `$` or its braces, a caller's field would be sent as the same text for everyone.
fn refuse_misspelt_field(text: &str) -> Result<(), String> {
    for start in ["caller.", "request.headers."] {
        for (at, _) in text.match_indices(start) {
            let before = text[..at].trim_end();
            let opens_a_field = before.ends_with(['{', '$']) || before.ends_with("$(");
            if !opens_a_field || before.ends_with("${") {
                continue;
            }
            let is_in_field = |letter: char| letter.is_alphanumeric() || "._-".contains(letter);
            let field = text[at..].split(|letter| !is_in_field(letter)).next();
            return Err(format!(
                "write ${{{}}}, with a $ and one pair of braces. As it stands, every caller \
                 would send the same text",
                field.unwrap_or(start)
            ));
        }
    }
    Ok(())
}

/// The variables that stand for VS Code's `input:ID`: `api-key` is `API_KEY`, and `apiKey` is
/// `API_KEY` or `APIKEY`.
fn input_variables(reference: &str) -> Vec<String> {
    let Some(id) = reference.strip_prefix("input:") else {
        return Vec::new();
    };
    let plain = id.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    let mut words_apart = String::new();
    for character in plain.chars() {
        if character.is_ascii_uppercase()
            && words_apart.ends_with(|last: char| last.is_ascii_lowercase())
        {
            words_apart.push('_');
        }
        words_apart.push(character);
    }
    let names = [words_apart, plain].map(|name| name.to_ascii_uppercase());
    names.into_iter().filter(|name| !is_our_own(name)).collect()
}

/// Expands every text in the merged settings, or names each key that cannot be expanded.
pub fn expand_tree(tree: &mut Value, variables: &Variables) -> Result<(), Vec<String>> {
    let mut walk = Walk {
        expander: Expander::for_setting(variables),
        mistakes: Vec::new(),
    };
    let is_token_set = |tree: &Value| {
        tree["auth"]["access_token"]
            .as_str()
            .is_some_and(|text| !text.trim().is_empty())
    };
    let had_token = is_token_set(tree);
    for (section, value) in tree.as_object_mut().into_iter().flatten() {
        match value {
            Value::Object(sources)
                if ["upstreams", "commands", "requests"].contains(&&**section) =>
            {
                for (name, source) in sources {
                    if let Value::Object(table) = source {
                        walk.source(&format!("{section}.{name}"), table);
                    }
                }
            }
            Value::Array(rules) if section == "rules" => {
                for (index, rule) in rules.iter_mut().enumerate() {
                    if let Value::Object(table) = rule {
                        walk.source(&format!("rules[{index}]"), table);
                    }
                }
            }
            _ => walk.value(section, value),
        }
    }
    if had_token && !is_token_set(tree) {
        walk.mistakes.push(
            "auth.access_token: it expands to nothing, which would leave the server open".into(),
        );
    }
    if walk.mistakes.is_empty() {
        Ok(())
    } else {
        Err(walk.mistakes)
    }
}

/// Expands a tree of settings in place, and gathers the mistakes.
struct Walk<'a> {
    expander: Expander<'a>,
    mistakes: Vec<String>,
}

impl Walk<'_> {
    fn value(&mut self, key: &str, value: &mut Value) {
        match value {
            Value::String(text) => match self.expander.expand(text) {
                Ok(expanded) => *text = expanded,
                Err(why) => self.mistakes.push(format!("{key}: {why}")),
            },
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(key, item)),
            Value::Object(table) => {
                for (name, item) in table {
                    self.value(&format!("{key}.{name}"), item);
                }
            }
            _ => {}
        }
    }

    /// Expands an upstream, a declared tool or a rule. A disabled one needs no variables.
    fn source(&mut self, place: &str, table: &mut Map<String, Value>) {
        let mut is_disabled = false;
        if let Some(disabled) = table.get_mut("disabled") {
            self.value(&format!("{place}.disabled"), disabled);
            is_disabled = lenient::read(disabled.clone()) == Ok(true);
        }
        table.retain(|key, value| {
            if key == "disabled" || FILLED_LATER.contains(&key.as_str()) {
                return true;
            }
            let known_mistakes = self.mistakes.len();
            self.value(&format!("{place}.{key}"), value);
            !is_disabled || self.mistakes.split_off(known_mistakes).is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::settings::variables::escape;

    fn expand(text: &str) -> Result<String, String> {
        let variables = [("A", "${B}"), ("API_KEY", "k"), ("ACCESS_TOKEN", "ours")];
        let variables = variables
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        Expander::for_setting(&variables).expand(text)
    }

    #[test]
    fn variables_are_filled_in_once() {
        assert_eq!(
            expand("${A} ${env:A} ${B:-b} ${B:-${A}} $A $${A}").unwrap(),
            "${B} ${B} b ${B} $A ${A}"
        );
        assert_eq!(expand("${B}").unwrap_err(), "the variable B is not set");
    }

    #[test]
    fn an_input_takes_its_variable_but_never_our_token() {
        assert_eq!(
            expand("${input:api_key}${/}${input:api-key}${/}${input:apiKey}").unwrap(),
            "k/k/k"
        );
        assert!(
            expand("${input:access_token}")
                .unwrap_err()
                .contains("toolgate's own")
        );
    }

    #[test]
    fn an_open_reference_is_text_only_inside_a_value() {
        assert_eq!(expand("pa${ss").unwrap(), "pa${ss");
        assert_eq!(expand("${ADMIN").unwrap_err(), NOT_CLOSED);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn escaped_text_comes_back_as_it_was(text in "[a${}:é-]{0,12}") {
            prop_assert_eq!(expand(&escape(&text)), Ok(text));
        }
    }
}
