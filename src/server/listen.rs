//! A client's subscriptions: `resources/subscribe` before 2026-07-28, and then
//! `subscriptions/listen`.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::json;

use super::outlet::Queued;
use super::{Arrival, Outlet};
use crate::gateway::{Gateway, ListChanges, Subscription, subscribe};
use crate::protocol::{
    Answer, ClientProfile, Downstream, Json, ListKind, Message, Object, Request, RequestId,
    RpcError, code, meta, method,
};
use crate::sources::{RequestContext, Topic};

type MakeTopic = fn(String) -> Topic;

/// The keys of a filter that list subjects, each with the kind of topic that its subjects are.
const TOPIC_FILTERS: [(&str, MakeTopic); 2] = [
    ("resourceSubscriptions", Topic::Resource),
    ("taskIds", Topic::Task),
];
const MAX_TOPICS: usize = 1000;
/// Each subscription holds a `server.max_in_flight` slot until its source has accepted it.
const SUBSCRIBED_AT_ONCE: usize = 16;

/// Answers `resources/subscribe` or `resources/unsubscribe`.
pub async fn change_subscription(
    gateway: &Arc<Gateway>,
    request: &Request,
    client: ClientProfile,
    arrival: &Arrival,
) -> Answer {
    let Some(session) = &arrival.session else {
        let message = "A subscription needs the Mcp-Session-Id from initialize";
        return Err(RpcError::new(code::METHOD_NOT_FOUND, message));
    };
    let uri = request
        .subject()
        .ok_or_else(|| RpcError::invalid_params("\"uri\" must be a string"))?
        .into_owned();
    let mut subscription = None;
    if request.method == method::SUBSCRIBE {
        let context = arrival.context(client, session.clone());
        subscription = Some(subscribe(gateway, Topic::Resource(uri.clone()), context).await?);
    }
    session.set_subscription(uri, subscription);
    Ok(Object::default().into())
}

/// The stream of one `subscriptions/listen`.
struct ListenStream {
    id: Json,
    outlet: Outlet,
    /// Nothing may come before the acknowledgement, so updates wait here until that is sent.
    buffered: Mutex<Option<Vec<Queued>>>,
}

impl ListenStream {
    fn tagged(&self, mut notification: Request) -> Request {
        notification
            .params
            .set_within(meta::KEY, meta::SUBSCRIPTION_ID, self.id.clone());
        notification
    }

    fn acknowledge(&self, accepted: Object) {
        let mut buffered = self.buffered.lock();
        let acknowledgement = Request::new(
            method::ACKNOWLEDGED,
            Object::default().with("notifications", accepted),
        );
        self.outlet
            .send(Message::Notification(self.tagged(acknowledgement)));
        for update in buffered.take().unwrap_or_default() {
            self.outlet.push(update);
        }
    }
}

impl Downstream for ListenStream {
    fn notify(&self, update: Request) {
        let update = self.tagged(update);
        match &mut *self.buffered.lock() {
            Some(buffered) => buffered.extend(self.outlet.admit(Message::Notification(update))),
            None => self.outlet.offer(update),
        }
    }
}

/// Serves `subscriptions/listen` until the server stops or the caller's credential lapses.
pub async fn listen(
    gateway: &Arc<Gateway>,
    id: &RequestId,
    request: &Request,
    client: ClientProfile,
    arrival: &Arrival,
) -> Answer {
    let filter = request.params.object("notifications");
    let filter =
        filter.ok_or_else(|| RpcError::invalid_params("\"notifications\" must be an object"))?;
    let outlet = arrival
        .outlet
        .clone()
        .ok_or_else(|| RpcError::invalid_params("A batch cannot hold a subscription"))?;
    let limit = gateway.snapshot().settings.server.max_streams;
    let Some(_slot) = gateway.streams.take(&arrival.caller.name, limit) else {
        let message = format!("The server is busy: {limit} streams are open (server.max_streams)");
        return Err(RpcError::new(code::OVERLOADED, message));
    };

    let stream = Arc::new(ListenStream {
        id: Json::of(id),
        outlet,
        buffered: Mutex::new(Some(Vec::new())),
    });
    let context = arrival.context(client, stream.clone());
    let mut changes = ListChanges::new(gateway.clone());
    let is_wanted = |kind: &ListKind| filter.get(kind.filter_key()).is_some_and(Json::is_true);
    let mut accepted = Object::default();
    for kind in ListKind::ALL.iter().filter(|kind| is_wanted(kind)) {
        accepted.set(kind.filter_key(), json!(true));
    }
    let mut subscriptions = Vec::new();
    for (key, topic) in TOPIC_FILTERS {
        let Some(subjects) = filter.read::<Vec<String>>(key) else {
            continue;
        };
        let (taken, held): (Vec<_>, Vec<_>) = subscribe_all(gateway, subjects, topic, &context)
            .await?
            .into_iter()
            .unzip();
        accepted.set(key, json!(taken));
        subscriptions.extend(held);
    }
    stream.acknowledge(accepted);

    let announce_changes = async {
        loop {
            let kinds = changes
                .next(&context.caller, || context.client.clone())
                .await;
            for kind in kinds.into_iter().filter(is_wanted) {
                stream.notify(Request::bare(kind.notification()));
            }
        }
    };
    tokio::select! {
        () = announce_changes => {}
        () = context.caller.lapsed() => {}
        () = gateway.closing.cancelled() => {}
    }
    Ok(stream.tagged(Request::bare(method::LISTEN)).params.into())
}

/// Subscribes to each subject, and returns those that a source has accepted.
async fn subscribe_all(
    gateway: &Arc<Gateway>,
    mut subjects: Vec<String>,
    topic: MakeTopic,
    context: &RequestContext,
) -> Result<Vec<(String, Subscription)>, RpcError> {
    if subjects.len() > MAX_TOPICS {
        return Err(RpcError::invalid_params(format!(
            "A subscription may name {MAX_TOPICS} resources, and as many tasks"
        )));
    }
    let mut seen = std::collections::HashSet::new();
    subjects.retain(|subject| seen.insert(subject.clone()));
    let subscribing = stream::iter(subjects).map(async |subject| {
        let subscription = subscribe(gateway, topic(subject.clone()), context.clone()).await;
        Some((subject, subscription.ok()?))
    });
    let outcomes: Vec<_> = subscribing.buffered(SUBSCRIBED_AT_ONCE).collect().await;
    Ok(outcomes.into_iter().flatten().collect())
}
