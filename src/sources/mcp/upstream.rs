//! Another MCP server as a `Source`.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::children::Children;
use super::config::PoolConfig;
use super::remembered::ListFile;
use super::send::{HOUSEKEEPING_TIMEOUT, adjust_log_level, send};
use super::session::{InUse, Session};
use super::shared::Shared;
use super::url_pools::UrlPools;
use super::{subscriptions, target};
use crate::auth::Caller;
use crate::auth::accounts::Keyring;
use crate::catalog::Listing;
use crate::client::{Cause, Client, Error, Remote, Target};
use crate::limits::{Deadline, Turns, task};
use crate::process::{Invocation, Program};
use crate::protocol::{ClientProfile, Era, Json, Object, Request, method};
use crate::settings::{self, Launch};
use crate::sources::in_flight::wait_for_turn;
use crate::sources::{Failure, Health, Job, RequestContext, Source, Topic, Watch};

/// One upstream, with all its sessions.
pub struct Upstream {
    config: Arc<PoolConfig>,
    pub keyring: Option<Arc<Keyring>>,
    sessions: Sessions,
    /// The empty listing, for a caller who has no list.
    nothing: Arc<Listing>,
    turns: Turns,
}

enum Sessions {
    Children(Children),
    Url(UrlPools),
}

impl Upstream {
    /// Starts what is needed to list it, and returns without waiting. `listed` is what clients have
    /// been told that the upstream offers. It is `None` when the gateway has only just started.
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
        let circumstances = config.circumstances();
        let sessions = match launch.clone() {
            Launch::Command {
                command,
                args,
                env,
                cwd,
                ..
            } => {
                let confines =
                    target::confines_of(name, launch, circumstances.state_folder.clone());
                let program =
                    Program::new(name, Invocation::new(command, args, env, cwd), confines);
                Sessions::Children(Children::start(&config, program, listed))
            }
            Launch::Url {
                url,
                headers,
                transport,
                trust,
            } => {
                let credentials = headers.iter().map(|(name, value)| (name, value.as_bytes()));
                let how_reached = (name, url.url().as_str(), Vec::from_iter(credentials));
                let file = ListFile::of(&how_reached, &circumstances);
                let remote = Remote::with_headers(url.url().clone(), headers);
                let target = Target::Url(remote.trusting(&trust), transport);
                Sessions::Url(UrlPools::start(
                    &config,
                    target,
                    file,
                    keyring.clone(),
                    listed,
                ))
            }
        };
        Arc::new(Self {
            config,
            keyring,
            sessions,
            nothing: Arc::default(),
            turns: Turns::default(),
        })
    }

    /// Applies new settings, or returns false if they need a new upstream.
    pub fn reconfigure(&self, wanted: &settings::Upstream, keyring: Option<&Arc<Keyring>>) -> bool {
        let settings = self.config.settings();
        let suits = settings.launch == wanted.launch
            && settings.personal == wanted.personal
            && self.keyring.as_ref().map(Arc::as_ptr) == keyring.map(Arc::as_ptr)
            && settings.spec.sessions == wanted.spec.sessions
            && settings.spec.client_features == wanted.spec.client_features
            && settings.spec.roots == wanted.spec.roots;
        if suits {
            *self.config.settings.lock() = Arc::new(wanted.clone());
        }
        match &self.sessions {
            Sessions::Children(children) => suits && children.follow_settings(),
            Sessions::Url(_) => suits,
        }
    }

    /// Ends every session once its calls have ended.
    pub fn retire(&self) {
        match &self.sessions {
            Sessions::Children(children) => children.retire(),
            Sessions::Url(pools) => pools.retire(),
        }
    }

    /// Waits until the first attempt to list it has ended.
    pub async fn first_attempt(&self) {
        match &self.sessions {
            Sessions::Children(children) => children.first_attempt().await,
            Sessions::Url(pools) => {
                if let Some(general) = pools.general() {
                    general.first_attempt().await;
                }
            }
        }
    }

    /// Whether it can be used, since when, and why not.
    pub fn health(&self) -> Health {
        match &self.sessions {
            Sessions::Children(children) => children.health(),
            Sessions::Url(pools) => pools.health(),
        }
    }

    fn all_sessions(&self) -> Vec<Arc<Session>> {
        match &self.sessions {
            Sessions::Children(children) => children.sessions(),
            Sessions::Url(pools) => pools.sessions(),
        }
    }

    /// How many of its sessions are connected.
    pub fn session_count(&self) -> usize {
        let is_connected = |session: &&Arc<Session>| session.state.borrow().client.is_some();
        self.all_sessions().iter().filter(is_connected).count()
    }

    /// Makes each session reconnect. A child is ended first, with the calls that it is running.
    pub fn restart(&self) {
        for session in self.all_sessions() {
            session.restart.notify_one();
        }
        if let Sessions::Children(children) = &self.sessions {
            children.list_afresh();
        }
    }

    /// The last lines that its children have written to stderr.
    pub fn recent_stderr(&self) -> Vec<String> {
        match &self.sessions {
            Sessions::Children(children) => children.recent_stderr(),
            Sessions::Url(_) => Vec::new(),
        }
    }

    /// The open session that serves this caller's client.
    fn existing_session(&self, caller: &Caller, client: &ClientProfile) -> Option<Arc<Session>> {
        match &self.sessions {
            Sessions::Children(children) => children.existing(caller, client),
            Sessions::Url(pools) => Some(pools.existing_pool(caller, client)?.existing(client)),
        }
    }

    /// The sessions in which this caller may have made a task.
    fn sessions_in_reach(&self, context: &RequestContext) -> Vec<Arc<Session>> {
        match &self.sessions {
            Sessions::Children(children) => children.sessions(),
            Sessions::Url(pools) => {
                let pool = pools.existing_pool(&context.caller, &context.client);
                pool.map(|pool| pool.sessions()).unwrap_or_default()
            }
        }
    }

    async fn forward(&self, job: Job<'_>) -> Result<Json, Failure> {
        let Job {
            request,
            context,
            deadline,
            decided_on,
            ..
        } = job;
        let is_about_a_task = request.subject_key() == Some("taskId");
        let task = request
            .subject()
            .filter(|_| is_about_a_task)
            .map(String::from);
        let places = self.config.settings.lock().spec.max_in_flight;
        let _turn = wait_for_turn(&self.turns, &self.config.name, places, context).await?;
        context.check_still_permitted()?;
        let session = self
            .session_for(task.as_deref(), context, Some(deadline))
            .await?;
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
        // A server that has only now been started may define the tool otherwise.
        let is_decided_on = |listing: &Arc<Listing>| Arc::as_ptr(listing) == decided_on.as_ptr();
        let is_still_decided = || {
            context.check_still_permitted().is_ok()
                && (request.method != method::CALL_TOOL
                    || is_decided_on(&session.listing())
                    || is_decided_on(&self.listed(Some(context))))
        };
        let sending = session.with_client(|client| {
            send(
                client,
                &session,
                request.clone(),
                &cause,
                context,
                is_still_decided,
            )
        });
        let _pings_on_timeout = PingOnTimeout {
            upstream: self,
            session: &session,
            context,
            deadline,
        };
        match sending.await {
            Ok(Some(result)) => {
                session.note_answering();
                Ok(result)
            }
            Ok(None) => Err(Failure::DecideAgain),
            Err(error) => {
                session.note_failure(&error);
                if let Some(primary) = self.primary_for(context) {
                    primary.note_failure(&error);
                }
                // A policy change may have ended the child that the call was waiting for.
                if let Error::Unreachable(_) = error {
                    context.check_still_permitted()?;
                }
                Err(self.failure(error))
            }
        }
    }

    /// The session that gives a URL's health, which a failure in any other concerns too.
    fn primary_for(&self, context: &RequestContext) -> Option<Arc<Session>> {
        let Sessions::Url(pools) = &self.sessions else {
            return None;
        };
        let pool = pools.existing_pool(&context.caller, &context.client)?;
        Some(pool.primary.clone())
    }

    /// Chooses the session for a request. A request about a task goes to the session that made the
    /// task, and only its own caller may send one.
    async fn session_for(
        &self,
        task: Option<&str>,
        context: &RequestContext,
        deadline: Option<&Arc<Deadline>>,
    ) -> Result<InUse, Failure> {
        if let Some(task) = task {
            let caller = &context.caller.id();
            let is_callers =
                |session: &Arc<Session>| session.router.tasks.is_owned_by(task, caller);
            if let Some(session) = self.sessions_in_reach(context).into_iter().find(is_callers) {
                return Ok(session.hold());
            }
        }
        let session = match (&self.sessions, task) {
            (Sessions::Children(children), _) => children.for_call(context, deadline).await?,
            (Sessions::Url(pools), None) => pools.for_call(context).await?,
            (Sessions::Url(pools), Some(_)) => {
                let primary = pools.pool(context)?.primary.hold();
                primary.first_attempt().await;
                primary
            }
        };
        // On 2026-07-28 a task outlives our process, and another replica may have made it.
        let may_have = |task| {
            session.state.borrow().era == Some(Era::Modern)
                && session.router.tasks.owner(task).is_none()
        };
        task.is_none_or(may_have)
            .then_some(session)
            .ok_or(Failure::NotFound)
    }

    async fn list_tasks(&self, context: &RequestContext) -> Result<Json, Failure> {
        let caller = &context.caller.id();
        let sessions = self.sessions_in_reach(context);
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

    fn failure(&self, error: Error) -> Failure {
        Failure::of(&self.config.subject(), error)
    }
}

