//! Text that differs by caller, such as `Bearer ${caller.vars.token}`.

use std::fmt;

use reqwest::header::{self, HeaderName};

/// Something that is known of a caller, or of their request.
#[derive(Clone, PartialEq)]
pub enum CallerField {
    Id,
    Name,
    Var(String),
    Claim(String),
    Header(HeaderName),
}

impl CallerField {
    /// Reads what stands between `${` and `}`. It gives `None` for an ordinary variable.
    pub(super) fn read(reference: &str) -> Option<Result<Self, String>> {
        if !reference.starts_with("caller.") && !reference.starts_with("request.") {
            return None;
        }
        let named = |start: &str| {
            let name = reference.strip_prefix(start)?;
            Some(name).filter(|name| !name.is_empty() && !name.contains(":-"))
        };
        let field = match reference {
            "caller.id" => Some(Self::Id),
            "caller.name" => Some(Self::Name),
            _ => None,
        };
        let field = field
            .or_else(|| Some(Self::Var(named("caller.vars.")?.into())))
            .or_else(|| Some(Self::Claim(named("caller.claims.")?.into())))
            .or_else(|| Some(Self::Header(named("request.headers.")?.parse().ok()?)));
        let credentials = [
            header::AUTHORIZATION,
            header::PROXY_AUTHORIZATION,
            header::COOKIE,
        ];
        Some(match field {
            Some(Self::Header(name)) if credentials.contains(&name) => Err(format!(
                "${{{reference}}} cannot be read: a caller's credentials never go upstream"
            )),
            Some(field) => Ok(field),
            None => Err(format!(
                "${{{reference}}} is none of caller.id, caller.name, caller.vars.NAME, \
                 caller.claims.NAME and request.headers.NAME"
            )),
        })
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
    pub(super) fn push_field(&mut self, field: CallerField) {
        self.fields.push((std::mem::take(&mut self.end), field));
    }

    /// The fields that it needs.
    pub fn fields(&self) -> impl Iterator<Item = &CallerField> {
        self.fields.iter().map(|(_, field)| field)
    }

    /// The field that it starts with.
    pub(super) fn first_field(&self) -> Option<&CallerField> {
        let (before, field) = self.fields.first()?;
        before.is_empty().then_some(field)
    }

    /// Its text with nothing for its fields.
    pub(super) fn without_fields(&self) -> String {
        let texts = self.fields.iter().map(|(before, _)| before.as_str());
        texts.chain([self.end.as_str()]).collect()
    }

    /// Its text, if that is the same for everyone.
    pub fn fixed(&self) -> Option<&str> {
        self.fields.is_empty().then_some(&self.end)
    }

    /// Its text with each field's value.
    pub fn fill<E>(&self, value: impl Fn(&CallerField) -> Result<String, E>) -> Result<String, E> {
        let mut text = String::new();
        for (before, field) in &self.fields {
            text += before;
            text += &value(field)?;
        }
        Ok(text + &self.end)
    }

    /// Refuses a request's header, where the caller must have no say.
    pub fn without_request_headers(self) -> Result<Self, String> {
        let chosen = self
            .fields()
            .find(|field| matches!(field, CallerField::Header(_)));
        match chosen.map(CallerField::to_string) {
            Some(field) => Err(format!(
                "{field} is the caller's own choice, so it works only in headers and query"
            )),
            None => Ok(self),
        }
    }
}

impl From<String> for CallerText {
    fn from(end: String) -> Self {
        Self {
            fields: Vec::new(),
            end,
        }
    }
}
