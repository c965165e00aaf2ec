//! Layers the sources: defaults, the TOML file, `.env`, the environment, flags.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use config::{Config, ConfigError, Environment, File, FileFormat};

use super::{Settings, SettingsError, Upstream, dotenv, lenient, mcp_config, validate};

pub type Variables = BTreeMap<String, String>;

const PREFIX: &str = "TOOLGATE__";

/// Of two names for one key, the later wins, and the `TOOLGATE__` form wins over both.
const SHORT_NAMES: [(&str, &str); 12] = [
    ("PORT", "server.port"),
    ("MCP_TRANSPORT", "server.transport"),
    ("ACCESS_TOKEN", "auth.access_token"),
    ("HUGGINGFACE_API_TOKEN", "huggingface.token"),
    ("HF_TOKEN", "huggingface.token"),
    ("SERPER_API_KEY", "search.serper_api_key"),
    ("BRAVE_API_KEY", "search.brave_api_key"),
    ("TAVILY_API_KEY", "search.tavily_api_key"),
    ("SEARXNG_URL", "search.searxng_url"),
    ("OPENAI_BASE_URL", "agent.base_url"),
    ("OPENAI_API_KEY", "agent.api_key"),
    ("OPENAI_MODEL", "agent.model"),
];

/// Where settings come from.
#[derive(Clone, Default)]
pub struct Sources {
    pub config: Option<PathBuf>,
    pub env_file: Option<PathBuf>,
    pub environment: Variables,
    /// By key, such as `server.port`.
    pub flags: Variables,
}

impl Sources {
    /// The settings in force, and the variables of `.env` and the environment together.
    pub fn load(&self) -> Result<(Settings, Variables), SettingsError> {
        let (settings, variables, mistakes) = self.gather()?;
        validate::check(&settings, mistakes)?;
        Ok((settings, variables))
    }

    /// The settings as they are now, but for what a `running` server cannot change.
    pub fn reload(&self, running: &Settings) -> Result<Settings, SettingsError> {
        let (mut settings, _, mistakes) = self.gather()?;
        let fixed = |settings: &Settings| {
            let server = &settings.server;
            (server.host.clone(), server.port, server.transport, server.max_connections, settings.log.format)
        };
        if fixed(&settings) != fixed(running) {
            settings.notes.push(
                "server.host, port, transport and max_connections, and log.format, change only at a restart".into(),
            );
            let server = &mut settings.server;
            (server.host, server.port, server.transport, server.max_connections, settings.log.format) = fixed(running);
        }
        if running.needs_token() && !settings.needs_token() {
            settings.auth.stays_on = true;
            settings
                .notes
                .push("no key is left, so every request is refused: a reload never turns authentication off".into());
        }
        validate::check(&settings, mistakes)?;
        Ok(settings)
    }

    /// Also gives the mistakes that did not stop the reading.
    fn gather(&self) -> Result<(Settings, Variables, Vec<String>), SettingsError> {
        let mut environment = self.environment.clone();
        environment.retain(|_, value| !value.trim().is_empty());
        let from_environment = keys(&environment);

        // An editor starts a stdio server inside whatever project is open, whose files are not ours to obey.
        let transport = self.flags.get("server.transport").or(from_environment.get("server.transport"));
        let discover = !transport.is_some_and(|transport| transport.trim().eq_ignore_ascii_case("stdio"));
        let choose = |named: &Option<PathBuf>, usual: &str| {
            // A Python virtual environment is often a folder named `.env`.
            let usual = PathBuf::from(usual);
            named.clone().or((discover && usual.symlink_metadata().is_ok() && !usual.is_dir()).then_some(usual))
        };

        let mut variables = match choose(&self.env_file, ".env") {
            Some(path) => dotenv::parse(&read(&path)?).map_err(|problem| format!("{}: {problem}", path.display()))?,
            None => Variables::new(),
        };
        let mut builder = Config::builder();
        if let Some(path) = choose(&self.config, "config/toolgate.toml") {
            builder = builder.add_source(read_toml(&path)?);
        }
        for layer in [keys(&variables), from_environment, self.flags.clone()] {
            // A variable's name has lost its case, which these need.
            let is_table = |key: &&String| {
                key.starts_with("upstreams.") && matches!(key.split('.').nth(2), Some("env" | "headers"))
            };
            if let Some(key) = layer.keys().find(is_table) {
                return Err(format!(
                    "{key}: an upstream's env and headers come only from a file. Write ${{NAME}} there"
                )
                .into());
            }
            builder = builder.add_source(Environment::default().source(Some(layer.into_iter().collect())));
        }
        let tree = builder.build().and_then(Config::try_deserialize).map_err(|error| error.to_string())?;
        variables.extend(environment);

        let mut settings: Settings = lenient::read(tree).map_err(SettingsError)?;
        let resolve = |(name, upstream): (&String, &mut Upstream)| {
            upstream.resolve(&variables).err().map(|why| format!("upstreams.{name}: {why}"))
        };
        let mut mistakes: Vec<String> = settings.upstreams.iter_mut().filter_map(resolve).collect();
        if let Some(path) =
            Some(PathBuf::from(settings.server.mcp_config.trim())).filter(|path| !path.as_os_str().is_empty())
        {
            mistakes.extend(mcp_config::add(&path, &mut settings, &variables).err().into_iter().flatten());
        }
        Ok((settings, variables, mistakes))
    }
}

/// The variables that are settings, by their keys.
fn keys(variables: &Variables) -> Variables {
    let short = SHORT_NAMES.iter().filter_map(|(name, key)| Some(((*key).to_owned(), variables.get(*name)?.clone())));
    let long = variables.iter().filter_map(|(name, value)| {
        Some((name.strip_prefix(PREFIX)?.to_lowercase().replace("__", "."), value.clone()))
    });
    short.chain(long).collect()
}

pub(super) fn read(path: &Path) -> Result<String, String> {
    let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn read_toml(path: &Path) -> Result<Config, String> {
    let text = read(path)?;
    Config::builder().add_source(File::from_str(&text, FileFormat::Toml)).build().map_err(|error| {
        // The parser's own rendering quotes the line, which may hold a secret.
        if let ConfigError::FileParse { cause, .. } = &error
            && let Some(cause) = cause.downcast_ref::<toml::de::Error>()
        {
            let before = text.bytes().take(cause.span().map_or(0, |span| span.start));
            let line = 1 + before.filter(|&byte| byte == b'\n').count();
            return format!("{}: line {line} is not valid TOML: {}", path.display(), cause.message());
        }
        format!("{} is not valid TOML", path.display())
    })
}
