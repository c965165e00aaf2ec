//! Layers the sources: defaults, the TOML file, `.env`, the environment, flags.

use std::path::{Path, PathBuf};

use config::{Config, Environment};
use serde_json::Value;

use super::locate::salvage_dotenv;
use super::variables::{self, Layers};
use super::{
    Settings, SettingsError, Transport, Variables, credentials, declared, dotenv, editor, expand,
    file, lenient, rule, unused, validate,
};
use crate::secrets::Recipient;

/// Where settings come from.
#[derive(Clone, Default)]
pub struct Sources {
    pub config: Option<PathBuf>,
    pub env_file: Option<PathBuf>,
    pub environment: Variables,
    /// By key, such as `server.port`.
    pub flags: Variables,
    /// The names that a declared tool cannot take.
    pub built_in_tools: &'static [&'static str],
}

/// What the sources say together, with its `${VARIABLES}` unexpanded.
pub(super) struct Unexpanded {
    pub tree: Value,
    pub variables: Variables,
    /// Those of `.env` and of the `_FILE` variables.
    mistakes: Vec<String>,
}

/// The settings before the rules that span several of them have been checked.
struct Unchecked {
    settings: Settings,
    variables: Variables,
    /// The mistakes that did not stop the reading.
    mistakes: Vec<String>,
}

impl Sources {
    /// Returns the settings in force, and the variables of `.env` and the environment together.
    pub fn load(&self) -> Result<(Settings, Variables), SettingsError> {
        self.gather()?.check()
    }

    /// Returns the settings as they are now, but for what a `running` server cannot change.
    pub fn reload(&self, running: &Settings) -> Result<Settings, SettingsError> {
        let mut unchecked = self.gather()?;
        keep_what_needs_a_restart(&mut unchecked.settings, running);
        if running.needs_token() && !unchecked.settings.needs_token() {
            unchecked.settings.auth.stays_on = true;
            let note = "no key is left, so every request is refused: a reload never turns \
                        authentication off";
            unchecked.settings.notes.push(note.into());
        }
        let (settings, _) = unchecked.check()?;
        Ok(settings)
    }

    /// Returns the table of the key with this name as it is written, whatever mistakes it has.
    pub fn written_key(&self, name: &str) -> Result<Option<Value>, SettingsError> {
        Ok(self.read_unexpanded()?.tree["keys"].get(name).cloned())
    }

    pub(super) fn read_unexpanded(&self) -> Result<Unexpanded, SettingsError> {
        let mut mistakes = Vec::new();
        let mut dotenv = Variables::new();
        if let Some(path) = self.env_file_path() {
            let text = file::read(&path)?;
            dotenv = dotenv::parse(&text).unwrap_or_else(|why| {
                mistakes.push(format!("{}: {why}", path.display()));
                salvage_dotenv(&text)
            });
        }
        let toml = match self.config_path() {
            Some(path) => file::parse_toml(&file::read(&path)?)
                .map_err(|why| format!("{}: {why}", path.display()))?,
            None => Config::default(),
        };
        credentials::remember_in_env_file(&dotenv);
        let mut layers = self.layers(dotenv);
        mistakes.extend(layers.read_secret_files());
        Ok(Unexpanded {
            tree: self.merge(toml, &layers)?,
            variables: layers.merged(),
            mistakes,
        })
    }

    fn gather(&self) -> Result<Unchecked, SettingsError> {
        let Unexpanded {
            mut tree,
            variables,
            mistakes,
        } = self.read_unexpanded()?;
        if !mistakes.is_empty() {
            return Err(SettingsError(mistakes));
        }
        expand::expand_tree(&mut tree, &variables).map_err(SettingsError)?;
        let mut settings: Settings = lenient::read(tree).map_err(SettingsError)?;
        let mut mistakes = resolve_upstreams(&mut settings, &variables);
        mistakes.extend(declared::resolve(
            &mut settings,
            &variables,
            self.built_in_tools,
        ));
        mistakes.extend(rule::resolve(&mut settings.rules, &variables));
        mistakes.extend(settings.store.resolve(&variables).err().map(Into::into));
        credentials::remember_in_settings(&settings);
        Ok(Unchecked {
            settings,
            variables,
            mistakes,
        })
    }

