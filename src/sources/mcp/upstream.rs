//! Another MCP server as a `Source`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::pool::{Full, SessionPool};
use super::session::{InUse, Session};
use super::{Shared, subscriptions, translate};
use crate::client::{Cause, Client, Error};
use crate::limits::{Deadline, Turns};
use crate::protocol::{ClientProfile, Era, Json, Object, Request, method};
use crate::settings::{self, Launch};
use crate::sources::in_flight::wait_for_turn;
use crate::sources::{Failure, Health, Listing, RequestContext, Source, Topic, Watch};
use crate::telemetry::Outcome;

/// For the small requests that go with a client's own.
const SIDE_REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

/// One upstream, with all its sessions.
pub struct Upstream {
    pool: Arc<SessionPool>,
    turns: Turns,
}

impl Upstream {
    /// Connects, without waiting for that. `listing` stands until it has its own.
    pub fn start(
        name: &str,
        settings: &settings::Upstream,
        launch: &Launch,
        listing: Arc<Listing>,
        shared: &Shared,
    ) -> Arc<Self> {
        Arc::new(Self {
            pool: SessionPool::start(name, settings, launch, listing, shared),
            turns: Turns::default(),
        })
    }

    /// Takes new settings, and returns false if they need a new upstream.
    pub fn reconfigure(&self, wanted: &settings::Upstream) -> bool {
        self.pool.reconfigure(wanted)
    }

    /// Ends it once its calls have ended.
    pub fn retire(&self) {
        self.pool.retire();
    }

    /// Waits until the first attempt to connect has ended.
    pub async fn first_attempt(&self) {
        self.pool.primary.first_attempt().await;
    }

    fn name(&self) -> &str {
        &self.pool.name
    }

    /// Whether it can be used, since when, and why not.
    pub fn health(&self) -> Health {
        self.pool.primary.state.borrow().health.clone()
    }

    async fn forward(
        &self,
        request: Request,
        context: &RequestContext,
        deadline: &Arc<Deadline>,
    ) -> Result<Json, Failure> {
        let is_about_a_task = request.subject_key() == Some("taskId");
        let task = request
            .subject()
            .filter(|_| is_about_a_task)
            .map(String::from);
        let places = self.pool.settings().max_in_flight;
        let _turn = wait_for_turn(&self.turns, self.name(), places, context).await?;
        let session = self.session_for(task.as_deref(), context).await?;
        session.router.note_user(&context.client);
        let ended = CancellationToken::new();
        let _ends_with_the_call = ended.drop_guard_ref();
        let cause = Cause {
            client: context.client.clone(),
            downstream: context.downstream.clone(),
            deadline: deadline.clone(),
            allowance: context.allowance.clone(),
            task,
            allows_roots: session.router.allows_roots(),
            ended: ended.clone(),
        };
        let sending =
            session.with_client(|client| send(client, &session, request.clone(), &cause, context));
        let sessions = [&*session, &*self.pool.primary];
        let _doubts_at_a_timeout = DoubtAtTimeout { sessions, deadline };
        let outcome = sending.await;
        match &outcome {
            Ok(_) => session.note_answering(),
            Err(error) => sessions
                .iter()
                .for_each(|session| session.note_failure(error)),
        }
        outcome.map_err(|error| self.failure(error))
    }

    /// A task is followed in the session that made it, and only by its own caller.
    async fn session_for(
        &self,
        task: Option<&str>,
        context: &RequestContext,
    ) -> Result<InUse, Failure> {
        let Some(task) = task else {
            return self
                .pool
                .for_call(context)
                .await
                .map_err(|full| self.no_room(full));
        };
        let caller = &context.caller.name;
        let sessions = self.pool.sessions();
        let is_callers = |session: &&Arc<Session>| {
            session
                .router
                .tasks
                .owner(task)
                .is_some_and(|owner| owner.id.caller == *caller)
        };
        if let Some(session) = sessions.iter().find(is_callers) {
            return Ok(session.hold());
        }
        // On 2026-07-28 a task outlives our process, and another replica may have made it.
        let primary = &self.pool.primary;
        primary.settled().await;
        let is_stateless = primary.state.borrow().era == Some(Era::Modern);
        if is_stateless && primary.router.tasks.owner(task).is_none() {
            return Ok(primary.hold());
        }
        Err(Failure::NotMine)
    }

    async fn list_tasks(&self, caller: &str) -> Result<Json, Failure> {
        let mut tasks = Vec::new();
        for session in self
            .pool
            .sessions()
            .iter()
            .filter(|session| session.router.tasks.has_caller(caller))
        {
            let listed = session.with_client(|client| async move {
                client.list(method::LIST_TASKS, "tasks").await
            });
            let is_callers = |task: &Json| {
                let owner = task
                    .object()
                    .and_then(|task| session.router.tasks.owner(&task.text("taskId")?));
                owner.is_some_and(|owner| *owner.id.caller == *caller)
            };
            tasks.extend(
                listed
                    .await
                    .map_err(|error| self.failure(error))?
                    .items
                    .into_iter()
                    .filter(is_callers),
            );
        }
        Ok(Object::default().with("tasks", tasks).into())
    }

