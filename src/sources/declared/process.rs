//! Runs a command to its end, and makes a result of what it prints.

use std::process::ExitStatus;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdout};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::client::Error;
use crate::process::{Program, Started};
use crate::protocol::Json;
use crate::secrets::widen_to_whole_secrets;
use crate::sources::Failure;
use crate::sources::output::{Draft, Output, would_swell};

/// What the command has left running gets this long to finish its output.
const LINGER: Duration = Duration::from_millis(200);
const CHUNK_BYTES: usize = 16 << 10;
/// No more than this can wait in a pipe.
const LARGEST_PIPE_BYTES: usize = 1 << 20;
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
    } = run.program.start().map_err(|error| failed(error.into()))?;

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

/// One of a command's outputs. A process that has left the group may hold it open, and write to it,
/// for good. So once the command is over, only what is there already is read.
struct Pipe<'a, R> {
    reader: R,
    is_over: &'a CancellationToken,
    chunk: Vec<u8>,
    /// It is set once the command is over.
    gives_up_at: Option<Instant>,
    bytes_read_late: usize,
}

impl<'a, R: AsyncRead + Unpin> Pipe<'a, R> {
    fn new(reader: R, is_over: &'a CancellationToken) -> Self {
        Self {
            reader,
            is_over,
            chunk: Vec::with_capacity(CHUNK_BYTES),
            gives_up_at: None,
            bytes_read_late: 0,
        }
    }

    async fn next(&mut self) -> Option<&[u8]> {
        self.chunk.clear();
        let gives_up = async {
            self.is_over.cancelled().await;
            sleep_until(*self.gives_up_at.get_or_insert(Instant::now() + LINGER)).await;
        };
        let count = tokio::select! {
            biased;
            count = self.reader.read_buf(&mut self.chunk) => count.ok()?,
            () = gives_up => return None,
        };
        if self.is_over.is_cancelled() {
            self.bytes_read_late += count;
        }
        (count > 0 && self.bytes_read_late <= LARGEST_PIPE_BYTES).then_some(&self.chunk)
    }
}

async fn read_stdout(
    stdout: ChildStdout,
    output: &mut Output<'_>,
    is_over: &CancellationToken,
) -> Result<End, Failure> {
    let mut pipe = Pipe::new(stdout, is_over);
    let mut end = End::default();
    while let Some(chunk) = pipe.next().await {
        output.push(chunk).await?;
        end.push(chunk);
    }
    Ok(end)
}

async fn end_of_stderr(stderr: ChildStderr, is_over: &CancellationToken) -> End {
    let mut pipe = Pipe::new(stderr, is_over);
    let mut end = End::default();
    while let Some(chunk) = pipe.next().await {
        end.push(chunk);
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
