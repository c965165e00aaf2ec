//! Logs a child's stderr, and keeps the lines that may say why it ended.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;

use super::brake::Throttle;
use crate::text::{excerpt, quote};

/// Secrets are masked in a whole line, so that none is cut in two. Bytes past this are dropped.
const MAX_LINE_BYTES: u64 = 1 << 20;
const KEPT_LINES: usize = 100;
const QUOTED_LINES: usize = 3;
const ERROR_WORDS: [&str; 6] = [
    "error",
    "exception",
    "panic",
    "fatal",
    "required",
    "missing",
];
/// The starts of lines that runtimes and launchers write after any failure.
const BOILERPLATE: [&str; 5] = [
    "Node.js v",
    "npm error",
    "npm ERR!",
    "npm notice",
    "Traceback (",
];

/// The end of a child's stderr.
#[derive(Clone, Default)]
pub struct LastLines(Arc<Mutex<VecDeque<Line>>>);

struct Line {
    text: String,
    /// The line is a stack frame, quoted source code or boilerplate.
    is_detail: bool,
}

impl LastLines {
    fn push(&self, written: &str, shown: &str) {
        let is_detail = written.starts_with([' ', '\t'])
            || !written.contains(char::is_alphabetic)
            || BOILERPLATE.iter().any(|start| written.starts_with(start));
        let mut lines = self.0.lock();
        if lines.len() == KEPT_LINES {
            lines.pop_front();
        }
        let text = excerpt(shown, 200);
        lines.push_back(Line { text, is_detail });
    }

    /// Every line that is kept, oldest first.
    pub fn all(&self) -> Vec<String> {
        self.0.lock().iter().map(|line| line.text.clone()).collect()
    }

    /// Returns the last few lines that are not details. If none of them names an error, the last
    /// earlier line that does comes first.
    pub fn summary(&self) -> Vec<String> {
        let lines = self.0.lock();
        let has_only_details = lines.iter().all(|line| line.is_detail);
        let kept = lines
            .iter()
            .filter(|line| has_only_details || !line.is_detail);
        let kept: Vec<_> = kept.map(|line| line.text.clone()).collect();
        let (earlier, last) = kept.split_at(kept.len().saturating_sub(QUOTED_LINES));
        let is_needed = !last.iter().any(|line| names_an_error(line));
        let error = earlier
            .iter()
            .rfind(|line| is_needed && names_an_error(line));
        error.into_iter().chain(last).cloned().collect()
    }
}

fn names_an_error(line: &str) -> bool {
    let line = line.to_lowercase();
    ERROR_WORDS.iter().any(|word| line.contains(word))
}

/// Logs each line under the child's name, and adds it to both of `places`.
pub async fn log_stderr(name: String, stderr: ChildStderr, places: [LastLines; 2]) {
    let mut stderr = BufReader::new(stderr);
    let mut brake = Throttle::default();
    let mut is_line_start = true;
    let mut part = Vec::new();
    while let Ok(1..) = (&mut stderr)
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut part)
        .await
    {
        let written = String::from_utf8_lossy(&part);
        let line = quote(&written, 4096);
        if is_line_start && !line.is_empty() {
            tracing::info!(target: "toolgate::upstream", upstream = name, line, "stderr");
            places.iter().for_each(|kept| kept.push(&written, &line));
        }
        is_line_start = part.ends_with(b"\n");
        part = Vec::new();
        brake.apply().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(stderr: &str) -> String {
        let last_lines = LastLines::default();
        for line in stderr.lines() {
            last_lines.push(line, line.trim());
        }
        last_lines.summary().join(" | ")
    }

    #[test]
    fn the_cause_is_kept_and_the_stack_is_not() {
        let frames = "    at load (a.js:1:1)\n".repeat(12);
        let node = format!("    ^\nError: TOKEN is required\n{frames}}}\nNode.js v22.1.0");
        assert_eq!(summary(&node), "Error: TOKEN is required");
        let python = "Traceback (most recent call last):\n  File \"a.py\"\n    f()\nKeyError: 'T'";
        assert_eq!(summary(python), "KeyError: 'T'");
        let go = "panic: no token\ngoroutine 1:\nmain.a()\n\ta.go:1\nmain.b()\nexit status 2";
        assert!(summary(go).starts_with("panic: no token | "));
        assert_eq!(summary("  only this"), "only this");
    }
}