    /// A session that is not open yet gets the level with the client's first call.
    async fn set_log_level(&self, profile: &ClientProfile) -> Json {
        let session = self.pool.existing(profile);
        let client = session.state.borrow().client.clone();
        if let Some(client) = client.filter(|client| client.era() == Era::Handshake) {
            adjust_log_level(&client, &session, profile).await;
        }
        Object::default().into()
    }

    async fn watch(&self, topic: &Topic, context: &RequestContext) -> Result<Watch, Failure> {
        let task = match topic {
            Topic::Task(id) => Some(id.as_str()),
            Topic::Resource(_) => None,
        };
        let session = self.session_for(task, context).await?;
        session.router.note_user(&context.client);
        let subscribing = session.with_client(|client| {
            let subscribed =
                subscriptions::subscribe(client.clone(), &session.router, topic, context);
            subscribed.map(|watch| Ok((watch?, client)))
        });
        let (watch, client) = subscribing.await.map_err(|error| self.failure(error))?;
        Ok(async move {
            let is_current = |open: &Arc<Client>| Arc::ptr_eq(open, &client);
            tokio::select! {
                () = watch => {}
                () = session.until(|state| !state.client.as_ref().is_some_and(is_current)) => {}
                () = session.retired.cancelled() => {}
            }
        }
        .boxed())
    }

    fn no_room(&self, Full(limit): Full) -> Failure {
        let name = self.name();
        let message = format!(
            "Upstream {name} is busy: its {limit} sessions are taken \
             (upstreams.{name}.max_sessions). Try again later"
        );
        Failure::Told(Outcome::Refused("sessions"), message)
    }

    fn failure(&self, error: Error) -> Failure {
        Failure::of(&format!("Upstream {}", self.name()), error)
    }
}

/// A call that runs out of time is simply dropped. This then has its server pinged, on the call's
/// own session and on the one that gives the upstream's state.
struct DoubtAtTimeout<'a> {
    sessions: [&'a Session; 2],
    deadline: &'a Deadline,
}

impl Drop for DoubtAtTimeout<'_> {
    fn drop(&mut self) {
        if self.deadline.due() <= Instant::now() {
            for session in self.sessions {
                session.in_doubt.notify_one();
            }
        }
    }
}

async fn send(
    client: Arc<Client>,
    session: &Session,
    mut request: Request,
    cause: &Cause,
    context: &RequestContext,
) -> Result<Json, Error> {
    let profile = &context.client;
    match client.era() {
        Era::Modern => translate::describe_client(&mut request.params, profile, cause.allows_roots),
        Era::Handshake => adjust_log_level(&client, session, profile).await,
    }
    let headers = context.param_headers.clone().unwrap_or_default();
    let mut result = client.call(request, cause, &headers).await?;
    if client.era() == Era::Modern {
        translate::modern_result(&mut result, profile);
    }
    Ok(result)
}

async fn adjust_log_level(client: &Client, session: &Session, profile: &ClientProfile) {
    if client.capabilities.get("logging").is_none() {
        return;
    }
    let level = {
        let mut current = session.log_level.lock();
        let Some(level) =
            translate::log_level_for(profile, *current, session.router.has_served_others(profile))
        else {
            return;
        };
        *current.insert(level)
    };
    let request = Request::new(
        method::SET_LOG_LEVEL,
        Object::default().with("level", Json::of(&level)),
    );
    // The call matters more than its log messages.
    let _ = timeout(SIDE_REQUEST_TIMEOUT, Box::pin(client.request(request))).await;
}

impl Source for Upstream {
    fn listed(&self, client: Option<&ClientProfile>) -> Arc<Listing> {
        match client {
            Some(client) => self.pool.existing(client).listing(),
            None => self.pool.primary.listing(),
        }
    }

    fn list<'a>(&'a self, context: Option<&'a RequestContext>) -> BoxFuture<'a, Arc<Listing>> {
        async move {
            match context {
                Some(context) => self.pool.for_listing(context).await.listing(),
                None => {
                    self.pool
                        .primary
                        .settled()
                        .map(|()| self.pool.primary.listing())
                        .await
                }
            }
        }
        .boxed()
    }

    fn handle<'a>(
        &'a self,
        request: Request,
        context: &'a RequestContext,
        deadline: &'a Arc<Deadline>,
    ) -> BoxFuture<'a, Result<Json, Failure>> {
        match request.method.as_str() {
            method::SET_LOG_LEVEL => self.set_log_level(&context.client).map(Ok).boxed(),
            method::LIST_TASKS => self.list_tasks(&context.caller.name).boxed(),
            _ => self.forward(request, context, deadline).boxed(),
        }
    }

    fn subscribe<'a>(
        &'a self,
        topic: &'a Topic,
        context: &'a RequestContext,
    ) -> BoxFuture<'a, Result<Watch, Failure>> {
        self.watch(topic, context).boxed()
    }

    fn notify(&self, notification: &Request, profile: &ClientProfile) {
        let session = self.pool.existing(profile);
        if notification.method != method::ROOTS_CHANGED
            || !session.router.is_owned()
            || !session.router.allows_roots()
        {
            return;
        }
        let client = session.state.borrow().client.clone();
        if let Some(client) = client.filter(|client| client.era() == Era::Handshake) {
            let notification = notification.clone();
            tokio::spawn(async move {
                timeout(SIDE_REQUEST_TIMEOUT, client.notify(notification)).await
            });
        }
    }
}
