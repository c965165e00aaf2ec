//! Hashes files, and finds those with the same content.

use std::collections::HashSet;
use std::io::{self, Read};

use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::walk::Walk;
use super::{Entry, FileError, Roots};

/// A SHA-256 digest.
pub type Hash = [u8; 32];

/// Hashes a file, unless `stop` fires first.
pub fn sha256(entry: &Entry, stop: &CancellationToken) -> io::Result<Hash> {
    let mut file = entry.open()?;
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 128 << 10];
    while !stop.is_cancelled() {
        match file.read(&mut buffer)? {
            0 => return Ok(hasher.finalize().into()),
            count => hasher.update(&buffer[..count]),
        }
    }
    Err(io::ErrorKind::Interrupted.into())
}

/// The content to look for.
pub enum Wanted {
    SameAs(Entry),
    Hash(Hash),
}

/// The files that have the wanted content.
#[derive(Default)]
pub struct Matches {
    pub labels: Vec<String>,
    /// Files and folders that could not be compared.
    pub unreadable: usize,
}

/// Searches every root for files with the wanted content.
pub fn duplicates(
    roots: &Roots,
    wanted: &Wanted,
    stop: &CancellationToken,
) -> Result<Matches, FileError> {
    // Roots may overlap, and a file is no duplicate of itself.
    let mut seen = HashSet::new();
    let mut size = None;
    let mut hash = None;
    match wanted {
        Wanted::SameAs(file) => {
            seen.insert(file.real_path());
            size = Some(file.size().map_err(|error| file.unreadable(&error))?);
        }
        Wanted::Hash(given) => hash = Some(*given),
    }
    let mut matches = Matches::default();
    let mut walk = Walk::new(roots.all()?);
    while let Some(file) = walk.next(stop) {
        let Ok((length, file)) = file.and_then(|file| Ok((file.size()?, file))) else {
            matches.unreadable += 1;
            continue;
        };
        if size.is_some_and(|size| size != length) || seen.contains(&file.real_path()) {
            continue;
        }
        // The given file itself is hashed only once another has its size.
        if hash.is_none()
            && let Wanted::SameAs(given) = wanted
        {
            hash = Some(sha256(given, stop).map_err(|error| given.unreadable(&error))?);
        }
        match sha256(&file, stop) {
            Ok(found) if Some(found) == hash => {
                size = Some(length);
                seen.insert(file.real_path());
                matches.labels.push(file.label(roots));
            }
            Ok(_) => {}
            Err(_) => matches.unreadable += 1,
        }
    }
    matches.labels.sort();
    Ok(matches)
}
