//! A server that we start, and talk to over its stdin and stdout.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Error;
use super::outbox::{self, Outgoing};
use super::switchboard::Switchboard;
use crate::outbound::{excerpt, quote};

/// A line of stderr is scrubbed whole, so that no secret is cut in two. The rest of a longer one is dropped.
const MAX_STDERR_LINE: usize = 1 << 20;

#[derive(Clone)]
pub struct Program {
    /// What its lines are logged under.
    pub name: String,
    pub command: String,
    pub args: Vec<String>,
    /// The whole of its environment.
    pub env: BTreeMap<OsString, OsString>,
    pub cwd: Option<PathBuf>,
}

type LastLines = Arc<Mutex<VecDeque<String>>>;

pub struct Child {
    outbox: mpsc::Sender<Outgoing>,
    stderr: LastLines,
    gone: CancellationToken,
}

/// Launchers such as `npx` and `uv` start children of their own, so the whole group is ended, whatever the way out.
struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = kill_process_group(self.0, Signal::KILL);
    }
}

impl Child {
    pub fn start(program: &Program, board: Arc<Switchboard>) -> Result<Self, Error> {
        let cannot = |why: &dyn std::fmt::Display| {
            Error::Unreachable(format!("cannot start {}: {why}", program.command))
        };
        let mut command = Command::new(&program.command);
        command
            .args(&program.args)
            .env_clear()
            .envs(&program.env)
            .process_group(0);
        if let Some(folder) = &program.cwd {
            folder
                .is_dir()
                .then(|| command.current_dir(folder))
                .ok_or_else(|| cannot(&"its cwd is not a folder"))?;
        }
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut process = command.spawn().map_err(|error| cannot(&error))?;
        let group = process
            .id()
            .and_then(|id| Pid::from_raw(id.try_into().ok()?))
            .map(Group);
        let (Some(group), Some(stdin), Some(stdout), Some(stderr)) = (
            group,
            process.stdin.take(),
            process.stdout.take(),
            process.stderr.take(),
        ) else {
            return Err(cannot(&"it has no pipes"));
        };

        let (outbox, lines) = mpsc::channel(64);
        let child = Self {
            outbox: outbox.clone(),
            stderr: LastLines::default(),
            gone: CancellationToken::new(),
        };
        let mut logging = tokio::spawn(log(program.name.clone(), stderr, child.stderr.clone()));
        let mut reading = tokio::spawn(read(program.name.clone(), stdout, board.clone(), outbox));
        let gone = child.gone.clone().drop_guard();
        tokio::spawn(async move {
            let moment = Duration::from_millis(200);
            tokio::select! {
                () = board.closed.cancelled() => {}
                () = outbox::write_all(stdin, lines, board.clone()) => {}
                _ = &mut reading => {}
                _ = process.wait() => {}
            }
            // Its stdin has closed now, which is the polite way to ask.
            let status = timeout(2 * moment, process.wait()).await;
            let _ = kill_process_group(group.0, Signal::TERM);
            if !reading.is_finished() {
                let _ = timeout(moment, &mut reading).await;
            }
            let _ = timeout(moment, &mut logging).await;
            board.close(Error::Lost(match status {
                Ok(Ok(status)) => format!("its process ended ({status})"),
                _ => "its process closed its stdin or stdout".into(),
            }));
            let empty = async {
                while process.try_wait().is_ok() && test_kill_process_group(group.0).is_ok() {
                    sleep(Duration::from_millis(10)).await;
                }
            };
            let _ = timeout(Duration::from_millis(1500), empty).await;
            drop(group);
            let _ = timeout(moment, process.wait()).await;
            reading.abort();
            logging.abort();
            drop(gone);
        });
        Ok(child)
    }

    /// If the child has gone, the switchboard is about to say why.
    pub async fn send(&self, message: &Value) -> Result<(), Error> {
        let _ = self.outbox.send(line(message)).await;
        Ok(())
    }

    pub fn last_words(&self) -> String {
        let lines = Vec::from(self.stderr.lock().clone());
        if lines.is_empty() {
            String::new()
        } else {
            format!(". Its stderr ends: {}", lines.join(" | "))
        }
    }