/// Asks for a ping when a call is dropped because its time is up.
struct PingOnTimeout<'a> {
    upstream: &'a Upstream,
    session: &'a Session,
    context: &'a RequestContext,
    deadline: &'a Deadline,
}

impl Drop for PingOnTimeout<'_> {
    fn drop(&mut self) {
        if self.deadline.due() <= Instant::now() {
            self.session.ping_wanted.notify_one();
            if let Some(primary) = self.upstream.primary_for(self.context) {
                primary.ping_wanted.notify_one();
            }
        }
    }
}

impl Source for Upstream {
    fn listed(&self, context: Option<&RequestContext>) -> Arc<Listing> {
        let listing = match (&self.sessions, context) {
            (Sessions::Children(children), _) => children.listing(context),
            (Sessions::Url(pools), None) => pools.general().map(|session| session.listing()),
            (Sessions::Url(_), Some(context)) => {
                let session = self.existing_session(&context.caller, &context.client);
                session.map(|session| session.listing())
            }
        };
        listing.unwrap_or_else(|| self.nothing.clone())
    }

    fn list<'a>(&'a self, context: Option<&'a RequestContext>) -> BoxFuture<'a, Arc<Listing>> {
        Box::pin(async move {
            match &self.sessions {
                Sessions::Children(children) => children.settle(context).await,
                Sessions::Url(pools) => pools.settle(context).await,
            }
            self.listed(context)
        })
    }

    fn refusal_reason(&self, context: &RequestContext) -> Option<Failure> {
        match &self.sessions {
            Sessions::Children(children) => children.refusal_reason(context),
            Sessions::Url(pools) => pools.refusal_reason(context),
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
            let session = self.session_for(task, context, None).await?;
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
            && session.router.is_owned()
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
