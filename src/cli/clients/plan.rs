//! Works out every change in memory, describes it, and only then writes the files.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;

use super::client_file::ClientFile;
use super::edit::Edit;
use super::import::{Candidate, servers_of};
use super::known::{Client, Connection};
use super::own_files::OwnFiles;
use super::permissions::keeps_toolgate_off;
use super::record::Record;
use crate::cli::terminal::{note, print};
use crate::settings::Variables;

/// What one `setup` will do.
pub struct Plan {
    parts: Vec<Part>,
    record: Record,
    own: Option<OwnFiles>,
    /// What will happen to toolgate's own files.
    own_lines: Vec<String>,
    /// The upstreams that may have relied on a client's login.
    logins: Vec<String>,
    is_undo: bool,
    /// Whether the clients' files will hold a token.
    has_token: bool,
}

/// What will happen to one client.
struct Part {
    client: Client,
    path: PathBuf,
    /// The changed file, or why it is left alone.
    edit: Result<Edit>,
    /// Whether an earlier `setup` has changed the file.
    is_known: bool,
}

impl Plan {
    /// Reads the clients' files, and plans no change yet.
    pub fn read(clients: &[Client], variables: &Variables, record: Record) -> Result<Self> {
        let mut parts = Vec::new();
        for &client in clients {
            let path = client.file(variables)?;
            let edit = ClientFile::read(client, &path).map(|file| Edit {
                changes: record.changes_to(&file),
                file,
                lines: Vec::new(),
                removes_the_file: false,
            });
            parts.push(Part {
                client,
                is_known: record.knows(&path),
                path,
                edit,
            });
        }
        Ok(Self {
            parts,
            record,
            own: None,
            own_lines: Vec::new(),
            logins: Vec::new(),
            is_undo: false,
            has_token: false,
        })
    }

    /// Gives each client toolgate's entry.
    pub fn connect(&mut self, connection: &Connection) {
        self.has_token = connection.has_a_secret();
        for part in &mut self.parts {
            let is_ours = part.is_known;
            part.change(|edit| edit.connect(connection, is_ours));
        }
    }

    /// Moves the clients' servers to toolgate's files. A client whose `connect` has failed keeps its.
    pub fn import(&mut self, own: &mut OwnFiles) -> Result<()> {
        let variables = own.policy.files.variables.clone();
        let mut candidates = Vec::new();
        for part in &mut self.parts {
            part.change(|edit| {
                for (name, found) in servers_of(&edit.file, &variables)? {
                    match found {
                        Ok(candidate) => candidates.push(candidate),
                        Err(why) => edit.lines.push(format!("{name} stays: {why:#}")),
                    }
                }
                Ok(())
            });
        }
        // The clients that were set up earlier get these servers too, so their restrictions count.
        for &client in Client::value_variants() {
            let path = client.file(&variables)?;
            if self.record.knows(&path) && self.parts.iter().all(|it| it.client != client) {
                let file = ClientFile::read(client, &path);
                let found = file.and_then(|file| servers_of(&file, &variables));
                let why = || {
                    format!(
                        "Nothing was changed: {} may restrict these servers",
                        path.display()
                    )
                };
                candidates.extend(found.with_context(why)?.into_iter().flat_map(|(_, it)| it));
            }
        }
        self.own_lines.push(match own.turn_built_in_tools_off()? {
            true => "turn the built-in tools off".into(),
            false => "leave the built-in tools as its [tools] has them".into(),
        });
        for candidate in &candidates {
            self.move_server(candidate, own, &candidates);
        }
        Ok(())
    }

    fn move_server(&mut self, candidate: &Candidate, own: &mut OwnFiles, all: &[Candidate]) {
        let part = self
            .parts
            .iter_mut()
            .find(|it| it.client == candidate.client);
        let Some(Ok(edit)) = part.map(|part| &mut part.edit) else {
            return;
        };
        let name = &candidate.name;
        if keeps_toolgate_off(&edit.file).unwrap_or(true) {
            let line = format!("{name} stays: the client's settings keep toolgate off");
            return edit.lines.push(line);
        }
        let mut without_it = edit.file.clone();
        let moving = without_it.take_out(name);
        match moving.and_then(|written| Ok((written, candidate.move_to(own, all)?))) {
            Ok((written, our_name)) => {
                edit.file = without_it;
                edit.changes.note_taken(name, written);
                edit.lines.push(match our_name == *name {
                    true => format!("move {name} behind toolgate"),
                    false => format!("move {name} behind toolgate, as {our_name}"),
                });
                if candidate.may_need_a_login() && !self.logins.contains(&our_name) {
                    self.logins.push(our_name);
                }
            }
            Err(why) => edit.lines.push(format!("{name} stays: {why:#}")),
        }
    }

