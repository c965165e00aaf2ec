//! Keeps secrets out of a settings file, by giving each a variable.

use anyhow::{Result, ensure};

use crate::registry::{Input, Placing};
use crate::secrets::{credentials_in, names_a_secret};
use crate::settings::without_secrets::without_secret_words;
use crate::settings::{Expander, UpstreamSpec, Variables, escape, is_our_own, variables_named_in};

/// The variables that one entry's secrets have been moved to.
pub struct SecretVariables<'a> {
    owner: &'a str,
    /// The variables that are set already. None of them is given another value.
    existing: &'a Variables,
    pub added: Variables,
}

impl<'a> SecretVariables<'a> {
    pub fn new(owner: &'a str, existing: &'a Variables) -> Self {
        Self {
            owner,
            existing,
            added: Variables::new(),
        }
    }

    /// Returns the `${NAME}` that stands for a secret. Its name says that it is one, so it is masked.
    pub fn reference(&mut self, label: &str, value: &str) -> String {
        let stem = format!("{}_{label}", self.owner).to_ascii_uppercase();
        let mut stem = stem.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        if !names_a_secret(&stem) {
            stem += "_SECRET";
        }
        if stem.starts_with(|it: char| it.is_ascii_digit()) || is_our_own(&stem) {
            stem.insert_str(0, "MCP_");
        }
        let mut name = stem.clone();
        for number in 2.. {
            match self.existing.get(&name).or(self.added.get(&name)) {
                Some(other) if other != value => name = format!("{stem}_{number}"),
                Some(_) => break,
                None => _ = self.added.insert(name.clone(), value.into()),
            }
        }
        format!("${{{name}}}")
    }

    /// Moves a value that holds a credential to a variable. One that names a variable stays.
    pub fn without_secret(&mut self, label: &str, written: &str) -> String {
        let no_variables = Variables::new();
        let value = Expander::for_setting(&no_variables).expand(written).ok();
        let value = value.filter(|_| variables_named_in(written).is_empty());
        match value.filter(|value| !credentials_in(label, value).is_empty()) {
            Some(secret) => self.reference(label, &secret),
            None => written.into(),
        }
    }

    /// As `without_secret`, for a program's arguments. Each is labelled by its flag.
    pub fn arguments_without_secrets(&mut self, words: &[String]) -> Vec<String> {
        let previous = [""].into_iter().chain(words.iter().map(String::as_str));
        let mut written = Vec::new();
        for (previous, word) in previous.zip(words) {
            // A value in base64 may end in `=`.
            let is_assignment = |(name, value): &(&str, &str)| {
                let is_padding = value.trim_matches('=').is_empty();
                !name.contains([':', '/', ' ']) && !is_padding && !is_secrets_flag(previous)
            };
            written.push(match word.split_once('=').filter(is_assignment) {
                Some((name, value)) => {
                    let value = self.without_secret(name.trim_start_matches('-'), value);
                    format!("{name}={value}")
                }
                None if previous.starts_with('-') => {
                    // As in `--header "Authorization: Bearer TOKEN"`.
                    let header = word
                        .split_once(':')
                        .filter(|(name, _)| names_a_secret(name));
                    match header {
                        Some((name, value)) => {
                            format!("{name}:{}", self.without_secret(name, value))
                        }
                        None => self.without_secret(previous.trim_start_matches('-'), word),
                    }
                }
                None => self.without_secret("argument", word),
            });
        }
        written
    }

    /// Moves each credential of an MCP server's entry to a variable.
    pub fn move_out_of(&mut self, spec: &mut UpstreamSpec) {
        if let Some(line) = &mut spec.command
            && without_secret_words(line.clone()) != *line
            && variables_named_in(line).is_empty()
        {
            *line = self.reference("command", line);
        }
        spec.args = self.arguments_without_secrets(&spec.args);
        spec.url = spec.url.take().map(|url| self.without_secret("url", &url));
        for (name, value) in spec.env.iter_mut().chain(&mut spec.headers) {
            *value = self.without_secret(name, value);
        }
        if let Some(login) = spec.oauth.as_mut() {
            let secret = login.client_secret.written_mut();
            if !secret.is_empty() {
                *secret = self.reference("client_secret", secret);
            }
        }
    }
}

fn is_secrets_flag(word: &str) -> bool {
    word.starts_with('-') && !word.contains('=') && names_a_secret(word)
}

/// Returns the lines that set these variables in `.env`.
pub fn as_lines(variables: &Variables) -> Result<String> {
    let mut lines = String::new();
    for (name, value) in variables {
        ensure!(
            !value.contains('\r'),
            "The value for {name} holds a carriage return."
        );
        lines += &format!("{name}='{}'\n", value.replace('\'', r"'\''"));
    }
    Ok(lines)
}

impl Placing for SecretVariables<'_> {
    fn plain(&self, text: &str) -> String {
        escape(text)
    }

    fn secret(&mut self, input: &Input, value: &str) -> String {
        self.reference(&input.name, value)
    }
}
