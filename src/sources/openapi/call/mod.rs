//! Builds the request for one call of an operation.

mod body;
mod file;
mod parameter;

pub use body::{BodyPlan, Field, Format, Spread};
pub use file::{FILE_FORMS, file_schema};
use parameter::Placed;
pub use parameter::{Parameter, Place};
use reqwest::Method;
use reqwest::header::{self, HeaderValue};
use url::Url;

use crate::protocol::{Json, Object};
use crate::settings::{Api, Template};
use crate::sources::rest::{Call, target};
use crate::tools::{Others, screen_arguments, screen_members};

/// Says that an operation has nowhere to go.
pub const NO_SERVER: &str = "the document names no server that can be called. Set base_url";
/// A plan has a name as the API, an argument and a header each spell it.
const COPIES_OF_A_NAME: usize = 3;
const BYTES_PER_SEGMENT: usize = 200;

/// All that is kept of an operation for calling it.
pub struct Plan {
    /// The tool's definition, whose bytes the list shares.
    pub definition: Json,
    pub method: Method,
    /// The document's server, which `base_url` replaces.
    pub server: Option<Url>,
    pub path: Vec<Template>,
    /// The parts of a query that stand in the operation's path.
    pub written_query: Vec<Template>,
    pub parameters: Vec<Parameter>,
    pub body: Option<BodyPlan>,
    pub accept: Option<HeaderValue>,
}

impl Plan {
    /// About how many bytes it takes.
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

    /// The request for these arguments.
    pub fn prepare(&self, mut given: Object, api: &Api) -> Result<Call, String> {
        let given = &mut given;
        screen_arguments(given, &self.argument_names(), self.others())?;
        screen_members(given, || self.definition.to_value()["inputSchema"].take())?;
        let server = api
            .base_url
            .as_ref()
            .map(|base| base.url())
            .or(self.server.as_ref());
        let server = server.ok_or_else(|| format!("The call was not sent: {NO_SERVER}"))?;
        let mut placed = Placed::of(&self.parameters, given, api)?;
        if let Some(accept) = &self.accept {
            placed.headers.insert(header::ACCEPT, accept.clone());
        }
        let in_path = |name: &str| placed.path.get(name).cloned();
        let is_replaced = |part: &String| {
            let name = part.split('=').next().unwrap_or_default();
            api.sets_query(name) || placed.query.0.iter().any(|(own, _)| own == name)
        };
        let written = self
            .written_query
            .iter()
            .filter_map(|part| part.fill(in_path));
        let query = written
            .filter(|part| !is_replaced(part))
            .chain(placed.query.written());
        let url = target::url(server, &self.path, in_path, query.collect())?;
        let body = self.body.as_ref().map(|body| body.build(given));
        let mut call = Call {
            method: self.method.clone(),
            url,
            headers: placed.headers,
            body: body.transpose()?.flatten(),
            lasting_query: Vec::new(),
        };
        add_credentials(&mut call, api);
        join_cookies(&mut call, placed.cookies.written())?;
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
    call.lasting_query = api.query.clone();
}

/// HTTP/1.1 allows only one `Cookie` header.
fn join_cookies(call: &mut Call, cookies: Vec<String>) -> Result<(), String> {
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

/// What a caller calls a parameter or a field.
pub struct ArgumentName {
    name: String,
    /// The API's own spelling, if no argument can have it. A model may know the API by that.
    alias: Option<String>,
}

impl ArgumentName {
    /// An argument of this name, for what the API calls `original`.
    pub fn new(name: String, original: &str) -> Self {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_.-".contains(letter);
        let alias = (!original.chars().all(is_plain)).then(|| original.into());
        Self { name, alias }
    }

    fn spellings(&self) -> impl Iterator<Item = &str> {
        [self.name.as_str()]
            .into_iter()
            .chain(self.alias.as_deref())
    }

    fn take(&self, given: &mut Object) -> Option<Json> {
        let by_alias = self.alias.as_ref().and_then(|alias| given.remove(alias));
        given.remove(&self.name).or(by_alias)
    }
}

/// Models often write a list or an object as JSON in a string.
fn unquoted(value: Json) -> Json {
    let text = value
        .text()
        .filter(|text| text.trim_start().starts_with(['[', '{']));
    let inner = text.and_then(|text| Json::parse(text.into_owned().into()).ok());
    inner.unwrap_or(value)
}
