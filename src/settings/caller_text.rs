//! Defines text that differs by caller, such as `Bearer ${caller.vars.token}`.

use std::fmt;

use reqwest::header::{AUTHORIZATION, COOKIE, HeaderName, PROXY_AUTHORIZATION};

use super::{Mistake, mistake};

/// A value of the caller or of their request, to which a setting can refer.
#[derive(Clone, PartialEq)]
pub enum CallerField {
    Id,
    Name,
    Var(String),
    Claim(String),
    Header(HeaderName),
}

impl CallerField {
    /// Reads the text between `${` and `}`. Returns `None` for an ordinary variable.
    pub(super) fn read(reference: &str) -> Result<Option<Self>, Mistake> {
        let is_name = |name: &str| !name.is_empty() && !name.contains(":-");
        let field = match reference.splitn(3, '.').collect::<Vec<_>>()[..] {
            ["caller", "id"] => Self::Id,
            ["caller", "name"] => Self::Name,
            ["caller", "vars", name] if is_name(name) => Self::Var(name.into()),
            ["caller", "claims", name] if is_name(name) => Self::Claim(name.into()),
            ["request", "headers", name] if let Ok(name) = name.parse() => {
                if [AUTHORIZATION, PROXY_AUTHORIZATION, COOKIE].contains(&name) {
                    return Err(mistake!(
                        "${{{reference}}} cannot be read: a caller's credentials never go upstream"
                    ));
                }
                Self::Header(name)
            }
            ["caller" | "request", _, ..] => {
                return Err(mistake!(
                    "${{{reference}}} is none of caller.id, caller.name, caller.vars.NAME, \
                     caller.claims.NAME and request.headers.NAME"
                ));
            }
            _ => return Ok(None),
        };
        Ok(Some(field))
    }
}

impl fmt::Display for CallerField {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id => write!(formatter, "${{caller.id}}"),
            Self::Name => write!(formatter, "${{caller.name}}"),
            Self::Var(name) => write!(formatter, "${{caller.vars.{name}}}"),
            Self::Claim(name) => write!(formatter, "${{caller.claims.{name}}}"),
            Self::Header(name) => write!(formatter, "${{request.headers.{name}}}"),
        }
    }
}

/// A text whose variables have been filled in, and whose fields are filled in for each caller. No
/// value is read a second time.
#[derive(Clone, Default, PartialEq)]
pub struct CallerText {
    /// Each field, with the text before it.
    pub(super) fields: Vec<(String, CallerField)>,
    pub(super) end: String,
}

impl CallerText {
    pub fn fields(&self) -> impl Iterator<Item = &CallerField> {
        self.fields.iter().map(|(_, field)| field)
    }

    /// Returns the field at the very start of the text, if there is one.
    pub(super) fn first_field(&self) -> Option<&CallerField> {
        let (before, field) = self.fields.first()?;
        before.is_empty().then_some(field)
    }

    /// Returns the text with its fields left empty.
    pub(super) fn without_fields(&self) -> String {
        let texts = self.fields.iter().map(|(before, _)| before.as_str());
        texts.chain([self.end.as_str()]).collect()
    }

    /// Returns the text, if it has no fields.
    pub fn fixed(&self) -> Option<&str> {
        self.fields.is_empty().then_some(&self.end)
    }

    /// Returns the text with each field replaced by its value.
    pub fn fill<E>(&self, value: impl Fn(&CallerField) -> Result<String, E>) -> Result<String, E> {
        let mut text = String::new();
        for (before, field) in &self.fields {
            text += before;
            text += &value(field)?;
        }
        Ok(text + &self.end)
    }
}
