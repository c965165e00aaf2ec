//! An API as a `Source`. Its document is reread periodically.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join};
use reqwest::header::HeaderMap;
use reqwest::{Method, StatusCode};
use smart_default::SmartDefault;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::document::{self, Fingerprint};
use super::tools::Tools;
use crate::auth::accounts::{ConnectionState, Keyring};
use crate::catalog::Listing;
use crate::client::Error;
use crate::limits::cpu::{self, Lane};
use crate::limits::{Backoff, Holder, Turns, task};
use crate::outbound::Connector;
use crate::protocol::{Json, ListKind};
use crate::settings::{Api, OAuthGrant};
use crate::sources::in_flight::wait_for_turn;
use crate::sources::output::Output;
use crate::sources::{Change, Changes, Failure, Health, Job, Phase, RequestContext, Source, rest};
use crate::telemetry::add_trace_headers;

/// How long a list or a call waits after a reload, when the previous tools can still be used.
const RELOAD_WAIT: Duration = Duration::from_secs(2);
/// How long the report of a reload waits for a document.
const REPORT_WAIT: Duration = Duration::from_secs(10);
/// The pause between readings is this, plus the same again for each megabyte of the document.
const REREAD_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const MAX_LOGGED_NOTES: usize = 20;

/// The limits on an API's calls.
#[derive(Clone, Copy, PartialEq)]
pub struct Limits {
    pub max_in_flight: usize,
    pub max_result_bytes: usize,
    /// How long a list or a call waits for the first reading.
    pub first_list_wait: Duration,
}

/// One `openapi` upstream under one set of settings.
pub struct Upstream {
    name: Arc<str>,
    api: Arc<Api>,
    limits: Limits,
    connector: Connector,
    pub keyring: Option<Arc<Keyring>>,
    turns: Turns,
    state: watch::Sender<State>,
    /// A reload started the upstream, so clients may have lists from before it.
    is_late: bool,
    changes: Changes,
    /// Notified when the document must be reread now.
    restart: Notify,
    retired: CancellationToken,
}

#[derive(Clone, SmartDefault)]
struct State {
    health: Health,
    /// The tools of the last successful reading.
    tools: Arc<Tools>,
    /// Some reading has succeeded.
    has_read: bool,
    /// The origin that the latest call could not reach, if it could not.
    unreachable: Option<Url>,
    /// Why the latest reading failed, if it did.
    unreadable: Option<String>,
    /// An attempt to read has ended since the start or the latest reload.
    has_tried: bool,
    /// Until this time, lists and calls wait for `has_tried`.
    #[default(Instant::now())]
    awaited_until: Instant,
}

impl Upstream {
    /// Starts reading the document. Meanwhile a `predecessor` with the same one lends its tools.
    pub fn start(
        name: &str,
        api: &Api,
        limits: Limits,
        keyring: Option<Arc<Keyring>>,
        predecessor: Option<&Self>,
        is_late: bool,
        changes: &Changes,
    ) -> Arc<Self> {
        let same =
            predecessor.filter(|old| old.api.document == api.document && old.api.tags == api.tags);
        let mut state = same.map_or_else(State::default, |old| old.state.borrow().clone());
        state.await_reading(limits);
        if let Some(keyring) = &keyring {
            keyring.set_scheme(state.tools.security.clone());
        }
        let upstream = Arc::new(Self {
            name: name.into(),
            api: Arc::new(api.clone()),
            limits,
            connector: Connector::of(&api.trust),
            keyring,
            turns: predecessor.map(|old| old.turns.clone()).unwrap_or_default(),
            state: watch::Sender::new(state),
            is_late,
            changes: changes.clone(),
            restart: Notify::new(),
            retired: CancellationToken::new(),
        });
        let retired = upstream.retired.clone();
        let running = upstream.clone();
        task::spawn(retired.run_until_cancelled_owned(async move {
            tokio::join!(running.read_anew_at_each_restart(), running.follow_login())
        }));
        upstream
    }

    /// Rereads the document after a reload, or returns false if it takes a new upstream.
    pub fn reconfigure(&self, api: &Api, limits: Limits, keyring: Option<&Arc<Keyring>>) -> bool {
        let suits = *self.api == *api
            && self.limits == limits
            && self.keyring.as_ref().map(Arc::as_ptr) == keyring.map(Arc::as_ptr);
        if suits {
            self.state.send_modify(|state| state.await_reading(limits));
            self.restart();
        }
        suits
    }

    /// Whether it can be used, since when, and why not.
    pub fn health(&self) -> Health {
        let mut health = self.state.borrow().health.clone();
        if let Some(error) = self
            .missing_login()
            .filter(|_| health.phase == Phase::Ready)
        {
            health.phase = Phase::NeedsLogin;
            health.cause = error.kind();
            health.note_error(&error.to_string());
        }
        health
    }

