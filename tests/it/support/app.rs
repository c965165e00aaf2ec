use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use reqwest::{Client, Method, RequestBuilder};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::{NOWHERE, PATIENCE, TOKEN, Value, call, eventually};

/// An empty working folder and a bare environment, in which outside services point nowhere.
pub struct Setup {
    folder: TempDir,
    environment: BTreeMap<String, String>,
}

pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Setup {
    pub fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            environment: BTreeMap::new(),
        }
        .set("search.base_url", NOWHERE)
        .env("PATH", std::env::var("PATH").unwrap())
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.environment.insert(name.into(), value.to_string());
        self
    }

    pub fn set(self, key: &str, value: impl ToString) -> Self {
        self.env(
            &format!("TOOLGATE__{}", key.to_uppercase().replace('.', "__")),
            value,
        )
    }

    pub fn with_token(self) -> Self {
        self.env("ACCESS_TOKEN", TOKEN)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(name, content);
        self
    }

    pub fn config(self, toml: impl AsRef<[u8]>) -> Self {
        self.file("config/toolgate.toml", toml)
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_toolgate"));
        command
            .args(args)
            .current_dir(&self.folder)
            .env_clear()
            .envs(&self.environment)
            .kill_on_drop(true);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub async fn run(&self, args: &[&str]) -> Finished {
        let output = tokio::time::timeout(PATIENCE, self.command(args).output())
            .await
            .unwrap()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Finished {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    pub async fn start(self) -> App {
        self.start_with(&["--port", "0"]).await
    }

    pub async fn start_with(self, args: &[&str]) -> App {
        let mut process = Process::spawn(self.command(args));
        let line = eventually("the start-up line", async || {
            assert!(
                process.child.try_wait().unwrap().is_none(),
                "it stopped: {}",
                process.log()
            );
            process
                .log()
                .lines()
                .find(|line| line.contains("is serving at"))
                .map(str::to_owned)
        })
        .await;
        let port: u16 = line
            .split("/mcp")
            .next()
            .unwrap()
            .rsplit(':')
            .next()
            .unwrap()
            .parse()
            .unwrap();
        App {
            url: format!("http://127.0.0.1:{port}"),
            port,
            process,
            setup: self,
        }
    }
}

/// A running toolgate, whose log is kept.
pub struct Process {
    pub child: Child,
    log: Arc<Mutex<String>>,
}

impl Process {
    pub fn spawn(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        let log = Arc::new(Mutex::new(String::new()));
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let sink = log.clone();
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                sink.lock().push_str(&(line + "\n"));
            }
        });
        Self { child, log }
    }

    pub fn log(&self) -> String {
        self.log.lock().clone()
    }

    /// Waits for a log line that holds every one of `parts`.
    pub async fn logged(&self, parts: &[&str]) -> String {
        let find = async || {
            self.log()
                .lines()
                .find(|line| parts.iter().all(|part| line.contains(part)))
                .map(str::to_owned)
        };
        eventually(&format!("{parts:?} in the log"), find).await
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(
            Pid::from_raw(self.child.id().unwrap() as i32).unwrap(),
            signal,
        )
        .unwrap();
    }

    pub async fn exit_code(&mut self) -> Option<i32> {
        tokio::time::timeout(PATIENCE, self.child.wait())
            .await
            .expect("it did not exit")
            .unwrap()
            .code()
    }
}

pub struct App {
    pub url: String,
    pub port: u16,
    pub process: Process,
    pub setup: Setup,
}

impl App {
    /// Rewrites the settings file, sends SIGHUP, and waits until that has been dealt with.
    pub async fn reload(&self, toml: impl AsRef<[u8]>) {
        let count = || {
            self.process.log().matches("were reloaded").count()
                + self.process.log().matches("reload failed").count()
        };
        let before = count();
        self.setup.write("config/toolgate.toml", toml);
        self.process.signal(Signal::HUP);
        eventually("the reload", async || (count() > before).then_some(())).await;
    }

    /// The names, or URIs, that a token finds in `tools`, `prompts` or `resources`.
    pub async fn listed(&self, token: &str, kind: &str) -> Vec<String> {
        self.view("", token).listed(kind).await
    }

    /// The definition of a tool that is listed.
    pub async fn tool(&self, name: &str) -> Value {
        let list = super::request(1, "tools/list", serde_json::json!({}));
        let reply = self.rpc(&list).await;
        let mut tools = reply["result"]["tools"].as_array().unwrap().iter();
        let found = tools.find(|tool| tool["name"] == name);
        found
            .unwrap_or_else(|| panic!("no {name} in {reply}"))
            .clone()
    }

    /// A request with no headers of ours.
    pub fn bare(&self, method: Method, path: &str) -> RequestBuilder {
        // Each test has its own runtime, so connections cannot be pooled between them.
        static CLIENT: LazyLock<Client> = LazyLock::new(|| {
            let builder = Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .pool_max_idle_per_host(0);
            builder
                .redirect(reqwest::redirect::Policy::none())
                .timeout(PATIENCE)
                .build()
                .unwrap()
        });
        CLIENT.request(method, format!("{}{path}", self.url))
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.bare(Method::GET, path)
    }

    pub fn post_as(&self, token: &str, message: &Value) -> RequestBuilder {
        self.bare(Method::POST, "/mcp")
            .bearer_auth(token)
            .json(message)
    }

    pub fn post(&self, message: &Value) -> RequestBuilder {
        self.post_as(TOKEN, message)
    }

    /// As a client of revision 2026-07-28 sends it.
    pub fn post_modern(&self, message: Value) -> RequestBuilder {
        self.post_modern_as(TOKEN, message)
    }

    pub fn post_modern_as(&self, token: &str, mut message: Value) -> RequestBuilder {
        let meta = &mut message["params"]["_meta"];
        meta["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
        let capabilities = &mut meta["io.modelcontextprotocol/clientCapabilities"];
        if capabilities.is_null() {
            *capabilities = serde_json::json!({});
        }
        let subject = ["name", "uri", "taskId"]
            .iter()
            .find_map(|key| message["params"][key].as_str());
        self.post_as(token, &message)
            .header("MCP-Protocol-Version", "2026-07-28")
            .header("Mcp-Method", message["method"].as_str().unwrap())
            .header("Mcp-Name", subject.unwrap_or_default())
    }

    pub async fn metrics(&self) -> String {
        let response = self.get("/metrics").send().await.unwrap();
        response.text().await.unwrap()
    }

    pub async fn status(&self, request: RequestBuilder) -> u16 {
        request.send().await.unwrap().status().as_u16()
    }

    pub async fn reply(&self, request: RequestBuilder) -> Value {
        let response = request.send().await.unwrap();
        let status = response.status();
        let body = response.text().await.unwrap();
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    pub async fn rpc(&self, message: &Value) -> Value {
        self.reply(self.post(message)).await
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.rpc(&call(1, tool, arguments)).await
    }
}
