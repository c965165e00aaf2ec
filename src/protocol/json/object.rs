//! Reads and changes the members of an object, which keep their order and their bytes.

use std::borrow::Cow;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::types::{Json, Member, Object};
use super::{Writer, strings};
use crate::secrets::Mask;

impl Object {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&Json> {
        let member = self.0.iter().rfind(|member| member.is(name))?;
        Some(&member.value)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Json> {
        let member = self.0.iter_mut().rfind(|member| member.is(name))?;
        Some(&mut member.value)
    }

    /// Whether it has this member, with a value other than null.
    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| !value.is_null())
    }

    pub fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        self.get(name)?.text()
    }

    /// Whether a member is this string.
    pub fn has_text(&self, name: &str, text: &str) -> bool {
        self.get(name).is_some_and(|value| value.has_text(text))
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.get(name)?.read().ok()
    }

    pub fn object(&self, name: &str) -> Option<Cow<'_, Self>> {
        self.get(name)?.object()
    }

    pub fn object_mut(&mut self, name: &str) -> Option<&mut Self> {
        self.get_mut(name)?.object_mut()
    }

    pub fn mask(&mut self, mask: &Mask) {
        let masked = Json::from(std::mem::take(self)).masked(mask);
        *self = masked.into_object().unwrap_or_default();
    }

    /// The value at the end of a path of members.
    pub fn at(&self, path: &[impl AsRef<str>]) -> Option<Json> {
        let (first, rest) = path.split_first()?;
        let value = self.get(first.as_ref())?;
        if rest.is_empty() {
            Some(value.clone())
        } else {
            value.object()?.at(rest)
        }
    }

    /// Sets a member in its place, or at the end. `name` must need no escape in JSON.
    pub fn set(&mut self, name: &'static str, value: impl Into<Json>) {
        let value = value.into();
        let Some(first) = self.0.iter().position(|member| member.is(name)) else {
            let key = Bytes::from_static(name.as_bytes());
            return self.0.push(Member::new(key, value));
        };
        self.0[first].value = value;
        if self.0[first + 1..].iter().any(|member| member.is(name)) {
            let later = self.0.split_off(first + 1);
            self.0
                .extend(later.into_iter().filter(|member| !member.is(name)));
        }
    }

    pub fn with(mut self, name: &'static str, value: impl Into<Json>) -> Self {
        self.set(name, value);
        self
    }

    /// Sets a member of the object under `outer`, which is made if there is none.
    pub fn set_within(&mut self, outer: &'static str, name: &'static str, value: impl Into<Json>) {
        match self.object_mut(outer) {
            Some(inner) => inner.set(name, value),
            None => self.set(outer, Self::default().with(name, value)),
        }
    }

    /// Appends a member, and escapes its name as needed.
    pub fn push(&mut self, name: &str, value: impl Into<Json>) {
        let quoted = Bytes::from(Json::from(name).to_vec());
        let key = quoted.slice(1..quoted.len() - 1);
        self.0.push(Member::new(key, value.into()));
    }

    pub fn remove(&mut self, name: &str) -> Option<Json> {
        let removed = self.0.extract_if(.., |member| member.is(name));
        removed.last().map(|member| member.value)
    }

    /// Keeps only the members whose names are wanted.
    pub fn retain(&mut self, is_wanted: impl Fn(&str) -> bool) {
        self.0
            .retain(|member| is_wanted(&strings::decode(&member.key)));
    }

    pub fn remove_nulls(&mut self, names: &[&str]) {
        let is_named = |member: &Member| names.iter().any(|name| member.is(name));
        self.0
            .retain(|member| !(member.value.is_null() && is_named(member)));
    }

    pub fn iter(&self) -> impl Iterator<Item = (Cow<'_, str>, &Json)> {
        self.0
            .iter()
            .map(|member| (strings::decode(&member.key), &member.value))
    }

    /// As `Json::any_text`.
    pub fn any_text(&self, is_wanted: &mut dyn FnMut(&[u8]) -> bool) -> bool {
        self.0.iter().any(|member| {
            let has_wanted_key = match member.key_has_escape {
                true => is_wanted(strings::decode(&member.key).as_bytes()),
                false => is_wanted(&member.key),
            };
            has_wanted_key || member.value.any_text(is_wanted)
        })
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Cow<'_, str>, &mut Json)> {
        let members = self.0.iter_mut();
        members.map(|member| (strings::decode(&member.key), &mut member.value))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Json> {
        self.0.iter_mut().map(|member| &mut member.value)
    }

    /// The length of its text in bytes.
    pub fn size(&self) -> usize {
        // Each member has two quotes, a colon, and a comma or the closing brace.
        let members = self
            .0
            .iter()
            .map(|member| member.key.len() + member.value.size() + 4);
        1 + members.sum::<usize>().max(1)
    }

    pub(super) fn write(&self, writer: &mut Writer) {
        writer.push(b"{");
        for (index, member) in self.0.iter().enumerate() {
            writer.push(if index == 0 { b"\"" } else { b",\"" });
            writer.push(&member.key);
            writer.push(b"\":");
            member.value.write(writer);
        }
        writer.push(b"}");
    }
}