    /// Returns an error if the gateway's own account needs a login. An API cannot be pinged, so the
    /// answer comes from the settings and the store.
    fn missing_login(&self) -> Option<Error> {
        let keyring = self
            .keyring
            .as_ref()
            .filter(|keyring| keyring.is_set_up())?;
        let settings = keyring.settings();
        let needs_one = !settings.per_caller && settings.grant == OAuthGrant::AuthorizationCode;
        let is_missing =
            needs_one && keyring.own().connection_state() == ConnectionState::Disconnected;
        is_missing.then(|| keyring.own().needs_login("").into())
    }

    /// Keeps the state of the gateway's own account current, for `health`.
    async fn follow_login(&self) {
        let Some(keyring) = self.keyring.as_ref().filter(|keyring| keyring.is_set_up()) else {
            return;
        };
        loop {
            keyring
                .own()
                .changed_from(keyring.own().connection_state())
                .await;
        }
    }

    /// Waits until the first attempt to read the document has ended.
    pub async fn first_attempt(&self) {
        let mut state = self.state.subscribe();
        let tried = async { _ = state.wait_for(|state| state.has_tried).await };
        self.retired.run_until_cancelled(tried).await;
    }

    /// Waits a bounded time for the reading that a reload has begun, and says why it has failed.
    pub async fn document_problem(&self) -> Option<String> {
        timeout(REPORT_WAIT, self.first_attempt()).await.ok()?;
        let state = self.state.borrow();
        let kept = if state.has_read {
            ". It keeps its last good tools"
        } else {
            ""
        };
        Some(format!(
            "upstream {}: {}{kept}",
            self.name,
            state.unreadable.as_ref()?
        ))
    }

    /// Stops reading the document. Calls that have begun go on.
    pub fn retire(&self) {
        self.retired.cancel();
    }

    /// Asks for the document to be reread now.
    pub fn restart(&self) {
        self.restart.notify_one();
    }

    async fn read_anew_at_each_restart(&self) {
        loop {
            tokio::select! {
                _ = join(self.keep_reading(), self.probe()) => {}
                () = self.restart.notified() => {}
            }
        }
    }

    /// Finds out whether an API that could not be reached is back. It is sent no credentials, and
    /// any answer will do.
    async fn probe(&self) {
        let Some(url) = self.state.borrow().unreachable.clone() else {
            return;
        };
        let call = rest::Call {
            method: Method::HEAD,
            url: url.clone(),
            headers: HeaderMap::new(),
            body: None,
            fixed_query: Vec::new(),
        };
        let response = call.send(&self.connector, None).await;
        self.note_call(&url, response.as_ref().err());
    }

    async fn keep_reading(&self) {
        let new_backoff = || Backoff::new(Duration::from_millis(500), REREAD_PAUSE);
        let mut backoff = new_backoff();
        let mut last = None;
        let mut last_error = String::new();
        loop {
            match self.read(last).await {
                Ok(fingerprint) => {
                    last = fingerprint.or(last);
                    backoff = new_backoff();
                    last_error.clear();
                    let megabytes = last.map_or(0, |last| last.bytes / 1_000_000);
                    sleep(LONGEST_PAUSE.min(REREAD_PAUSE * (1 + megabytes as u32))).await;
                }
                Err(error) => {
                    self.note_unreadable(&error, &mut last_error);
                    // A remote document that arrived but is invalid is unlikely to be fixed soon.
                    match error {
                        Error::Unusable(_) if self.api.document.url().is_some() => {
                            sleep(REREAD_PAUSE).await
                        }
                        _ => backoff.wait().await,
                    }
                }
            }
        }
    }

    /// Reads the document and publishes its tools, or returns `None` if it has not changed.
    async fn read(&self, last: Option<Fingerprint>) -> Result<Option<Fingerprint>, Error> {
        // All documents queue for the CPU as one caller, so that they do not crowd out callers.
        let holder = Holder::from("OpenAPI documents");
        let loaded = document::load(&self.api, &self.connector, &holder, last).await?;
        let Some((document, fingerprint)) = loaded else {
            return Ok(None);
        };
        let api = self.api.clone();
        let making = move |stop: &_| Tools::of(&document, &api, stop);
        let tools = cpu::run(Lane::Parsing, &holder, making).await;
        self.publish(tools?);
        Ok(Some(fingerprint))
    }

    fn publish(&self, mut tools: Tools) {
        let before = self.state.borrow().clone();
        let upstream = &*self.name;
        let new_notes = tools.notes.difference(&before.tools.notes);
        for note in new_notes.take(MAX_LOGGED_NOTES) {
            tracing::warn!(upstream, "{note}");
        }
        if !before.has_read {
            tracing::info!(
                upstream,
                operations = tools.plans.len(),
                "the upstream is ready"
            );
        }
        if let Some(keyring) = &self.keyring {
            keyring.set_scheme(tools.security.clone());
        }
        let is_same = tools.listing == before.tools.listing;
        if is_same {
            tools.listing = before.tools.listing.clone();
        }
        self.state.send_modify(|state| {
            if !state.has_read {
                state.health.enter(Phase::Ready, None);
            }
            state.tools = Arc::new(tools);
            state.has_read = true;
            state.unreadable = None;
            state.has_tried = true;
        });
        if !is_same {
            let is_first = !self.is_late && !before.has_read && !before.has_tried;
            let was_awaited = is_first && Instant::now() < before.awaited_until;
            self.changes.announce(Change {
                source: Some(self.name.clone()),
                kinds: BTreeSet::from_iter((!was_awaited).then_some(ListKind::Tools)),
                concerns: Arc::new(|_| true),
            });
        }
    }

