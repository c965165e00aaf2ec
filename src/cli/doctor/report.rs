//! Prints the outcome of each step, and describes the failure that ends the checks.

use std::fmt::Display;
use std::time::Duration;

use crate::cli::terminal::print;
use crate::text::excerpt;

/// Each step may take this long.
pub const STEP_TIMEOUT: Duration = Duration::from_secs(5);

/// A step that failed: what was seen, its likely cause, and how to fix it.
pub struct Failure {
    step: &'static str,
    seen: String,
    cause: String,
    pub fix: String,
}

impl Failure {
    /// Prints the step's line, and the advice below it.
    pub fn print(&self) -> anyhow::Result<()> {
        let Self { cause, fix, .. } = self;
        print_line("FAIL", self.step, &self.seen);
        print(format_args!("\nLikely cause: {cause}\nFix: {fix}"))
    }
}

/// The outcome of a step.
pub type Checked<T = ()> = Result<T, Failure>;

/// Ends the checks at this step.
pub fn fail<T>(
    step: &'static str,
    seen: impl Display,
    cause: impl Display,
    fix: impl Display,
) -> Checked<T> {
    Err(Failure {
        step,
        seen: seen.to_string(),
        cause: cause.to_string(),
        fix: fix.to_string(),
    })
}

/// Reports a step that passed.
pub fn ok(step: &str, text: impl Display) {
    print_line("ok", step, text);
}

/// Reports a step that does not apply to this server.
pub fn skipped(step: &str, text: impl Display) {
    print_line("-", step, text);
}

/// Reports something that troubles only some clients.
pub fn warn(step: &str, text: impl Display) {
    print_line("warn", step, text);
}

fn print_line(verdict: &str, step: &str, text: impl Display) {
    let text = excerpt(&text.to_string(), 500);
    let _ = print(format_args!("{verdict:<5} {step:<11} {text}"));
}
