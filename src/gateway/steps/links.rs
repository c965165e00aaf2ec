//! Follows the symbolic links in a path that `under` bounds, for a tool that runs on this machine.

use std::path::{Path, PathBuf};

use crate::auth::Caller;
use crate::limits::task;
use crate::policy::{Bound, Rule, Violation, folder};
use crate::protocol::Object;

/// Fails with the rule whose folder a link leads out of. The paths have passed by their text.
pub async fn check<'r>(
    rules: &[&'r Rule],
    arguments: &Object,
    caller: &Caller,
) -> Result<(), (&'r Rule, Violation)> {
    for rule in rules {
        for (name, bound) in &rule.bounds {
            let Bound::Under(written) = bound else {
                continue;
            };
            let one_path = || arguments.read::<String>(name).map(|path| vec![path]);
            let Some(paths) = one_path().or_else(|| arguments.read(name)) else {
                continue;
            };
            let folders = folder::for_caller(written, caller).map_err(|why| (*rule, why))?;
            let refusal = format!(
                "`{name}` leads through a link, out of {}",
                folders.join(" and ")
            );
            // A file system may take its time.
            let looking = task::off_thread(move || all_stay_inside(&paths, &folders));
            if !looking.await {
                return Err((rule, Violation::new(refusal)));
            }
        }
    }
    Ok(())
}

fn all_stay_inside(paths: &[String], folders: &[String]) -> bool {
    let folders: Vec<_> = folders.iter().filter_map(|it| real_path(it)).collect();
    let is_inside = |real: PathBuf| folders.iter().any(|folder| real.starts_with(folder));
    paths.iter().all(|it| real_path(it).is_some_and(is_inside))
}

/// Where a path leads, also if its end has yet to be made. A link that leads nowhere gives `None`,
/// since a write through it would make its target.
fn real_path(path: &str) -> Option<PathBuf> {
    let mut parts = Path::new(path).components().peekable();
    let mut existing = PathBuf::new();
    while let Some(part) = parts.next_if(|part| existing.join(part).symlink_metadata().is_ok()) {
        existing.push(part);
    }
    let mut real = existing.canonicalize().ok()?;
    real.extend(parts);
    Some(real)
}
