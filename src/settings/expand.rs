//! Fills in `${NAME}` and `${file:PATH}`.

use std::mem::take;
use std::path::Path;

use serde_json::Value;

use super::variables::is_our_own;
use super::{
    AtKey, CallerField, CallerText, Mistake, SettingsError, Variables, file, lenient, mistake,
};
use crate::secrets::Recipient;

/// The keys of an upstream, a declared tool or a rule that stay as written until it is resolved, so
/// that `check` prints no variable's value.
pub const FILLED_LATER: [&str; 17] = [
    "command", "args", "env", "cwd", "url", "headers", "ca_file", "openapi", "base_url", "query",
    "run", "stdin", "json", "form", "pin", "under", "sandbox",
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
    pub fn expand(self, text: &str) -> Result<String, Mistake> {
        if self.recipient.is_some() {
            refuse_misspelt_field(text)?;
        }
        let filled = self.fill_in(text)?;
        filled.fill(|field| {
            Err(mistake!(
                "{field} works only in headers, query, env and args, and in a rule's pin and under"
            ))
        })
    }

    /// Returns a setting with its references filled in, unless it is absent or blank.
    pub fn expand_unless_blank(self, setting: &Option<String>) -> Result<Option<String>, Mistake> {
        let text = setting.as_deref().map(str::trim);
        let text = text.filter(|text| !text.is_empty());
        text.map(|text| self.expand(text)).transpose()
    }

    /// Fills in the variables and files, and leaves `${caller.…}` and `${request.…}` for later.
    pub fn expand_for_callers(self, text: &str) -> Result<CallerText, Mistake> {
        refuse_misspelt_field(text)?;
        self.fill_in(text)
    }

    /// As `expand_for_callers`, but refuses a request's header, whose value the caller chooses.
    pub fn expand_without_headers(self, text: &str) -> Result<CallerText, Mistake> {
        let text = self.expand_for_callers(text)?;
        let is_header = |field: &&CallerField| matches!(field, CallerField::Header(_));
        if let Some(field) = text.fields().find(is_header) {
            return Err(mistake!(
                "{field} is the caller's own choice, so it works only in headers and query"
            ));
        }
        Ok(text)
    }

    fn fill_in(self, mut text: &str) -> Result<CallerText, Mistake> {
        let mut filled = CallerText::default();
        while let Some((before, after)) = text.split_once("${") {
            filled.end += before;
            text = after;
            if before.ends_with('$') {
                filled.end.push('{');
                continue;
            }
            match split_reference(after) {
                Some((reference, rest)) => {
                    match CallerField::read(reference)? {
                        Some(field) => filled.fields.push((take(&mut filled.end), field)),
                        None => filled.end += &self.value_of(reference)?,
                    }
                    text = rest;
                }
                // In toolgate's own settings, an unclosed `${` after the start is plain text, since
                // a generated password may hold it.
                None if self.recipient.is_none() && !filled.end.is_empty() => filled.end += "${",
                None => return Err(NOT_CLOSED.into()),
            }
        }
        filled.end += text;
        Ok(filled)
    }

    fn value_of(self, reference: &str) -> Result<String, Mistake> {
        if let Some(path) = reference.strip_prefix("file:") {
            let value = file::read_value(Path::new(self.expand(path)?.trim()), self.recipient())?;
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
            None => Err(unset_variable(name)),
        }
    }

    fn variable(self, name: &str) -> Option<&'a str> {
        let get = |name: &str| self.variables.get(name).map(String::as_str);
        match name {
            "/" | "pathSeparator" => Some(std::path::MAIN_SEPARATOR_STR),
            "userHome" => get("HOME"),
            // An input's default is stored under the whole reference, such as `input:api-key`.
            _ => input_variable(name).and_then(|it| get(&it)).or(get(name)),
        }
    }
}

/// Returns the variables that a text's references name, in their defaults too.
pub fn variables_named_in(text: &str) -> Vec<String> {
    let mut names = Vec::new();
    for piece in text.replace("$${", "").split("${").skip(1) {
        let reference = piece.split('}').next().unwrap_or_default();
        let reference = reference.strip_prefix("env:").unwrap_or(reference);
        let name = reference.split(":-").next().unwrap_or_default();
        names.push(input_variable(name).unwrap_or_else(|| name.into()));
    }
    names
}

/// Says that a reference has no value, and what to set.
fn unset_variable(name: &str) -> Mistake {
    let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.:".contains(&byte);
    let is_name = name.len() <= 64 && name.bytes().all(is_name_byte);
    match input_variable(name) {
        Some(variable) => {
            mistake!("${{{name}}} asks VS Code for input. Set the variable {variable}")
        }
        None if name.starts_with("input:") => mistake!(
            "${{{name}}} would hand over one of toolgate's own variables. Give the input another id"
        ),
        None if is_name => mistake!("the variable {name} is not set"),
        // The text is not quoted, since it may be a part of a password.
        None => "a ${…} names no variable. Write $${ for those two characters".into(),
    }
}

