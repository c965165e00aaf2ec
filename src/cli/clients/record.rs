//! Remembers what `setup` has taken out of each client's file, for `--undo`. That may hold secrets,
//! so it lies in the state folder, which no child can read.

use std::collections::BTreeMap;
use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::client_file::ClientFile;
use crate::cli::settings_file::TextFile;
use crate::settings::{Variables, state_folder};

/// What has been done to every client's file.
pub struct Record {
    file: TextFile,
    changes: BTreeMap<PathBuf, Changes>,
}

/// What has been done to one client's file.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Changes {
    /// The name and the text of each server that was taken out, in the file's order.
    pub taken: Vec<(String, String)>,
    /// The way back to the very same bytes, for as long as nobody else changes the file.
    pub exact: Option<Exact>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Exact {
    /// The text before the first `setup`, if there was a file.
    pub original: Option<String>,
    /// The SHA-256 of the text that the last `setup` wrote.
    written: Vec<u8>,
}

impl Record {
    pub fn read(variables: &Variables) -> Result<Self> {
        let file = TextFile::read(&folder(variables)?.join("setup.json"))?;
        let changes = match file.text.as_str() {
            "" => BTreeMap::new(),
            text => serde_json::from_str(text).ok().with_context(|| {
                let path = file.path.display();
                format!("{path} is damaged. Move it away, and --undo starts afresh.")
            })?,
        };
        Ok(Self { file, changes })
    }

    /// Waits until no other `setup` runs, and keeps them waiting until the result is dropped.
    pub fn lock(variables: &Variables) -> Result<File> {
        let folder = folder(variables)?;
        let locking = || {
            let mut builder = DirBuilder::new();
            builder.recursive(true).mode(0o700).create(&folder)?;
            let lock = File::create(folder.join("setup.lock"))?;
            lock.lock().map(|()| lock)
        };
        locking().with_context(|| format!("Cannot write in {}", folder.display()))
    }

    pub fn knows(&self, path: &Path) -> bool {
        self.changes.contains_key(path)
    }

    /// Returns the changes so far to a file that has just been read.
    pub fn changes_to(&self, read: &ClientFile) -> Changes {
        let as_read = digest(read.as_read.as_deref().unwrap_or_default());
        let Some(mut changes) = self.changes.get(&read.file.path).cloned() else {
            let exact = Exact {
                original: read.as_read.clone(),
                written: as_read,
            };
            return Changes {
                taken: Vec::new(),
                exact: Some(exact),
            };
        };
        changes.exact.take_if(|exact| exact.written != as_read);
        changes
    }

    /// Notes the changes to a file that is about to be written.
    pub fn remember(&mut self, changed: &ClientFile, mut changes: Changes) {
        if let Some(exact) = &mut changes.exact {
            exact.written = digest(&changed.file.whole_text());
        }
        self.changes.insert(changed.file.path.clone(), changes);
    }

    pub fn forget(&mut self, path: &Path) {
        self.changes.remove(path);
    }

    pub fn write(&mut self) -> Result<()> {
        self.file.text = serde_json::to_string_pretty(&self.changes)?;
        self.file.write()
    }
}

impl Changes {
    /// Notes a server that was taken out. It replaces an earlier one of that name.
    pub fn note_taken(&mut self, name: &str, written: String) {
        self.taken.retain(|(earlier, _)| earlier != name);
        self.taken.push((name.into(), written));
    }
}

fn folder(variables: &Variables) -> Result<PathBuf> {
    state_folder(variables).context("HOME must be set to your home folder.")
}

fn digest(text: &str) -> Vec<u8> {
    Sha256::digest(text).to_vec()
}
