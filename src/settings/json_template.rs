//! Defines a JSON value whose texts are filled in for each call: a request's body, or a rule's pin.

use serde_json::Value;

use super::{Mistake, Template};

/// A JSON value in which each string has been read as a `T`.
#[derive(Clone, PartialEq)]
pub enum JsonTemplate<T = Template> {
    Text(T),
    List(Vec<Self>),
    Table(Vec<(String, Self)>),
    Fixed(Value),
}

impl<T> JsonTemplate<T> {
    /// Reads the value of `key`. `read_text` gets each string, after the key that is nearest to it.
    pub fn read(
        key: &str,
        written: &Value,
        read_text: &impl Fn(&str, &str) -> Result<T, Mistake>,
    ) -> Result<Self, Mistake> {
        Ok(match written {
            Value::String(text) => Self::Text(read_text(key, text)?),
            Value::Array(items) => {
                let items = items.iter().map(|item| Self::read(key, item, read_text));
                Self::List(items.collect::<Result<_, _>>()?)
            }
            Value::Object(members) => {
                let mut table = Vec::new();
                for (key, member) in members {
                    table.push((key.clone(), Self::read(key, member, read_text)?));
                }
                Self::Table(table)
            }
            other => Self::Fixed(other.clone()),
        })
    }

    /// Returns each text with the key that is nearest to it. `key` is that of the whole value.
    pub fn texts<'a>(&'a self, key: &'a str) -> Vec<(&'a str, &'a T)> {
        match self {
            Self::Text(text) => vec![(key, text)],
            Self::List(items) => items.iter().flat_map(|item| item.texts(key)).collect(),
            Self::Table(members) => members.iter().flat_map(|(key, it)| it.texts(key)).collect(),
            Self::Fixed(_) => Vec::new(),
        }
    }

    /// Returns the value, with each text as `fill_text` gives it.
    pub fn fill<E>(&self, fill_text: &impl Fn(&T) -> Result<String, E>) -> Result<Value, E> {
        match self {
            Self::Text(text) => fill_text(text).map(Value::from),
            Self::List(items) => items.iter().map(|item| item.fill(fill_text)).collect(),
            Self::Table(members) => members
                .iter()
                .map(|(key, member)| Ok((key, member.fill(fill_text)?)))
                .collect(),
            Self::Fixed(value) => Ok(value.clone()),
        }
    }
}
