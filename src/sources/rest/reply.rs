//! Turns an API's response into a tool's result.

use std::borrow::Cow;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use reqwest::header::{self, HeaderMap};
use reqwest::{Response, StatusCode};
use url::Url;

use crate::client::Error;
use crate::outbound;
use crate::protocol::{Json, Object};
use crate::sources::Failure;
use crate::sources::output::{Output, ResultBuilder, needs_base64};
use crate::text::{bare_url, start_of_error};

/// The formats that model APIs take. Any other would fail the model's whole request.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const TEXT_WORDS: [&str; 7] = [
    "json",
    "xml",
    "yaml",
    "toml",
    "javascript",
    "urlencoded",
    "graphql",
];
/// A model needs these to page, to find and change what it has made, or to explain a refusal.
const SHOWN_HEADERS: [&str; 6] = [
    "www-authenticate",
    "link",
    "location",
    "etag",
    "content-range",
    "retry-after",
];
/// A header whose name contains one of these is shown too.
const SHOWN_HEADER_WORDS: [&str; 9] = [
    "page",
    "paging",
    "pagination",
    "cursor",
    "continuation",
    "next",
    "total",
    "offset",
    "-location",
];
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_ERROR_LENGTH: usize = 4000;
/// An error page is mostly markup.
const MAX_ERROR_PAGE_LENGTH: usize = 500;

/// What is known of a response before its body.
struct Head {
    status: StatusCode,
    url: Url,
    media_type: Option<Mime>,
    shown_headers: Vec<(String, String)>,
}

/// Reads a response. If the connection breaks, the error's message starts with `subject`.
pub async fn result_of(
    mut response: Response,
    mut output: Output<'_>,
    subject: &str,
) -> Result<Json, Failure> {
    let head = Head::of(&response);
    if !head.status.is_success() && ![303, 304].contains(&head.status.as_u16()) {
        return Err(head.failure(response).await);
    }
    let broken = |error: reqwest::Error| Failure::of(subject, Error::from(error));
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        output.push(&chunk).await?;
    }
    Ok(output.into_result(move |body| head.result(&body)).await)
}

impl Head {
    fn of(response: &Response) -> Self {
        let media_type = response.headers().get(header::CONTENT_TYPE);
        Self {
            status: response.status(),
            url: response.url().clone(),
            media_type: media_type.and_then(|value| value.to_str().ok()?.parse().ok()),
            shown_headers: shown_headers(response.headers()),
        }
    }

    fn result(&self, body: &Bytes) -> ResultBuilder {
        if body.is_empty() {
            return ResultBuilder::text(&self.summary());
        }
        let essence = self.media_type.as_ref().map(Mime::essence_str);
        let essence = essence.unwrap_or(mime::APPLICATION_OCTET_STREAM.as_ref());
        let mut result = if self.is_text(body) && !needs_base64(body) {
            self.text_result(&self.decode(body))
        } else if IMAGE_TYPES.contains(&essence) {
            ResultBuilder::image(essence, body)
        } else {
            ResultBuilder::resource(&bare_url(&self.url), essence, body)
        };
        if !self.shown_headers.is_empty() || self.status == StatusCode::ACCEPTED {
            result.add(&self.summary());
        }
        result
    }

    fn is_text(&self, body: &[u8]) -> bool {
        let Some(kind) = &self.media_type else {
            return std::str::from_utf8(body).is_ok_and(|text| !text.contains('\0'));
        };
        let is_named = |word: &&str| kind.essence_str().ends_with(word);
        let has_charset = kind.get_param(mime::CHARSET).is_some();
        kind.type_() == mime::TEXT
            || TEXT_WORDS.iter().any(is_named)
            || (has_charset && std::str::from_utf8(body).is_ok())
    }

    fn decode<'a>(&self, body: &'a [u8]) -> Cow<'a, str> {
        let label = self.media_type.as_ref();
        let label = label.and_then(|kind| kind.get_param(mime::CHARSET));
        let encoding = label.and_then(|label| Encoding::for_label(label.as_str().as_bytes()));
        let (text, ..) = encoding.unwrap_or(UTF_8).decode(body);
        text
    }

    fn text_result(&self, text: &str) -> ResultBuilder {
        let mut result = ResultBuilder::text(text);
        let says_json = self.media_type.as_ref();
        let says_json = says_json.is_some_and(|kind| kind.essence_str().ends_with("json"));
        if says_json || text.trim_start().starts_with(['{', '[']) {
            let json = Json::parse(Bytes::copy_from_slice(text.as_bytes()));
            result.structured = json.ok().map(|json| self.structured(json));
        }
        result
    }

    /// Wraps a value that is not an object, since most clients take only an object. Some clients
    /// show nothing but this, so the wrapper has the headers too.
    fn structured(&self, json: Json) -> Json {
        if json.is_object() {
            return json;
        }
        let mut wrapper = Object::default().with("result", json);
        if !self.shown_headers.is_empty() {
            let mut headers = Object::default();
            for (name, value) in &self.shown_headers {
                headers.push(name, value.as_str());
            }
            wrapper.set("headers", headers);
        }
        wrapper.into()
    }

    /// The status, and a line for each header that is shown.
    fn summary(&self) -> String {
        let reason = self.status.canonical_reason().unwrap_or_default();
        let status = format!("HTTP {} {reason}", self.status.as_u16());
        let headers = self.shown_headers.iter();
        let lines = headers.map(|(name, value)| format!("\n{name}: {value}"));
        status.trim_end().to_owned() + &lines.collect::<String>()
    }

    async fn failure(&self, mut response: Response) -> Failure {
        let mut message = self.summary();
        if let Some(seconds) = outbound::retry_after_secs(&response) {
            message += &format!("\nTry again in {seconds} seconds.");
        }
        if outbound::redirect(&response).is_some() {
            message +=
                "\nThis redirect was not followed: it leads to another origin, or in a loop.";
        }
        let mut body = Vec::new();
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend(chunk);
        }
        let text = self.decode(&body);
        let subtype = self.media_type.as_ref().map(Mime::subtype);
        let said = if subtype == Some(mime::HTML) {
            let start = text.find("<body").unwrap_or(0);
            start_of_error(&text[start..], MAX_ERROR_PAGE_LENGTH)
        } else {
            start_of_error(&text, MAX_ERROR_LENGTH)
        };
        Failure::Answered {
            message: format!("{message}\n{said}").trim_end().into(),
            reason: format!("it answered HTTP {}", self.status),
        }
    }
}

fn shown_headers(headers: &HeaderMap) -> Vec<(String, String)> {
    let is_shown = |name: &str| {
        SHOWN_HEADERS.contains(&name) || SHOWN_HEADER_WORDS.iter().any(|word| name.contains(word))
    };
    let names = headers.keys().filter(|name| is_shown(name.as_str()));
    names
        .map(|name| {
            let values = headers.get_all(name).into_iter();
            let values: Vec<_> = values.map(|value| value.as_bytes()).collect();
            let joined = values.join(b", ".as_slice());
            let value = String::from_utf8_lossy(&joined).into_owned();
            (capitalized(name.as_str()), value)
        })
        .collect()
}

/// A header's name as API manuals write it.
fn capitalized(name: &str) -> String {
    let mut starts_a_word = true;
    let capitalize = |letter: char| match std::mem::replace(&mut starts_a_word, letter == '-') {
        true => letter.to_ascii_uppercase(),
        false => letter,
    };
    name.chars().map(capitalize).collect()
}
