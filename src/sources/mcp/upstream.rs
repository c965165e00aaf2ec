//! Another MCP server as a `Source`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::personal::PersonalPools;
use super::pool::{Full, LiveSettings, SessionPool};
use super::session::{InUse, Session};
use super::{Shared, subscriptions, target, translate};
use crate::auth::Caller;
use crate::auth::accounts::Keyring;
use crate::catalog::Listing;
use crate::client::{Cause, Client, Error, Target};
use crate::limits::{Deadline, Turns, task};
use crate::protocol::{ClientProfile, Era, Json, Object, Request, method};
use crate::settings::{self, Launch};
use crate::sources::in_flight::wait_for_turn;
use crate::sources::{Failure, Health, Phase, RequestContext, Source, Topic, Watch};
use crate::telemetry::{Outcome, add_trace_headers};

/// For the small requests that go with a client's own.
const SIDE_REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

/// One upstream, with all its sessions.
pub struct Upstream {
    name: Arc<str>,
    settings: LiveSettings,
    pub keyring: Option<Arc<Keyring>>,
    /// The server, with none of the credentials that differ by session.
    target: Target,
    pools: Pools,
    /// What a caller with no pool is offered.
    nothing: Arc<Listing>,
    turns: Turns,
}

enum Pools {
    /// All callers have the same credentials there.
    One(Arc<SessionPool>),
    Personal(Arc<PersonalPools>),
}

impl Upstream {
    /// Connects, without waiting for that. `listed` is what clients have been told it offers, unless
    /// the gateway has only just started.
    pub fn start(
        name: &str,
        settings: &settings::Upstream,
        launch: &Launch,
        keyring: Option<Arc<Keyring>>,
        listed: Option<Arc<Listing>>,
        shared: &Shared,
    ) -> Arc<Self> {
        let name: Arc<str> = name.into();
        let live = Arc::new(Mutex::new(Arc::new(settings.clone())));
        let target = target::of(&name, launch);
        let pools = if settings.differs_by_caller() {
            Pools::Personal(PersonalPools::new(
                &name,
                &live,
                target.clone(),
                keyring.clone(),
                shared,
            ))
        } else {
            let account = keyring.as_ref().map(|keyring| keyring.own().clone());
            let target = target::under(&target, &Default::default(), account);
            Pools::One(SessionPool::start(
                &name, &live, target, listed, None, shared,
            ))
        };
        Arc::new(Self {
            name,
            settings: live,
            keyring,
            target,
            pools,
            nothing: Arc::default(),
            turns: Turns::default(),
        })
    }

    /// Takes new settings, and returns false if they need a new upstream.
    pub fn reconfigure(&self, wanted: &settings::Upstream, keyring: Option<&Arc<Keyring>>) -> bool {
        let mut settings = self.settings.lock();
        let suits = settings.launch == wanted.launch
            && settings.personal == wanted.personal
            && self.keyring.as_ref().map(Arc::as_ptr) == keyring.map(Arc::as_ptr)
            && settings.spec.sessions == wanted.spec.sessions
            && settings.spec.client_features == wanted.spec.client_features
            && settings.spec.roots == wanted.spec.roots;
        if suits {
            *settings = Arc::new(wanted.clone());
        }
        suits
    }

    /// Ends it once its calls have ended.
    pub fn retire(&self) {
        match &self.pools {
            Pools::One(pool) => pool.retire(),
            Pools::Personal(pools) => pools.retire(),
        }
    }

    /// Waits until the first attempt to connect has ended.
    pub async fn first_attempt(&self) {
        if let Pools::One(pool) = &self.pools {
            pool.primary.first_attempt().await;
        }
    }

    fn name(&self) -> &str {
        &self.name
    }

    /// Whether it can be used, since when, and why not.
    pub fn health(&self) -> Health {
        match &self.pools {
            Pools::One(pool) => pool.primary.state.borrow().health.clone(),
            Pools::Personal(pools) => pools.health(),
        }
    }

    fn sessions(&self) -> Vec<Arc<Session>> {
        match &self.pools {
            Pools::One(pool) => pool.sessions(),
            Pools::Personal(pools) => pools.all().iter().flat_map(|it| it.sessions()).collect(),
        }
    }

