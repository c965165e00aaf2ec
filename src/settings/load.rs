//! Layers the sources: defaults, the TOML file, `.env`, the environment, flags.

use std::collections::BTreeMap;
use std::path::PathBuf;

use config::{Config, Environment};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::variables::{self, Layers};
use super::{
    AtKey, Mistake, Settings, SettingsError, Traces, Variables, dotenv, editor, expand, file,
    lenient, mistake, validate,
};
use crate::secrets::{Recipient, SecretKind, remember_by_name, remember_path};

/// The settings file, unless another is named.
pub const USUAL_CONFIG: &str = "config/toolgate.toml";
/// The file of variables, unless another is named.
pub const USUAL_ENV_FILE: &str = ".env";

/// Where settings come from.
#[derive(Clone, Default)]
pub struct Sources {
    pub config: Option<PathBuf>,
    pub env_file: Option<PathBuf>,
    pub environment: Variables,
    /// The flags' values by key, such as `server.port`.
    pub flags: Variables,
    /// The files of `--mcp-config`, which replace those of `server.mcp_config`.
    pub editor_files: Vec<String>,
    /// The names that a declared tool cannot take.
    pub built_in_tools: &'static [&'static str],
}

/// The merged sources, with their `${VARIABLES}` unexpanded.
pub struct Unexpanded {
    pub tree: Value,
    pub variables: Variables,
    /// The mistakes in `.env` and in the `_FILE` variables.
    pub mistakes: Vec<Mistake>,
}

impl Unexpanded {
    /// Reads one setting, whatever is wrong with the others.
    pub fn setting<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Option<T>, SettingsError> {
        let Some(written) = path.iter().try_fold(&self.tree, |tree, key| tree.get(key)) else {
            return Ok(None);
        };
        let key = path.join(".");
        let mut alone = json!({ &key: written });
        expand::expand_tree(&mut alone, &self.variables)?;
        let mut read: BTreeMap<String, T> = lenient::read(alone)?;
        Ok(read.remove(&key))
    }
}

/// The settings, with what is needed to compile their `Spec`.
pub struct Loaded {
    pub settings: Settings,
    /// The variables of `.env`, of the environment and of an editor's file.
    pub variables: Variables,
    /// The mistakes that did not stop the reading. They are reported with those of the `Spec`.
    pub mistakes: Vec<Mistake>,
}

impl Sources {
    /// Reads the settings. A key that needs a restart keeps its value from `running`.
    pub fn load(&self, running: Option<&Settings>) -> Result<Loaded, SettingsError> {
        let Unexpanded {
            mut tree,
            mut variables,
            mut mistakes,
        } = self.read_unexpanded()?;
        if !mistakes.is_empty() {
            return Err(SettingsError(mistakes));
        }
        expand::expand_tree(&mut tree, &variables)?;
        let has_manage = tree.get("manage").is_some();
        let mut settings: Settings = lenient::read(tree)?;
        settings.manage.is_written = has_manage;
        remember_keys_of_tools(&settings);
        mistakes.extend(resolve_declared(&mut settings, &variables));
        let file = self.path_of(&self.config, USUAL_CONFIG);
        mistakes.extend(settings.store.resolve(&variables, file).err());
        match Traces::read(&variables) {
            Ok(traces) => settings.traces = traces,
            Err(mistake) => mistakes.push(mistake),
        }
        if let Some(running) = running {
            keep_what_needs_a_restart(&mut settings, running);
        }
        mistakes.extend(editor::add_servers(&mut settings, &mut variables).err());
        mistakes.extend(validate::check(&settings, self.built_in_tools));
        Ok(Loaded {
            settings,
            variables,
            mistakes,
        })
    }

    /// Returns the table of the key with this name as it is written, whatever mistakes it has.
    pub fn written_key(&self, name: &str) -> Result<Option<Value>, SettingsError> {
        Ok(self.read_unexpanded()?.tree["keys"].get(name).cloned())
    }

    /// Layers the sources. It fails only if a file cannot be read, or is not TOML.
    pub fn read_unexpanded(&self) -> Result<Unexpanded, SettingsError> {
        let toml = match self.file_to_read(&self.config, USUAL_CONFIG) {
            Some(path) => file::parse_toml(&file::read(&path)?).at(path.display())?,
            None => Config::default(),
        };
        self.layer_over(toml)
    }

    /// Layers only the variables and the flags, for a command that must work with a broken file.
    pub fn read_without_file(&self) -> Result<Unexpanded, SettingsError> {
        self.layer_over(Config::default())
    }

    fn layer_over(&self, toml: Config) -> Result<Unexpanded, SettingsError> {
        let mut mistakes = Vec::new();
        let mut dotenv = Variables::new();
        if let Some(path) = self.file_to_read(&self.env_file, USUAL_ENV_FILE) {
            let text = file::read(&path)?;
            dotenv = dotenv::parse(&text)
                .at(path.display())
                .unwrap_or_else(|why| {
                    mistakes.push(why);
                    dotenv::parse_valid_lines(&text)
                });
        }
        // A tool may read `.env`, so its credentials are masked even if no setting uses them.
        for (name, value) in &dotenv {
            remember_by_name(name, value);
        }
        let mut layers = Layers::new(dotenv, self.environment.clone());
        mistakes.extend(layers.read_secret_files());
        let mut tree = self.merge(toml, &layers)?;
        if !self.editor_files.is_empty() && (tree["server"].is_object() || tree["server"].is_null())
        {
            tree["server"]["mcp_config"] = match &self.editor_files[..] {
                [only] => json!(only),
                several => json!(several),
            };
        }
        Ok(Unexpanded {
            tree,
            variables: layers.merged(),
            mistakes,
        })
    }

