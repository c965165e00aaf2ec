//! Keeps secrets out of a settings file, by giving each a variable.

use anyhow::{Result, ensure};

use crate::registry::{Input, Placing};
use crate::secrets::{credentials_in, names_a_secret};
use crate::settings::without_secrets::without_secret_words;
use crate::settings::{
    Expander, UpstreamSpec, Variables, escape, is_our_own, is_plain_name, read_dotenv,
    variables_named_in,
};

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

    /// Moves a value to a variable, if a credential is written out in it.
    pub fn without_secret(&mut self, label: &str, written: &str) -> String {
        let is_written_out =
            |secret: &String| !secret.is_empty() && written.contains(&escape(secret));
        match Expander::for_setting(self.existing).expand(written) {
            Ok(value) if credentials_in(label, &value).iter().any(is_written_out) => {
                self.reference(label, &value)
            }
            _ => written.into(),
        }
    }

    /// As `without_secret`, for a flag's value. That may be a header, as in `Authorization: TOKEN`.
    fn flags_value_without_secret(&mut self, flag: &str, value: &str) -> String {
        let is_header = |(name, _): &(&str, &str)| is_plain_name(name) && names_a_secret(name);
        match value.split_once(':').filter(is_header) {
            Some((name, value)) => format!("{name}:{}", self.without_secret(name, value)),
            None => self.without_secret(flag.trim_start_matches('-'), value),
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
                    format!("{name}={}", self.flags_value_without_secret(name, value))
                }
                None if previous.starts_with('-') => {
                    self.flags_value_without_secret(previous, word)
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
            if !secret.trim().is_empty() {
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
        // A quote or a backslash stands outside the quotes, with a backslash before it.
        let quoted = String::from_iter(value.chars().map(|letter| match letter {
            '\'' | '\\' => format!("'\\{letter}'"),
            _ => letter.into(),
        }));
        let line = format!("{name}='{quoted}'\n");
        let read_back = read_dotenv(&line).ok().and_then(|mut all| all.remove(name));
        ensure!(
            read_back.as_ref() == Some(value),
            "A .env file cannot hold the value for {name}"
        );
        lines += &line;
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_secrets_are_read_back_as_they_were(values in ["a[a'\"\\\\$# \n{}]{0,8}"; 2]) {
            let names = ["A_TOKEN", "B_TOKEN"].map(String::from);
            let variables = Variables::from_iter(names.into_iter().zip(values));
            prop_assert_eq!(read_dotenv(&as_lines(&variables).unwrap()), Ok(variables));
        }
    }
}