    /// How many of its sessions are connected.
    pub fn session_count(&self) -> usize {
        let is_connected = |session: &&Arc<Session>| session.state.borrow().client.is_some();
        self.sessions().iter().filter(is_connected).count()
    }

    /// Has each session connect anew. A child is ended first, with the calls that it is running.
    pub fn restart(&self) {
        for session in self.sessions() {
            session.restart.notify_one();
        }
    }

    /// The last lines that its children have written to stderr.
    pub fn recent_stderr(&self) -> Vec<String> {
        match &self.target {
            Target::Command(program) => program.recent_stderr.all(),
            _ => Vec::new(),
        }
    }

    /// The pool that serves this caller's client, if it is open.
    fn existing_pool(&self, caller: &Caller, client: &ClientProfile) -> Option<Arc<SessionPool>> {
        match &self.pools {
            Pools::One(pool) => Some(pool.clone()),
            Pools::Personal(pools) => pools.existing(&pools.seat(caller, client).ok()?),
        }
    }

    /// The pool for a request, which is opened if need be.
    fn pool(&self, context: &RequestContext) -> Result<Arc<SessionPool>, Failure> {
        let pools = match &self.pools {
            Pools::One(pool) => return Ok(pool.clone()),
            Pools::Personal(pools) => pools,
        };
        let seat = pools.seat(&context.caller, &context.client);
        let seat = seat.map_err(|why| Failure::no_value(&self.subject(), &why))?;
        pools
            .find_or_open(seat, context)
            .map_err(|full| self.no_room(full))
    }

    /// Why a caller has no lists of their own. A child's words are for the operator alone.
    fn personal_refusal_reason(
        &self,
        pools: &PersonalPools,
        context: &RequestContext,
    ) -> Option<Failure> {
        let seat = match pools.seat(&context.caller, &context.client) {
            Ok(seat) => seat,
            Err(why) => return Some(Failure::no_value(&self.subject(), &why)),
        };
        let Some(pool) = pools.existing(&seat) else {
            let limit = self.settings.lock().spec.max_sessions;
            return pools.is_full().then(|| self.no_room(Full(limit)));
        };
        let state = pool.primary.state.borrow();
        let why = match state.health.phase {
            Phase::NeedsLogin => return state.missing_login().map(|error| self.failure(error)),
            Phase::Starting => "it is still starting",
            Phase::Down if state.era.is_none() => &state.health.cause,
            _ => return None,
        };
        let why = format!("your own session with it is not connected ({why})");
        Some(self.failure(Error::Unreachable(why)))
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
        let places = self.settings.lock().spec.max_in_flight;
        let _turn = wait_for_turn(&self.turns, self.name(), places, context).await?;
        context.check_still_permitted()?;
        let pool = self.pool(context)?;
        let session = self.session_for(&pool, task.as_deref(), context).await?;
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
        let sessions = [&*session, &*pool.primary];
        let _doubts_at_a_timeout = DoubtAtTimeout { sessions, deadline };
        let outcome = sending.await;
        match &outcome {
            Ok(Some(_)) => session.note_answering(),
            Ok(None) => {}
            Err(error) => sessions
                .iter()
                .for_each(|session| session.note_failure(error)),
        }
        match outcome {
            Ok(sent) => sent.ok_or(Failure::DecideAgain),
            // A change may have ended the child that the call was waiting for.
            Err(error @ Error::Unreachable(_)) => {
                context.check_still_permitted()?;
                Err(self.failure(error))
            }
            Err(error) => Err(self.failure(error)),
        }
    }

    /// A task is followed in the session that made it, and only by its own caller.
    async fn session_for(
        &self,
        pool: &Arc<SessionPool>,
        task: Option<&str>,
        context: &RequestContext,
    ) -> Result<InUse, Failure> {
        let Some(task) = task else {
            return pool
                .for_call(context)
                .await
                .map_err(|full| self.no_room(full));
        };
        let caller = &context.caller.id();
        let sessions = pool.sessions();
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
        let primary = &pool.primary;
        primary.settled().await;
        let is_stateless = primary.state.borrow().era == Some(Era::Modern);
        if is_stateless && primary.router.tasks.owner(task).is_none() {
            return Ok(primary.hold());
        }
        Err(Failure::NotMine)
    }