    /// Makes toolgate's own files a part of the plan.
    pub fn keep(&mut self, own: OwnFiles) {
        self.own = Some(own);
    }

    /// Takes toolgate out of each client that `setup` has changed, and puts its servers back.
    pub fn undo(&mut self) {
        self.is_undo = true;
        for part in self.parts.iter_mut().filter(|part| part.is_known) {
            part.change(Edit::undo);
        }
    }

    pub fn changes_something(&self) -> bool {
        let changes_own = self.own.as_ref().is_some_and(OwnFiles::is_changed);
        let mut edits = self.parts.iter().flat_map(|part| &part.edit);
        changes_own || edits.any(|edit| edit.file.is_changed())
    }

    /// Says what will change. It quotes no secret.
    pub fn description(&self) -> String {
        let mut lines = Vec::new();
        for part in &self.parts {
            lines.push(format!("{} ({})", part.client.title(), part.path.display()));
            match &part.edit {
                Err(why) => lines.push(format!("  left alone: {why:#}")),
                Ok(edit) if edit.lines.is_empty() => lines.push("  nothing to change".into()),
                Ok(edit) => lines.extend(edit.lines.iter().map(|line| format!("  {line}"))),
            }
        }
        if let Some(own) = self.own.as_ref().filter(|own| own.is_changed()) {
            lines.push(format!("toolgate ({})", own.settings_path().display()));
            lines.extend(self.own_lines.iter().map(|line| format!("  {line}")));
            lines.push(format!(
                "  keep secrets in {}",
                own.private_path().display()
            ));
        }
        lines.join("\n")
    }

    /// Writes the files, and returns whether no client had to be left alone.
    pub fn carry_out(mut self) -> Result<bool> {
        let changes_something = self.changes_something();
        // In this order, a crash at any point loses no server.
        if let Some(own) = &self.own {
            own.write()?;
        }
        let mut is_whole = true;
        for part in std::mem::take(&mut self.parts) {
            let Ok(edit) = part.edit else {
                is_whole = false;
                continue;
            };
            if let Err(why) = self.write(edit) {
                note(format_args!(
                    "{} is left alone: {why:#}",
                    part.client.title()
                ));
                is_whole = false;
            }
        }
        if changes_something {
            self.say_what_comes_next()?;
        }
        Ok(is_whole)
    }

    fn write(&mut self, edit: Edit) -> Result<()> {
        let file = &edit.file.file;
        if self.is_undo {
            if edit.removes_the_file {
                std::fs::remove_file(&file.path)?;
            } else if edit.file.is_changed() {
                file.write()?;
            }
            self.record.forget(&file.path);
            return self.record.write();
        }
        if !edit.file.is_changed() {
            return Ok(());
        }
        self.record.remember(&edit.file, edit.changes);
        self.record.write()?;
        match self.has_token {
            true => file.write_privately(),
            false => file.write(),
        }
    }

    fn say_what_comes_next(&self) -> Result<()> {
        if self.is_undo {
            return print("\nDone. Restart the clients. toolgate's own settings are as they were.");
        }
        print("\nDone. Restart the clients. `toolgate setup --undo` goes back.")?;
        let Some(own) = self.own.as_ref() else {
            return Ok(());
        };
        let command = own.command()?;
        if !own.policy.spec.upstreams.is_empty() {
            print(format_args!(
                "`{command} check --upstreams` tries each server."
            ))?;
        }
        for name in &self.logins {
            print(format_args!(
                "If {name} needs a login: `{command} login {name}`."
            ))?;
        }
        Ok(())
    }
}

impl Part {
    /// Makes a change. If it fails, the whole file is left alone.
    fn change(&mut self, change: impl FnOnce(&mut Edit) -> Result<()>) {
        if let Ok(Err(why)) = self.edit.as_mut().map(change) {
            self.edit = Err(why);
        }
    }
}
