//! Reads a document, and then each file in its folder that a `$ref` leads to.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use sha2::{Digest, Sha256};
use url::{Position, Url};

use super::fetch::{Fetcher, MAX_BYTES, too_large};
use super::parse::{Room, parse};
use super::{Document, Node};
use crate::client::Error;
use crate::limits::Holder;
use crate::limits::cpu::{self, Lane};
use crate::outbound::Connector;
use crate::settings::Api;

const MAX_FILES: usize = 5000;
const FILES_AT_ONCE: usize = 4;
const OUTSIDE: &str = "it is outside the document's folder";

/// What is remembered of a reading.
#[derive(Clone, Copy, PartialEq)]
pub struct Fingerprint {
    /// Of all its files.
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
    let mut gathering = Gathering::new(fetcher.url.clone());
    let reading_root = move |_: &_| {
        let digest = Some(Sha256::digest(&bytes).into());
        if last.is_some_and(|last| last.digest == digest) {
            return Ok(None);
        }
        let root = gathering.read("", &bytes).flatten();
        Ok(Some((root.and_then(Document::new)?, gathering, digest)))
    };
    let read = cpu::run(Lane::Parsing, holder, reading_root).await;
    let Some((mut document, mut gathering, digest)) = read.map_err(Error::Unusable)? else {
        return Ok(None);
    };

    while !gathering.wanted.is_empty() {
        let fetch = |key: String| async { (fetcher.neighbour(&key).await, key) };
        let wanted = stream::iter(std::mem::take(&mut gathering.wanted));
        let mut fetching = wanted.map(fetch).buffered(FILES_AT_ONCE);
        while let Some((fetched, key)) = fetching.next().await {
            let node = match fetched? {
                Ok(bytes) => gathering.read_off_thread(&key, bytes, holder).await?,
                Err(why) => Err(why),
            };
            document.neighbours.insert(key, node);
        }
    }
    let fingerprint = Fingerprint {
        bytes: gathering.bytes,
        digest: digest.filter(|_| document.neighbours.is_empty()),
    };
    let refused = gathering.outside.into_iter();
    document
        .neighbours
        .extend(refused.map(|place| (place, Err(OUTSIDE.into()))));
    Ok(Some((document, fingerprint)))
}

/// The files of one reading so far.
struct Gathering {
    root: Url,
    seen: HashSet<String>,
    /// The keys of the files that have not been asked for yet.
    wanted: Vec<String>,
    /// The places that are referred to, and are not read.
    outside: HashSet<String>,
    bytes: usize,
    room: Room,
}

impl Gathering {
    fn new(root: Url) -> Self {
        Self {
            root,
            seen: HashSet::new(),
            wanted: Vec::new(),
            outside: HashSet::new(),
            bytes: 0,
            room: Room::default(),
        }
    }

    async fn read_off_thread(
        &mut self,
        key: &str,
        bytes: Vec<u8>,
        holder: &Holder,
    ) -> Result<Result<Node, String>, Error> {
        let key = key.to_owned();
        let mut lent = std::mem::replace(self, Self::new(self.root.clone()));
        let reading = move |_: &_| (lent.read(&key, &bytes), lent);
        let (node, returned) = cpu::run(Lane::Parsing, holder, reading).await;
        *self = returned;
        node.map_err(Error::Unusable)
    }

    /// Reads one file, and notes those that it refers to. The outer error is the whole document's.
    fn read(&mut self, key: &str, bytes: &[u8]) -> Result<Result<Node, String>, String> {
        self.bytes += bytes.len();
        if self.bytes > MAX_BYTES {
            return Err(too_large());
        }
        let mut node = match parse(bytes, &self.room) {
            Ok(node) => node,
            Err(why) if self.room.is_used_up() => return Err(why),
            Err(why) => return Ok(Err(why)),
        };
        let mut has_room = Ok(());
        node.change_references(&mut |reference| {
            let (file, pointer) = reference.split_once('#').unwrap_or((reference, ""));
            if has_room.is_ok() && !(file.is_empty() && key.is_empty()) {
                let key_of_file = self.key_of(file, key);
                has_room = self.room.take_text(&key_of_file);
                *reference = format!("{key_of_file}#{pointer}").into();
            }
        });
        has_room?;
        if self.seen.len() > MAX_FILES {
            return Err(format!("it refers to more than {MAX_FILES} files"));
        }
        Ok(Ok(node))
    }

    /// The key of a `file` that the file of `own_key` names.
    fn key_of(&mut self, file: &str, own_key: &str) -> String {
        let Some(key) = key_within(&self.root, own_key, file) else {
            // No key of a file that is read has a space.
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

/// A file's URL relative to the document's folder, if it lies there. The document's own is empty.
fn key_within(root: &Url, own_key: &str, file: &str) -> Option<String> {
    let own_url = match own_key {
        "" => root.clone(),
        _ => root.join(&format!("./{own_key}")).ok()?,
    };
    let url = own_url.join(file).ok()?;
    let place = |url: &Url| {
        (
            url.scheme().to_owned(),
            url.host().map(|host| host.to_owned()),
            url.port(),
        )
    };
    if place(&url) != place(root) {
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
