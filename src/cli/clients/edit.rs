//! Puts toolgate's entry into one client's file, or takes it out and restores the servers.

use anyhow::Result;
use serde_json::Value;

use super::client_file::ClientFile;
use super::known::{CONNECTION_KEYS, Client, Connection, OUR_NAME};
use super::record::Changes;
use crate::settings::without_secrets::without_credentials;

/// A client's file with the changes that are planned.
pub struct Edit {
    pub file: ClientFile,
    pub changes: Changes,
    /// The changes, in words.
    pub lines: Vec<String>,
    pub removes_the_file: bool,
}

impl Edit {
    /// `is_ours` says that an entry named toolgate came from an earlier `setup`.
    pub fn connect(&mut self, connection: &Connection, is_ours: bool) -> Result<()> {
        let mut entry = self.file.client.entry(connection);
        let how = match connection {
            Connection::Stdio { program, .. } => format!("which starts {program}"),
            Connection::Url { url, authorization } => {
                let token = authorization.as_ref().map_or("", |_| ", with your token");
                format!("at {}{token}", without_credentials(url))
            }
        };
        let is_by_url = matches!(connection, Connection::Url { .. });
        if is_by_url && self.changes.taken.iter().any(|(name, _)| name != OUR_NAME) {
            let warning =
                "the servers that were moved are not at that URL. --undo brings them back";
            self.lines.push(warning.into());
        }
        let Some(existing) = self.file.servers()?.remove(OUR_NAME) else {
            self.lines.push(format!("add toolgate, {how}"));
            return self.file.add(OUR_NAME, &entry);
        };
        keep_users_keys(&existing, &mut entry);
        if entry == existing {
            return Ok(());
        }
        let written = self.file.take_out(OUR_NAME)?;
        if !is_ours {
            self.changes.note_taken(OUR_NAME, written);
        }
        self.lines.push(format!("replace toolgate with one {how}"));
        let settings = value_after("--config", &existing);
        if let Some(old) = settings.filter(|_| settings != value_after("--config", &entry)) {
            self.lines.push(format!("stop using {old}"));
        }
        self.file.add(OUR_NAME, &entry)
    }

    pub fn undo(&mut self) -> Result<()> {
        if self.file.servers()?.contains_key(OUR_NAME) {
            self.file.take_out(OUR_NAME)?;
            self.lines.push("take toolgate out".into());
        }
        let present = self.file.servers()?;
        let mut taken = self.changes.taken.clone();
        // JSON's members are put first, and TOML's tables last.
        if self.file.client != Client::Codex {
            taken.reverse();
        }
        for (name, written) in taken {
            if present.contains_key(&name) {
                self.lines.push(format!("keep the newer {name}"));
            } else {
                self.file.put_back(&written)?;
                self.lines.push(format!("put {name} back"));
            }
        }
        if let Some(exact) = self.changes.exact.take() {
            self.removes_the_file = exact.original.is_none() && self.file.as_read.is_some();
            self.file
                .file
                .set_whole_text(exact.original.unwrap_or_default());
        }
        Ok(())
    }
}

/// Copies what the user has added to toolgate's entry, such as the tools that need no approval.
fn keep_users_keys(existing: &Value, entry: &mut Value) {
    let starts_toolgate = |entry: &Value| value_after("--transport", entry).is_some();
    let are_both_on_stdio = starts_toolgate(existing) && starts_toolgate(entry);
    if are_both_on_stdio && let Some(args) = entry["args"].as_array_mut() {
        args.extend(users_arguments(existing));
    }
    for (key, value) in existing.as_object().into_iter().flatten() {
        let is_for_a_command = matches!(key.as_str(), "env" | "env_vars" | "cwd");
        let is_superseded = is_for_a_command && !are_both_on_stdio;
        if !CONNECTION_KEYS.contains(&key.as_str()) && !is_superseded {
            entry[key] = value.clone();
        }
    }
}

/// Returns the flags of an entry that `setup` does not write, such as `--view NAME`.
fn users_arguments(entry: &Value) -> Vec<Value> {
    let mut words = entry["args"].as_array().into_iter().flatten();
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        match word.as_str().unwrap_or_default() {
            "--view" | "--mcp-config" => kept.extend([word].into_iter().chain(words.next())),
            joined if joined.starts_with("--view=") => kept.push(word),
            joined if joined.starts_with("--mcp-config=") => kept.push(word),
            _ => {}
        }
    }
    kept.into_iter().cloned().collect()
}

fn value_after<'a>(flag: &str, entry: &'a Value) -> Option<&'a str> {
    let mut words = entry["args"].as_array()?.iter();
    words.find(|word| *word == flag)?;
    words.next()?.as_str()
}
