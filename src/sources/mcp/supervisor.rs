//! Keeps one session connected, and its lists current.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::session::{Phase, Session};
use crate::client::{Client, Error, Options, Target};
use crate::protocol::{Json, ListKind, code, method};
use crate::sources::Listing;
use crate::text::quote;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A connection that lasted this long was sound, and the pauses start over.
const STEADY: Duration = Duration::from_secs(10);
/// Not every server announces its changes.
const POLL: Duration = Duration::from_secs(30);
/// A call that began before its session was retired may not have reached the session yet.
const STRAGGLERS: Duration = Duration::from_millis(300);
const MAX_ERROR_LENGTH: usize = 1000;

/// How a connection came to an end.
enum Ending {
    NeverReady(Error),
    Lost(String),
}

/// Looks after one session.
pub struct Supervisor {
    pub upstream: Arc<str>,
    pub session: Arc<Session>,
    pub options: Options,
    /// For connecting, and again for reading the lists.
    pub timeout: Duration,
    /// Another session can serve its calls if the server refuses this one.
    pub is_dispensable: bool,
    pub announce: Box<dyn Fn(BTreeSet<ListKind>) + Send + Sync>,
}

impl Supervisor {
    /// Runs until the session is retired and its calls have ended, or until `stopping`.
    pub async fn run(self, stopping: CancellationToken) {
        let drained = async {
            self.session.retired.cancelled().await;
            sleep(STRAGGLERS).await;
            self.session.uses.close();
            self.session.uses.wait().await;
        };
        let mut latest = None;
        tokio::select! {
            () = self.keep_connected(&mut latest) => {}
            () = drained => {}
            () = stopping.cancelled() => {}
        }
        self.session.state.send_modify(|state| state.client = None);
        if let Some(client) = latest {
            client.close().await;
        }
    }

