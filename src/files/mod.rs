//! Reads inside `files.roots`, and nowhere else. Everything here blocks, so it runs through
//! `cpu::run`.

pub mod digest;
mod names;
pub mod resources;
mod walk;

use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, FileType, OpenOptions, OpenOptionsExt};
use names::display_path;
use rustix::fs::OFlags;

/// The built-in tools that read the folders.
pub const TOOLS: [&str; 3] = ["inbox_status", "file_sha256", "find_duplicates"];

/// More lines than this would crowd a model's context.
pub const MAX_LISTED: usize = 1000;

/// A path could not be found or read. The message is a sentence for the caller.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FileError(String);

/// The folders as the settings give them. They are opened for each call, since they may come and
/// go.
#[derive(Clone)]
pub struct Roots(Arc<[PathBuf]>);

struct Root {
    configured: PathBuf,
    /// The path with every symlink resolved.
    real: PathBuf,
    dir: Dir,
}

impl Root {
    fn open(configured: &Path) -> io::Result<Self> {
        let real = configured.canonicalize()?;
        let dir = Dir::open_ambient_dir(&real, cap_std::ambient_authority())?;
        Ok(Self {
            configured: configured.to_owned(),
            real,
            dir,
        })
    }
}

/// Something that exists inside a root. It is opened through the root's handle, so a symlink that
/// is swapped in after the check still cannot lead out.
#[derive(Clone)]
pub struct Entry {
    root: Arc<Root>,
    /// The path from the root, with no symlink in it. It is empty for the root itself.
    inner: PathBuf,
}

/// The two kinds of entry that can be read.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    File,
    Directory,
}

impl Kind {
    fn of(file_type: FileType) -> Option<Self> {
        if file_type.is_file() {
            Some(Self::File)
        } else if file_type.is_dir() {
            Some(Self::Directory)
        } else {
            None
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Directory => "directory",
        }
    }
}

impl Roots {
    /// Keeps the paths, and opens none of them yet.
    pub fn new(roots: &[PathBuf]) -> Self {
        Self(roots.into())
    }

    fn open(&self) -> impl Iterator<Item = Result<Entry, FileError>> {
        self.0.iter().map(|configured| {
            let root = Root::open(configured).map_err(|error| {
                FileError(format!(
                    "Not a directory: {} ({}). Create it, or change files.roots",
                    display_path(configured),
                    error.kind()
                ))
            })?;
            Ok(Entry {
                root: Arc::new(root),
                inner: PathBuf::new(),
            })
        })
    }

    /// Opens the first root, or says why it cannot be opened.
    pub fn first(&self) -> Result<Entry, FileError> {
        let no_roots = || FileError("There is no folder to read: files.roots is empty".into());
        self.open().next().ok_or_else(no_roots)?
    }

    /// Opens the roots that exist. If none does, it says why the first does not.
    pub fn all(&self) -> Result<Vec<Entry>, FileError> {
        let roots: Vec<Entry> = self.open().flatten().collect();
        if roots.is_empty() {
            self.first().map(|root| vec![root])
        } else {
            Ok(roots)
        }
    }

    /// Finds a path as a person gives it. The error is the same whether or not something outside
    /// the roots exists.
    pub fn find(&self, given: &str, kind: Kind) -> Result<Entry, FileError> {
        let roots: Vec<Entry> = self.open().flatten().collect();
        let tidied = given.trim().trim_matches(['"', '\'', '`']);
        [given, tidied]
            .into_iter()
            .flat_map(|path| interpretations(&roots, Path::new(path)))
            .filter_map(|rooted| rooted.root.descend(&rooted.rest))
            .find(|entry| entry.kind() == Some(kind))
            .ok_or_else(|| FileError(self.explain_not_found(Path::new(given), kind)))
    }

    fn explain_not_found(&self, path: &Path, kind: Kind) -> String {
        let problem = format!("Not a {}: {}", kind.noun(), display_path(path));
        match self.open().find_map(Result::err) {
            Some(FileError(missing)) if missing.starts_with(&format!("{problem} (")) => missing,
            Some(missing) => format!("{problem}. {missing}"),
            None if self.looks_outside(path) => {
                let roots: Vec<String> = self.0.iter().map(|root| display_path(root)).collect();
                let roots = roots.join(", ");
                format!("{problem}. Only what is inside files.roots can be read: {roots}")
            }
            None => problem,
        }
    }

