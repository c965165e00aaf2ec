//! Changes the list of servers in one client's file, which is JSON or, for Codex, TOML.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Map, Value};

use super::json_text;
use super::known::Client;
use crate::cli::settings_file::{TextFile, table_as_toml};

/// A client's file, as it was read and as it will be written.
#[derive(Clone)]
pub struct ClientFile {
    pub client: Client,
    pub file: TextFile,
    /// The whole text that was read, if there was a file.
    pub as_read: Option<String>,
}

impl ClientFile {
    /// Reads the file, or says why it must be left alone.
    pub fn read(client: Client, path: &Path) -> Result<Self> {
        let file = TextFile::read(path)?;
        let is_read_only = path.metadata().is_ok_and(|it| it.permissions().readonly());
        ensure!(!is_read_only, "it is read-only");
        let is_broken_link = path.is_symlink() && !path.exists();
        ensure!(!is_broken_link, "it is a link to a file that is missing");
        let read = Self {
            client,
            as_read: path.exists().then(|| file.whole_text()),
            file,
        };
        read.servers()?;
        Ok(read)
    }

    pub fn is_changed(&self) -> bool {
        self.file.whole_text() != self.as_read.as_deref().unwrap_or_default()
    }

    fn is_toml(&self) -> bool {
        self.client == Client::Codex
    }

    pub fn whole(&self) -> Result<Value> {
        match self.is_toml() {
            true => Ok(serde_json::to_value(self.file.parsed()?)?),
            false => json_text::whole(&self.file.text),
        }
    }

    /// Returns its servers by name.
    pub fn servers(&self) -> Result<Map<String, Value>> {
        let key = self.client.servers_key();
        if !self.is_toml() {
            return json_text::members(&self.file.text, key);
        }
        let servers = self.file.parsed()?.remove(key);
        let servers = servers.map(toml::Value::try_into).transpose();
        ensure!(servers.is_ok(), "{key} is not a table");
        Ok(servers?.unwrap_or_default())
    }

    /// Takes a server out, and returns the text with which `put_back` restores it.
    pub fn take_out(&mut self, name: &str) -> Result<String> {
        let key = self.client.servers_key();
        if !self.is_toml() {
            return json_text::remove(&mut self.file.text, key, name);
        }
        let server = self.servers()?.remove(name).unwrap_or_default();
        let lines = self.file.remove_table(key, name)?;
        // Lines that have no header of their own would join whichever table they follow.
        match lines.trim_start().starts_with('[') {
            true => Ok(lines),
            false => table_as_toml(&[key, name], &server),
        }
    }

    pub fn put_back(&mut self, written: &str) -> Result<()> {
        let key = self.client.servers_key();
        match self.is_toml() {
            true => self.file.append_table(key, written),
            false => json_text::insert(&mut self.file.text, key, written),
        }
    }

    /// Adds a server under a name that the file does not have.
    pub fn add(&mut self, name: &str, server: &Value) -> Result<()> {
        let written = match self.is_toml() {
            true => table_as_toml(&[self.client.servers_key(), name], server)?,
            false => json_text::written(&self.file.text, name, server)?,
        };
        self.put_back(&written)
    }
}
