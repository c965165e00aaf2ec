//! Defines one table of `[requests]`.

use std::collections::BTreeMap;

use reqwest::Method;
use reqwest::header::{HeaderName, HeaderValue};
use rustls::pki_types::CertificateDer;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Arguments, Declaration};
use crate::secrets::{Recipient, names_a_secret};
use crate::settings::certificates::certificates;
use crate::settings::expand::Expander;
use crate::settings::lenient::Verbatim;
use crate::settings::{
    AtKey, Endpoint, JsonTemplate, Mistake, Template, Variables, mistake, without_secrets,
};

const METHODS: [&str; 8] = [
    "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY",
];

/// A request as it is written, with its `${VARIABLES}` unexpanded.
#[derive(Clone, PartialEq, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(description = "An HTTP request that is offered as a tool.")]
pub struct Request {
    /// What a model is told of the tool.
    description: String,
    /// The default is GET, or POST if there is a body.
    method: Option<String>,
    /// The URL, with `{name}` for an argument.
    #[serde(serialize_with = "without_secrets::url")]
    url: Option<String>,
    /// The request's headers.
    #[serde(serialize_with = "without_secrets::names_only")]
    headers: BTreeMap<String, String>,
    /// It is added to the URL.
    #[serde(serialize_with = "without_secrets::names_only")]
    query: BTreeMap<String, String>,
    /// A body that is sent as JSON.
    #[serde(serialize_with = "without_secrets::body")]
    json: Option<Verbatim>,
    /// A body that is sent as a form.
    #[serde(serialize_with = "without_secrets::body")]
    form: Option<Verbatim>,
    /// Certificates in PEM form, which are trusted beside the system's.
    ca_file: Option<String>,
    /// Replaces `tools.timeout_secs`.
    timeout_secs: Option<u32>,
    /// Whether the tool changes nothing. Left out, it follows from the method.
    pub read_only: Option<bool>,
    pub arguments: Arguments,
    #[serde(skip)]
    pub plan: Option<RequestPlan>,
}

/// What to send, with the variables filled in.
#[derive(Clone, PartialEq)]
pub struct RequestPlan {
    pub method: Method,
    /// The URL without its path and query.
    pub origin: Endpoint,
    pub path: Vec<Template>,
    /// The parts of the URL's own query, whose text is encoded already.
    pub written_query: Vec<Template>,
    pub query: Vec<(String, Template)>,
    pub headers: Vec<(HeaderName, Template)>,
    pub body: Option<BodyPlan>,
    pub certificates: Vec<CertificateDer<'static>>,
}

#[derive(Clone, PartialEq)]
pub enum BodyPlan {
    Json(JsonTemplate),
    Form(JsonTemplate),
}

impl Request {
    /// Sets `plan`, or says what is wrong.
    pub fn resolve(&mut self, tool: &Recipient, variables: &Variables) -> Result<(), Mistake> {
        let expander = Expander::for_recipient(tool, variables);
        let written = self.url.as_deref().ok_or("give a url")?;
        let (url, _fragment) = Template::of_setting(written.trim(), expander)?.split_once('#');
        tool.remember_url(&url.without_places());
        let (place, query) = url.split_once('?');
        let (origin, path) = self.split_origin(&place)?;
        let body = self.body(expander)?;
        self.plan = Some(RequestPlan {
            method: self.method(body.is_some())?,
            origin,
            path,
            written_query: query.map(|query| query.split('&')).unwrap_or_default(),
            query: named_templates(&self.query, expander)?,
            headers: self.headers(expander)?,
            body,
            certificates: certificates(&self.ca_file, expander)?,
        });
        Ok(())
    }

    fn method(&self, has_body: bool) -> Result<Method, Mistake> {
        let usual = if has_body { "POST" } else { "GET" };
        let written = self.method.as_deref().unwrap_or(usual);
        let name = written.trim().to_uppercase();
        let method = name.parse().ok().filter(|_| METHODS.contains(&&*name));
        method.ok_or_else(|| mistake!("method: expected one of {}", METHODS.join(", ")))
    }

