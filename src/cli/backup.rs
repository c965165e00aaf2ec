//! `toolgate backup` copies a SQLite store, also while the server runs.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::setup::Setup;
use super::terminal::{note, print};
use crate::settings::StorePlace;
use crate::store::{back_up, key_file_of};

/// The arguments of `toolgate backup`.
#[derive(clap::Args)]
pub struct Args {
    /// The new file. The store's key file is copied to FILE.key
    file: PathBuf,
}

/// Writes the copy, and prints the names of its files.
pub(super) async fn run(setup: Setup, args: Args) -> Result<()> {
    let settings = &setup.settings.store;
    let store = match &settings.place {
        StorePlace::File(path) => path,
        StorePlace::Postgres(_) => {
            bail!("The store is in PostgreSQL. Copy it with pg_dump, and keep store.secret.")
        }
        StorePlace::Nowhere => bail!("There is no store, as there is no home folder or store.url."),
    };
    ensure!(
        store.exists(),
        "There is no store at {} (store.url).",
        store.display()
    );
    // SQLite would read a relative name such as `file:a` or `:memory:` as something else.
    let copy = std::path::absolute(&args.file)?;
    ensure!(copy.to_str().is_some(), "The file's name is not UTF-8.");
    for path in [&copy, &key_file_of(&copy)] {
        let is_free = path.symlink_metadata().is_err();
        ensure!(
            is_free,
            "{} exists, and a backup replaces no file.",
            path.display()
        );
    }

    let key_copy = back_up(store, &copy).await.context("No backup was made")?;
    for path in [copy].into_iter().chain(key_copy) {
        print(path.display())?;
    }
    if settings.secret.get().is_some() {
        note("Keep store.secret too, since the logins in the copy open only with it.");
    }
    Ok(())
}
