//! The one exit. Every result, error, notification and question for a client passes through it,
//! which masks the credentials that toolgate holds and what the rules name, and gives a source's
//! names their public form.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::rewrite::Rewriter;
use super::screening::Screening;
use super::target::Route;
use super::tasks::TaskIds;
use crate::auth::Caller;
use crate::control::Snapshot;
use crate::limits::SMALL_RESULT;
use crate::limits::cpu::{self, Lane};
use crate::masks::Masker;
use crate::policy::Rule;
use crate::protocol::{Answer, Downstream, Json, Object, Request, TooLarge, method};
use crate::secrets::Mask;
use crate::sources::{Failure, RequestContext};

/// The exit for one caller.
#[derive(Clone)]
pub struct Exit {
    mask: Mask,
    max_result_bytes: usize,
}

/// The exit for what one source sends to one caller.
#[derive(Clone)]
pub struct SourceExit {
    base: Exit,
    masker: Option<Arc<Masker>>,
    /// What a source says outside a request may be about any of its tools.
    masker_of_the_source: Option<Arc<Masker>>,
    /// A hook must see what the caller is told. It is not asked about notifications, so they carry
    /// no words.
    is_hushed: bool,
    pub task_ids: TaskIds,
}

/// A result that has passed the exit. Nothing else can become a reply.
pub struct Cleared(Json);

impl Cleared {
    pub fn json(&self) -> &Json {
        &self.0
    }
}

impl From<Cleared> for Json {
    fn from(cleared: Cleared) -> Self {
        cleared.0
    }
}

impl Exit {
    /// For whatever this caller is sent.
    pub fn for_caller(caller: &Caller, snapshot: &Snapshot) -> Self {
        let uses = snapshot.policy.field_uses.iter();
        let own_secrets = uses
            .filter(|sent| sent.is_credential_from_request())
            .filter_map(|sent| Some((sent.recipient.clone(), caller.value_of(&sent.field).ok()?)));
        Self {
            mask: Mask::with_own_secrets(own_secrets.collect()),
            max_result_bytes: snapshot.settings.server.max_result_bytes,
        }
    }

    /// For the answer to a request as the caller sent it, before any rule has added to it.
    pub fn for_request(request: &Request, caller: &Caller, snapshot: &Snapshot) -> Self {
        let mut exit = Self::for_caller(caller, snapshot);
        request.params.any_text(&mut |text| {
            exit.mask.note_sent(text);
            false
        });
        exit
    }

    /// Returns an exit that also masks the credentials which these rules pin.
    pub fn under_rules(&self, rules: &[&Rule]) -> Self {
        let mut exit = self.clone();
        for rule in rules.iter().filter(|rule| rule.pins().next().is_some()) {
            exit.mask = exit.mask.for_source(rule.as_recipient());
        }
        exit
    }

    /// The same exit for what the source of this route sends.
    pub fn for_source(
        &self,
        route: &Route,
        screening: &Screening,
        caller: &Caller,
        snapshot: &Snapshot,
    ) -> SourceExit {
        let naming = &route.mount.naming;
        let of_the_source = Screening::of_source(naming, caller, &snapshot.policy);
        SourceExit {
            masker: screening.masker.clone(),
            masker_of_the_source: of_the_source.masker,
            is_hushed: !screening.hooked.is_empty(),
            base: Self {
                mask: self.mask.for_source(naming.as_recipient(&route.own_name)),
                max_result_bytes: self.max_result_bytes,
            },
            task_ids: TaskIds::new(&naming.source, caller, &snapshot.signer),
        }
    }

    /// Clears a result of the gateway's own, such as a list. A large one is masked off the async
    /// threads.
    pub async fn result(&self, result: Json, caller: &Caller) -> Cleared {
        if result.size() <= SMALL_RESULT {
            return Cleared(result.masked(&self.mask));
        }
        if !result.needs_masking(&self.mask) {
            return Cleared(result);
        }
        let mask = self.mask.clone();
        let masking = move |_: &_| result.map_texts(|text| mask.apply(text));
        Cleared(Box::pin(cpu::run(Lane::Parsing, &caller.name, masking)).await)
    }

    /// Clears the parameters of a notification or a question.
    pub fn params(&self, params: &mut Object) {
        params.mask(&self.mask);
    }

    /// Clears a text.
    pub fn text(&self, text: &str) -> String {
        self.mask.apply(text).into_owned()
    }

    /// Clears the words of a failure.
    pub fn failure(&self, failure: Failure) -> Failure {
        failure.reworded(|text| self.text(&text), |error| error.masked(&self.mask))
    }

    /// About the memory that keeping it takes.
    pub fn memory(&self) -> usize {
        self.mask.memory()
    }
}

