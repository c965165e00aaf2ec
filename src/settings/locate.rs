//! Finds the running server from settings that may be broken.
//!
//! A file that a reload refused stays on disk while the server runs on. `toolgate reload` must
//! still reach the server to report that, and `toolgate health` must not get a healthy container
//! killed.

use std::path::PathBuf;

use config::Config;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::expand::Expander;
use super::{Secret, Server, SettingsError, Sources, Variables, dotenv, file, lenient};

/// Past this many lines that are not TOML, the file is given up.
const MAX_BAD_LINES: usize = 100;

/// Where the server that the settings describe listens, and the tokens at hand for it.
pub struct Location {
    /// Only its host, port and transport come from the settings.
    pub server: Server,
    pub access_token: Secret,
    pub variables: Variables,
}

impl Sources {
    /// Reads only what it takes to reach the server, and passes over mistakes in the rest.
    pub fn locate(&self) -> Result<Location, SettingsError> {
        let dotenv = read_or_empty(self.env_file_path())?;
        let toml = read_or_empty(self.config_path())?;
        let mut layers = self.layers(salvage_dotenv(&dotenv));
        let _mistakes = layers.read_secret_files();
        let variables = layers.merged();
        let tree = self.merge(salvage_toml(&toml), &layers)?;

        let defaults = Server::default();
        let server = Server {
            host: read(&tree, "server", "host", &variables)?.unwrap_or(defaults.host),
            port: read(&tree, "server", "port", &variables)?.unwrap_or(defaults.port),
            transport: read(&tree, "server", "transport", &variables)?
                .unwrap_or(defaults.transport),
            ..defaults
        };
        let access_token = read(&tree, "auth", "access_token", &variables)
            .ok()
            .flatten()
            .unwrap_or_default();
        Ok(Location {
            server,
            access_token,
            variables,
        })
    }
}

fn read_or_empty(path: Option<PathBuf>) -> Result<String, String> {
    path.map_or(Ok(String::new()), |path| file::read(&path))
}

fn read<T: DeserializeOwned>(
    tree: &Value,
    section: &str,
    key: &str,
    variables: &Variables,
) -> Result<Option<T>, String> {
    let mistake = |why: String| format!("{section}.{key}: {}", why.trim_start_matches(".: "));
    let value = match &tree[section][key] {
        Value::String(text) => Expander::for_setting(variables)
            .expand(text)
            .map_err(mistake)?
            .into(),
        other => other.clone(),
    };
    lenient::read(value).map_err(|whys| mistake(whys.concat()))
}

/// The variables of those lines that can be read.
pub(super) fn salvage_dotenv(text: &str) -> Variables {
    dotenv::parse(text).unwrap_or_else(|_| text.lines().flat_map(dotenv::parse).flatten().collect())
}

fn salvage_toml(text: &str) -> Config {
    let mut lines: Vec<&str> = text.lines().collect();
    for _ in 0..MAX_BAD_LINES {
        match file::parse_toml(&lines.join("\n")) {
            Ok(toml) => return toml,
            Err(_) if lines.is_empty() => break,
            Err(error) => drop(lines.remove(error.line.min(lines.len()) - 1)),
        }
    }
    Config::default()
}