    /// Puts the variables of `.env` beside those of the environment, in which a blank value counts
    /// as unset.
    pub(super) fn layers(&self, dotenv: Variables) -> Layers {
        let mut environment = self.environment.clone();
        environment.retain(|_, value| !value.trim().is_empty());
        Layers::new(dotenv, environment)
    }

    /// Lays the variables and the flags over the file.
    pub(super) fn merge(&self, toml: Config, layers: &Layers) -> Result<Value, String> {
        let mut builder = Config::builder().add_source(toml);
        for layer in layers.settings().into_iter().chain([self.flags.clone()]) {
            if let Some(key) = layer.keys().find(|key| needs_its_case(key)) {
                return Err(format!(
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
            .map_err(|error| error.to_string())
    }

    /// Returns the settings file that was named, or the one in the usual place.
    pub(super) fn config_path(&self) -> Option<PathBuf> {
        self.config
            .clone()
            .or_else(|| self.discover("config/toolgate.toml"))
    }

    /// Returns the `.env` file that was named, or the one in the usual place.
    pub(super) fn env_file_path(&self) -> Option<PathBuf> {
        self.env_file.clone().or_else(|| self.discover(".env"))
    }

    /// A file in its usual place. An editor starts a stdio server inside whatever project is open,
    /// and that project's files are not ours to obey.
    fn discover(&self, usual: &str) -> Option<PathBuf> {
        let mut chosen = variables::by_key(&self.environment);
        chosen.extend(self.flags.clone());
        let is_stdio = chosen
            .get("server.transport")
            .is_some_and(|name| name.trim().eq_ignore_ascii_case("stdio"));
        let path = PathBuf::from(usual);
        // A Python virtual environment is often a folder named `.env`.
        let is_there = path.symlink_metadata().is_ok() && !path.is_dir();
        (is_there && !is_stdio).then_some(path)
    }
}

impl Unchecked {
    fn check(mut self) -> Result<(Settings, Variables), SettingsError> {
        let settings = &mut self.settings;
        let is_open = !settings.needs_token() && settings.server.transport == Transport::Http;
        for near_miss in variables::near_misses(&self.variables) {
            if near_miss.is_access_token && is_open && !settings.auth.allow_anonymous {
                let advice = near_miss.advice;
                self.mistakes.push(format!(
                    "{advice}. To serve with no token, set auth.allow_anonymous"
                ));
            } else {
                settings.notes.push(near_miss.advice);
            }
        }
        match super::Traces::read(&self.variables) {
            Ok(traces) => settings.traces = traces,
            Err(mistake) => self.mistakes.push(mistake),
        }
        validate::check(settings, self.mistakes)?;
        settings.notes.extend(unused::warnings(settings));
        Ok((self.settings, self.variables))
    }
}

/// A variable's name has lost its case, which the names in some tables need.
fn needs_its_case(key: &str) -> bool {
    matches!(
        key.split('.').collect::<Vec<_>>()[..],
        [
            "upstreams" | "commands" | "requests",
            _,
            "env" | "headers" | "query" | "json" | "form" | "arguments" | "overrides",
            ..
        ]
    )
}

/// Adds an editor's servers, and works out how to reach every upstream. Returns the mistakes.
fn resolve_upstreams(settings: &mut Settings, variables: &Variables) -> Vec<String> {
    let mut mistakes = Vec::new();
    for (name, upstream) in &mut settings.upstreams {
        if let Err(why) = upstream.resolve(name, variables) {
            mistakes.push(format!("upstreams.{name}: {why}"));
        }
    }
    let editors_file = settings.server.mcp_config.trim().to_owned();
    if !editors_file.is_empty() {
        mistakes.extend(editor::add_servers(Path::new(&editors_file), settings, variables).err());
    }
    for (name, upstream) in &mut settings.upstreams {
        if let Some(launch) = &mut upstream.launch {
            launch.complete(&Recipient::Upstream(name.as_str().into()), variables);
        }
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
