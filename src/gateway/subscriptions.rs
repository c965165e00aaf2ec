//! What a client hears with no call running: changes to the lists, and updates that it asked for.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::broadcast;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::catalog::{Mount, Part};
use super::journey::{Journey, Route};
use super::tasks::{self, TaskIds};
use super::{Gateway, exit, rewrite, uris};
use crate::auth::Caller;
use crate::limits::{Backoff, task};
use crate::protocol::{ClientProfile, Downstream, ListKind, Request, RpcError, code, meta, method};
use crate::secrets::Mask;
use crate::settings::secs;
use crate::sources::{Change, Failure, RequestContext, Topic, Watch};
use crate::telemetry::Record;

const MAX_SUBSCRIPTIONS: usize = 10_000;
/// A subscription counts as one more for each of these that its client makes it keep.
const BYTES_PER_SLOT: usize = COPIES_OF_A_URI * 1024;
const COPIES_OF_A_URI: usize = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// The changes to the lists that one caller sees.
pub struct ListChanges {
    gateway: Arc<Gateway>,
    changes: broadcast::Receiver<Change>,
}

impl ListChanges {
    /// Waits for any change at all, such as an upstream's first list.
    pub async fn any(&mut self) -> Change {
        self.changes
            .recv()
            .await
            .unwrap_or_else(|_fell_behind| Change::everything())
    }

    /// The kinds of list that a change has touched for this client.
    pub fn kinds_for(
        &self,
        change: Change,
        caller: &Caller,
        client: &ClientProfile,
    ) -> BTreeSet<ListKind> {
        let snapshot = self.gateway.snapshot();
        let grant = snapshot.keys.current_grant(caller);
        let is_visible = change.source.is_none_or(|source| {
            snapshot.view_of(caller).is_some_and(|view| {
                let mut mounts = view.mounts.iter();
                mounts.any(|mount| {
                    mount.naming.source == source && view.narrow(&grant).may_serve(mount)
                })
            })
        });
        if is_visible && (change.concerns)(client) {
            change.kinds
        } else {
            BTreeSet::new()
        }
    }
}

/// A client's wish for a topic's updates. It survives the upstream's restarts, until it is dropped.
pub struct Subscription {
    /// It stops the updates at once, and ends the task that keeps the subscription.
    _ending: DropGuard,
}

impl Gateway {
    /// Hears the changes to the lists from now on.
    pub fn list_changes(self: &Arc<Self>) -> ListChanges {
        ListChanges {
            gateway: self.clone(),
            changes: self.changes.listen(),
        }
    }

    /// Starts sending a topic's updates to the context's `Downstream`.
    pub async fn subscribe(
        self: &Arc<Self>,
        topic: Topic,
        context: RequestContext,
        record: &Record,
    ) -> Result<Subscription, RpcError> {
        let full = || {
            RpcError::new(
                code::OVERLOADED,
                format!(
                    "The server is busy: it keeps {MAX_SUBSCRIPTIONS} subscriptions, and each KiB \
                     of a URI counts as one"
                ),
            )
        };
        let (Topic::Resource(subject) | Topic::Task(subject)) = &topic;
        let bytes = COPIES_OF_A_URI * subject.len()
            + context.client.capabilities.to_json().size()
            + exit::mask_for_caller(&context.caller, &self.snapshot()).memory();
        let slots = 1 + bytes / BYTES_PER_SLOT;
        let slot = self
            .subscriptions
            .take_many(&context.caller.name, slots, MAX_SUBSCRIPTIONS)
            .ok_or_else(full)?;
        let ended = CancellationToken::new();
        let ending = ended.clone().drop_guard();
        let watch = self
            .watch(&topic, &context, record, &ended)
            .await
            .map_err(
                |failure| match exit::mask_failure(failure, &Mask::default()) {
                    Failure::Protocol(_, error) => error,
                    Failure::Told(_, message)
                    | Failure::Upstream { message, .. }
                    | Failure::Answered { message, .. } => RpcError::internal(message),
                    Failure::NotMine => RpcError::invalid_params("No source sends updates of this"),
                },
            )?;
        let gateway = self.clone();
        task::spawn(async move {
            let _slot = slot;
            let revoked = context.caller.revoked.clone();
            let watching = gateway.keep_watching(watch, &topic, context, &ended);
            tokio::select! {
                () = ended.cancelled() => {}
                _ = revoked.run_until_cancelled(watching) => {}
            }
        });
        Ok(Subscription { _ending: ending })
    }