    /// Whether a path seems to lie outside the roots. Only its text is used, so the answer tells
    /// nothing of what exists.
    fn looks_outside(&self, path: &Path) -> bool {
        let is_beneath =
            |root: &PathBuf| std::path::absolute(root).is_ok_and(|root| path.starts_with(root));
        path.components().any(|part| part == Component::ParentDir)
            || (path.is_absolute() && !self.0.iter().any(is_beneath))
    }
}

/// One way to understand a path: as a root, and the rest of the path from there.
struct RootedPath<'a> {
    root: &'a Entry,
    rest: PathBuf,
}

/// Lists the ways to understand `path`: first as starting with a root, then as relative to one.
fn interpretations<'a>(roots: &'a [Entry], path: &Path) -> Vec<RootedPath<'a>> {
    let absolute = std::path::absolute(path).unwrap_or_default();
    let mut interpretations = Vec::new();
    for root in roots {
        let configured = std::path::absolute(&root.root.configured).ok();
        for prefix in configured.iter().chain([&root.root.real]) {
            if let Some(rest) = names::strip_prefix(&absolute, prefix) {
                interpretations.push(RootedPath { root, rest });
            }
        }
    }
    if path.is_relative() {
        for root in roots {
            let rest = path.to_owned();
            interpretations.push(RootedPath { root, rest });
        }
    }
    interpretations
}

impl Entry {
    /// Follows `path` from here, a name at a time, for as long as it stays in the root.
    fn descend(&self, path: &Path) -> Option<Self> {
        path.components()
            .try_fold(self.clone(), |here, part| match part {
                Component::CurDir => Some(here),
                Component::ParentDir => Some(Self {
                    inner: here.inner.parent()?.to_owned(),
                    root: here.root,
                }),
                Component::Normal(name) => here.child(&names::on_disk(&here.as_dir().ok()?, name)?),
                Component::RootDir | Component::Prefix(_) => None,
            })
    }

    fn child(&self, name: &std::ffi::OsStr) -> Option<Self> {
        let real = self.real_path().join(name).canonicalize().ok()?;
        Some(Self {
            inner: real.strip_prefix(&self.root.real).ok()?.to_owned(),
            root: self.root.clone(),
        })
    }

    fn as_dir(&self) -> io::Result<Dir> {
        self.root.dir.open_dir(Path::new(".").join(&self.inner))
    }

    fn kind(&self) -> Option<Kind> {
        let path = Path::new(".").join(&self.inner);
        Kind::of(self.root.dir.metadata(path).ok()?.file_type())
    }

    /// Returns the file's size in bytes.
    pub fn size(&self) -> io::Result<u64> {
        Ok(self.root.dir.metadata(&self.inner)?.len())
    }

    /// Opens a regular file. Opening a FIFO would otherwise wait for a writer.
    pub fn open(&self) -> io::Result<File> {
        let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed();
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(flags);
        let file = self.root.dir.open_with(&self.inner, &options)?.into_std();
        if file.metadata()?.is_file() {
            Ok(file)
        } else {
            Err(io::Error::other("not a regular file"))
        }
    }

    /// Returns the absolute path, with no symlink in it.
    pub fn real_path(&self) -> PathBuf {
        self.root.real.join(&self.inner)
    }

    /// Returns the path from its root.
    pub fn name(&self) -> String {
        display_path(&self.inner)
    }

    /// Returns a path that `Roots::find` takes back to this entry. It starts with the root only if
    /// there are several.
    pub fn label(&self, roots: &Roots) -> String {
        if roots.0.len() == 1 {
            self.name()
        } else {
            display_path(&self.root.configured.join(&self.inner))
        }
    }

    /// Describes a failure to read this entry.
    pub fn unreadable(&self, error: &io::Error) -> FileError {
        let path = display_path(&self.root.configured.join(&self.inner));
        FileError(format!("Cannot read {path}: {}", error.kind()))
    }
}
