//! Reads a document, and then each file in its folder that a `$ref` leads to.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use sha2::{Digest, Sha256};
use url::{Position, Url};

use super::contents::Document;
use super::error::DocumentError;
use super::fetch::{Fetcher, MAX_BYTES, too_large};
use super::node::Node;
use super::parse::{Budget, parse};
use crate::client::Error;
use crate::limits::Holder;
use crate::limits::cpu::{self, Lane};
use crate::outbound::Connector;
use crate::settings::Api;

const MAX_FILES: usize = 5000;
const FILES_AT_ONCE: usize = 4;

/// The size and digest of a document, to recognise it at the next reading.
#[derive(Clone, Copy, PartialEq)]
pub struct Fingerprint {
    /// The size of all its files together.
    pub bytes: usize,
    /// `None` if there were several files, since one of the others may change.
    digest: Option<[u8; 32]>,
}

/// Reads the API's document, unless it is known to be the same as at the `last` reading.
pub async fn load(
    api: &Api,
    connector: &Connector,
    holder: &Holder,
    last: Option<Fingerprint>,
) -> Result<Option<(Document, Fingerprint)>, Error> {
    let fetcher = Fetcher::new(api, connector)?;
    let bytes = fetcher.root().await?;
    let root_url = fetcher.url.clone();
    let reading_root = move |_: &_| -> Result<_, DocumentError> {
        let digest = Some(Sha256::digest(&bytes).into());
        if last.is_some_and(|last| last.digest == digest) {
            return Ok(None);
        }
        let mut loader = Loader::default();
        let root = loader.read(&root_url, "", &bytes).flatten();
        Ok(Some((root.and_then(Document::new)?, loader, digest)))
    };
    let Some((mut document, mut loader, digest)) =
        cpu::run(Lane::Parsing, holder, reading_root).await?
    else {
        return Ok(None);
    };

    while !loader.wanted.is_empty() {
        let fetch = |key: String| async { (fetcher.neighbour(&key).await, key) };
        let wanted = stream::iter(std::mem::take(&mut loader.wanted));
        let mut fetching = wanted.map(fetch).buffered(FILES_AT_ONCE);
        while let Some((fetched, key)) = fetching.next().await {
            let node = match fetched? {
                Ok(bytes) => {
                    let key = key.clone();
                    let root_url = fetcher.url.clone();
                    let reading = move |_: &_| (loader.read(&root_url, &key, &bytes), loader);
                    let (node, returned) = cpu::run(Lane::Parsing, holder, reading).await;
                    loader = returned;
                    node?
                }
                Err(why) => Err(why),
            };
            document.neighbours.insert(key, node);
        }
    }
    let fingerprint = Fingerprint {
        bytes: loader.bytes,
        digest: digest.filter(|_| document.neighbours.is_empty()),
    };
    for key in loader.outside {
        let why = DocumentError::new("it is outside the document's folder");
        document.neighbours.insert(key, Err(why));
    }
    Ok(Some((document, fingerprint)))
}

/// Tracks which files a reading has found, and how much of its limits they have used.
#[derive(Default)]
struct Loader {
    seen: HashSet<String>,
    /// The keys of the files that have not been asked for yet.
    wanted: Vec<String>,
    /// The keys of the files outside the document's folder, which are not read.
    outside: HashSet<String>,
    bytes: usize,
    budget: Budget,
}

impl Loader {
    /// Parses one file, and queues those that it refers to. The outer error fails the whole
    /// document, and the inner one only this file.
    fn read(
        &mut self,
        root: &Url,
        key: &str,
        bytes: &[u8],
    ) -> Result<Result<Node, DocumentError>, DocumentError> {
        self.bytes += bytes.len();
        if self.bytes > MAX_BYTES {
            return Err(too_large());
        }
        let mut node = match parse(bytes, &self.budget) {
            Ok(node) => node,
            Err(why) if self.budget.is_used_up() => return Err(why),
            Err(why) => return Ok(Err(why)),
        };
        let mut within_budget = Ok(());
        node.change_references(&mut |reference| {
            let (file, pointer) = reference.split_once('#').unwrap_or((reference, ""));
            if within_budget.is_ok() && !(file.is_empty() && key.is_empty()) {
                let key_of_file = self.key_of(root, file, key);
                within_budget = self.budget.take_text(&key_of_file);
                *reference = format!("{key_of_file}#{pointer}").into();
            }
        });
        within_budget?;
        if self.seen.len() > MAX_FILES {
            return Err(DocumentError::new(format!(
                "it refers to more than {MAX_FILES} files"
            )));
        }
        Ok(Ok(node))
    }

    /// Returns the key of a `file` that the file `own_key` refers to, and queues it if it is new.
    fn key_of(&mut self, root: &Url, file: &str, own_key: &str) -> String {
        let Some(key) = key_within(root, own_key, file) else {
            // The key of a file that is read is URL-encoded, so it never starts with a space.
            let place = format!(" {file}");
            self.outside.insert(place.clone());
            return place;
        };
        if !key.is_empty() && self.seen.insert(key.clone()) {
            self.wanted.push(key.clone());
        }
        key
    }
}

/// Returns a file's URL relative to the document's folder, or `None` if it is outside. The key of
/// the document itself is empty.
fn key_within(root: &Url, own_key: &str, file: &str) -> Option<String> {
    let own_url = match own_key {
        "" => root.clone(),
        _ => root.join(&format!("./{own_key}")).ok()?,
    };
    let url = own_url.join(file).ok()?;
    let is_same_server =
        url.scheme() == root.scheme() && url.host() == root.host() && url.port() == root.port();
    if !is_same_server {
        return None;
    }
    if url.path() == root.path() {
        return Some(String::new());
    }
    let (folder, _) = root.path().rsplit_once('/')?;
    let key = url[Position::BeforePath..Position::AfterQuery].strip_prefix(folder)?;
    // Some servers decode a slash, or drop what follows a semicolon, before they resolve a path.
    let may_climb = ["%2f", "%5c", "..;"]
        .iter()
        .any(|sign| key.to_lowercase().contains(sign));
    key.strip_prefix('/')
        .filter(|key| !may_climb && !key.is_empty())
        .map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_stays_within_the_documents_folder() {
        for root in ["https://a.test/api/doc.json?v=1", "file:///api/doc.json"] {
            let root = Url::parse(root).unwrap();
            let key = |own_key, file| key_within(&root, own_key, file);
            assert_eq!(key("", "parts/a b.yaml").unwrap(), "parts/a%20b.yaml");
            assert_eq!(key("parts/a.yaml", "../b.yaml").unwrap(), "b.yaml");
            assert_eq!(key("parts/a.yaml", "").unwrap(), "parts/a.yaml");
            assert_eq!(key("parts/a.yaml", "/api/doc.json").unwrap(), "");
            for outside in [
                "../b.yaml",
                "%2e%2e/b.yaml",
                "..%2Fb.yaml",
                "..\\b.yaml",
                "/api2/b.yaml",
                "//b.test/api/b.yaml",
                "http://a.test/api/b.yaml",
                "https://a.test:8443/api/b.yaml",
                "file:///etc/passwd",
            ] {
                assert_eq!(key("", outside), None, "{outside}");
            }
        }
    }
}