    pub async fn gone(&self) {
        self.gone.cancelled().await;
    }
}

fn line(message: &Value) -> Outgoing {
    let request = message["id"]
        .as_u64()
        .filter(|_| message["method"].is_string());
    Outgoing {
        request,
        line: serde_json::to_string(message).unwrap_or_default() + "\n",
    }
}

/// The next line, or its next `limit` bytes.
async fn next_part(
    reader: &mut BufReader<impl AsyncRead + Unpin>,
    limit: usize,
) -> Option<Vec<u8>> {
    let mut part = Vec::new();
    reader
        .take(limit as u64)
        .read_until(b'\n', &mut part)
        .await
        .ok()
        .filter(|&count| count > 0)
        .map(|_| part)
}

/// A child that writes without end then costs little, since its pipe fills.
async fn pace(lines: &mut u64) {
    *lines += 1;
    if lines.is_multiple_of(100) {
        sleep(Duration::from_millis(10)).await;
    }
}

async fn log(name: String, stderr: ChildStderr, last: LastLines) {
    let (mut reader, mut count) = (BufReader::new(stderr), 0);
    let mut is_line_start = true;
    while let Some(part) = next_part(&mut reader, MAX_STDERR_LINE).await {
        let line = quote(&String::from_utf8_lossy(&part), 4096);
        if std::mem::replace(&mut is_line_start, part.ends_with(b"\n")) && !line.is_empty() {
            tracing::info!(target: "toolgate::upstream", upstream = name, line, "stderr");
            let mut last = last.lock();
            if last.len() == 3 {
                last.pop_front();
            }
            last.push_back(excerpt(&line, 200));
        }
        pace(&mut count).await;
    }
}

async fn read(
    name: String,
    stdout: ChildStdout,
    board: Arc<Switchboard>,
    outbox: mpsc::Sender<Outgoing>,
) {
    let mut reader = BufReader::with_capacity(64 << 10, stdout);
    let mut junk = 0;
    // The limit is read once a message has begun, since a reload may change it during the wait.
    while reader.fill_buf().await.is_ok()
        && let limit = board.max_message()
        && let Some(part) = next_part(&mut reader, limit).await
    {
        if part.len() == limit && !part.ends_with(b"\n") {
            let mut ends = [part[..200].to_vec(), part[limit - 200..].to_vec()];
            drop(part);
            while !ends[1].ends_with(b"\n") {
                let Some(more) = next_part(&mut reader, 64 << 10).await else {
                    return;
                };
                ends[1].drain(..ends[1].len().saturating_sub(200));
                ends[1].extend(more);
                pace(&mut junk).await;
            }
            if let Some(id) = id_of_long_reply(&ends[0], &ends[1]) {
                board.answer(id, Err(Error::TooLarge(board.size_limit.get())));
            }
            continue;
        }
        // A stray print with no newline ends up before the next message.
        let text = String::from_utf8_lossy(&part);
        let starts = [Some(0), text.find("{\"jsonrpc\""), text.find('{')];
        match starts.into_iter().find_map(|start| {
            serde_json::from_str(&text[start?..])
                .ok()
                .filter(|json: &Value| json["jsonrpc"] == "2.0")
        }) {
            Some(message) => {
                if let Some(reply) = board.receive(message) {
                    // Waiting here for ever could deadlock with a child that waits for us to read.
                    let _ = outbox
                        .send_timeout(line(&reply), Duration::from_secs(1))
                        .await;
                }
            }
            None => {
                if junk == 0 {
                    tracing::warn!(
                        upstream = name,
                        "it writes lines to stdout that are not MCP; they are ignored"
                    );
                }
                pace(&mut junk).await;
            }
        }
    }
}

/// SDKs write a reply's id either before its result or last of all.
fn id_of_long_reply(head: &[u8], tail: &[u8]) -> Option<u64> {
    let (head, tail) = (String::from_utf8_lossy(head), String::from_utf8_lossy(tail));
    let (_, after) = head
        .split("\"result\"")
        .next()?
        .split_once("\"id\"")
        .or_else(|| tail.rsplit_once("\"id\""))?;
    after
        .trim_start_matches([':', ' '])
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}