    async fn keep_watching(
        self: &Arc<Self>,
        mut watch: Watch,
        topic: &Topic,
        mut context: RequestContext,
        ended: &CancellationToken,
    ) {
        loop {
            watch.await;
            let mut backoff = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE);
            watch = loop {
                backoff.wait().await;
                context.caller.grant = self.snapshot().keys.current_grant(&context.caller);
                if let Ok(again) = self
                    .watch(topic, &context, &Record::unlogged(), ended)
                    .await
                {
                    break again;
                }
            };
        }
    }

    async fn watch(
        self: &Arc<Self>,
        topic: &Topic,
        context: &RequestContext,
        record: &Record,
        ended: &CancellationToken,
    ) -> Result<Watch, Failure> {
        let snapshot = self.snapshot();
        let mask = exit::mask_for_caller(&context.caller, &snapshot);
        let journey = Journey::new(self, &snapshot, context, record, &mask)?;
        let routes = match topic {
            Topic::Resource(uri) => uris::readers(uri, &journey).await?,
            Topic::Task(id) => vec![tasks::find(id, &journey)?],
        };
        for route in routes {
            let own_topic = match topic {
                Topic::Resource(_) => Topic::Resource(route.own_name.clone()),
                Topic::Task(_) => Topic::Task(route.own_name.clone()),
            };
            let ids = TaskIds::new(&route, context, journey.snapshot);
            let mask = route.mask(&journey);
            let mut relayed = exit::relayed(context, &ids, &mask);
            relayed.downstream = Arc::new(Updates {
                gateway: Arc::downgrade(self),
                topic: topic.clone(),
                mount: route.mount.clone(),
                part: Arc::downgrade(&route.part),
                own_name: route.own_name.clone(),
                ids,
                mask: mask.clone(),
                caller: context.caller.clone(),
                client: context.downstream.clone(),
                ended: ended.clone(),
            });
            let limit = secs(route.mount.time_limits.of(&route.own_name).timeout_secs);
            match timeout(limit, route.mount.source.subscribe(&own_topic, &relayed)).await {
                Ok(Err(Failure::NotMine)) => {}
                Ok(outcome) => {
                    return outcome.map_err(|failure| exit::mask_failure(failure, &mask));
                }
                Err(_) => {
                    return Err(RpcError::internal(
                        "The upstream did not take the subscription in time",
                    )
                    .into());
                }
            }
        }
        Err(Failure::NotMine)
    }
}

/// Gives a topic's updates their public names, for as long as the caller may use the source.
struct Updates {
    gateway: Weak<Gateway>,
    topic: Topic,
    mount: Arc<Mount>,
    /// The source's lists may change many times while a subscription lasts.
    part: Weak<Part>,
    own_name: String,
    ids: TaskIds,
    mask: Mask,
    caller: Caller,
    client: Arc<dyn Downstream>,
    ended: CancellationToken,
}

impl Downstream for Updates {
    fn notify(&self, mut update: Request) {
        if self.ended.is_cancelled() {
            return;
        }
        let Some(gateway) = self.gateway.upgrade() else {
            return;
        };
        let snapshot = gateway.snapshot();
        let Some(view) = snapshot.view_of(&self.caller) else {
            return;
        };
        let grant = snapshot.keys.current_grant(&self.caller);
        let access = view.narrow(&grant);
        let mount = &self.mount;
        let route = Route {
            mount: mount.clone(),
            part: self.part.upgrade().unwrap_or_else(|| mount.current(None)),
            own_name: self.own_name.clone(),
        };
        let params = &mut update.params;
        match &self.topic {
            Topic::Resource(asked)
                if update.method == method::RESOURCE_UPDATED && access.allows_source(mount) =>
            {
                let is_the_one = params.says("uri", &route.own_name);
                let public = |own: &str| {
                    if is_the_one {
                        asked.clone()
                    } else {
                        uris::in_read_result(&route, asked, own)
                    }
                };
                rewrite::rename_uri(params, public);
            }
            Topic::Task(_) if params.says("taskId", &route.own_name) && access.may_serve(mount) => {
                rewrite::task(params, &route, &self.ids);
            }
            _ => return,
        }
        meta::remove(params, &[meta::SUBSCRIPTION_ID]);
        exit::mask_params(params, &self.mask);
        self.client.notify(update);
    }
}
