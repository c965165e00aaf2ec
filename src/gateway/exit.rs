//! Masks the credentials that toolgate holds, in everything that leaves for a client.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Snapshot;
use super::tasks::TaskIds;
use crate::auth::Caller;
use crate::limits::cpu::{self, Lane};
use crate::limits::{Holder, SMALL_RESULT};
use crate::protocol::{Answer, Downstream, Json, Object, Request, RpcError, method};
use crate::secrets::Mask;
use crate::sources::{Failure, RequestContext};

/// The mask for what this caller is sent.
pub fn mask_for_caller(caller: &Caller, snapshot: &Snapshot) -> Mask {
    let fields = snapshot.credentials_from_requests.iter();
    let own = fields
        .filter_map(|(recipient, field)| Some((recipient.clone(), caller.value_of(field).ok()?)));
    Mask::with_own_secrets(own.collect())
}

/// The mask for the answer to a request. It must be made before any rule adds to the arguments.
pub fn mask_for_request(request: &Request, caller: &Caller, snapshot: &Snapshot) -> Mask {
    let mut mask = mask_for_caller(caller, snapshot);
    request.params.any_text(&mut |text| {
        mask.note_sent(text);
        false
    });
    mask
}

/// Masks JSON. If there is nothing to mask, it stays the bytes that it is.
pub fn mask_json(json: Json, mask: &Mask) -> Json {
    if json.any_text(&mut |text| mask.is_needed_for(text)) {
        json.map_texts(|text| mask.apply(text))
    } else {
        json
    }
}

/// Masks the parameters of a notification or a question.
pub fn mask_params(params: &mut Object, mask: &Mask) {
    let masked = mask_json(std::mem::take(params).into(), mask);
    *params = masked.into_object().unwrap_or_default();
}

/// Masks a result. A large one is written anew off the async threads.
pub async fn mask_result(result: Json, mask: &Mask, caller: &Holder) -> Json {
    if result.size() <= SMALL_RESULT {
        return mask_json(result, mask);
    }
    if !result.any_text(&mut |text| mask.is_needed_for(text)) {
        return result;
    }
    let mask = mask.clone();
    let masking = move |_: &_| result.map_texts(|text| mask.apply(text));
    Box::pin(cpu::run(Lane::Parsing, caller, masking)).await
}

/// Masks the words of a failure.
pub fn mask_failure(failure: Failure, mask: &Mask) -> Failure {
    let masked = |text: String| mask.apply(&text).into_owned();
    match failure {
        Failure::Told(outcome, message) => Failure::Told(outcome, masked(message)),
        Failure::Upstream { message, reason } => Failure::Upstream {
            message: masked(message),
            reason: masked(reason),
        },
        Failure::Answered { message, reason } => Failure::Answered {
            message: masked(message),
            reason: masked(reason),
        },
        Failure::Protocol(outcome, error) => {
            Failure::Protocol(outcome, RpcError::from_json(mask_json(error.into(), mask)))
        }
        Failure::NotMine => Failure::NotMine,
    }
}

/// The context for a source, in which whatever goes to the client is masked, and has its task ids
/// translated.
pub fn relayed(context: &RequestContext, ids: &TaskIds, mask: &Mask) -> RequestContext {
    let relay = |client: &Arc<dyn Downstream>, mask: Mask| {
        Arc::new(Relay {
            ids: ids.clone(),
            mask,
            client: client.clone(),
        })
    };
    let mut relayed = context.clone();
    relayed.downstream = relay(&context.downstream, mask.clone());
    if let Some(session) = &mut relayed.client.session {
        session.downstream = relay(&session.downstream, mask.beyond_its_request());
        session.memory += size_of::<Relay>() + mask.memory();
    }
    relayed
}

struct Relay {
    ids: TaskIds,
    mask: Mask,
    client: Arc<dyn Downstream>,
}

impl Downstream for Relay {
    fn notify(&self, mut notification: Request) {
        mask_params(&mut notification.params, &self.mask);
        self.ids.make_related_public(&mut notification.params);
        if notification.method == method::TASK_STATUS {
            self.ids.make_public(&mut notification.params);
        }
        self.client.notify(notification);
    }

    fn request(&self, mut question: Request) -> BoxFuture<'_, Answer> {
        mask_params(&mut question.params, &self.mask);
        self.ids.make_related_public(&mut question.params);
        async move {
            let mut answer = self.client.request(question).await?;
            // An id that is not ours is that of a task which the client runs itself.
            answer
                .object_mut()
                .map(|fields| self.ids.make_related_own(fields));
            Ok(answer)
        }
        .boxed()
    }

    fn takes_input_required(&self) -> bool {
        self.client.takes_input_required()
    }
}