impl SourceExit {
    /// Clears the source's answer to a request. If that cannot be finished, none of it is sent.
    pub async fn answer(
        &self,
        answer: Result<Json, Failure>,
        request: &Request,
        route: &Route,
        caller: &Caller,
    ) -> Result<Cleared, Failure> {
        let result = answer.map_err(|failure| self.failure(failure))?;
        let Cleared(mut result) = self.mask(result, caller).await;
        match self.rewriter(route).result(&mut result, request) {
            Ok(()) => Ok(Cleared(result)),
            Err(_) => Err(Failure::too_large(self.base.max_result_bytes)),
        }
    }

    /// Clears a result whose names are public already, such as one that a hook has given.
    pub async fn mask(&self, result: Json, caller: &Caller) -> Cleared {
        let Cleared(mut result) = self.base.result(result, caller).await;
        let Some(masker) = self.masker.clone() else {
            return Cleared(result);
        };
        let is_small = result.size() <= SMALL_RESULT;
        let masking = move || {
            masker.message(&mut result);
            result
        };
        Cleared(match is_small {
            true => masking(),
            false => Box::pin(cpu::run(Lane::Parsing, &caller.name, |_| masking())).await,
        })
    }

    /// Returns the exit under the masks that are in force now.
    pub fn with_masker(&self, masker: Option<Arc<Masker>>) -> Self {
        Self {
            masker,
            ..self.clone()
        }
    }

    /// Clears an update of a resource that the client knows by `public_uri`.
    pub fn resource_update(&self, params: &mut Object, public_uri: &str, route: &Route) {
        self.apply_masker(params);
        self.rewriter(route).resource_update(params, public_uri);
        self.base.params(params);
    }

    /// Clears an update of a task. If that cannot be finished, it must not be sent.
    pub fn task_update(&self, params: &mut Object, route: &Route) -> Result<(), TooLarge> {
        self.base.params(params);
        self.apply_masker(params);
        self.rewriter(route).task(params)
    }

    /// Clears the words of the source's failure.
    pub fn failure(&self, failure: Failure) -> Failure {
        let failure = self.base.failure(failure);
        match &self.masker {
            Some(masker) => failure.reworded(
                |text| masker.text(text),
                |mut error| {
                    cpu::in_place_if_large(error.size(), || masker.message(&mut error));
                    error
                },
            ),
            None => failure,
        }
    }

    /// Returns the context for the source, in which every way to the client leads through here.
    pub fn relayed(&self, context: &RequestContext) -> RequestContext {
        let mut relayed = context.clone();
        relayed.downstream = Arc::new(Relay {
            exit: self.clone(),
            client: context.downstream.clone(),
        });
        if let Some(session) = &mut relayed.client.session {
            let mut exit = self.with_masker(self.masker_of_the_source.clone());
            exit.base.mask = exit.base.mask.without_echoes();
            session.memory += size_of::<Relay>() + exit.base.memory();
            let client = session.downstream.clone();
            session.downstream = Arc::new(Relay { exit, client });
        }
        relayed
    }

    fn params(&self, params: &mut Object) {
        self.base.params(params);
        self.apply_masker(params);
        self.task_ids.make_related_public(params);
    }

    fn apply_masker(&self, params: &mut Object) {
        if let Some(masker) = &self.masker {
            let mut message = Json::from(std::mem::take(params));
            cpu::in_place_if_large(message.size(), || masker.message(&mut message));
            *params = message.into_object().unwrap_or_default();
        }
    }

    fn rewriter<'a>(&'a self, route: &'a Route) -> Rewriter<'a> {
        Rewriter {
            route,
            task_ids: &self.task_ids,
            max_bytes: self.base.max_result_bytes,
        }
    }
}

/// Passes a source's notifications and questions through the exit.
struct Relay {
    exit: SourceExit,
    client: Arc<dyn Downstream>,
}

impl Downstream for Relay {
    fn notify(&self, mut notification: Request) {
        if self.exit.is_hushed {
            if notification.method == method::LOG_MESSAGE {
                return;
            }
            notification
                .params
                .retain(|name| !["message", "statusMessage"].contains(&name));
        }
        self.exit.params(&mut notification.params);
        if notification.method == method::TASK_STATUS {
            self.exit.task_ids.make_public(&mut notification.params);
        }
        self.client.notify(notification);
    }

    fn request(&self, mut question: Request) -> BoxFuture<'_, Answer> {
        self.exit.params(&mut question.params);
        async move {
            let mut answer = self.client.request(question).await?;
            // An id that is not ours is that of a task which the client runs itself.
            if let Some(fields) = answer.object_mut() {
                self.exit.task_ids.make_related_own(fields);
            }
            Ok(answer)
        }
        .boxed()
    }
}
