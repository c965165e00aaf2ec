//! Layers the sources: defaults, the TOML file, `.env`, the environment, flags.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use config::{Config, ConfigError, Environment, File, FileFormat};

use super::{Settings, SettingsError, dotenv, lenient, validate};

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
            builder = builder.add_source(Environment::default().source(Some(layer.into_iter().collect())));
        }
        let tree = builder.build().and_then(Config::try_deserialize).map_err(|error| error.to_string())?;
        variables.extend(environment);

        let settings = lenient::read(tree).map_err(SettingsError)?;
        validate::check(&settings)?;
        Ok((settings, variables))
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

fn read(path: &Path) -> Result<String, String> {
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
