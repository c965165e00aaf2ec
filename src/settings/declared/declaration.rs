//! Defines what commands and requests have in common.

use super::Arguments;
use crate::settings::{CallerField, Mistake, Template, mistake};

/// A command or a request, seen as a tool.
pub struct Declaration<'a> {
    /// Where it is set, such as `commands.status`.
    pub key: String,
    pub name: &'a str,
    pub description: &'a str,
    pub arguments: &'a Arguments,
    pub timeout_secs: Option<u32>,
    /// Each template, with the name of the header, parameter or variable that it fills, or else "".
    pub(super) templates: Vec<(&'a str, &'a Template)>,
}

impl<'a> Declaration<'a> {
    /// Returns each field of the caller that it uses, with the name under which that is sent.
    pub fn caller_fields(&self) -> Vec<(&'a str, &'a CallerField)> {
        let mut fields = Vec::new();
        for &(holder, template) in &self.templates {
            fields.extend(template.caller_fields().map(|field| (holder, field)));
        }
        fields
    }

    fn places(&self) -> impl Iterator<Item = &str> {
        let templates = self.templates.iter();
        templates.flat_map(|(_, template)| template.places())
    }

    /// Refuses a zero time limit, and a `{name}` that is no argument.
    pub fn check(&self) -> Result<(), Mistake> {
        if self.timeout_secs == Some(0) {
            return Err("timeout_secs must be at least 1".into());
        }
        let is_unknown = |name: &&str| self.arguments.get(name).is_none();
        match self.places().find(is_unknown) {
            Some(name) => Err(mistake!(
                "{{{name}}} is not among its arguments. For that very text, write {{{{{name}}}}}"
            )),
            None => Ok(()),
        }
    }

    /// Returns a warning for each unused argument, and for a missing description.
    pub fn warnings(&self) -> Vec<String> {
        let key = &self.key;
        let is_unused = |name: &&str| self.places().all(|place| place != *name);
        let names = self.arguments.iter().map(|argument| argument.name.as_str());
        let mut warnings = Vec::new();
        for name in names.filter(is_unused) {
            warnings.push(format!(
                "{key}.arguments.{name} is not used. Write {{{name}}} where it goes"
            ));
        }
        if self.description.trim().is_empty() {
            warnings.push(format!(
                "{key} has no description, so a model cannot tell when to use it"
            ));
        }
        warnings
    }
}