    /// Lays the variables and the flags over the file.
    fn merge(&self, toml: Config, layers: &Layers) -> Result<Value, Mistake> {
        let mut builder = Config::builder().add_source(toml);
        for layer in layers.settings().into_iter().chain([self.flags.clone()]) {
            if let Some(key) = layer.keys().find(|key| is_case_sensitive(key)) {
                return Err(mistake!(
                    "{key}: this table comes only from a file, since its names have capitals. \
                     Write ${{NAME}} there"
                ));
            }
            let source = Environment::default().source(Some(layer.into_iter().collect()));
            builder = builder.add_source(source);
        }
        builder
            .build()
            .and_then(Config::try_deserialize)
            .map_err(|error| mistake!("{error}"))
    }

    /// Returns the settings that the environment and the flags give, by key.
    pub(super) fn settings_outside_files(&self) -> Variables {
        let mut settings = variables::by_key(&self.environment);
        settings.extend(self.flags.clone());
        settings
    }

    /// Returns the path that was named, or else the usual one. On stdio only a named file is read,
    /// since an editor starts the server inside a project that may not be trusted.
    fn path_of(&self, named: &Option<PathBuf>, usual: &str) -> Option<PathBuf> {
        let is_stdio = self
            .settings_outside_files()
            .get("server.transport")
            .is_some_and(|name| name.trim().eq_ignore_ascii_case("stdio"));
        named.clone().or((!is_stdio).then(|| usual.into()))
    }

    /// As `path_of`, unless that is the usual path and no file is there.
    fn file_to_read(&self, named: &Option<PathBuf>, usual: &str) -> Option<PathBuf> {
        let path = self.path_of(named, usual)?;
        remember_path(&path, SecretKind::Settings);
        // A Python virtual environment is often a folder named `.env`.
        let is_there = path.symlink_metadata().is_ok() && !path.is_dir();
        (named.is_some() || is_there).then_some(path)
    }

    /// Returns where the settings file is, or would be.
    pub fn config_path(&self) -> PathBuf {
        self.config.clone().unwrap_or(USUAL_CONFIG.into())
    }

    /// Returns where the file of variables is, or would be.
    pub fn env_path(&self) -> PathBuf {
        self.env_file.clone().unwrap_or(USUAL_ENV_FILE.into())
    }
}

/// Whether a key is in a table whose names are case-sensitive. A variable cannot set such a key,
/// since its name is lowercased.
fn is_case_sensitive(key: &str) -> bool {
    matches!(
        key.split('.').collect::<Vec<_>>()[..],
        [
            "upstreams" | "commands" | "requests" | "scripts",
            _,
            "env" | "headers" | "query" | "json" | "form" | "arguments" | "overrides",
            ..
        ]
    )
}

/// Registers each built-in tool's API key, so that it is masked in that tool's results.
fn remember_keys_of_tools(settings: &Settings) {
    let search = &settings.search;
    for (tool, key) in [
        ("huggingface", &settings.huggingface.token),
        ("search", &search.serper_api_key),
        ("search", &search.brave_api_key),
        ("search", &search.tavily_api_key),
    ] {
        Recipient::Tool(tool.into()).remember(key.get().unwrap_or_default());
    }
}

/// Makes the plan of each command and request, and returns the mistakes.
fn resolve_declared(settings: &mut Settings, variables: &Variables) -> Vec<Mistake> {
    let mut mistakes = Vec::new();
    for (name, command) in &mut settings.commands {
        let resolved = command.resolve(&Recipient::Tool(name.as_str().into()), variables);
        mistakes.extend(resolved.at(format!("commands.{name}")).err());
    }
    for (name, request) in &mut settings.requests {
        let resolved = request.resolve(&Recipient::Tool(name.as_str().into()), variables);
        mistakes.extend(resolved.at(format!("requests.{name}")).err());
    }
    mistakes
}

fn keep_what_needs_a_restart(settings: &mut Settings, running: &Settings) {
    fn keep<T: Clone + PartialEq>(key: &str, wanted: &mut T, running: &T) -> Option<String> {
        let wanted = std::mem::replace(wanted, running.clone());
        (wanted != *running).then(|| format!("{key} changes only at a restart"))
    }
    let server = &mut settings.server;
    let notes = [
        keep("server.host", &mut server.host, &running.server.host),
        keep("server.port", &mut server.port, &running.server.port),
        keep(
            "server.transport",
            &mut server.transport,
            &running.server.transport,
        ),
        keep(
            "server.max_connections",
            &mut server.max_connections,
            &running.server.max_connections,
        ),
        keep("log.format", &mut settings.log.format, &running.log.format),
        keep(
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            &mut settings.traces,
            &running.traces,
        ),
    ];
    settings.notes.extend(notes.into_iter().flatten());
}