    fn note_unreadable(&self, cause: &Error, last_logged: &mut String) {
        let error = format!("its document cannot be used: {cause}");
        self.state.send_modify(|state| {
            if !state.has_read {
                state.health.enter(Phase::Down, Some(cause));
            }
            state.health.note_error(&error);
            state.unreadable = Some(error.clone());
            state.has_tried = true;
        });
        if error != *last_logged {
            let upstream = &*self.name;
            if self.state.borrow().has_read {
                tracing::warn!(upstream, error, "the upstream keeps its last good tools");
            } else {
                tracing::warn!(upstream, error, "the upstream is down; trying again");
            }
            *last_logged = error;
        }
    }

    /// Updates the health by whether the latest call could connect, since an API has no ping.
    fn note_call(&self, url: &Url, error: Option<&Error>) {
        let phase = match error {
            None => Phase::Ready,
            Some(Error::Unreachable(_)) => Phase::Failing,
            Some(_) => return,
        };
        if error.is_none() && self.state.borrow().health.phase == phase {
            return;
        }
        let mut is_a_change = false;
        self.state.send_modify(|state| {
            is_a_change = state.health.enter(phase, error);
            state.unreachable = error.and_then(|_| url.origin().ascii_serialization().parse().ok());
        });
        if !is_a_change {
            return;
        }
        let upstream = &*self.name;
        match error.map(Error::to_string) {
            Some(error) => tracing::warn!(upstream, error, "the upstream is failing"),
            None => tracing::info!(upstream, "the upstream answers again"),
        }
    }

    async fn tools(&self) -> Arc<Tools> {
        if !self.state.borrow().has_tried {
            let until = self.state.borrow().awaited_until;
            let _ = timeout_at(until, self.first_attempt()).await;
        }
        self.state.borrow().tools.clone()
    }
}

impl State {
    /// Makes lists and calls wait a while for the reading that is about to begin.
    fn await_reading(&mut self, limits: Limits) {
        let wait = if self.has_read {
            RELOAD_WAIT
        } else {
            limits.first_list_wait
        };
        self.has_tried = false;
        self.awaited_until = Instant::now() + wait;
    }
}

impl Source for Upstream {
    fn listed(&self, _: Option<&RequestContext>) -> Arc<Listing> {
        self.state.borrow().tools.listing.clone()
    }

    fn list<'a>(&'a self, _: Option<&'a RequestContext>) -> BoxFuture<'a, Arc<Listing>> {
        self.tools().map(|tools| tools.listing.clone()).boxed()
    }

    fn refuses_argument(&self, tool: &str, argument: &str) -> bool {
        let state = self.state.borrow();
        let plan = state.tools.plans.get(tool);
        plan.is_some_and(|plan| plan.refuses_argument(argument))
    }

    fn handle<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Result<Json, Failure>> {
        Box::pin(async move {
            let tools = self.tools().await;
            let context = job.context;
            let plan = tools.plans.get(&*job.tool()?).ok_or(Failure::NotFound)?;
            let subject = format!("Upstream {}", self.name);
            let host_warning = self.api.host_warning(plan.server.as_ref());
            if let Some(host_warning) = host_warning.as_ref().filter(|_| self.api.has_credentials())
            {
                return Err(Failure::refusal(format!(
                    "The call was not sent: {host_warning}"
                )));
            }
            let mut api = Cow::Borrowed(&*self.api);
            if !api.personal.is_empty() {
                let values = api.personal.fill(|field| context.caller.value_of(field));
                let values = values.map_err(|why| Failure::missing_caller_value(&subject, why))?;
                api = Cow::Owned(api.with(values));
            }
            let mut call = plan.prepare(job.request.arguments(), &api)?;
            add_trace_headers(&mut call.headers, &job.request);
            // `toolgate login` can have connected an account with no `oauth` table.
            let keyring = self.keyring.as_ref().filter(|_| host_warning.is_none());
            let account = keyring.and_then(|keyring| keyring.account_of(&context.caller));

            let _turn =
                wait_for_turn(&self.turns, &self.name, self.limits.max_in_flight, context).await?;
            context.check_still_permitted()?;
            let url = call.url.clone();
            let response = call.send(&self.connector, account.as_ref()).await;
            self.note_call(&url, response.as_ref().err());
            let response = response.map_err(|error| Failure::of(&subject, error))?;
            let output = Output::new(&job, self.limits.max_result_bytes);
            match host_warning {
                Some(host_warning) if response.status() == StatusCode::UNAUTHORIZED => Err(
                    Failure::refusal(format!("{subject} answered 401: {host_warning}")),
                ),
                _ => rest::result_of(response, output, &subject).await,
            }
        })
    }
}
