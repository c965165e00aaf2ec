//! Lists a folder, and walks a tree.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::{Entry, Kind, display_path};

/// The files directly in a folder.
pub struct Listing {
    pub files: Vec<ListedFile>,
    /// This many more were past the limit.
    pub left_out: usize,
}

/// A file's name as it is shown, and its size in bytes.
pub struct ListedFile {
    pub name: String,
    pub size: u64,
}

/// A file in a folder, or a symlink there that leads to a file in the root.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Found {
    name: OsString,
    link_target: Option<PathBuf>,
}

/// An entry that a walk has yet to visit.
struct Pending {
    entry: Entry,
    kind: Kind,
}

/// Goes through every regular file beneath some folders, in a fixed order. Symlinks are not
/// followed: what one leads to inside a root is found under its own name.
pub struct Walk {
    /// The next to be visited comes last.
    pending: Vec<Pending>,
}

impl Walk {
    /// Starts a walk of these folders.
    pub fn new(folders: Vec<Entry>) -> Self {
        let kind = Kind::Directory;
        let pending = folders
            .into_iter()
            .rev()
            .map(|entry| Pending { entry, kind });
        Self {
            pending: pending.collect(),
        }
    }

    /// Returns the next file. An `Err` stands for a folder that could not be read.
    pub fn next(&mut self, stop: &CancellationToken) -> Option<io::Result<Entry>> {
        while !stop.is_cancelled() {
            let Pending { entry, kind } = self.pending.pop()?;
            if kind == Kind::File {
                return Some(Ok(entry));
            }
            match entry.sorted_children() {
                Ok(children) => self.pending.extend(children.into_iter().rev()),
                Err(error) => return Some(Err(error)),
            }
        }
        None
    }

    /// Puts a file back, so that `next` returns it again.
    pub fn put_back(&mut self, entry: Entry) {
        let kind = Kind::File;
        self.pending.push(Pending { entry, kind });
    }
}

impl Entry {
    /// Lists the first `limit` files directly in this folder, by name. Only those are asked for
    /// their size.
    pub fn list(&self, limit: usize) -> io::Result<Listing> {
        let mut found = self.find_files()?;
        found.sort_unstable();
        let left_out = found.len().saturating_sub(limit);
        let mut files = Vec::new();
        for Found { name, link_target } in found.into_iter().take(limit) {
            let file = self.in_same_root(link_target.unwrap_or_else(|| self.inner.join(&name)));
            if let Ok(size) = file.size() {
                let name = display_path(Path::new(&name));
                files.push(ListedFile { name, size });
            }
        }
        Ok(Listing { files, left_out })
    }

    fn find_files(&self) -> io::Result<Vec<Found>> {
        let mut found = Vec::new();
        for item in self.as_dir()?.entries()? {
            let item = item?;
            let name = item.file_name();
            let file_type = item.file_type()?;
            if file_type.is_file() {
                found.push(Found {
                    name,
                    link_target: None,
                });
            } else if !file_type.is_dir()
                && let Some(target) = self.child(&name)
                && target.kind() == Some(Kind::File)
            {
                found.push(Found {
                    name,
                    link_target: Some(target.inner),
                });
            }
        }
        Ok(found)
    }

    fn sorted_children(&self) -> io::Result<Vec<Pending>> {
        let mut children = Vec::new();
        for item in self.as_dir()?.entries()?.flatten() {
            if let Some(kind) = item.file_type().ok().and_then(Kind::of) {
                let entry = self.in_same_root(self.inner.join(item.file_name()));
                children.push(Pending { entry, kind });
            }
        }
        children.sort_unstable_by(|a, b| a.entry.inner.as_os_str().cmp(b.entry.inner.as_os_str()));
        Ok(children)
    }

    fn in_same_root(&self, inner: PathBuf) -> Self {
        Self {
            root: self.root.clone(),
            inner,
        }
    }
}
