//! Describes an `openapi` upstream, with its variables filled in.

use std::path::PathBuf;

use reqwest::header::HeaderMap;
use rustls::pki_types::CertificateDer;

use super::Endpoint;

/// An API, and how to call it.
#[derive(Clone)]
pub struct Api {
    pub document: DocumentPlace,
    pub base_url: Option<Endpoint>,
    pub headers: HeaderMap,
    pub query: Vec<(String, String)>,
    /// Those of `ca_file`.
    pub certificates: Vec<CertificateDer<'static>>,
    pub tags: Vec<String>,
    pub max_tool_bytes: usize,
}

/// Where an OpenAPI document is.
#[derive(Clone, PartialEq)]
pub enum DocumentPlace {
    File(PathBuf),
    Url(Endpoint),
}

impl DocumentPlace {
    /// Its URL, unless it is a file.
    pub fn url(&self) -> Option<&url::Url> {
        match self {
            Self::Url(endpoint) => Some(endpoint.url()),
            Self::File(_) => None,
        }
    }

    pub(super) fn read(written: String) -> Result<Self, &'static str> {
        if written.contains("://") {
            written.try_into().map(Self::Url)
        } else {
            Ok(Self::File(written.into()))
        }
    }
}

impl Api {
    /// Whether the settings give every request a query parameter of this name.
    pub fn sets_query(&self, name: &str) -> bool {
        let in_base_url = self.base_url.iter();
        let mut in_base_url = in_base_url.flat_map(|base| base.url().query_pairs());
        in_base_url.any(|(own, _)| own.eq_ignore_ascii_case(name))
            || self
                .query
                .iter()
                .any(|(own, _)| own.eq_ignore_ascii_case(name))
    }

    /// Whether the settings give every request a cookie of this name.
    pub fn sets_cookie(&self, name: &str) -> bool {
        let headers = self.headers.get_all(reqwest::header::COOKIE).into_iter();
        headers
            .flat_map(|header| header.to_str().unwrap_or_default().split(';'))
            .filter_map(|cookie| cookie.split_once('='))
            .any(|(own, _)| own.trim().eq_ignore_ascii_case(name))
    }
}
