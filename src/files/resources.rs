//! Offers the files under the roots as MCP resources, named by `file:` URIs.

use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::walk::Walk;
use super::{Entry, FileError, Kind, MAX_LISTED, Roots, display_path};

const MAX_BYTES: u64 = 8 << 20;
/// About what the largest file comes to in base64.
pub const MAX_RESULT_BYTES: usize = MAX_BYTES as usize / 3 * 4;
const MAX_PAUSED_WALKS: usize = 8;
const RESUMABLE_FOR: Duration = Duration::from_secs(60);

fn media_type(path: &Path) -> Option<&'static str> {
    mime_guess::from_path(path).first_raw()
}

/// One page of the list.
pub struct Page {
    pub resources: Vec<Value>,
    /// How many files come before the next page, if there is one.
    pub next: Option<usize>,
}

/// Lists the files a page at a time. Each page resumes the directory walk of the page before. If
/// that walk has expired, a new one skips to the page.
pub struct Pager {
    roots: Roots,
    paused: Mutex<Vec<PausedWalk>>,
}

struct PausedWalk {
    walk: Walk,
    position: usize,
    since: Instant,
}

impl Pager {
    /// Lists the files under these roots.
    pub fn new(roots: Roots) -> Self {
        Self {
            roots,
            paused: Mutex::default(),
        }
    }

    /// Returns the page that begins after `position` files.
    pub fn page(&self, position: usize, stop: &CancellationToken) -> Page {
        let resumed = self.resume(position);
        let skip = if resumed.is_some() { 0 } else { position };
        let mut walk = resumed.unwrap_or_else(|| Walk::new(self.roots.all().unwrap_or_default()));
        let mut files = std::iter::from_fn(|| walk.next(stop)).flatten().skip(skip);
        let resources = files
            .by_ref()
            .take(MAX_LISTED)
            .filter_map(|file| describe(&file, &self.roots))
            .collect();
        let next = files.next().map(|following| {
            walk.put_back(following);
            self.pause(walk, position + MAX_LISTED);
            position + MAX_LISTED
        });
        Page { resources, next }
    }

    fn resume(&self, position: usize) -> Option<Walk> {
        let mut paused = self.paused.lock();
        paused.retain(|walk| walk.since.elapsed() < RESUMABLE_FOR);
        let index = paused.iter().rposition(|walk| walk.position == position)?;
        Some(paused.remove(index).walk)
    }

    fn pause(&self, walk: Walk, position: usize) {
        let mut paused = self.paused.lock();
        if paused.len() == MAX_PAUSED_WALKS {
            paused.remove(0);
        }
        paused.push(PausedWalk {
            walk,
            position,
            since: Instant::now(),
        });
    }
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
pub fn read(roots: &Roots, uri: &str) -> Result<Option<Value>, FileError> {
    let path = Url::parse(uri)
        .ok()
        .filter(|url| url.scheme() == "file")
        .and_then(|url| url.to_file_path().ok());
    let Some(file) = path.and_then(|path| roots.find(&display_path(&path), Kind::File).ok()) else {
        return Ok(None);
    };
    let mut bytes = Vec::new();
    let length = file
        .open()
        .and_then(|open| open.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| file.unreadable(&error))?;
    if length as u64 > MAX_BYTES {
        let name = file.name();
        let too_large =
            format!("{name} is larger than {MAX_BYTES} bytes, the limit for a resource");
        return Err(FileError(too_large));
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
