//! Another MCP server as a `Source`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::personal::PersonalPools;
use super::pool::{PoolConfig, PoolFull, SessionPool};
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
use crate::sources::{Failure, Health, Job, Phase, RequestContext, Source, Topic, Watch};
use crate::telemetry::{Outcome, add_trace_headers};

/// The time limit for setting the log level, and for passing on a notification.
const HOUSEKEEPING_TIMEOUT: Duration = Duration::from_secs(2);

/// One upstream, with all its sessions.
pub struct Upstream {
    config: Arc<PoolConfig>,
    pub keyring: Option<Arc<Keyring>>,
    /// The server to connect to, without any caller's own credentials.
    target: Target,
    pools: Pools,
    /// The empty listing, for a caller who has no pool.
    nothing: Arc<Listing>,
    turns: Turns,
}

enum Pools {
    /// All callers have the same credentials there.
    One(Arc<SessionPool>),
    Personal(Arc<PersonalPools>),
}

impl Upstream {
    /// Starts connecting, and returns without waiting. `listed` is what clients have been told that
    /// the upstream offers. It is `None` when the gateway has only just started.
    pub fn start(
        name: &str,
        settings: &settings::Upstream,
        launch: &Launch,
        keyring: Option<Arc<Keyring>>,
        listed: Option<Arc<Listing>>,
        shared: &Shared,
    ) -> Arc<Self> {
        let config = Arc::new(PoolConfig {
            name: name.into(),
            settings: Mutex::new(Arc::new(settings.clone())),
            shared: shared.clone(),
        });
        let target = target::of(name, launch);
        let pools = if settings.differs_by_caller() {
            Pools::Personal(PersonalPools::new(&config, target.clone(), keyring.clone()))
        } else {
            let account = keyring.as_ref().map(|keyring| keyring.own().clone());
            let target = target::with_credentials(&target, &Default::default(), account);
            Pools::One(SessionPool::start(&config, target, listed, None))
        };
        Arc::new(Self {
            config,
            keyring,
            target,
            pools,
            nothing: Arc::default(),
            turns: Turns::default(),
        })
    }

    /// Applies new settings, or returns false if they need a new upstream.
    pub fn reconfigure(&self, wanted: &settings::Upstream, keyring: Option<&Arc<Keyring>>) -> bool {
        let mut settings = self.config.settings.lock();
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

    /// Ends every session once its calls have ended.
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

    /// Makes each session reconnect. A child is ended first, with the calls that it is running.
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
            Pools::Personal(pools) => pools.existing(&pools.key(caller, client).ok()?),
        }
    }

    /// The open session that serves this caller's client.
    fn existing_session(&self, caller: &Caller, client: &ClientProfile) -> Option<Arc<Session>> {
        Some(self.existing_pool(caller, client)?.existing(client))
    }

    /// The pool for a request, which is opened if need be.
    fn pool(&self, context: &RequestContext) -> Result<Arc<SessionPool>, Failure> {
        let pools = match &self.pools {
            Pools::One(pool) => return Ok(pool.clone()),
            Pools::Personal(pools) => pools,
        };
        let key = pools.key(&context.caller, &context.client)?;
        pools
            .find_or_open(key, context)
            .map_err(|full| self.too_many_sessions(full))
    }

    /// Says why a caller's own pool lists nothing. The message never quotes a child's stderr, which
    /// only the operator may see.
    fn personal_refusal_reason(
        &self,
        pools: &PersonalPools,
        context: &RequestContext,
    ) -> Option<Failure> {
        let key = match pools.key(&context.caller, &context.client) {
            Ok(key) => key,
            Err(failure) => return Some(failure),
        };
        let Some(pool) = pools.existing(&key) else {
            let limit = self.config.settings().spec.max_sessions;
            return pools
                .is_full()
                .then(|| self.too_many_sessions(PoolFull(limit)));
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

    async fn forward(&self, job: Job<'_>) -> Result<Json, Failure> {
        let Job {
            request,
            context,
            deadline,
        } = job;
        let is_about_a_task = request.subject_key() == Some("taskId");
        let task = request
            .subject()
            .filter(|_| is_about_a_task)
            .map(String::from);
        let places = self.config.settings.lock().spec.max_in_flight;
        let _turn = wait_for_turn(&self.turns, &self.config.name, places, context).await?;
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
        let _pings_on_timeout = PingOnTimeout { sessions, deadline };
        match sending.await {
            Ok(Some(result)) => {
                session.note_answering();
                Ok(result)
            }
            Ok(None) => Err(Failure::DecideAgain),
            Err(error) => {
                for session in sessions {
                    session.note_failure(&error);
                }
                // A policy change may have ended the child that the call was waiting for.
                if let Error::Unreachable(_) = error {
                    context.check_still_permitted()?;
                }
                Err(self.failure(error))
            }
        }
    }

    /// Chooses the session for a request. A request about a task goes to the session that made the
    /// task, and only its own caller may send one.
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
                .map_err(|full| self.too_many_sessions(full));
        };
        let caller = &context.caller.id();
        let sessions = pool.sessions();
        let is_callers = |session: &&Arc<Session>| session.router.tasks.is_owned_by(task, caller);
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
        Err(Failure::NotFound)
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
                let id = task
                    .object()
                    .and_then(|task| Some(task.text("taskId")?.into_owned()));
                id.is_some_and(|id| session.router.tasks.is_owned_by(&id, caller))
            };
            let listed = listed.await.map_err(|error| self.failure(error))?;
            tasks.extend(listed.items.into_iter().filter(is_callers));
        }
        Ok(Object::default().with("tasks", tasks).into())
    }

    /// Passes on the client's log level. A session that is not open gets it with the first call.
    async fn set_log_level(&self, context: &RequestContext) -> Json {
        if let Some(session) = self.existing_session(&context.caller, &context.client)
            && let Some(client) = session.handshake_client()
        {
            adjust_log_level(&client, &session, &context.client).await;
        }
        Object::default().into()
    }

    fn too_many_sessions(&self, PoolFull(limit): PoolFull) -> Failure {
        let name = &self.config.name;
        let message = format!(
            "Upstream {name} is busy: its {limit} sessions are taken \
             (upstreams.{name}.max_sessions). Try again later"
        );
        Failure::Message(Outcome::Refused("sessions"), message)
    }

    fn failure(&self, error: Error) -> Failure {
        Failure::of(&self.config.subject(), error)
    }
}