    fn split_origin(&self, url: &Template) -> Result<(Endpoint, Vec<Template>), Mistake> {
        let mut parts = url.split('/');
        // `https://host/path` splits into `https:`, an empty part, the host and then the path.
        let path = parts.split_off(parts.len().min(3));
        let origin: Option<Vec<_>> = parts.iter().map(Template::fixed).collect();
        let origin = origin.ok_or("url: an argument may stand in the path or the query only")?;
        let origin = Endpoint::try_from(origin.join("/")).at("url")?;
        let may_be_absent = |name: &&str| self.arguments.may_be_absent(name);
        if let Some(name) = path.iter().flat_map(Template::places).find(may_be_absent) {
            return Err(mistake!(
                "url: {{{name}}} is in the path, so it must be required or have a default"
            ));
        }
        Ok((origin, path))
    }

    fn headers(&self, expander: Expander) -> Result<Vec<(HeaderName, Template)>, Mistake> {
        let mut headers = Vec::new();
        for (name, value) in named_templates(&self.headers, expander)? {
            let (name, _) = parse_header(&name, &value.without_places())?;
            headers.push((name, value));
        }
        Ok(headers)
    }

    fn body(&self, expander: Expander) -> Result<Option<BodyPlan>, Mistake> {
        let read_text = |key: &str, text: &str| {
            let template = Template::of_setting(text, expander)?;
            if names_a_secret(key) {
                let secret = template.fixed().unwrap_or_default();
                expander.recipient().remember(&secret);
            }
            Ok(template)
        };
        let read = |written| JsonTemplate::read("", written, &read_text);
        Ok(match (&self.json, &self.form) {
            (None, None) => None,
            (Some(Verbatim(Value::String(text))), None) if is_json_text(text) => {
                return Err("json: expected a table, such as { title = \"{title}\" }".into());
            }
            (Some(Verbatim(json)), None) => Some(BodyPlan::Json(read(json)?)),
            (None, Some(Verbatim(form))) if form.is_object() => Some(BodyPlan::Form(read(form)?)),
            (None, Some(_)) => return Err("form: expected a table".into()),
            (Some(_), Some(_)) => return Err("give json or form, not both".into()),
        })
    }

    pub fn declaration<'a>(&'a self, name: &'a str) -> Declaration<'a> {
        Declaration {
            key: format!("requests.{name}"),
            name,
            description: &self.description,
            arguments: &self.arguments,
            timeout_secs: self.timeout_secs,
            templates: self.plan.iter().flat_map(RequestPlan::templates).collect(),
        }
    }
}

/// Whether a string looks like JSON, which would be sent as one string and not as a body.
fn is_json_text(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[']) && text.contains('"')
}

fn named_templates(
    table: &BTreeMap<String, String>,
    expander: Expander,
) -> Result<Vec<(String, Template)>, Mistake> {
    let read = |(name, written): (&String, &String)| {
        let value = Template::read(written, |text| expander.expand_for_callers(text))?;
        let fixed = value.fixed().unwrap_or_default();
        expander.recipient().remember_if_secret(name, &fixed);
        Ok((name.clone(), value))
    };
    table.iter().map(read).collect()
}

impl RequestPlan {
    /// Returns each template, with the name under which it is sent. The URL's parts have none.
    fn templates(&self) -> Vec<(&str, &Template)> {
        let in_url = self.path.iter().chain(&self.written_query);
        let mut all: Vec<_> = in_url.map(|template| ("", template)).collect();
        if let Some(BodyPlan::Json(body) | BodyPlan::Form(body)) = &self.body {
            all.extend(body.texts(""));
        }
        all.extend(self.query.iter().map(|(name, it)| (name.as_str(), it)));
        all.extend(self.headers.iter().map(|(name, it)| (name.as_str(), it)));
        all
    }
}

/// Parses a header's name and value, or says that HTTP cannot carry them.
pub fn parse_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), Mistake> {
    let header = name.parse().ok().zip(value.trim().parse().ok());
    header.ok_or_else(|| mistake!("the header {name:?} holds a character that HTTP does not allow"))
}
