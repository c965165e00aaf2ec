//! Holds the parts of an upstream's settings that differ by caller.

use reqwest::header::{self, HeaderName, HeaderValue};

use super::{CallerField, CallerText};

/// The headers, parameters, variables and arguments that hold a `${caller.…}` or `${request.…}`.
#[derive(Clone, Default, PartialEq)]
pub struct Personal {
    pub(super) headers: Vec<(HeaderName, CallerText)>,
    pub(super) query: Vec<(String, CallerText)>,
    pub(super) env: Vec<(String, CallerText)>,
    pub(super) args: Vec<PersonalArgument>,
}

/// One of a child's arguments that differs by caller.
#[derive(Clone, PartialEq)]
pub(super) struct PersonalArgument {
    /// Its index among all the arguments.
    pub position: usize,
    /// The text that names it, such as `--token`.
    pub flag: String,
    pub text: CallerText,
}

/// A `Personal` with one caller's values.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct PersonalValues {
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub query: Vec<(String, String)>,
    pub env: Vec<(String, String)>,
    pub args: Vec<(usize, String)>,
}

/// Why a caller has no value that can be sent. The sentence names the field.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CallerValueError(pub String);

impl Personal {
    /// Whether nothing differs by caller.
    pub fn is_empty(&self) -> bool {
        self.named_texts().next().is_none()
    }

    /// Yields each text, with the name of its header, parameter, variable or flag.
    pub fn named_texts(&self) -> impl Iterator<Item = (&str, &CallerText)> {
        let headers = self.headers.iter();
        let headers = headers.map(|(name, text)| (name.as_str(), text));
        let others = self.query.iter().chain(&self.env);
        let others = others.map(|(name, text)| (name.as_str(), text));
        let args = self.args.iter().map(|arg| (arg.flag.as_str(), &arg.text));
        headers.chain(others).chain(args)
    }

    pub fn has_header(&self, name: &HeaderName) -> bool {
        self.headers.iter().any(|(own, _)| own == name)
    }

    /// Fills in a caller's values. A value that could end its header or argument is refused.
    pub fn fill(
        &self,
        value_of: impl Fn(&CallerField) -> Result<String, CallerValueError>,
    ) -> Result<PersonalValues, CallerValueError> {
        let fill = |text: &CallerText, is_banned: fn(char) -> bool| {
            text.fill(|field| {
                let value = value_of(field)?;
                match value.chars().find(|letter| is_banned(*letter)) {
                    Some(letter) => Err(CallerValueError(format!(
                        "the value of {field} may not hold {letter:?}"
                    ))),
                    None => Ok(value),
                }
            })
        };
        let mut values = PersonalValues::default();
        for (name, text) in &self.headers {
            let filled = match *name {
                header::COOKIE => fill(text, |letter| letter.is_control() || letter == ';')?,
                _ => fill(text, char::is_control)?,
            };
            let value = HeaderValue::from_bytes(filled.trim().as_bytes());
            let value =
                value.map_err(|_| CallerValueError(format!("the header {name} cannot be sent")))?;
            values.headers.push((name.clone(), value));
        }
        for (name, text) in &self.query {
            values.query.push((name.clone(), fill(text, |_| false)?));
        }
        for (name, text) in &self.env {
            let filled = fill(text, |letter| letter == '\0')?;
            values.env.push((name.clone(), filled));
        }
        for PersonalArgument { position, text, .. } in &self.args {
            let filled = fill(text, |letter| letter == '\0')?;
            if let Some(field) = text.first_field().filter(|_| filled.starts_with('-')) {
                return Err(CallerValueError(format!(
                    "the value of {field} starts with -, which would be read as an option"
                )));
            }
            values.args.push((*position, filled));
        }
        Ok(values)
    }
}