/// Asks for a ping when a call is dropped because its time is up. Both the call's own session and
/// the primary, which gives the upstream's health, are pinged.
struct PingOnTimeout<'a> {
    sessions: [&'a Session; 2],
    deadline: &'a Deadline,
}

impl Drop for PingOnTimeout<'_> {
    fn drop(&mut self) {
        if self.deadline.due() <= Instant::now() {
            for session in self.sessions {
                session.ping_wanted.notify_one();
            }
        }
    }
}

/// Sends the call, or sends nothing and returns `None` if the policy changed while it waited.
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
    let level = {
        let mut current = session.log_level.lock();
        let is_shared = session.router.has_served_others(profile);
        let wanted = translate::log_level_for(profile, *current, is_shared);
        let Some(level) = wanted.filter(|_| client.capabilities.get("logging").is_some()) else {
            return;
        };
        *current.insert(level)
    };
    let request = Request::new(
        method::SET_LOG_LEVEL,
        Object::default().with("level", Json::of(&level)),
    );
    // A failure is ignored, since the call matters more than its log messages.
    let _ = timeout(HOUSEKEEPING_TIMEOUT, Box::pin(client.request(request))).await;
}

impl Source for Upstream {
    fn listed(&self, context: Option<&RequestContext>) -> Arc<Listing> {
        let session = match (context, &self.pools) {
            (Some(context), _) => self.existing_session(&context.caller, &context.client),
            (None, Pools::One(pool)) => Some(pool.primary.clone()),
            (None, Pools::Personal(_)) => None,
        };
        session.map_or_else(|| self.nothing.clone(), |session| session.listing())
    }

    fn list<'a>(&'a self, context: Option<&'a RequestContext>) -> BoxFuture<'a, Arc<Listing>> {
        Box::pin(async move {
            match (context, &self.pools) {
                (Some(context), _) => {
                    if let Ok(pool) = self.pool(context) {
                        pool.primary.connect_after_login().await;
                        return pool.for_listing(context).await.listing();
                    }
                }
                (None, Pools::One(pool)) => pool.primary.settled().await,
                (None, Pools::Personal(_)) => {}
            }
            self.listed(context)
        })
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

    fn handle<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Result<Json, Failure>> {
        match job.request.method.as_str() {
            method::SET_LOG_LEVEL => self.set_log_level(job.context).map(Ok).boxed(),
            method::LIST_TASKS => self.list_tasks(job.context).boxed(),
            _ => self.forward(job).boxed(),
        }
    }

    fn subscribe<'a>(
        &'a self,
        topic: &'a Topic,
        context: &'a RequestContext,
    ) -> BoxFuture<'a, Result<Watch, Failure>> {
        Box::pin(async move {
            let task = match topic {
                Topic::Task(id) => Some(id.as_str()),
                Topic::Resource(_) => None,
            };
            let pool = self.pool(context)?;
            let session = self.session_for(&pool, task, context).await?;
            session.router.note_user(&context.client);
            let subscribing = session.with_client(|client| {
                let subscribed =
                    subscriptions::subscribe(client.clone(), &session.router, topic, context);
                subscribed.map(|watch| Ok((watch?, client)))
            });
            let (watch, client) = subscribing.await.map_err(|error| self.failure(error))?;
            let watch_while_connected = async move {
                let is_current = |open: &Arc<Client>| Arc::ptr_eq(open, &client);
                tokio::select! {
                    () = watch => {}
                    () = session.until(|state| !state.client.as_ref().is_some_and(is_current)) => {}
                    () = session.retired.cancelled() => {}
                }
            };
            Ok(watch_while_connected.boxed())
        })
    }

    fn notify(&self, notification: &Request, caller: &Caller, profile: &ClientProfile) {
        if notification.method == method::ROOTS_CHANGED
            && let Some(session) = self.existing_session(caller, profile)
            && session.router.is_owned
            && session.router.allows_roots()
            && let Some(client) = session.handshake_client()
        {
            // The parameters are dropped: they mean nothing, and would outlive their request.
            let notification = Request::bare(method::ROOTS_CHANGED);
            task::spawn(
                async move { timeout(HOUSEKEEPING_TIMEOUT, client.notify(notification)).await },
            );
        }
    }
}
