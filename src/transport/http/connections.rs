//! Knows what each connection is doing, and closes those that are slow, idle or in the way.
//!
//! hyper's own header timer also runs between requests, so it cannot give the two waits different
//! limits.

use std::collections::HashMap;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// New, or part of the way through a request's headers.
    Headers,
    /// From a request's headers to the end of its reply. The layers keep their own time limits.
    Busy,
    Idle,
}

struct State {
    phase: Phase,
    since: Instant,
    /// Since when the client has not read what we write.
    blocked: Option<Instant>,
}

pub struct Activity {
    state: Mutex<State>,
    pub close: CancellationToken,
}

impl Activity {
    fn enter(&self, phase: Phase) {
        let mut state = self.state.lock();
        state.phase = phase;
        state.since = Instant::now();
    }

    /// Marks the connection busy for as long as the guard lives.
    pub fn busy(self: &Arc<Self>) -> Busy {
        self.enter(Phase::Busy);
        Busy(self.clone())
    }
}

pub struct Busy(Arc<Activity>);

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.enter(Phase::Idle);
    }
}

#[derive(Default)]
pub struct Connections(Mutex<HashMap<usize, Arc<Activity>>>);

fn key(activity: &Arc<Activity>) -> usize {
    Arc::as_ptr(activity).addr()
}

impl Connections {
    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    pub fn add(&self) -> Arc<Activity> {
        let state = Mutex::new(State {
            phase: Phase::Headers,
            since: Instant::now(),
            blocked: None,
        });
        let activity = Arc::new(Activity {
            state,
            close: CancellationToken::new(),
        });
        self.0.lock().insert(key(&activity), activity.clone());
        activity
    }

    pub fn remove(&self, activity: &Arc<Activity>) {
        self.0.lock().remove(&key(activity));
    }

    /// Closes the connection that has waited longest for a request, unless it has waited less than
    /// `at_least`.
    pub fn close_longest_idle(&self, at_least: Duration) -> bool {
        let mut all = self.0.lock();
        let waiting = all.iter().filter_map(|(key, activity)| {
            let state = activity.state.lock();
            (state.phase != Phase::Busy && state.blocked.is_none()).then_some((state.since, *key))
        });
        let longest = waiting
            .min()
            .filter(|(since, _)| since.elapsed() >= at_least);
        longest
            .and_then(|(_, key)| all.remove(&key))
            .inspect(|activity| activity.close.cancel())
            .is_some()
    }

    pub fn close_expired(&self, read_timeout: Duration, idle_timeout: Duration) {
        let now = Instant::now();
        for activity in self.0.lock().values() {
            let state = activity.state.lock();
            let expired = match state.phase {
                Phase::Headers => now - state.since >= read_timeout,
                Phase::Idle => now - state.since >= idle_timeout,
                Phase::Busy => false,
            };
            if expired
                || state
                    .blocked
                    .is_some_and(|since| now - since >= read_timeout)
            {
                activity.close.cancel();
            }
        }
    }
}

/// A socket that reports to its `Activity`.
pub struct Watched<'a> {
    pub stream: &'a mut TcpStream,
    pub activity: &'a Activity,
}

impl AsyncRead for Watched<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut *self.stream).poll_read(cx, buffer);
        if read.is_ready() && self.activity.state.lock().phase == Phase::Idle {
            self.activity.enter(Phase::Headers);
        }
        read
    }
}

impl AsyncWrite for Watched<'_> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut *self.stream).poll_write_vectored(cx, parts);
        let mut state = self.activity.state.lock();
        state.blocked = written
            .is_pending()
            .then(|| state.blocked.unwrap_or_else(Instant::now));
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_shutdown(cx)
    }
}
