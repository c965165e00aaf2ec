//! Defines values that print without their secrets.

use std::fmt;

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};
use url::Url;

use super::Mistake;
use crate::secrets::Recipient;

/// The text that is printed in place of a secret setting.
pub const HIDDEN: &str = "(hidden)";

/// A secret in a `Spec`. Unlike a `Secret`, it serialises as itself, and reading it masks nothing.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, description = "")]
pub struct SecretText(String);

impl SecretText {
    /// Returns the secret without surrounding space, unless it is blank.
    pub fn get(&self) -> Option<&str> {
        Some(self.0.trim()).filter(|text| !text.is_empty())
    }

    /// Returns the text as it is written, so that a variable can take its place.
    pub fn written_mut(&mut self) -> &mut String {
        &mut self.0
    }

    /// Replaces the secret with a word that says whether there is one.
    pub(super) fn hide(&mut self) {
        self.0 = self.get().map_or("", |_| HIDDEN).into();
    }
}

/// A secret that cannot be printed. Making one registers it for masking.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(from = "String")]
#[schemars(with = "String")]
pub struct Secret(SecretString);

impl Secret {
    /// Returns the secret without surrounding space, unless it is blank.
    pub fn get(&self) -> Option<&str> {
        Some(self.0.expose_secret().trim()).filter(|text| !text.is_empty())
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Recipient::Nobody.remember(&text);
        Self(text.into())
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.get().map_or("", |_| HIDDEN))
    }
}

/// An http or https URL that prints without its credentials and query.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Endpoint(Url);

impl Endpoint {
    /// Makes an endpoint of a URL that is written in the source.
    #[expect(
        clippy::expect_used,
        reason = "only literals in the source get here, never input"
    )]
    pub fn built_in(url: &'static str) -> Self {
        Self(Url::parse(url).expect("a valid URL"))
    }

    /// Returns the whole URL, credentials included.
    pub fn url(&self) -> &Url {
        &self.0
    }

    /// Whether this is `url`, with or without a trailing slash.
    pub fn is(&self, url: &str) -> bool {
        // Ours has had its braces encoded, such as those of Entra's `{tenantid}`.
        let url = url.replace('{', "%7B").replace('}', "%7D");
        self.0.as_str().trim_end_matches('/') == url.trim_end_matches('/')
    }

    /// Returns this URL with `path` added to its own path.
    pub fn join(&self, path: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(&format!("{}/{path}", self.0.path().trim_end_matches('/')));
        url
    }
}

impl TryFrom<String> for Endpoint {
    type Error = Mistake;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Recipient::Nobody.remember_url_login(&text);
        let url = Url::parse(text.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self)
            .ok_or("expected a URL that starts with http:// or https://".into())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = &self.0;
        write!(formatter, "{}://", url.scheme())?;
        if !url.username().is_empty() || url.password().is_some() {
            write!(formatter, "{HIDDEN}@")?;
        }
        formatter.write_str(&url[url::Position::BeforeHost..url::Position::AfterPath])?;
        if url.query().is_some() {
            write!(formatter, "?{HIDDEN}")?;
        }
        Ok(())
    }
}

impl Serialize for Endpoint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Whether credentials for `trusted` may be sent to `other`: it has the same host, on any port, and
/// is not http where `trusted` is https.
pub fn is_same_host(trusted: &Url, other: &Url) -> bool {
    trusted.host() == other.host() && (trusted.scheme() == "http" || other.scheme() == "https")
}
