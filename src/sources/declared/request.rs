//! Puts a call's values into a declared request, each encoded for its place.

use reqwest::header::{self, HeaderMap};

use super::arguments::Values;
use crate::protocol::{Json, Object};
use crate::settings::{BodyPlan, JsonTemplate, RequestPlan, Template};
use crate::sources::rest::style::{Layout, Pairs};
use crate::sources::rest::target::{self, encode, encode_for_cookie};
use crate::sources::rest::{Body, Call, form, header_value};
use crate::tools::ArgumentError;

/// Builds the request for these values. A parameter, header or member is dropped if it uses an
/// argument that was left out.
pub fn prepare(plan: &RequestPlan, values: &Values) -> Result<Call, ArgumentError> {
    let encoded = |name: &str| values.text(name).map(|text| encode(&text));
    let written = plan.written_query.iter();
    let mut query: Vec<_> = written.filter_map(|part| part.fill(encoded)).collect();
    query.extend(query_pairs(plan, values)?.written());
    let fixed = plan.query.iter();
    let fixed = fixed.filter_map(|(name, value)| Some((name.clone(), value.fixed()?)));
    Ok(Call {
        method: plan.method.clone(),
        url: target::url(plan.origin.url(), &plan.path, encoded, query)?,
        headers: headers(plan, values)?,
        body: body(plan, values)?,
        fixed_query: fixed.collect(),
    })
}

fn query_pairs(plan: &RequestPlan, values: &Values) -> Result<Pairs, ArgumentError> {
    let mut pairs = Pairs::default();
    for (name, template) in &plan.query {
        let Some(mut value) = fill_text(template, values) else {
            continue;
        };
        // An object is sent as JSON text, or its members would become parameters of their own.
        if value.is_object() {
            value = value.to_string().as_str().into();
        }
        pairs.add(name, &value, Layout::REPEATED, encode)?;
    }
    Ok(pairs)
}

fn headers(plan: &RequestPlan, values: &Values) -> Result<HeaderMap, ArgumentError> {
    let mut headers = HeaderMap::new();
    for (name, template) in &plan.headers {
        let value_of = |argument: &str| match values.text(argument) {
            Some(text) if name == header::COOKIE => Some(encode_for_cookie(&text)),
            other => other,
        };
        if let Some(text) = template.fill(value_of) {
            headers.append(name, header_value(name, &text)?);
        }
    }
    Ok(headers)
}

fn body(plan: &RequestPlan, values: &Values) -> Result<Option<Body>, ArgumentError> {
    match &plan.body {
        None => Ok(None),
        Some(BodyPlan::Json(template)) => Ok(fill(template, values).map(|json| Body {
            media_type: mime::APPLICATION_JSON.to_string(),
            bytes: json.to_vec().into(),
        })),
        Some(BodyPlan::Form(template)) => {
            let fields = fill(template, values).and_then(Json::into_object);
            form::url_encoded(&fields.unwrap_or_default(), |_| None).map(Some)
        }
    }
}

/// Fills in a template. One that is a single placeholder keeps the type of that value.
fn fill_text(template: &Template, values: &Values) -> Option<Json> {
    match template.only_place() {
        Some(name) => values.get(name).cloned(),
        None => Some(template.fill(|name| values.text(name))?.as_str().into()),
    }
}

fn fill(template: &JsonTemplate, values: &Values) -> Option<Json> {
    Some(match template {
        JsonTemplate::Text(text) => fill_text(text, values)?,
        JsonTemplate::Fixed(value) => Json::of(value),
        JsonTemplate::List(items) => {
            let items = items.iter().filter_map(|item| fill(item, values));
            items.collect::<Vec<_>>().into()
        }
        JsonTemplate::Table(members) => {
            let mut object = Object::default();
            for (key, member) in members {
                if let Some(value) = fill(member, values) {
                    object.push(key, value);
                }
            }
            object.into()
        }
    })
}
