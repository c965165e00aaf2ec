//! Sends each of an upstream's questions and notifications to the client that caused it, or to
//! none.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;

use super::id_digest::IdDigest;
use super::tasks::Tasks;
use super::watchers::Watchers;
use crate::client::{Cause, Inbox, Origin};
use crate::limits::FairMap;
use crate::protocol::{
    Answer, ClientProfile, Contact, Downstream, Json, Object, Request, RpcError, code, meta, method,
};

const MAX_ELICITATION_BYTES: usize = 1 << 20;
/// How long a client has for a question that no running call waits on.
const UNPROMPTED_TIMEOUT: Duration = Duration::from_secs(3600);

/// Whether a session may be given a client's roots.
#[derive(Clone, Copy, PartialEq)]
pub enum Roots {
    Always,
    Never,
    /// A server that keeps a session would keep the roots too, for other callers.
    WhileStateless,
}

/// The clients that have used a session.
#[derive(Default)]
struct Users {
    latest: Option<Contact>,
    are_several: bool,
}

/// Who may be behind a message.
enum Suspects {
    /// Running calls of a single client, with the newest last.
    Calls(Vec<Cause>),
    /// No call is running.
    Nobody,
    SeveralClients,
}

/// The inbox of one session.
pub struct Router {
    upstream: Arc<str>,
    /// The session belongs to one caller or one client.
    is_owned: bool,
    roots: Roots,
    is_stateful: AtomicBool,
    users: Mutex<Users>,
    pub tasks: Tasks,
    pub watchers: Watchers,
    /// The URL elicitations whose completion may yet be announced, each with its client.
    elicitations: Mutex<FairMap<IdDigest, Contact>>,
    has_warned_of_logs: AtomicBool,
}

impl Router {
    /// `owner` is the client that opens a session for itself, or for its caller.
    pub fn new(upstream: Arc<str>, owner: Option<&ClientProfile>, roots: Roots) -> Self {
        Self {
            upstream,
            is_owned: owner.is_some(),
            roots,
            is_stateful: AtomicBool::new(true),
            users: Mutex::new(Users {
                latest: owner
                    .filter(|owner| owner.session.is_some())
                    .map(ClientProfile::contact),
                are_several: false,
            }),
            tasks: Tasks::default(),
            watchers: Watchers::default(),
            elicitations: Mutex::new(FairMap::new(MAX_ELICITATION_BYTES)),
            has_warned_of_logs: AtomicBool::new(false),
        }
    }

    /// The upstream's name.
    pub fn upstream(&self) -> &str {
        &self.upstream
    }

    /// Whether the session belongs to one caller or one client.
    pub fn is_owned(&self) -> bool {
        self.is_owned
    }

    /// Notes that the session has connected.
    pub fn note_connection(&self, is_stateful: bool) {
        self.is_stateful.store(is_stateful, Relaxed);
    }

    /// Whether the upstream may ask for a client's roots here.
    pub fn allows_roots(&self) -> bool {
        self.roots == Roots::Always
            || (self.roots == Roots::WhileStateless && !self.is_stateful.load(Relaxed))
    }

    /// Notes that a client is about to call.
    pub fn note_user(&self, client: &ClientProfile) {
        let mut users = self.users.lock();
        users.are_several |= users
            .latest
            .as_ref()
            .is_some_and(|latest| latest.id != client.id);
        // A shared session has no more use for any of its clients.
        users.latest = (self.is_owned || !users.are_several).then(|| client.contact());
    }

    /// Whether any client but this one has used the session.
    pub fn has_served_others(&self, client: &ClientProfile) -> bool {
        let users = self.users.lock();
        users.are_several
            || users
                .latest
                .as_ref()
                .is_some_and(|latest| latest.id != client.id)
    }

    fn suspects(&self, origin: Origin) -> Suspects {
        let (running, abandoned) = match origin {
            Origin::Call(cause) => return Suspects::Calls(vec![cause]),
            Origin::Shared { running, abandoned } => (running, abandoned),
        };
        let task_owners = self.tasks.running_owners();
        let mut clients = running
            .iter()
            .map(|cause| &cause.client.id)
            .chain(&abandoned)
            .chain(&task_owners);
        let first = clients.next();
        if clients.any(|other| Some(other) != first) {
            Suspects::SeveralClients
        } else if running.is_empty() {
            Suspects::Nobody
        } else {
            Suspects::Calls(running)
        }
    }

    /// The client of a task that a message names, and its call about that task if one is running.
    fn task_recipient(
        &self,
        message: &Request,
        origin: &Origin,
    ) -> Option<(Contact, Option<Cause>)> {
        let task = match message.method.as_str() {
            method::TASK_STATUS => message.params.text("taskId")?.into_owned(),
            _ => meta::related_task(&message.params)?,
        };
        let owner = self.tasks.owner(&task)?;
        let running = match origin {
            Origin::Call(cause) => std::slice::from_ref(cause),
            Origin::Shared { running, .. } => running,
        };
        let is_on_own_stream = matches!(origin, Origin::Call(_));
        let is_about_it = |cause: &&Cause| {
            cause.client.id.caller == owner.id.caller
                && (is_on_own_stream || cause.task.as_ref() == Some(&task))
        };
        // The oldest is the likeliest to be the `tasks/result` that waits.
        let call = running.iter().find(is_about_it).cloned();
        Some((owner, call))
    }

    fn notify_by_origin(&self, notification: Request, origin: Origin) {
        match self.suspects(origin) {
            Suspects::Calls(mut calls) => calls
                .pop()
                .into_iter()
                .for_each(|call| call.downstream.notify(notification.clone())),
            Suspects::Nobody => {
                let user = self.users.lock().latest.clone();
                if let Some(downstream) = user.as_ref().and_then(Contact::unprompted) {
                    downstream.notify(notification);
                }
            }
            Suspects::SeveralClients if !self.has_warned_of_logs.swap(true, Relaxed) => {
                self.warn_unclear("log messages are dropped");
            }
            Suspects::SeveralClients => {}
        }
    }

