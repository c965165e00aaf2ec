//! Changes a settings file or `.env` as text, so that their comments and layout stay.

use std::fs::Permissions;
use std::io::{ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::settings::{is_plain_name, toml_mistake};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// A text file, which need not exist yet.
#[derive(Clone)]
pub struct TextFile {
    pub path: PathBuf,
    /// Without the byte-order mark, which is written back if there was one.
    pub text: String,
    has_mark: bool,
}

impl TextFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.with_context(|| format!("Cannot read {}", path.display()))?,
        };
        let mut file = Self {
            path: path.into(),
            text: String::new(),
            has_mark: false,
        };
        file.set_whole_text(text);
        Ok(file)
    }

    /// Returns what `write` would write.
    pub fn whole_text(&self) -> String {
        let mark = self.has_mark.then_some(BYTE_ORDER_MARK);
        mark.into_iter().chain(self.text.chars()).collect()
    }

    pub fn set_whole_text(&mut self, text: String) {
        self.has_mark = text.starts_with(BYTE_ORDER_MARK);
        self.text = text.trim_start_matches(BYTE_ORDER_MARK).into();
    }

    /// Adds lines after a blank one, with the file's own line ends.
    pub fn append(&mut self, lines: &str) {
        let line_end = line_end(&self.text);
        let blank_line = line_end.repeat(2);
        while !self.text.is_empty() && !self.text.ends_with(&blank_line) {
            self.text += line_end;
        }
        self.text += &lines.replace("\r\n", "\n").replace('\n', line_end);
    }

    /// Replaces the file in one step. It keeps its permissions, and a new one is private.
    pub fn write(&self) -> Result<()> {
        self.write_within(0o7777)
    }

    /// As `write`, for a file that holds a secret. Only its owner can read it afterwards.
    pub fn write_privately(&self) -> Result<()> {
        self.write_within(0o600)
    }

    fn write_within(&self, allowed_mode: u32) -> Result<()> {
        let writing = || {
            let path = self
                .path
                .canonicalize()
                .or_else(|_| std::path::absolute(&self.path))?;
            let folder = path.parent().unwrap_or(&path);
            std::fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(self.whole_text().as_bytes())?;
            if let Ok(old) = path.metadata() {
                let permissions = Permissions::from_mode(old.mode() & allowed_mode);
                file.as_file().set_permissions(permissions)?;
                // Only root can give a file away, and anybody else owns it already.
                let _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
            }
            file.as_file().sync_all()?;
            std::io::Result::Ok(file.persist(&path).map(drop)?)
        };
        writing().with_context(|| format!("Cannot write {}", self.path.display()))
    }

    /// Adds an upstream's table at the end.
    pub fn add_upstream(&mut self, name: &str, table: &Value) -> Result<()> {
        self.append_table("upstreams", &table_as_toml(&["upstreams", name], table)?)
    }

    /// Adds the lines of a table within `section`. If it fails, nothing has changed.
    pub fn append_table(&mut self, section: &str, lines: &str) -> Result<()> {
        let mut longer = self.clone();
        longer.append(lines);
        ensure!(
            longer.parsed().is_ok(),
            "The file has {section} = {{ … }} on one line. Add the table there by hand"
        );
        *self = longer;
        Ok(())
    }

    /// Takes out the lines that set a table within `section`, and returns them. A comment on a line
    /// of its own stays.
    pub fn remove_table(&mut self, section: &str, name: &str) -> Result<String> {
        let mut expected = self.parsed()?;
        let tables = expected.get_mut(section).and_then(|it| it.as_table_mut());
        tables.map(|tables| tables.remove(name));

        let root = DeTable::parse(&self.text)?;
        let tables = root.get_ref().get(section);
        let tables = tables.and_then(|it| it.get_ref().as_table());
        let mut spans = Vec::new();
        if let Some((key, value)) = tables.and_then(|it| it.get_key_value(name)) {
            spans_of(key.span(), value, &self.text, &mut spans);
        }
        let mut kept = String::new();
        let mut removed = String::new();
        let mut start = 0;
        for line in self.text.split_inclusive('\n') {
            let end = start + line.len();
            let overlaps = |span: &Range<usize>| span.start < end && start < span.end;
            match spans.iter().any(overlaps) {
                true => removed += line,
                false => kept += line,
            }
            start = end;
        }
        self.text = kept;

        let without_empty = |mut table: toml::Table| {
            table.retain(|_, value| value.as_table().is_none_or(|it| !it.is_empty()));
            table
        };
        let is_as_expected = self
            .parsed()
            .is_ok_and(|it| without_empty(it) == without_empty(expected));
        ensure!(
            is_as_expected,
            "{name} shares a line with other settings. Remove it by hand."
        );
        Ok(removed)
    }

    pub fn parsed(&self) -> Result<toml::Table> {
        let parsed = self.text.parse();
        Ok(parsed.map_err(|error| toml_mistake(&error, &self.text))?)
    }
}

/// Returns the line end that a text uses.
pub fn line_end(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

/// Gathers the places of a key and its value, and of all that is in that.
fn spans_of(
    key: Range<usize>,
    value: &Spanned<DeValue>,
    text: &str,
    spans: &mut Vec<Range<usize>>,
) {
    spans.push(key);
    let is_inline = text.get(value.span()).is_some_and(|it| it.starts_with('{'));
    match value.get_ref().as_table().filter(|_| !is_inline) {
        Some(table) => table
            .iter()
            .for_each(|(key, value)| spans_of(key.span(), value, text, spans)),
        None => spans.push(value.span()),
    }
}

/// Writes a table under its header, with one line for each key.
pub fn table_as_toml(path: &[&str], table: &Value) -> Result<String> {
    let header = Vec::from_iter(path.iter().map(|key| as_key(key))).join(".");
    Ok(format!("[{header}]\n{}", keys_as_toml(table)?))
}

pub fn keys_as_toml(table: &Value) -> Result<String> {
    let mut lines = String::new();
    for (key, value) in toml::Table::try_from(table)? {
        lines += &format!("{} = {value}\n", as_key(&key));
    }
    Ok(lines)
}

fn as_key(name: &str) -> String {
    match is_plain_name(name) {
        true => name.into(),
        false => Value::from(name).to_string(),
    }
}
