//! Reads the servers in an editor's file as `[upstreams]`. One odd entry is left out, and costs the
//! others nothing.

mod entry;
mod formats;
mod json;
mod login;
mod moving;
mod pasted;
mod project;
mod references;
mod sandbox;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::{Launch, Settings, Transport, Upstream, Variables, file, is_loopback};
use crate::secrets::{SecretKind, remember_path};
use crate::settings::{AtKey, Mistake};
pub use formats::change_texts;
pub use json::parse_editors_json;
pub use moving::read_for_moving;
pub use pasted::read_pasted;
use project::Project;

/// Adds the servers of `server.mcp_config` to `settings`, and the variables that it defines. It
/// fails only if a file as a whole cannot be used.
pub fn add_servers(settings: &mut Settings, variables: &mut Variables) -> Result<(), Mistake> {
    let mut earlier = BTreeMap::new();
    for path in settings.server.mcp_config.paths() {
        add_file(&path, settings, variables, &mut earlier)?;
    }
    Ok(())
}

/// `earlier` has the entries of the files so far, as they were written.
fn add_file(
    path: &Path,
    settings: &mut Settings,
    variables: &mut Variables,
    earlier: &mut BTreeMap<String, Value>,
) -> Result<(), Mistake> {
    let file_name = path.display();
    remember_path(path, SecretKind::Settings);
    let text = formats::to_json(path, file::read(path)?).at(&file_name)?;
    let folder = std::env::current_dir().unwrap_or_default();
    let parsed = json::parse(&text, &folder).at(&file_name)?;
    settings
        .notes
        .extend(parsed.note.map(|note| format!("{file_name}: {note}")));
    let project = Project::of(path, variables);
    let mut own = project.variables();
    own.extend(parsed.input_defaults);
    // The variables are shared, so where this file's differ from an earlier one's, they are filled
    // in here.
    let is_first = earlier.is_empty();
    let differs = |name: &String, value: &mut String| {
        !is_first && variables.get(name).is_some_and(|other| other != value)
    };
    let differing: Variables = own.extract_if(.., differs).collect();
    variables.extend(own);

    for mut entry in parsed.entries {
        let name = entry.name.clone();
        references::rewrite(&mut entry.value, path, variables);
        references::fill_in(&mut entry.value, &differing);
        let mut notes = Vec::new();
        let upstream = match earlier.get(&name) {
            Some(same) if *same == entry.value => continue,
            Some(_) => Err("an earlier file has another of that name. Rename one of them".into()),
            None if settings.upstreams.contains_key(&name) => {
                Err("it is also in [upstreams], which wins. Rename one of them".into())
            }
            None => {
                earlier.insert(name.clone(), entry.value.clone());
                let spec = entry::read_spec(entry, project.start_folder(), variables, &mut notes);
                spec.and_then(|spec| Upstream::resolve(&name, &spec, variables))
            }
        };
        match upstream {
            Ok(upstream) if is_this_gateway(&upstream, path, settings) => {
                let note = format!("{file_name}: {name} is this gateway itself, and is left out");
                settings.notes.push(note);
            }
            Ok(upstream) => {
                for note in notes {
                    settings.notes.push(format!("{file_name}: {name}.{note}"));
                }
                settings.upstreams.insert(name, upstream.spec);
            }
            Err(why) => {
                let note = format!("{file_name}: {name} is left out: {why}");
                settings.notes.push(note);
                settings.left_out.insert(name, why.to_string());
            }
        }
    }
    Ok(())
}

/// Whether an entry is toolgate itself, which would start or list itself without end.
fn is_this_gateway(upstream: &Upstream, file: &Path, settings: &Settings) -> bool {
    match &upstream.launch {
        Some(Launch::Command { args, cwd, .. }) => {
            let joined = args
                .iter()
                .filter_map(|arg| arg.strip_prefix("--mcp-config="));
            let apart = args
                .array_windows()
                .filter_map(|[flag, value]| (flag == "--mcp-config").then_some(value.as_str()));
            let folder = cwd.clone().unwrap_or_default();
            joined
                .chain(apart)
                .any(|named| folder.join(named).canonicalize().ok() == file.canonicalize().ok())
        }
        Some(Launch::Url { url, .. }) => {
            settings.server.transport == Transport::Http
                && url.url().host_str().is_some_and(is_loopback)
                && url.url().port() == Some(settings.server.port)
        }
        None => false,
    }
}