    fn warn_unclear(&self, consequence: &str) {
        let upstream = &*self.upstream;
        tracing::warn!(
            upstream,
            "{consequence}, since several clients' calls may be the cause. Set \
             upstreams.{upstream}.sessions to \"caller\" or \"client\""
        );
    }

    fn route_question(
        &self,
        question: Request,
        origin: Origin,
    ) -> Result<BoxFuture<'static, Answer>, RpcError> {
        if question.method == method::LIST_ROOTS && !self.allows_roots() {
            return Err(RpcError::new(
                code::METHOD_NOT_FOUND,
                "The gateway passes no roots to this session",
            ));
        }
        let no_client = || {
            RpcError::internal("No client is waiting on a call that could have caused this request")
        };
        if let Some((owner, call)) = self.task_recipient(&question, &origin) {
            self.note_elicitation(&question.params, &owner);
            let downstream = call
                .map(|call| call.downstream)
                .or_else(|| owner.unprompted());
            return Ok(ask_outside_a_call(downstream.ok_or_else(no_client)?, question).boxed());
        }
        match self.suspects(origin) {
            Suspects::Calls(calls) => {
                let newest = calls.last().ok_or_else(no_client)?;
                self.note_elicitation(&question.params, &newest.client.contact());
                Ok(ask_during(newest.downstream.clone(), calls, question).boxed())
            }
            Suspects::Nobody => {
                let users = self.users.lock();
                let owner = users
                    .latest
                    .as_ref()
                    .filter(|_| self.is_owned && !users.are_several);
                let owner = owner.ok_or_else(no_client)?;
                self.note_elicitation(&question.params, owner);
                Ok(ask_outside_a_call(owner.unprompted().ok_or_else(no_client)?, question).boxed())
            }
            Suspects::SeveralClients => {
                self.warn_unclear(&format!(
                    "its {} was refused",
                    crate::text::excerpt(&question.method, 64)
                ));
                Err(RpcError::internal(
                    "The gateway cannot tell whose call this request belongs to. Its operator can \
                     change the sessions setting",
                ))
            }
        }
    }

    fn note_elicitation(&self, params: &Object, client: &Contact) {
        if let Some(id) = elicitation_id(params) {
            let mut elicitations = self.elicitations.lock();
            elicitations.insert(&client.id.caller.name, id, client.clone(), client.memory());
        }
    }

    fn announce_completion(&self, notification: Request, origin: Origin) {
        let id = elicitation_id(&notification.params);
        let Some(client) = id.and_then(|id| self.elicitations.lock().remove(&id)) else {
            return;
        };
        let running = match origin {
            Origin::Call(cause) => vec![cause],
            Origin::Shared { running, .. } => running,
        };
        let call = running
            .into_iter()
            .find(|cause| cause.client.id == client.id);
        if let Some(downstream) = call
            .map(|call| call.downstream)
            .or_else(|| client.unprompted())
        {
            downstream.notify(notification);
        }
    }
}

impl Inbox for Router {
    fn notify(&self, notification: Request, origin: Origin) {
        if let Some((owner, call)) = self.task_recipient(&notification, &origin) {
            self.tasks.note_status(&notification.params);
            let downstream = call
                .map(|call| call.downstream)
                .or_else(|| owner.unprompted());
            return downstream
                .into_iter()
                .for_each(|downstream| downstream.notify(notification.clone()));
        }
        match notification.method.as_str() {
            method::RESOURCE_UPDATED => self.watchers.notify(&notification),
            method::ELICITATION_COMPLETE => self.announce_completion(notification, origin),
            _ => self.notify_by_origin(notification, origin),
        }
    }

    fn ask(&self, question: Request, origin: Origin) -> BoxFuture<'static, Answer> {
        self.route_question(question, origin)
            .unwrap_or_else(|refusal| std::future::ready(Err(refusal)).boxed())
    }

    fn observe(&self, cause: &Cause, answer: &Answer) {
        match answer {
            Ok(result) => self.tasks.observe(cause, result),
            // A server may fail a call, and list the URLs that the user must visit first.
            Err(error) => {
                let listed = error
                    .data()
                    .and_then(|data| data.object()?.get("elicitations")?.clone().into_array());
                for elicitation in listed.into_iter().flatten().filter_map(Json::into_object) {
                    self.note_elicitation(&elicitation, &cause.client.contact());
                }
            }
        }
    }
}

fn elicitation_id(params: &Object) -> Option<IdDigest> {
    Some(IdDigest::of(&params.text("elicitationId")?))
}

/// Any of the calls may be the one that waits, so all their clocks stop.
async fn ask_during(
    downstream: Arc<dyn Downstream>,
    calls: Vec<Cause>,
    question: Request,
) -> Answer {
    let _waiting_for_the_client: Vec<_> = calls.iter().map(|call| call.deadline.pause()).collect();
    tokio::select! {
        biased;
        _ = join_all(calls.iter().map(|call| call.ended.cancelled())) => {
            Err(RpcError::new(code::CANCELLED, "The call that caused this request has ended"))
        }
        answer = downstream.request(question) => answer,
    }
}

async fn ask_outside_a_call(downstream: Arc<dyn Downstream>, question: Request) -> Answer {
    let answer = tokio::time::timeout(UNPROMPTED_TIMEOUT, downstream.request(question)).await;
    answer.unwrap_or_else(|_| Err(RpcError::internal("The client did not answer in time")))
}
