//! Listing a folder, and walking a tree.

use std::io;
use std::path::Path;

use tokio_util::sync::CancellationToken;

use super::{Entry, Kind, shown};

pub struct Listing {
    /// Names and sizes.
    pub files: Vec<(String, u64)>,
    pub left_out: usize,
}

impl Entry {
    /// The first `limit` files directly in this folder, by name. Only those are asked for their size.
    pub fn list(&self, limit: usize) -> io::Result<Listing> {
        let mut found = Vec::new();
        for item in self.as_dir()?.entries()? {
            let item = item?;
            let (name, kind) = (item.file_name(), item.file_type()?);
            if kind.is_file() {
                found.push((name, None));
            } else if !kind.is_dir() {
                let target = self
                    .child(&name)
                    .filter(|target| target.kind() == Some(Kind::File));
                found.extend(target.map(|target| (name, Some(target.inner))));
            }
        }
        found.sort_unstable();
        let left_out = found.len().saturating_sub(limit);
        let files = found.into_iter().take(limit).filter_map(|(name, target)| {
            let file = Self {
                root: self.root.clone(),
                inner: target.unwrap_or_else(|| self.inner.join(&name)),
            };
            Some((shown(Path::new(&name)), file.size().ok()?))
        });
        Ok(Listing {
            files: files.collect(),
            left_out,
        })
    }

    /// Every regular file beneath this folder, in a fixed order; an `Err` is a folder that could not be read. Symlinks
    /// are not followed: what one leads to inside a root is found under its own name.
    pub fn walk(self, stop: &CancellationToken) -> impl Iterator<Item = io::Result<Self>> {
        let (root, mut pending) = (self.root, vec![(self.inner, Kind::Directory)]);
        std::iter::from_fn(move || {
            while !stop.is_cancelled() {
                let (inner, kind) = pending.pop()?;
                let here = Self {
                    root: root.clone(),
                    inner,
                };
                if kind == Kind::File {
                    return Some(Ok(here));
                }
                let items = match here.as_dir().and_then(|dir| dir.entries()) {
                    Ok(items) => items.flatten(),
                    Err(error) => return Some(Err(error)),
                };
                let first = pending.len();
                pending.extend(items.filter_map(|item| {
                    let kind = item.file_type().ok()?;
                    let kind = kind
                        .is_file()
                        .then_some(Kind::File)
                        .or(kind.is_dir().then_some(Kind::Directory))?;
                    Some((here.inner.join(item.file_name()), kind))
                }));
                pending[first..]
                    .sort_unstable_by(|(a, _), (b, _)| b.as_os_str().cmp(a.as_os_str()));
            }
            None
        })
    }
}
