//! Defines `[commands]` and `[requests]`, whose tables are tools.

mod arguments;
mod command;
mod request;
mod script;

pub use arguments::{Argument, Arguments};
pub use command::Command;
pub use request::{BodyPlan, JsonTemplate, Request, RequestPlan};
pub(super) use script::check as check_scripts;

use super::{CallerField, Settings, Template, USUAL_NAME_LENGTH, Variables, is_plain_name};
use crate::secrets::Recipient;

/// What commands and requests have in common.
pub struct Declaration<'a> {
    /// Where it is set, such as `commands.status`.
    pub key: String,
    pub name: &'a str,
    pub description: &'a str,
    pub arguments: &'a Arguments,
    pub timeout_secs: Option<u32>,
    /// Each with the name of the header, parameter or variable that it fills, if it has one.
    templates: Vec<(&'a str, &'a Template)>,
}

impl Settings {
    /// Yields every command, and then every request.
    pub fn declarations(&self) -> impl Iterator<Item = Declaration<'_>> {
        let commands = self.commands.iter();
        let requests = self.requests.iter();
        commands
            .map(|(name, command)| command.declaration(name))
            .chain(requests.map(|(name, request)| request.declaration(name)))
    }
}

/// Makes each table's plan, and returns the mistakes.
pub(super) fn resolve(
    settings: &mut Settings,
    variables: &Variables,
    built_in_names: &[&str],
) -> Vec<String> {
    let mut mistakes = Vec::new();
    for (name, command) in &mut settings.commands {
        let mistake = command
            .resolve(&Recipient::Tool(name.as_str().into()), variables)
            .err();
        mistakes.extend(mistake.map(|why| format!("commands.{name}: {why}")));
    }
    for (name, request) in &mut settings.requests {
        let mistake = request
            .resolve(&Recipient::Tool(name.as_str().into()), variables)
            .err();
        mistakes.extend(mistake.map(|why| format!("requests.{name}: {why}")));
    }
    for tool in settings.declarations() {
        let checked = check_name(tool.name, settings, built_in_names).and_then(|()| tool.check());
        mistakes.extend(checked.err().map(|why| format!("{}: {why}", tool.key)));
    }
    mistakes
}

fn check_name(name: &str, settings: &Settings, built_in_names: &[&str]) -> Result<(), String> {
    if !is_plain_name(name) || name.len() > USUAL_NAME_LENGTH {
        return Err(format!(
            "a tool's name is up to {USUAL_NAME_LENGTH} letters, digits, _ and -"
        ));
    }
    let disabled = &settings.tools.disabled;
    let replaces_it =
        disabled.restricts(name.into()) && !disabled.without_star().restricts(name.into());
    if built_in_names.contains(&name) && !replaces_it {
        return Err(
            "a built-in tool has that name, and a pattern for that one would disable this one \
             too. Choose another name, or write tools.disabled = [\"*\"], with \"!NAME\" for each \
             built-in tool that you keep"
                .into(),
        );
    }
    if settings.commands.contains_key(name) && settings.requests.contains_key(name) {
        return Err("a command and a request have that name".into());
    }
    Ok(())
}

impl<'a> Declaration<'a> {
    /// What it needs to know of the caller, each with the name under which it is sent.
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

    fn check(&self) -> Result<(), String> {
        if self.timeout_secs == Some(0) {
            return Err("timeout_secs must be at least 1".into());
        }
        match self
            .places()
            .find(|name| self.arguments.get(name).is_none())
        {
            Some(name) => Err(format!(
                "{{{name}}} is not among its arguments. For that very text, write {{{{{name}}}}}"
            )),
            None => Ok(()),
        }
    }

    /// A sentence for each thing that is allowed, but is unlikely to be meant.
    pub fn warnings(&self) -> Vec<String> {
        let key = &self.key;
        let is_unused = |name: &&str| self.places().all(|place| place != *name);
        let names = self.arguments.iter().map(|argument| argument.name.as_str());
        let mut warnings: Vec<_> = names
            .filter(is_unused)
            .map(|name| {
                format!("{key}.arguments.{name} is not used. Write {{{name}}} where it goes")
            })
            .collect();
        if self.description.trim().is_empty() {
            warnings.push(format!(
                "{key} has no description, so a model cannot tell when to use it"
            ));
        }
        warnings
    }
}
