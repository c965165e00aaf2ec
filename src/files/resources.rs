//! Offers the files under the roots as MCP resources, named by `file:` URIs.

use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::{Entry, Kind, MAX_LISTED, Roots, shown};

const MAX_BYTES: u64 = 8 << 20;

fn media_type(path: &Path) -> Option<&'static str> {
    mime_guess::from_path(path).first_raw()
}

/// Returns a page of the list, and where the next page starts.
pub fn list(roots: &Roots, skip: usize, stop: &CancellationToken) -> (Vec<Value>, Option<usize>) {
    let roots_found = roots.all().unwrap_or_default();
    let mut files = roots_found
        .into_iter()
        .flat_map(|root| root.walk(stop))
        .flatten()
        .skip(skip);
    let page = files
        .by_ref()
        .take(MAX_LISTED)
        .filter_map(|file| describe(&file, roots))
        .collect();
    let next = files.next().map(|_| skip + MAX_LISTED);
    (page, next)
}

fn describe(file: &Entry, roots: &Roots) -> Option<Value> {
    let path = file.real_path();
    let size = file.size().ok()?;
    let uri = Url::from_file_path(&path).ok()?;
    let mut resource = json!({ "uri": uri, "name": file.label(roots), "size": size });
    if let Some(kind) = media_type(&path) {
        resource["mimeType"] = kind.into();
    }
    Some(resource)
}

/// Reads a resource. It is `Ok(None)` if the URI names no file under the roots.
pub fn read(roots: &Roots, uri: &str) -> Result<Option<Value>, String> {
    let path = Url::parse(uri)
        .ok()
        .filter(|url| url.scheme() == "file")
        .and_then(|url| url.to_file_path().ok());
    let Some(file) = path.and_then(|path| roots.find(&shown(&path), Kind::File).ok()) else {
        return Ok(None);
    };
    let mut bytes = Vec::new();
    let length = file
        .open()
        .and_then(|open| open.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| file.unreadable(&error))?;
    if length as u64 > MAX_BYTES {
        return Err(format!(
            "{} is larger than {MAX_BYTES} bytes, the limit for a resource",
            file.name()
        ));
    }
    let kind = media_type(&file.real_path());
    let content = match std::str::from_utf8(&bytes) {
        Ok(text) if !text.contains('\0') => json!({
            "uri": uri,
            "mimeType": kind.unwrap_or("text/plain"),
            "text": text,
        }),
        _ => json!({
            "uri": uri,
            "mimeType": kind.unwrap_or("application/octet-stream"),
            "blob": BASE64_STANDARD.encode(bytes),
        }),
    };
    Ok(Some(json!({ "contents": [content] })))
}