    async fn list_tasks(&self, context: &RequestContext) -> Result<Json, Failure> {
        let caller = &context.caller.id();
        let pool = self.existing_pool(&context.caller, &context.client);
        let sessions = pool.map(|pool| pool.sessions()).unwrap_or_default();
        let mut tasks = Vec::new();
        for session in sessions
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
                owner.is_some_and(|owner| owner.id.caller == *caller)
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
    async fn set_log_level(&self, context: &RequestContext) -> Json {
        let profile = &context.client;
        let Some(pool) = self.existing_pool(&context.caller, profile) else {
            return Object::default().into();
        };
        let session = pool.existing(profile);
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
        let session = self
            .session_for(&self.pool(context)?, task, context)
            .await?;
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
        Failure::of(&self.subject(), error)
    }

    fn subject(&self) -> String {
        format!("Upstream {}", self.name())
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

/// Returns `None`, having sent nothing, if the policy has changed while the call waited.
async fn send(
    client: Arc<Client>,
    session: &Session,
    mut request: Request,
    cause: &Cause,
    context: &RequestContext,
) -> Result<Option<Json>, Error> {
    let profile = &context.client;
    match client.era() {
        Era::Modern => translate::describe_client(&mut request.params, profile, cause.allows_roots),
        Era::Handshake => adjust_log_level(&client, session, profile).await,
    }
    if context.check_still_permitted().is_err() {
        return Ok(None);
    }
    let mut headers = context.param_headers.clone().unwrap_or_default();
    add_trace_headers(&mut headers, &request);
    let mut result = client.call(request, cause, &headers).await?;
    if client.era() == Era::Modern {
        translate::modern_result(&mut result, profile);
    }
    Ok(Some(result))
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
    fn listed(&self, context: Option<&RequestContext>) -> Arc<Listing> {
        let session = match (context, &self.pools) {
            (Some(RequestContext { caller, client, .. }), _) => self
                .existing_pool(caller, client)
                .map(|pool| pool.existing(client)),
            (None, Pools::One(pool)) => Some(pool.primary.clone()),
            (None, Pools::Personal(_)) => None,
        };
        session.map_or_else(|| self.nothing.clone(), |session| session.listing())
    }

    fn list<'a>(&'a self, context: Option<&'a RequestContext>) -> BoxFuture<'a, Arc<Listing>> {
        async move {
            match (context, &self.pools) {
                (Some(context), _) => {
                    if let Ok(pool) = self.pool(context) {
                        pool.primary.take_up_new_login().await;
                        return pool.for_listing(context).await.listing();
                    }
                }
                (None, Pools::One(pool)) => pool.primary.settled().await,
                (None, Pools::Personal(_)) => {}
            }
            self.listed(context)
        }
        .boxed()
    }

    fn refusal_reason(&self, context: &RequestContext) -> Option<Failure> {
        match &self.pools {
            Pools::One(pool) => {
                let missing = pool.primary.state.borrow().missing_login();
                missing.map(|error| self.failure(error))
            }
            Pools::Personal(pools) => self.personal_refusal_reason(pools, context),
        }
    }

    fn handle<'a>(
        &'a self,
        request: Request,
        context: &'a RequestContext,
        deadline: &'a Arc<Deadline>,
    ) -> BoxFuture<'a, Result<Json, Failure>> {
        match request.method.as_str() {
            method::SET_LOG_LEVEL => self.set_log_level(context).map(Ok).boxed(),
            method::LIST_TASKS => self.list_tasks(context).boxed(),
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

    fn notify(&self, notification: &Request, caller: &Caller, profile: &ClientProfile) {
        let Some(pool) = self.existing_pool(caller, profile) else {
            return;
        };
        let session = pool.existing(profile);
        if notification.method != method::ROOTS_CHANGED
            || !session.router.is_owned()
            || !session.router.allows_roots()
        {
            return;
        }
        let client = session.state.borrow().client.clone();
        if let Some(client) = client.filter(|client| client.era() == Era::Handshake) {
            // Its parameters say nothing, and would be kept after their request has ended.
            let notification = Request::bare(method::ROOTS_CHANGED);
            task::spawn(
                async move { timeout(SIDE_REQUEST_TIMEOUT, client.notify(notification)).await },
            );
        }
    }
}
