//! Runs a command to its end, and makes a result of what it prints.

use std::process::ExitStatus;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdout};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::client::{Error, Program, Started};
use crate::protocol::Json;
use crate::secrets::widen_to_whole_secrets;
use crate::sources::Failure;
use crate::sources::output::{Draft, Output, would_swell};

/// What the command has left running gets this long to finish its output.
const LINGER: Duration = Duration::from_millis(200);
const CHUNK_BYTES: usize = 16 << 10;
/// More is kept than is shown, so that no secret is cut in two before it is masked.
const KEPT_BYTES: usize = 32 << 10;
const SHOWN_BYTES: usize = 2000;

/// A command with its values in place.
pub struct Run {
    pub program: Program,
    pub stdin: String,
}

/// Dropping the future kills the command's whole process group, as does the command's own end.
pub async fn run(run: Run, mut output: Output<'_>) -> Result<Json, Failure> {
    let subject = format!("Tool {}", run.program.name);
    let failed = |error| Failure::of(&subject, error);
    let Started {
        mut process,
        group,
        mut stdin,
        stdout,
        stderr,
    } = run.program.start().map_err(failed)?;

    let is_over = CancellationToken::new();
    let feeding = async move {
        // A command need not read its stdin.
        let _ = stdin.write_all(run.stdin.as_bytes()).await;
        drop(stdin);
        std::future::pending().await
    };
    let reading = async {
        let reading_stderr = async { Ok(end_of_stderr(stderr, &is_over).await) };
        let ends = tokio::try_join!(read_stdout(stdout, &mut output, &is_over), reading_stderr);
        is_over.cancel();
        ends
    };
    let waiting = async {
        let status = process.wait().await;
        is_over.run_until_cancelled(sleep(LINGER)).await;
        drop(group);
        is_over.cancel();
        status.map_err(|error| failed(Error::Lost(error.to_string())))
    };
    let ((stdout_end, stderr_end), status) = tokio::select! {
        never = feeding => never,
        ended = async { tokio::try_join!(reading, waiting) } => ended?,
    };
    if !status.success() {
        return Err(failure(status, &stdout_end, &stderr_end));
    }
    let limit = output.limit;
    let uri = format!("command:{}", run.program.name);
    let build = move |printed| draft(&printed, &stderr_end, &uri).finish(limit);
    Ok(output.into_result(build).await)
}

/// The last bytes of a stream.
#[derive(Default)]
struct End(Vec<u8>);

impl End {
    fn push(&mut self, chunk: &[u8]) {
        self.0.extend_from_slice(chunk);
        self.0.drain(..self.0.len().saturating_sub(KEPT_BYTES));
    }

    /// A paragraph that quotes it, or nothing if it is blank.
    fn quoted(&self, stream: &str) -> String {
        let text = String::from_utf8_lossy(&self.0);
        let text = text.trim();
        let start = text.ceil_char_boundary(text.len().saturating_sub(SHOWN_BYTES));
        match &text[widen_to_whole_secrets(text, start..text.len())] {
            "" => String::new(),
            end => format!("\nIts {stream} ends:\n{end}"),
        }
    }
}

/// Reads the next bytes. A process that has left the group may hold the pipe open for good, so once
/// the command is over, only what is there already is read.
async fn read(
    pipe: &mut (impl AsyncRead + Unpin),
    chunk: &mut Vec<u8>,
    is_over: &CancellationToken,
) -> bool {
    chunk.clear();
    chunk.reserve(CHUNK_BYTES);
    let gives_up = async {
        is_over.cancelled().await;
        sleep(LINGER).await;
    };
    tokio::select! {
        biased;
        count = pipe.read_buf(chunk) => count.is_ok_and(|count| count > 0),
        () = gives_up => false,
    }
}

async fn read_stdout(
    mut stdout: ChildStdout,
    output: &mut Output<'_>,
    is_over: &CancellationToken,
) -> Result<End, Failure> {
    let mut end = End::default();
    let mut chunk = Vec::new();
    while read(&mut stdout, &mut chunk, is_over).await {
        output.push(&chunk).await?;
        end.push(&chunk);
    }
    Ok(end)
}

async fn end_of_stderr(mut stderr: ChildStderr, is_over: &CancellationToken) -> End {
    let mut end = End::default();
    let mut chunk = Vec::new();
    while read(&mut stderr, &mut chunk, is_over).await {
        end.push(&chunk);
    }
    end
}

fn failure(status: ExitStatus, stdout: &End, stderr: &End) -> Failure {
    let reason = match status.code() {
        Some(code) => format!("exit status {code}"),
        None => status.to_string(),
    };
    let quotes = stderr.quoted("stderr") + &stdout.quoted("output");
    let message = format!("The command failed with {reason}.{quotes}");
    Failure::Answered { message, reason }
}

fn draft(printed: &Bytes, stderr: &End, uri: &str) -> Draft {
    if printed.is_empty() {
        let quote = stderr.quoted("stderr");
        return Draft::text(&format!("The command succeeded, with no output.{quote}"));
    }
    let text = String::from_utf8_lossy(printed);
    let is_binary = text.contains('\0') && text.contains(char::REPLACEMENT_CHARACTER);
    if is_binary || would_swell(printed) {
        return Draft::resource(uri, mime::APPLICATION_OCTET_STREAM.as_ref(), printed);
    }
    let mut draft = Draft::text(&text);
    if text.trim_start().starts_with('{') {
        draft.structured = Json::parse(printed.clone()).ok();
    }
    draft
}