/// Splits the text after a `${` at the brace that closes it.
fn split_reference(text: &str) -> Option<(&str, &str)> {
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

/// Refuses a caller's field that lacks its `$` or its braces, which would be sent as plain text.
fn refuse_misspelt_field(text: &str) -> Result<(), Mistake> {
    for start in ["caller.", "request.headers."] {
        for (at, _) in text.match_indices(start) {
            let before = text[..at].trim_end();
            let opens_a_field = before.ends_with(['{', '$']) || before.ends_with("$(");
            if !opens_a_field || before.ends_with("${") {
                continue;
            }
            let is_in_field = |letter: char| letter.is_alphanumeric() || "._-".contains(letter);
            let field = text[at..].split(|letter| !is_in_field(letter)).next();
            return Err(mistake!(
                "write ${{{}}}, with a $ and one pair of braces. As it stands, every caller \
                 would send the same text",
                field.unwrap_or(start)
            ));
        }
    }
    Ok(())
}

/// Returns the variable for VS Code's `input:ID`, which is the id's words in capitals: `api-key`
/// and `apiKey` are both `API_KEY`. An input never reads one of toolgate's own variables.
pub(super) fn input_variable(reference: &str) -> Option<String> {
    let mut name = String::new();
    for character in reference.strip_prefix("input:")?.chars() {
        if character.is_ascii_uppercase() && name.ends_with(|it: char| it.is_ascii_lowercase()) {
            name.push('_');
        }
        name.push(character);
    }
    let name = name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    Some(name.to_ascii_uppercase()).filter(|name| !is_our_own(name))
}

/// Expands every text in the merged settings, or names each key that cannot be expanded.
pub fn expand_tree(tree: &mut Value, variables: &Variables) -> Result<(), SettingsError> {
    let mut walk = Walk {
        expander: Expander::for_setting(variables),
        mistakes: Vec::new(),
    };
    let is_token_set = |tree: &Value| {
        let token = tree["auth"]["access_token"].as_str();
        token.is_some_and(|text| !text.trim().is_empty())
    };
    let had_token = is_token_set(tree);
    for (section, value) in tree.as_object_mut().into_iter().flatten() {
        match (section.as_str(), value) {
            ("upstreams" | "commands" | "requests" | "scripts", Value::Object(entries)) => {
                for (name, entry) in entries {
                    walk.expand_entry(&format!("{section}.{name}"), entry);
                }
            }
            ("rules", Value::Array(rules)) => {
                for (index, rule) in rules.iter_mut().enumerate() {
                    walk.expand_entry(&format!("rules[{index}]"), rule);
                }
            }
            (_, value) => walk.expand_value(section, value),
        }
    }
    if had_token && !is_token_set(tree) {
        let why = "auth.access_token: it expands to nothing, which would leave the server open";
        walk.mistakes.push(why.into());
    }
    if walk.mistakes.is_empty() {
        Ok(())
    } else {
        Err(SettingsError(walk.mistakes))
    }
}

/// Expands a tree of settings in place, and gathers the mistakes.
struct Walk<'a> {
    expander: Expander<'a>,
    mistakes: Vec<Mistake>,
}

impl Walk<'_> {
    fn expand_value(&mut self, key: &str, value: &mut Value) {
        match value {
            Value::String(text) => match self.expander.expand(text).at(key) {
                Ok(expanded) => *text = expanded,
                Err(mistake) => self.mistakes.push(mistake),
            },
            Value::Array(items) => items.iter_mut().for_each(|it| self.expand_value(key, it)),
            Value::Object(table) => {
                for (name, item) in table {
                    self.expand_value(&format!("{key}.{name}"), item);
                }
            }
            _ => {}
        }
    }

    /// Expands an upstream, a declared tool or a rule. A disabled entry needs no variables, so its
    /// keys that cannot be expanded are dropped.
    fn expand_entry(&mut self, place: &str, entry: &mut Value) {
        let Value::Object(table) = entry else { return };
        let mut is_disabled = false;
        if let Some(disabled) = table.get_mut("disabled") {
            self.expand_value(&format!("{place}.disabled"), disabled);
            is_disabled = lenient::read(disabled.clone()) == Ok(true);
        }
        table.retain(|key, value| {
            // In a script's code, `${…}` is JavaScript's own.
            if key == "disabled" || key == "code" || FILLED_LATER.contains(&key.as_str()) {
                return true;
            }
            let known_mistakes = self.mistakes.len();
            self.expand_value(&format!("{place}.{key}"), value);
            !is_disabled || self.mistakes.split_off(known_mistakes).is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::settings::variables::escape;

    fn expand(text: &str) -> Result<String, Mistake> {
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
        assert_eq!(expand("${B}").unwrap_err().0, "the variable B is not set");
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
                .0
                .contains("toolgate's own")
        );
    }

    #[test]
    fn an_open_reference_is_text_only_inside_a_value() {
        assert_eq!(expand("pa${ss").unwrap(), "pa${ss");
        assert_eq!(expand("${ADMIN").unwrap_err().0, NOT_CLOSED);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn escaped_text_comes_back_as_it_was(text in "[a${}:é-]{0,12}") {
            prop_assert_eq!(expand(&escape(&text)), Ok(text));
        }
    }
}