    async fn keep_connected(&self, latest: &mut Option<Arc<Client>>) {
        let is_url = matches!(self.session.target, Target::Url(..));
        let mut pause = FIRST_PAUSE;
        let mut last_logged = String::new();
        loop {
            let began = Instant::now();
            let ending = self.converse(latest).await;
            if let Ending::Lost(_) = ending {
                last_logged.clear();
                pause = if began.elapsed() > STEADY {
                    FIRST_PAUSE
                } else {
                    pause
                };
            }
            self.note_down(&ending, pause, &mut last_logged);
            // An HTTP session is left to the calls that still use it. A child must be gone before
            // its successor starts.
            if let Some(child) = latest.take().filter(|_| !is_url) {
                child.close().await;
            }
            sleep(FIRST_PAUSE).await;
            tokio::select! {
                () = sleep(pause - FIRST_PAUSE) => {}
                () = self.session.wanted.notified(), if is_url => {}
            }
            if self.session.retired.is_cancelled() && self.session.uses.is_empty() {
                return;
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn note_down(&self, ending: &Ending, pause: Duration, last_logged: &mut String) {
        let (why, is_refused) = match ending {
            Ending::NeverReady(error) => (error.to_string(), error.is_refusal()),
            Ending::Lost(why) => (why.clone(), false),
        };
        let why = quote(&why, MAX_ERROR_LENGTH);
        if why != *last_logged && !(is_refused && self.is_dispensable) {
            tracing::warn!(
                upstream = &*self.upstream,
                error = why,
                "the upstream is down; trying again"
            );
            last_logged.clone_from(&why);
        }
        self.session.state.send_modify(|state| {
            state.phase = Phase::Down;
            state.client = None;
            state.last_error = Some(why);
            state.is_refused = is_refused;
            state.attempts += u64::from(matches!(ending, Ending::NeverReady(_)));
            state.next_attempt = Instant::now() + pause;
        });
    }

    /// Connects, and follows the lists until the connection is lost.
    async fn converse(&self, latest: &mut Option<Arc<Client>>) -> Ending {
        let client = match Client::connect(&self.session.target, &self.options, self.timeout).await
        {
            Ok(client) => latest.insert(Arc::new(client)),
            Err(error) => return Ending::NeverReady(error),
        };
        // The stream of unprompted messages opens first, since the first call may need it.
        let mut listening = Box::pin(self.listen(client));
        tokio::select! {
            biased;
            error = &mut listening => return Ending::NeverReady(error),
            listed = self.refresh(client) => if let Err(error) = listed {
                return Ending::NeverReady(error);
            },
        }
        self.note_ready(client);

        tokio::select! {
            biased;
            why = client.ended() => Ending::Lost(why.to_string()),
            () = self.session.until(|state| state.client.is_none()) => {
                Ending::Lost(self.session.state.borrow().last_error.clone().unwrap_or_default())
            }
            why = self.follow_lists(client) => Ending::Lost(why.to_string()),
            why = listening => Ending::Lost(why.to_string()),
        }
    }

    fn note_ready(&self, client: &Arc<Client>) {
        *self.session.log_level.lock() = None;
        self.session.router.note_connection(client.is_stateful());
        self.session.state.send_modify(|state| {
            state.phase = Phase::Ready;
            state.client = Some(client.clone());
            state.era = Some(client.era());
            state.is_refused = false;
            state.attempts += 1;
        });
        tracing::info!(
            upstream = &*self.upstream,
            revision = client.revision,
            "the upstream is ready"
        );
    }

    /// Returns only if the connection is no use.
    async fn follow_lists(&self, client: &Client) -> Error {
        loop {
            let _ = timeout(POLL, client.changed()).await;
            if let Err(error) = self.check(client).await {
                return error;
            }
            sleep(FIRST_PAUSE).await;
        }
    }

    /// Returns only if the connection is no use. A server with no such stream says so at once.
    async fn listen(&self, client: &Client) -> Error {
        let mut pause = Duration::from_millis(500);
        while let Ok(())
        | Err(
            Error::Lost(_)
            | Error::Unreachable(_)
            | Error::Status {
                status: 429 | 500..,
                ..
            },
        ) = client.listen().await
        {
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            if let Err(error) = self.check(client).await {
                return error;
            }
        }
        std::future::pending().await
    }

    /// Fails only if the connection is no use. A server that is merely busy keeps its old lists.
    async fn check(&self, client: &Client) -> Result<(), Error> {
        match self.refresh(client).await {
            Err(error @ (Error::Unreachable(_) | Error::Forgotten)) => return Err(error),
            Err(
                error @ Error::Status {
                    status: 401 | 403 | 502..=504,
                    ..
                },
            ) => return Err(error),
            Err(error) => self.note_error(&error.to_string()),
            Ok(()) => {}
        }
        Ok(())
    }

    fn note_error(&self, error: &str) {
        self.session
            .state
            .send_modify(|state| state.last_error = Some(quote(error, MAX_ERROR_LENGTH)));
    }

    async fn refresh(&self, client: &Client) -> Result<(), Error> {
        let news = client.take_news();
        let read = timeout(self.timeout, self.read_listing(client)).await;
        let outcome = read
            .unwrap_or(Err(Error::Timeout(self.timeout)))
            .map(|listing| self.publish(listing, news.kinds));
        self.session
            .state
            .send_modify(|state| state.announcements_read = news.count);
        outcome
    }

    /// A change that the server announced is passed on even if the list looks the same.
    fn publish(&self, listing: Listing, mut kinds: BTreeSet<ListKind>) {
        let old = self.session.listing();
        if *old == listing && kinds.is_empty() {
            return;
        }
        kinds.extend((old.tools != listing.tools).then_some(ListKind::Tools));
        kinds.extend((old.prompts != listing.prompts).then_some(ListKind::Prompts));
        let resources_differ =
            old.resources != listing.resources || old.templates != listing.templates;
        kinds.extend(resources_differ.then_some(ListKind::Resources));
        if *old != listing {
            self.session
                .state
                .send_modify(|state| state.listing = Arc::new(listing));
        }
        if self.session.is_awaited() {
            kinds.clear();
        }
        (self.announce)(kinds);
    }

    async fn read_listing(&self, client: &Client) -> Result<Listing, Error> {
        let tools = match client.list_tools().await {
            Err(Error::Rpc(error)) if error.code() == code::METHOD_NOT_FOUND => Vec::new(),
            listed => listed?,
        };
        Ok(Listing {
            tools,
            prompts: self
                .read_optional(client, "prompts", method::LIST_PROMPTS, "prompts")
                .await?,
            resources: self
                .read_optional(client, "resources", method::LIST_RESOURCES, "resources")
                .await?,
            templates: self
                .read_optional(
                    client,
                    "resources",
                    method::LIST_TEMPLATES,
                    "resourceTemplates",
                )
                .await?,
            capabilities: client.capabilities.clone(),
            instructions: client.instructions.clone(),
            paged_scheme: None,
        })
    }

    /// A list without which the server's tools are still worth having.
    async fn read_optional(
        &self,
        client: &Client,
        capability: &str,
        method: &str,
        key: &str,
    ) -> Result<Vec<Json>, Error> {
        if client.capabilities.get(capability).is_none() {
            return Ok(Vec::new());
        }
        match client.list(method, key).await {
            Err(Error::Rpc(error)) if error.code() == code::METHOD_NOT_FOUND => {}
            Err(error @ (Error::Rpc(_) | Error::NotMcp(_) | Error::TooLarge(_))) => {
                self.note_error(&format!("{method}: {error}"))
            }
            listed => return listed,
        }
        Ok(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use serde_json::json;

    use super::*;
    use crate::client::scripted::Server;
    use crate::settings::secs;
    use crate::sources::mcp::router::{Roots, Router};

    struct Supervised {
        server: Arc<Server>,
        session: Arc<Session>,
        announced: Arc<Mutex<Vec<BTreeSet<ListKind>>>>,
        running: tokio::task::JoinHandle<()>,
    }

    fn supervise(is_down: bool) -> Supervised {
        let server = Arc::new(Server::default());
        server.state.lock().is_down = is_down;
        let router = Router::new("u".into(), None, Roots::Never);
        let session = Session::new(Target::Scripted(server.clone()), router, Arc::default());
        let announced = Arc::new(Mutex::new(Vec::new()));
        let heard = announced.clone();
        let supervisor = Supervisor {
            upstream: "u".into(),
            session: session.clone(),
            options: Options::plain(10_000),
            timeout: secs(30),
            is_dispensable: false,
            announce: Box::new(move |kinds| heard.lock().push(kinds)),
        };
        let running = tokio::spawn(supervisor.run(CancellationToken::new()));
        Supervised {
            server,
            session,
            announced,
            running,
        }
    }

    fn pauses_in_millis(server: &Server) -> Vec<u128> {
        let attempts = server.state.lock().attempts.clone();
        attempts
            .windows(2)
            .map(|pair| (pair[1] - pair[0]).as_millis())
            .collect()
    }

    #[tokio::test(start_paused = true)]
    async fn pauses_double_to_their_limit_and_start_over_after_a_steady_connection() {
        let Supervised {
            server, session, ..
        } = supervise(true);
        sleep(secs(100)).await;
        assert_eq!(
            pauses_in_millis(&server),
            [100, 200, 400, 800, 1600, 3200, 6400, 12_800, 25_600, 30_000]
        );
        assert!(matches!(session.client().await, Err(Error::Unreachable(_))));

        server.state.lock().is_down = false;
        sleep(secs(60)).await;
        server.crash();
        let crashed = Instant::now();
        session.until(|state| state.phase == Phase::Down).await;
        assert!(session.client().await.is_ok());
        assert_eq!(crashed.elapsed(), FIRST_PAUSE);
    }

    #[tokio::test(start_paused = true)]
    async fn an_announced_change_is_read_at_once_and_a_silent_one_at_the_next_poll() {
        let Supervised {
            server,
            session,
            announced,
            ..
        } = supervise(false);
        session.settled().await;
        server.state.lock().tools.push(json!({ "name": "a" }));
        server.say(json!({ "method": ListKind::Tools.notification() }));
        session.settled().await;
        assert_eq!(session.listing().tools.len(), 1);

        server.state.lock().tools.push(json!({ "name": "b" }));
        sleep(POLL - secs(1)).await;
        assert_eq!(session.listing().tools.len(), 1);
        sleep(secs(2)).await;
        assert_eq!(session.listing().tools.len(), 2);
        let tools = BTreeSet::from([ListKind::Tools]);
        assert_eq!(*announced.lock(), [BTreeSet::new(), tools.clone(), tools]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_stops_answering_keeps_its_lists() {
        let Supervised {
            server, session, ..
        } = supervise(false);
        server.state.lock().tools.push(json!({ "name": "a" }));
        session.settled().await;
        server.state.lock().is_mute = true;
        sleep(secs(100)).await;
        assert_eq!(session.listing().tools.len(), 1);
        assert_eq!(
            session.state.borrow().last_error.as_deref(),
            Some("it did not answer within 30 seconds")
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_retired_session_ends_only_after_its_last_call() {
        let Supervised {
            session, running, ..
        } = supervise(false);
        let call = session.hold();
        session.retired.cancel();
        sleep(secs(600)).await;
        assert!(!running.is_finished() && session.idle_for().is_zero());
        drop(call);
        sleep(secs(1)).await;
        assert!(running.is_finished());
    }
}
