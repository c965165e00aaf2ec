//! Finds the credentials that only the settings as a whole show to be such.

use super::personal::FieldUse;
use super::{CallerField, Settings, Variables};
use crate::secrets::{Recipient, names_a_secret};

/// A tool may read `.env`, so its credentials are masked even if no setting uses them.
pub fn remember_in_env_file(variables: &Variables) {
    variables.iter().for_each(remember_by_name);
}

/// A value that nobody may be sent is not judged by its form, since it may as well be an id.
fn remember_by_name((name, value): (&String, &String)) {
    Recipient::Nobody.remember_url_login(value);
    if names_a_secret(name) {
        Recipient::Nobody.remember_if_secret(name, value);
    }
}

/// Remembers the credentials among the grants' `vars`, and which built-in tool gets which key.
pub fn remember_in_settings(settings: &Settings) {
    let vars = settings.grants().flat_map(|grant| &grant.vars.0);
    vars.for_each(remember_by_name);
    for sent in settings.caller_fields() {
        let CallerField::Var(name) = sent.field else {
            continue;
        };
        for value in settings.grants().filter_map(|grant| grant.vars.0.get(name)) {
            sent.recipient.remember_url_login(value);
            if sent.is_credential() {
                sent.recipient.remember(value);
            }
        }
    }
    let search = &settings.search;
    for (tool, key) in [
        ("huggingface", &settings.huggingface.token),
        ("search", &search.serper_api_key),
        ("search", &search.brave_api_key),
        ("search", &search.tavily_api_key),
    ] {
        Recipient::Tool(tool.into()).remember(key.get().unwrap_or_default());
    }
}

impl FieldUse<'_> {
    /// A value is a credential if it has a secret's name, or is sent under one.
    fn is_credential(&self) -> bool {
        let own_name = match self.field {
            CallerField::Id | CallerField::Name => return false,
            CallerField::Var(name) | CallerField::Claim(name) => name.as_str(),
            CallerField::Header(name) => name.as_str(),
        };
        names_a_secret(own_name) || names_a_secret(self.holder)
    }
}

impl Settings {
    /// Returns the fields by which a request brings credentials of its own, each with its recipient.
    pub fn credentials_from_requests(&self) -> Vec<(Recipient, CallerField)> {
        let comes_with_request =
            |sent: &FieldUse| matches!(sent.field, CallerField::Claim(_) | CallerField::Header(_));
        let uses = self.caller_fields().into_iter();
        uses.filter(|sent| comes_with_request(sent) && sent.is_credential())
            .map(|sent| (sent.recipient, sent.field.clone()))
            .collect()
    }
}
