//! Defines `[store]`, which says where logins, entries and the audit are kept.

use std::path::{Component, Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Mistake, Secret, Variables, mistake, without_secrets};
use crate::secrets::{Recipient, SecretKind, remember_path};

/// `[store]` names a database, and the secret that encrypts the tokens in it.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Store {
    /// `sqlite:PATH` or `postgres://...`. The default is a file in the user's state folder.
    #[serde(serialize_with = "without_secrets::url")]
    url: Option<String>,
    /// Encrypts the tokens. PostgreSQL needs it, and SQLite makes a key file without it.
    pub secret: Secret,
    #[serde(skip)]
    pub place: StorePlace,
    /// toolgate's folder among the user's state, wherever the database is.
    #[serde(skip)]
    pub state_folder: Option<PathBuf>,
    /// What this gateway's entries are kept under: nothing if `url` is set, and else the path of
    /// its settings file. With neither, it has no entries.
    #[serde(skip)]
    pub space: Option<String>,
}

/// Where the store is.
#[derive(Clone, Default, PartialEq)]
pub enum StorePlace {
    File(PathBuf),
    Postgres(String),
    /// No URL is set, and the user has no home folder.
    #[default]
    Nowhere,
}

impl Store {
    /// Whether there is a store in which this gateway can have rows of its own.
    pub fn is_usable(&self) -> bool {
        self.place != StorePlace::Nowhere && self.space.is_some()
    }

    /// Sets `place`, `state_folder` and `space`, or says what is wrong.
    pub(super) fn resolve(
        &mut self,
        variables: &Variables,
        file: Option<PathBuf>,
    ) -> Result<(), Mistake> {
        self.state_folder = state_folder(variables);
        if let Some(folder) = &self.state_folder {
            remember_path(folder, SecretKind::StateFolder);
        }
        self.url.take_if(|url| url.trim().is_empty());
        self.space = match self.url {
            Some(_) => Some(String::new()),
            None => file.as_deref().and_then(in_one_spelling),
        };
        let url = self.url.as_deref().unwrap_or_default().trim();
        Recipient::Nobody.remember_url_login(url);
        self.place = match url.split_once(':') {
            None if url.is_empty() => usual_place(variables),
            Some(("sqlite", path)) => sqlite_place(path.strip_prefix("//").unwrap_or(path))?,
            Some(("postgres" | "postgresql", _)) if Url::parse(url).is_ok() => {
                if self.secret.get().is_none() {
                    return Err(mistake!(
                        "store.secret: PostgreSQL needs one, to encrypt the tokens with"
                    ));
                }
                StorePlace::Postgres(url.into())
            }
            _ => {
                return Err(mistake!(
                    "store.url: expected sqlite:PATH or postgres://user:password@host/db"
                ));
            }
        };
        Ok(())
    }
}

/// Returns a path with no `.` or `..`. Links are not followed, since a deployment may point the same
/// path at a new file.
fn in_one_spelling(path: &Path) -> Option<String> {
    let mut plain = PathBuf::new();
    for component in std::path::absolute(path).ok()?.components() {
        match component {
            Component::ParentDir => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    Some(plain.to_string_lossy().into())
}

fn sqlite_place(path: &str) -> Result<StorePlace, Mistake> {
    let is_plain = !path.contains('?') && !path.starts_with([':', '~']);
    let absolute = std::path::absolute(path).ok().filter(|_| is_plain);
    let why = "store.url: after sqlite: comes the path of a file, with no options and no ~";
    let database = absolute.ok_or(why)?;
    for ending in ["", "-wal", "-shm", "-journal", ".key"] {
        let mut file = database.clone().into_os_string();
        file.push(ending);
        remember_path(file.as_ref(), SecretKind::Store);
    }
    Ok(StorePlace::File(database))
}

fn usual_place(variables: &Variables) -> StorePlace {
    let file = state_folder(variables).map(|folder| folder.join("toolgate.db"));
    file.map_or(StorePlace::Nowhere, StorePlace::File)
}

/// Returns toolgate's folder among the user's state, if the user has a home.
pub fn state_folder(variables: &Variables) -> Option<PathBuf> {
    let folder = |name: &str| {
        let path = PathBuf::from(variables.get(name)?);
        path.is_absolute().then_some(path)
    };
    let state = folder("XDG_STATE_HOME").or_else(|| Some(folder("HOME")?.join(".local/state")));
    Some(state?.join("toolgate"))
}
