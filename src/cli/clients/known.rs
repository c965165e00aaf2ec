//! Knows each client: where it keeps its servers, and how it wants one written.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::settings::Variables;
use crate::settings::without_secrets::without_credentials;

/// The name of toolgate's own entry in a client's file.
pub const OUR_NAME: &str = "toolgate";
/// The keys of an entry that say how to reach its server. Any other key is the user's.
pub const CONNECTION_KEYS: [&str; 12] = [
    "type",
    "transport",
    "transportType",
    "command",
    "args",
    "url",
    "serverUrl",
    "httpUrl",
    "headers",
    "http_headers",
    "env_http_headers",
    "bearer_token_env_var",
];
/// Codex begins without a server that is slow and not required, and gives up on one after 10
/// seconds. A first `npx` behind toolgate may take longer, and would cost it all the tools.
const CODEX_START_SECS: u32 = 60;

/// A program that `setup` can set up.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Client {
    #[value(alias = "claude")]
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    #[value(name = "vscode", alias = "vs-code", alias = "code")]
    VsCode,
    Cline,
    Windsurf,
    Codex,
    #[value(alias = "gemini")]
    GeminiCli,
    Zed,
}

/// How clients reach toolgate.
pub enum Connection {
    Stdio {
        program: String,
        args: Vec<String>,
    },
    Url {
        url: String,
        authorization: Option<String>,
    },
}

impl Connection {
    /// Whether an entry for it holds a credential.
    pub fn has_a_secret(&self) -> bool {
        match self {
            Self::Stdio { .. } => false,
            Self::Url { url, authorization } => {
                authorization.is_some() || without_credentials(url) != *url
            }
        }
    }
}

impl Client {
    pub fn title(self) -> &'static str {
        match self {
            Self::ClaudeCode => "Claude Code",
            Self::ClaudeDesktop => "Claude Desktop",
            Self::Cursor => "Cursor",
            Self::VsCode => "VS Code",
            Self::Cline => "Cline",
            Self::Windsurf => "Windsurf",
            Self::Codex => "Codex",
            Self::GeminiCli => "Gemini CLI",
            Self::Zed => "Zed",
        }
    }

    /// Returns the key under which its file lists the servers.
    pub fn servers_key(self) -> &'static str {
        match self {
            Self::VsCode => "servers",
            Self::Codex => "mcp_servers",
            Self::Zed => "context_servers",
            _ => "mcpServers",
        }
    }

    /// Returns the file of the servers that the user has in every project.
    pub fn file(self, variables: &Variables) -> Result<PathBuf> {
        let home = home(variables)?;
        let named_or = |name, usual| folder_in(name, variables).unwrap_or(usual);
        let applications = match cfg!(target_os = "macos") {
            true => home.join("Library/Application Support"),
            false => config_home(variables)?,
        };
        Ok(match self {
            Self::ClaudeCode => named_or("CLAUDE_CONFIG_DIR", home).join(".claude.json"),
            Self::ClaudeDesktop => applications.join("Claude/claude_desktop_config.json"),
            Self::Cursor => home.join(".cursor/mcp.json"),
            Self::VsCode => applications.join("Code/User/mcp.json"),
            Self::Cline => {
                // Before version 4, Cline kept its settings in VS Code's folder.
                let name = "settings/cline_mcp_settings.json";
                let extension = applications.join("Code/User/globalStorage/saoudrizwan.claude-dev");
                let current = home.join(".cline/data").join(name);
                match current.exists() || !extension.exists() {
                    true => current,
                    false => extension.join(name),
                }
            }
            Self::Windsurf => home.join(".codeium/windsurf/mcp_config.json"),
            Self::Codex => named_or("CODEX_HOME", home.join(".codex")).join("config.toml"),
            Self::GeminiCli => named_or("GEMINI_CLI_HOME", home).join(".gemini/settings.json"),
            Self::Zed => config_home(variables)?.join("zed/settings.json"),
        })
    }

    /// Whether it has left its settings, or their folder, on this machine.
    pub fn is_installed(self, variables: &Variables) -> Result<bool> {
        let file = self.file(variables)?;
        let folder = match self {
            Self::ClaudeCode => Some(claude_folder(variables)?),
            Self::Cline => file.ancestors().nth(2).map(PathBuf::from),
            _ => file.parent().map(PathBuf::from),
        };
        Ok(file.exists() || folder.is_some_and(|it| it.is_dir()))
    }

    /// Returns toolgate's entry, in this client's spelling.
    pub fn entry(self, connection: &Connection) -> Value {
        match connection {
            Connection::Stdio { program, args } => {
                let mut entry = json!({ "command": program, "args": args });
                match self {
                    Self::ClaudeCode | Self::VsCode => entry["type"] = "stdio".into(),
                    Self::Codex => {
                        entry["required"] = true.into();
                        entry["startup_timeout_sec"] = CODEX_START_SECS.into();
                    }
                    _ => {}
                }
                entry
            }
            Connection::Url { url, authorization } => self.url_entry(url, authorization.as_deref()),
        }
    }

    fn url_entry(self, url: &str, authorization: Option<&str>) -> Value {
        let mut entry = match self {
            Self::ClaudeDesktop => return bridge_entry(url, authorization),
            Self::ClaudeCode | Self::VsCode => json!({ "type": "http", "url": url }),
            Self::Cline => json!({ "type": "streamableHttp", "url": url }),
            Self::Windsurf => json!({ "serverUrl": url }),
            Self::GeminiCli => json!({ "httpUrl": url }),
            Self::Cursor | Self::Codex | Self::Zed => json!({ "url": url }),
        };
        let key = match self {
            Self::Codex => "http_headers",
            _ => "headers",
        };
        if let Some(value) = authorization {
            entry[key] = json!({ "Authorization": value });
        }
        entry
    }
}

/// Claude Desktop's file takes only commands, so it reaches a URL through `mcp-remote`.
fn bridge_entry(url: &str, authorization: Option<&str>) -> Value {
    let mut args = vec!["-y", "mcp-remote", url];
    if url.starts_with("http:") {
        args.push("--allow-http");
    }
    let mut entry = json!({ "command": "npx" });
    if let Some(value) = authorization {
        // In a variable, the token stays out of the list of processes.
        args.extend(["--header", "Authorization:${AUTH}"]);
        entry["env"] = json!({ "AUTH": value });
    }
    entry["args"] = args.into();
    entry
}

pub fn claude_folder(variables: &Variables) -> Result<PathBuf> {
    let usual = home(variables)?.join(".claude");
    Ok(folder_in("CLAUDE_CONFIG_DIR", variables).unwrap_or(usual))
}

/// Returns the folder of the user's settings.
pub fn config_home(variables: &Variables) -> Result<PathBuf> {
    match folder_in("XDG_CONFIG_HOME", variables) {
        Some(folder) => Ok(folder),
        None => Ok(home(variables)?.join(".config")),
    }
}

fn home(variables: &Variables) -> Result<PathBuf> {
    folder_in("HOME", variables).context("HOME must be set to your home folder.")
}

fn folder_in(name: &str, variables: &Variables) -> Option<PathBuf> {
    let path = PathBuf::from(variables.get(name)?);
    path.is_absolute().then_some(path)
}
