use reqwest::{Method, RequestBuilder, Response};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::TcpStream;
use tokio::process::ChildStdout;

use super::app::Process;
use super::{App, PATIENCE, Setup, Value};

/// A stream of server-sent events.
pub struct Events {
    response: Response,
    buffer: Vec<u8>,
    /// Where a legacy SSE session takes its messages.
    pub endpoint: String,
}

impl Events {
    pub async fn of(request: RequestBuilder) -> Self {
        Self::from_response(request.send().await.unwrap())
    }

    pub fn from_response(response: Response) -> Self {
        assert_eq!(response.status(), 200);
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self {
            response,
            buffer: Vec::new(),
            endpoint: String::new(),
        }
    }

    pub async fn session(app: &App, token: &str) -> Self {
        let mut events = Self::of(app.get("/sse").bearer_auth(token)).await;
        assert_eq!(events.response.headers()["x-accel-buffering"], "no");
        events.endpoint = events.data().await.unwrap();
        events
    }

    pub fn post(&self, app: &App, token: &str, message: &Value) -> RequestBuilder {
        app.bare(Method::POST, &format!("/{}", self.endpoint))
            .bearer_auth(token)
            .json(message)
    }

    pub async fn ask(&mut self, app: &App, token: &str, message: &Value) -> Value {
        assert_eq!(app.status(self.post(app, token, message)).await, 202);
        self.next().await
    }

    /// The next event's data, or `None` once the server has ended the stream.
    pub async fn data(&mut self) -> Option<String> {
        loop {
            while let Some(end) = self.buffer.iter().position(|&byte| byte == b'\n') {
                let line = String::from_utf8(self.buffer.drain(..=end).collect()).unwrap();
                if let Some(data) = line.strip_prefix("data:") {
                    return Some(data.trim().to_owned());
                }
            }
            self.buffer.extend(self.response.chunk().await.unwrap()?);
        }
    }

    pub async fn next(&mut self) -> Value {
        serde_json::from_str(&self.data().await.expect("the stream ended")).unwrap()
    }
}

/// A toolgate that serves on stdio.
pub struct Stdio {
    pub process: Process,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Stdio {
    pub fn start(setup: &Setup, args: &[&str]) -> Self {
        let mut command = setup.command(args);
        command.stdin(std::process::Stdio::piped());
        let mut process = Process::spawn(command);
        let lines = BufReader::new(process.child.stdout.take().unwrap()).lines();
        Self { process, lines }
    }

    pub async fn send(&mut self, line: impl std::fmt::Display) {
        self.process
            .child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{line}\n").as_bytes())
            .await
            .unwrap();
    }

    pub async fn next(&mut self) -> Option<Value> {
        let line = tokio::time::timeout(PATIENCE, self.lines.next_line())
            .await
            .unwrap()
            .unwrap()?;
        Some(serde_json::from_str(&line).expect("stdout carries only protocol"))
    }

    pub async fn ask(&mut self, line: impl std::fmt::Display) -> Value {
        self.send(line).await;
        self.next().await.unwrap()
    }

    pub fn end_input(&mut self) {
        self.process.child.stdin = None;
    }
}

/// Sends these bytes, and reads until the server closes the connection.
pub async fn raw(app: &App, bytes: impl AsRef<[u8]>) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", app.port)).await.unwrap();
    stream.write_all(bytes.as_ref()).await.unwrap();
    let mut answer = String::new();
    tokio::time::timeout(PATIENCE, stream.read_to_string(&mut answer))
        .await
        .expect("it stayed open")
        .unwrap();
    answer
}
