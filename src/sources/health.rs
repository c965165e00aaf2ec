//! The state of an upstream, as the operator is shown it.

use std::time::SystemTime;

use smart_default::SmartDefault;

use crate::client::Error;
use crate::text::quote;

const MAX_ERROR_LENGTH: usize = 1000;

/// Whether an upstream can be used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Starting,
    Ready,
    /// Its tools are known, and no child runs until one is called.
    Asleep,
    /// Its tools are known, but it has stopped answering.
    Failing,
    Down,
    /// It refuses every request until a person has logged in.
    NeedsLogin,
    /// Each caller has their own session, and there is no shared one to report on.
    PerCaller,
}

impl Phase {
    /// The phase of an upstream whose connection has ended with this error.
    pub fn after(error: &Error) -> Self {
        if error.needs_login() {
            Self::NeedsLogin
        } else {
            Self::Down
        }
    }

    /// Whether nothing is known to be wrong.
    pub fn is_up(self) -> bool {
        matches!(self, Self::Ready | Self::Asleep | Self::PerCaller)
    }

    /// Its name in the metrics and the console.
    pub fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Ready => "ready",
            Self::Asleep => "asleep",
            Self::Failing => "failing",
            Self::Down => "down",
            Self::NeedsLogin => "needs login",
            Self::PerCaller => "per caller",
        }
    }
}

/// An upstream's phase, with its time and cause.
#[derive(Clone, SmartDefault)]
pub struct Health {
    #[default(Phase::Starting)]
    pub phase: Phase,
    #[default(SystemTime::now())]
    pub since: SystemTime,
    /// The kind of the error that caused the phase, such as `timeout`. It is empty if none did.
    pub cause: String,
    /// Only the operator may see this, since it may quote the upstream's stderr.
    pub last_error: Option<String>,
    /// In seconds since 1970.
    pub last_error_at: Option<u64>,
}

impl Health {
    /// Notes an error that leaves the phase as it is.
    pub fn note_error(&mut self, error: &str) {
        self.last_error = Some(quote(error, MAX_ERROR_LENGTH));
        self.last_error_at = Some(seconds_of(SystemTime::now()));
    }

    /// Moves to a phase, and returns whether that is a change.
    pub fn enter(&mut self, phase: Phase, error: Option<&Error>) -> bool {
        self.cause = error.map(Error::kind).unwrap_or_default();
        if let Some(error) = error {
            self.note_error(&error.to_string());
        }
        let is_change = std::mem::replace(&mut self.phase, phase) != phase;
        if is_change {
            self.since = SystemTime::now();
        }
        is_change
    }

    /// When the phase began, in seconds since 1970.
    pub fn since_secs(&self) -> u64 {
        seconds_of(self.since)
    }
}

fn seconds_of(time: SystemTime) -> u64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH);
    since.unwrap_or_default().as_secs()
}
