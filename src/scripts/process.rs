//! The gateway's end of a script's process.

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;

use bytes::Bytes;
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::Mutex;

use super::wire::{self, Fault, Limits, Order, Reply, Said};
use super::{confine, forgive};
use crate::protocol::Json;

/// A message up to this size goes in one write.
const SMALL_BYTES: usize = 16 << 10;
const LIMITS_OF_A_CHECK: Limits = Limits {
    cpu_secs: 5,
    memory_bytes: 128 << 20,
    max_calls: 0,
    max_parallel: 0,
};

/// A running script. Dropping it kills the process.
pub struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
}

/// The way to a script. It waits while the script is busy.
pub struct Replies(Mutex<ChildStdin>);

/// Why a process says no more.
pub enum Broken {
    TooLarge,
    OutOfTime,
    /// It has crashed or been killed, in this way.
    Ended(String),
}

fn order(code: &str, args: &Json, limits: Limits, only_checks: bool) -> Vec<Bytes> {
    let order = Order {
        readings: forgive::readings(code),
        lines: code.lines().count(),
        limits,
        only_checks,
    };
    wire::message(&order, args)
}

impl Process {
    /// Starts a script.
    pub async fn start(code: &str, args: &Json, limits: Limits) -> io::Result<(Self, Replies)> {
        let mut child = Command::from(confine::command()?)
            .kill_on_drop(true)
            .spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (input, output) = pipes.ok_or_else(|| io::Error::other("it has no pipes"))?;
        let replies = Replies(Mutex::new(input));
        replies.write(order(code, args, limits, false)).await?;
        let output = BufReader::new(output);
        Ok((Self { child, output }, replies))
    }

    /// Waits for its next message, which may have up to `max_bytes`.
    pub async fn next(&mut self, max_bytes: usize) -> Result<Said, Broken> {
        let head = self.line(max_bytes).await?;
        let body = self.line(max_bytes.saturating_sub(head.len())).await?;
        let unreadable = || Broken::Ended("it has sent what cannot be read".into());
        Said::read(&head, body).ok_or_else(unreadable)
    }

    async fn line(&mut self, max_bytes: usize) -> Result<Vec<u8>, Broken> {
        let mut line = Vec::new();
        let mut within_limit = (&mut self.output).take(max_bytes as u64);
        let read = within_limit.read_until(b'\n', &mut line).await;
        if line.ends_with(b"\n") {
            return Ok(line);
        }
        if read.is_ok_and(|bytes| bytes == max_bytes) {
            return Err(Broken::TooLarge);
        }
        Err(match self.child.wait().await {
            Ok(status) if status.signal() == Some(Signal::XCPU.as_raw()) => Broken::OutOfTime,
            Ok(status) => Broken::Ended(status.to_string()),
            Err(error) => Broken::Ended(error.to_string()),
        })
    }
}

impl Replies {
    /// Answers a call. A script that has ended needs no answer, so this cannot fail.
    pub async fn send(&self, id: u32, reply: Reply) {
        let _ = self.write(reply.into_message(id)).await;
    }

    async fn write(&self, mut parts: Vec<Bytes>) -> io::Result<()> {
        if parts.iter().map(Bytes::len).sum::<usize>() <= SMALL_BYTES {
            parts = vec![parts.concat().into()];
        }
        let mut input = self.0.lock().await;
        for part in parts {
            input.write_all(&part).await?;
        }
        Ok(())
    }
}

/// Has a process compile the code without running it, and waits for that.
pub fn check_syntax(code: &str) -> Result<(), Fault> {
    let checking = || {
        let mut child = confine::command()?.spawn()?;
        let order = order(code, &Json::NULL, LIMITS_OF_A_CHECK, true).concat();
        let written = child.stdin.take().map(|mut input| input.write_all(&order));
        let output = child.wait_with_output()?;
        written.transpose().map(|_| output.stdout)
    };
    let cannot = |why: &dyn std::fmt::Display| Fault::from(format!("it cannot be checked: {why}"));
    let output = checking().map_err(|error: io::Error| cannot(&error))?;
    let mut lines = output.split(|byte| *byte == b'\n');
    let message = lines.next().zip(lines.next());
    match message.and_then(|(head, body)| Said::read(head, body.into())) {
        Some(Said::Return(..)) => Ok(()),
        Some(Said::Fail(fault)) => Err(fault),
        _ => Err(cannot(&"its process has ended with no answer")),
    }
}
