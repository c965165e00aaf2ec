//! Puts arguments into a request's path, query, headers and cookies.

use std::collections::HashMap;

use reqwest::header::{HeaderMap, HeaderName};

use super::{ArgumentName, unquoted};
use crate::protocol::{Json, Object};
use crate::settings::Api;
use crate::sources::rest::header_value;
use crate::sources::rest::style::{self, Encoder, Layout, Pairs};
use crate::sources::rest::target::{encode, encode_for_cookie, encode_unless_reserved};
use crate::text::excerpt;

/// Where a parameter goes.
#[derive(PartialEq)]
pub enum Place {
    Path,
    Query,
    Header(HeaderName),
    Cookie,
}

/// How one parameter is sent.
pub struct Parameter {
    pub name: String,
    pub argument: ArgumentName,
    pub place: Place,
    pub layout: Layout,
    /// Its value is sent as JSON text, and has no style.
    pub is_json: bool,
    pub allows_reserved: bool,
    /// It is a list or an object.
    pub is_structured: bool,
    pub takes_objects: bool,
    /// What a required parameter is sent as when it is left out.
    pub fallback: Option<Json>,
}

/// The values of a call's parameters, each encoded for its place.
#[derive(Default)]
pub struct Placed {
    pub path: HashMap<String, String>,
    pub query: Pairs,
    pub headers: HeaderMap,
    pub cookies: Pairs,
}

impl Placed {
    /// Takes the parameters' arguments out of `given`. The API judges what is missing.
    pub fn of(parameters: &[Parameter], given: &mut Object, api: &Api) -> Result<Self, String> {
        let mut placed = Self::default();
        for parameter in parameters {
            let Some(value) = parameter.take(given)? else {
                continue;
            };
            let name = &parameter.name;
            match &parameter.place {
                Place::Path => {
                    let text = style::text(name, &value, parameter.layout, encode);
                    placed.path.insert(name.clone(), text);
                }
                Place::Header(header) => {
                    let text = style::text(name, &value, parameter.layout, str::to_owned);
                    placed.headers.insert(header, header_value(header, &text)?);
                }
                Place::Query => placed
                    .query
                    .0
                    .extend(parameter.pairs(&value, parameters, api)?.0),
                Place::Cookie => placed
                    .cookies
                    .0
                    .extend(parameter.pairs(&value, parameters, api)?.0),
            }
        }
        Ok(placed)
    }
}

impl Parameter {
    fn take(&self, given: &mut Object) -> Result<Option<Json>, String> {
        let value = self.argument.take(given).filter(|value| !value.is_null());
        let Some(mut value) = value.or_else(|| self.fallback.clone()) else {
            return match self.place {
                Place::Path => Err(format!("Missing argument `{}`", self.argument.name)),
                _ => Ok(None),
            };
        };
        if self.is_structured {
            value = unquoted(value);
        }
        if self.is_json || (value.is_object() && !self.takes_objects) {
            value = value.to_string().as_str().into();
        }
        Ok(Some(value))
    }

    /// An exploded object's members become parameters, which must not pose as others.
    fn pairs(&self, value: &Json, all: &[Self], api: &Api) -> Result<Pairs, String> {
        let encoder: Encoder = match self.place {
            Place::Cookie => encode_for_cookie,
            _ if self.allows_reserved => encode_unless_reserved,
            _ => encode,
        };
        let mut pairs = Pairs::default();
        pairs.add(&self.name, value, self.layout, encoder)?;
        let is_taken = |name: &str| match self.place {
            Place::Cookie => api.sets_cookie(name),
            _ => api.sets_query(name),
        };
        let is_declared = |name: &str| {
            all.iter()
                .any(|other| other.place == self.place && other.name == name)
        };
        let poses_as_another = |name: &&String| {
            let stem = name.split('[').next().unwrap_or_default().trim();
            **name != self.name
                && (is_taken(name) || is_declared(name) || (stem != self.name && is_taken(stem)))
        };
        match pairs.0.iter().map(|(name, _)| name).find(poses_as_another) {
            Some(name) => Err(format!(
                "Invalid argument `{}`: {:?} is another parameter, and cannot be set through it",
                self.argument.name,
                excerpt(name, 100)
            )),
            None => Ok(pairs),
        }
    }
}
