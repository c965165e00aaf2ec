//! One upstream's state, and sending it a request.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::client::{Client, Error};
use crate::outbound::quote;
use crate::protocol::progress::ProgressSender;
use crate::settings::Launch;

/// How long a list, or a call, waits for an upstream that is starting.
const START_WAIT: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Starting,
    Ready,
    Down,
}

/// In the upstream's own names.
#[derive(Default, PartialEq)]
pub struct Lists {
    pub tools: Vec<Value>,
    pub prompts: Vec<Value>,
    pub resources: Vec<Value>,
    pub templates: Vec<Value>,
}

pub struct State {
    pub phase: Phase,
    pub client: Option<Arc<Client>>,
    /// They outlive a connection, so that a call to a server that is down gets an error that says so.
    pub lists: Arc<Lists>,
    pub last_error: Option<String>,
    /// Attempts to connect that have ended, either way.
    pub attempts: u64,
    pub next_attempt: Instant,
}

pub struct Server {
    pub name: String,
    pub launch: Launch,
    pub state: watch::Sender<State>,
    /// A call wants a connection that there is not.
    pub wanted: Notify,
    pub retired: CancellationToken,
    pub calls: TaskTracker,
    born: Instant,
}

impl Server {
    pub fn new(name: &str, launch: &Launch, replaces: Option<&Self>) -> Self {
        let (lists, born) = (
            replaces
                .map(|old| old.state.borrow().lists.clone())
                .unwrap_or_default(),
            Instant::now(),
        );
        let state = State {
            phase: Phase::Starting,
            client: None,
            lists,
            last_error: None,
            attempts: 0,
            next_attempt: born,
        };
        let (wanted, retired, calls) = Default::default();
        Self {
            name: name.into(),
            launch: launch.clone(),
            state: watch::Sender::new(state),
            wanted,
            retired,
            calls,
            born,
        }
    }

    /// Whether every list so far has waited for this server, so that no client can have missed its first tools.
    pub fn is_awaited(&self) -> bool {
        self.state.borrow().attempts == 0 && self.born.elapsed() < START_WAIT
    }

    pub async fn started(&self, is_bounded: bool) {
        let mut state = self.state.subscribe();
        let ended = self.retired.run_until_cancelled(async {
            state.wait_for(|state| state.attempts > 0).await.is_ok()
        });
        if is_bounded {
            drop(timeout_at(self.born + START_WAIT, ended).await)
        } else {
            _ = ended.await
        }
    }

    /// The connection, once any attempt that is under way or about to be has ended.
    async fn client(&self) -> Result<Arc<Client>, Error> {
        let attempts = {
            let state = self.state.borrow();
            if let Some(client) = &state.client {
                return Ok(client.clone());
            }
            // Trying a URL costs little, but a child that keeps dying is not started for every call.
            let is_soon = matches!(self.launch, Launch::Url { .. })
                || state.next_attempt < Instant::now() + Duration::from_secs(2);
            is_soon.then_some(state.attempts)
        };
        if let Some(attempts) = attempts {
            self.wanted.notify_one();
            let mut state = self.state.subscribe();
            let _ = timeout_at(
                Instant::now() + START_WAIT,
                state.wait_for(|state| state.attempts > attempts),
            )
            .await;
        }
        let client = self.state.borrow().client.clone();
        client.ok_or_else(|| {
            Error::Unreachable(
                "it is not connected, and the call was not sent. Try again later".into(),
            )
        })
    }

    /// Sent a second time only if the first certainly did not run.
    pub async fn request(
        &self,
        method: &str,
        params: Value,
        progress: Option<ProgressSender>,
    ) -> Result<Value, Error> {
        let client = self.client().await?;
        match client
            .request(method, params.clone(), progress.clone())
            .await
        {
            Err(error @ (Error::Unreachable(_) | Error::Forgotten)) => {
                self.disconnect(&client, &error);
                self.client().await?.request(method, params, progress).await
            }
            answer => answer,
        }
    }

    /// Stops new calls from using `client`. The supervisor sees that, and connects again.
    pub fn disconnect(&self, client: &Arc<Client>, why: &Error) {
        self.state.send_if_modified(|state| {
            let was_current = state
                .client
                .take_if(|current| Arc::ptr_eq(current, client))
                .is_some();
            if was_current {
                (state.phase, state.last_error) =
                    (Phase::Down, Some(quote(&why.to_string(), 1000)));
            }
            was_current
        });
    }
}
