//! Builds the request for one call of an operation.

mod argument;
mod body;
mod file;
mod parameter;

pub use argument::ArgumentName;
use argument::COPIES_OF_A_NAME;
pub use body::{BodyPlan, Field, Format, Spread};
pub use file::{FILE_FORMS, file_schema};
use parameter::EncodedParameters;
pub use parameter::{Parameter, Place};
use reqwest::Method;
use reqwest::header::{self, HeaderValue};
use url::Url;

use crate::protocol::{Json, Object};
use crate::settings::{Api, Template};
use crate::sources::rest::{Call, target};
use crate::tools::ArgumentError;
use crate::tools::{Others, check_unknown_arguments, screen_members};

/// The message for an operation that has no server URL.
pub const NO_SERVER: &str = "the document names no server that can be called. Set base_url";
const BYTES_PER_SEGMENT: usize = 200;

/// Everything that is needed to call an operation once the document has been dropped.
pub struct Plan {
    /// The tool's definition. The listing shares its bytes.
    pub definition: Json,
    pub method: Method,
    /// The document's server, which `base_url` replaces.
    pub server: Option<Url>,
    pub path: Vec<Template>,
    /// The parts of a query that the document writes in the operation's path, as in `/a?b={c}`.
    pub written_query: Vec<Template>,
    pub parameters: Vec<Parameter>,
    pub body: Option<BodyPlan>,
    pub accept: Option<HeaderValue>,
}

impl Plan {
    /// Estimates the plan's memory, in bytes.
    pub fn size(&self) -> usize {
        let parameters = self.parameters.iter().map(|parameter| {
            let fallback = parameter.fallback.as_ref().map_or(0, Json::size);
            size_of::<Parameter>() + COPIES_OF_A_NAME * parameter.name.len() + fallback
        });
        let places = self.path.len() + self.written_query.len();
        size_of::<Self>()
            + parameters.sum::<usize>()
            + places * BYTES_PER_SEGMENT
            + self.body.as_ref().map_or(0, BodyPlan::size)
            + self.server.as_ref().map_or(0, |url| url.as_str().len())
            + self.accept.as_ref().map_or(0, HeaderValue::len)
    }

    /// Every spelling of every argument.
    fn argument_names(&self) -> Vec<&str> {
        let of_parameters = self.parameters.iter();
        let of_parameters = of_parameters.flat_map(|parameter| parameter.argument.spellings());
        let of_body = self.body.iter().flat_map(BodyPlan::argument_names);
        of_parameters.chain(of_body).collect()
    }

    fn others(&self) -> Others {
        match &self.body {
            Some(body) if body.takes_other_arguments() => Others::Allowed,
            _ => Others::Refused,
        }
    }

    /// Whether a call with an argument of this name would be refused for that.
    pub fn refuses_argument(&self, name: &str) -> bool {
        self.others() == Others::Refused && !self.argument_names().contains(&name)
    }

    /// Builds the request for these arguments.
    pub fn prepare(&self, mut given: Object, api: &Api) -> Result<Call, ArgumentError> {
        let given = &mut given;
        check_unknown_arguments(given, &self.argument_names(), self.others())?;
        let input_schema = || self.definition.to_value()["inputSchema"].take();
        screen_members(given, input_schema)?;
        let base_url = api.base_url.as_ref().map(|base| base.url());
        let Some(server) = base_url.or(self.server.as_ref()) else {
            return Err(ArgumentError::new(format!(
                "The call was not sent: {NO_SERVER}"
            )));
        };
        let mut encoded = EncodedParameters::of(&self.parameters, given, api)?;
        if let Some(accept) = &self.accept {
            encoded.headers.insert(header::ACCEPT, accept.clone());
        }
        let in_path = |name: &str| encoded.path.get(name).cloned();
        let is_replaced = |part: &String| {
            let name = part.split('=').next().unwrap_or_default();
            api.sets_query(name) || encoded.query.0.iter().any(|(own, _)| own == name)
        };
        let written = self
            .written_query
            .iter()
            .filter_map(|part| part.fill(in_path));
        let query = written
            .filter(|part| !is_replaced(part))
            .chain(encoded.query.written());
        let url = target::url(server, &self.path, in_path, query.collect())?;
        let body = self.body.as_ref().map(|body| body.build(given));
        let mut call = Call {
            method: self.method.clone(),
            url,
            headers: encoded.headers,
            body: body.transpose()?.flatten(),
            fixed_query: Vec::new(),
        };
        add_credentials(&mut call, api);
        join_cookies(&mut call, encoded.cookies.written())?;
        Ok(call)
    }
}

/// Adds the headers and the query of the settings, which replace any of the same name.
pub fn add_credentials(call: &mut Call, api: &Api) {
    call.headers.extend(api.headers.clone());
    let own_query = call.url.query().map(str::to_owned);
    let encode = |(name, value): &(String, String)| {
        format!("{}={}", target::encode(name), target::encode(value))
    };
    let query: Vec<_> = own_query
        .into_iter()
        .chain(api.query.iter().map(encode))
        .collect();
    if !query.is_empty() {
        call.url.set_query(Some(&query.join("&")));
    }
    call.fixed_query = api.query.clone();
}

/// Adds cookies to the `Cookie` header, of which HTTP/1.1 allows only one.
fn join_cookies(call: &mut Call, cookies: Vec<String>) -> Result<(), ArgumentError> {
    if cookies.is_empty() {
        return Ok(());
    }
    let earlier = call.headers.get_all(header::COOKIE).into_iter();
    let earlier = earlier.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    let all: Vec<_> = earlier.chain(cookies).collect();
    let value = crate::sources::rest::header_value(&header::COOKIE, &all.join("; "))?;
    call.headers.insert(header::COOKIE, value);
    Ok(())
}
