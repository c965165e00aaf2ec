//! Compiles a rule's `hook`.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::Client;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use crate::outbound::{self, ClientError, Guard};
use crate::secrets::Recipient;
use crate::settings::{AtKey, Endpoint, HookSpec, Mistake, Origin, mistake, secs};

const MAX_TIMEOUT_SECS: u32 = 300;

/// A service that is asked about calls.
#[derive(Clone)]
pub struct Hook {
    pub endpoint: Endpoint,
    pub headers: HeaderMap,
    pub sees_results: bool,
    pub timeout: Duration,
    /// The hook of a stored rule is held to `manage.allow_networks`.
    guard: Option<Guard>,
    guarded_client: Arc<OnceLock<Result<Client, ClientError>>>,
}

impl Hook {
    pub(super) fn compile(spec: &HookSpec, origin: &Origin) -> Result<Self, Mistake> {
        if !(1..=MAX_TIMEOUT_SECS).contains(&spec.timeout_secs) {
            return Err(mistake!(
                "hook.timeout_secs: expected 1 to {MAX_TIMEOUT_SECS}"
            ));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &spec.headers {
            Recipient::Nobody.remember_if_secret(name, value);
            let header = HeaderName::try_from(name)
                .ok()
                .zip(HeaderValue::try_from(value.trim()).ok());
            let unsendable = || mistake!("hook.headers.{name}: it cannot be sent as a header");
            let (name, value) = header.ok_or_else(unsendable)?;
            headers.insert(name, value);
        }
        Ok(Self {
            endpoint: Endpoint::try_from(spec.url.clone()).at("hook.url")?,
            headers,
            sees_results: spec.results,
            timeout: secs(spec.timeout_secs),
            guard: origin
                .bounds()
                .map(|it| Guard::for_stored_entries(&it.networks)),
            guarded_client: Arc::default(),
        })
    }

    /// Returns the client that may reach it.
    pub fn client(&self) -> Result<Client, ClientError> {
        match &self.guard {
            Some(guard) => self
                .guarded_client
                .get_or_init(|| guard.client(&[]))
                .clone(),
            None => outbound::client().cloned(),
        }
    }
}

impl PartialEq for Hook {
    fn eq(&self, other: &Self) -> bool {
        self.endpoint == other.endpoint
            && self.headers == other.headers
            && self.sees_results == other.sees_results
            && self.timeout == other.timeout
    }
}
