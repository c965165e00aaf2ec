//! Reading inside `files.roots`, and nowhere else. Everything here blocks, so it runs through `cpu::run`.

pub mod digest;
mod names;
pub mod resources;
mod walk;

use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
pub use names::shown;
use rustix::fs::OFlags;

/// More lines than this would crowd a model's context.
pub const MAX_LISTED: usize = 1000;

/// The folders as the settings give them. They are opened for each call, since they may come and go.
#[derive(Clone)]
pub struct Roots(Arc<[PathBuf]>);

struct Root {
    configured: PathBuf,
    /// With every symlink resolved.
    real: PathBuf,
    dir: Dir,
}

/// Something that exists inside a root. It is opened through the root's handle, so a symlink that is swapped in after
/// the check still cannot lead out.
#[derive(Clone)]
pub struct Entry {
    root: Arc<Root>,
    /// From the root, with no symlink in it. Empty for the root itself.
    inner: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    File,
    Directory,
}

impl Roots {
    pub fn new(roots: &[PathBuf]) -> Self {
        Self(roots.into())
    }

    fn open(&self) -> impl Iterator<Item = Result<Entry, String>> {
        self.0.iter().map(|configured| {
            let open = || -> io::Result<Root> {
                let real = configured.canonicalize()?;
                let dir = Dir::open_ambient_dir(&real, cap_std::ambient_authority())?;
                Ok(Root {
                    configured: configured.clone(),
                    real,
                    dir,
                })
            };
            let root = open().map_err(|error| {
                format!(
                    "Not a directory: {} ({}). Create it, or change files.roots",
                    shown(configured),
                    error.kind()
                )
            })?;
            Ok(Entry {
                root: Arc::new(root),
                inner: PathBuf::new(),
            })
        })
    }

    pub fn first(&self) -> Result<Entry, String> {
        self.open()
            .next()
            .unwrap_or_else(|| Err("There is no folder to read: files.roots is empty".into()))
    }

    /// The roots that exist, or why the first does not.
    pub fn all(&self) -> Result<Vec<Entry>, String> {
        let roots: Vec<Entry> = self.open().flatten().collect();
        if roots.is_empty() {
            self.first().map(|root| vec![root])
        } else {
            Ok(roots)
        }
    }

    /// Finds a path as a person gives it. The error is the same whether or not something outside the roots exists.
    pub fn find(&self, given: &str, kind: Kind) -> Result<Entry, String> {
        let roots: Vec<Entry> = self.open().flatten().collect();
        let tidied = given.trim().trim_matches(['"', '\'', '`']);
        let readings = [given, tidied]
            .into_iter()
            .flat_map(|path| readings(&roots, Path::new(path)));
        let mut found = readings.filter_map(|(root, rest)| root.descend(&rest));
        found
            .find(|entry| entry.kind() == Some(kind))
            .ok_or_else(|| {
                let (path, noun) = (
                    Path::new(given),
                    if kind == Kind::File {
                        "file"
                    } else {
                        "directory"
                    },
                );
                let problem = format!("Not a {noun}: {}", shown(path));
                let is_beneath = |root: &PathBuf| {
                    std::path::absolute(root).is_ok_and(|root| path.starts_with(root))
                };
                let is_outside = path.components().any(|part| part == Component::ParentDir)
                    || (path.is_absolute() && !self.0.iter().any(is_beneath));
                match self.open().find_map(Result::err) {
                    Some(missing) if missing.starts_with(&format!("{problem} (")) => missing,
                    Some(missing) => format!("{problem}. {missing}"),
                    None if is_outside => {
                        let roots: Vec<String> = self.0.iter().map(|root| shown(root)).collect();
                        format!(
                            "{problem}. Only what is inside files.roots can be read: {}",
                            roots.join(", ")
                        )
                    }
                    None => problem,
                }
            })
    }
}

/// Each root that `path` may start from, with the rest of the path: first by naming a root, then from inside one.
fn readings<'a>(roots: &'a [Entry], path: &Path) -> Vec<(&'a Entry, PathBuf)> {
    let absolute = std::path::absolute(path).unwrap_or_default();
    let mut readings = Vec::new();
    for entry in roots {
        for root in [
            std::path::absolute(&entry.root.configured).ok(),
            Some(entry.root.real.clone()),
        ]
        .iter()
        .flatten()
        {
            readings.extend(names::strip_prefix(&absolute, root).map(|rest| (entry, rest)));
        }
    }
    readings.extend(
        roots
            .iter()
            .filter(|_| path.is_relative())
            .map(|root| (root, path.to_owned())),
    );
    readings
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
        let metadata = self
            .root
            .dir
            .metadata(Path::new(".").join(&self.inner))
            .ok()?;
        metadata
            .is_file()
            .then_some(Kind::File)
            .or(metadata.is_dir().then_some(Kind::Directory))
    }

    pub fn size(&self) -> io::Result<u64> {
        Ok(self.root.dir.metadata(&self.inner)?.len())
    }

    /// Opens a regular file. Opening a FIFO would otherwise wait for a writer.
    pub fn open(&self) -> io::Result<File> {
        let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed();
        let file = self
            .root
            .dir
            .open_with(
                &self.inner,
                OpenOptions::new().read(true).custom_flags(flags),
            )?
            .into_std();
        if file.metadata()?.is_file() {
            Ok(file)
        } else {
            Err(io::Error::other("not a regular file"))
        }
    }

    pub fn real_path(&self) -> PathBuf {
        self.root.real.join(&self.inner)
    }

    /// The path from its root.
    pub fn name(&self) -> String {
        shown(&self.inner)
    }

    /// A path that `Roots::find` takes back to this entry: from the root if there is one, else with the root before it.
    pub fn label(&self, roots: &Roots) -> String {
        if roots.0.len() == 1 {
            self.name()
        } else {
            shown(&self.root.configured.join(&self.inner))
        }
    }

    pub fn unreadable(&self, error: &io::Error) -> String {
        format!(
            "Cannot read {}: {}",
            shown(&self.root.configured.join(&self.inner)),
            error.kind()
        )
    }
}
