//! Passes the updates of a resource or a task to a client that has asked for them.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Gateway;
use super::exit::{Exit, SourceExit};
use super::scope::{RequestScope, refreshed};
use super::screening::Screening;
use super::steps::{admit, exposure, reply, resolve};
use super::target::Route;
use crate::auth::Caller;
use crate::catalog::Part;
use crate::control::Mount;
use crate::limits::{Backoff, SlotGuard, task};
use crate::protocol::{Downstream, Request, RpcError, code, meta, method};
use crate::settings::secs;
use crate::sources::{Failure, RequestContext, Topic, Watch};

const MAX_SUBSCRIPTIONS: usize = 10_000;
/// A subscription counts as one more for each of these that its client makes it keep.
const BYTES_PER_SLOT: usize = COPIES_OF_A_URI * 1024;
const COPIES_OF_A_URI: usize = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// A client's subscription to a topic. It survives the upstream's restarts, until it is dropped.
pub struct Subscription {
    /// It stops the updates at once, and ends the task that keeps the subscription.
    _ending: DropGuard,
}

/// Starts sending a topic's updates to the context's `Downstream`.
pub async fn subscribe(
    gateway: &Arc<Gateway>,
    topic: Topic,
    context: RequestContext,
) -> Result<Subscription, RpcError> {
    let slots = take_slots(gateway, &topic, &context)?;
    let ended = CancellationToken::new();
    let ending = ended.clone().drop_guard();
    let watcher = Watcher {
        gateway: gateway.clone(),
        topic,
        context,
        ended,
    };
    let watch = watcher.start().await.map_err(reply::subscription_error)?;
    task::spawn(async move {
        let _slots = slots;
        tokio::select! {
            () = watcher.ended.cancelled() => {}
            () = watcher.context.caller.revoked.cancelled() => {}
            () = watcher.renew_when_lost(watch) => {}
        }
    });
    Ok(Subscription { _ending: ending })
}

fn take_slots(
    gateway: &Gateway,
    topic: &Topic,
    context: &RequestContext,
) -> Result<SlotGuard, RpcError> {
    let (Topic::Resource(subject) | Topic::Task(subject)) = topic;
    let caller = &context.caller;
    let bytes = COPIES_OF_A_URI * subject.len()
        + context.client.capabilities.to_json().size()
        + Exit::for_caller(caller, &gateway.snapshot()).memory();
    let slots = 1 + bytes / BYTES_PER_SLOT;
    let taken = gateway
        .subscriptions
        .take_many(&caller.name, slots, MAX_SUBSCRIPTIONS);
    taken.ok_or_else(|| {
        let message = format!(
            "The server is busy: it keeps {MAX_SUBSCRIPTIONS} subscriptions, and each KiB of a URI \
             counts as one"
        );
        RpcError::new(code::OVERLOADED, message)
    })
}

/// Keeps one subscription at its source.
struct Watcher {
    gateway: Arc<Gateway>,
    topic: Topic,
    context: RequestContext,
    ended: CancellationToken,
}

impl Watcher {
    async fn renew_when_lost(&self, mut watch: Watch) {
        loop {
            watch.await;
            let mut backoff = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE);
            watch = loop {
                backoff.wait().await;
                if let Ok(again) = self.start().await {
                    break again;
                }
            };
        }
    }

    /// Takes the steps of a request: it is resolved under the policy in force, admitted and sent.
    async fn start(&self) -> Result<Watch, Failure> {
        let snapshot = self.gateway.snapshot();
        let context = refreshed(&self.context, &snapshot);
        let caller = &context.caller;
        let scope = RequestScope::new(&self.gateway, &snapshot, &context)?;
        let routes = resolve::topic(&self.topic, &scope).await?;
        let _slot = admit::take_slot(&self.gateway, &snapshot, caller)?;
        for route in routes {
            let screening = Screening::of_source(&route.mount.naming, caller, &snapshot.policy);
            let exit = Exit::for_caller(caller, &snapshot);
            let exit = exit.for_source(&route, &screening, caller, &snapshot);
            let started = match self.topic {
                Topic::Resource(_) => self.start_at(&route, &exit, &context, false).await,
                Topic::Task(_) => self.start_task_at(&route, screening, &exit, &context).await,
            };
            match started {
                Err(Failure::NotFound) => {}
                outcome => return outcome.map_err(|failure| exit.failure(failure)),
            }
        }
        Err(Failure::NotFound)
    }

    /// A task's update may hold its result. So the caller counts as having results for as long as
    /// they listen, and must poll if a hook is to see the result.
    async fn start_task_at(
        &self,
        route: &Route,
        screening: Screening<'_>,
        exit: &SourceExit,
        context: &RequestContext,
    ) -> Result<Watch, Failure> {
        if !screening.hooked.is_empty() {
            return Err(Failure::NotFound);
        }
        let Some(provenance) = screening.provenance else {
            return self.start_at(route, exit, context, false).await;
        };
        let store = self.gateway.control.store();
        let caller = context.caller.clone();
        exposure::record(&provenance, &caller, &store).await?;
        let watch = self.start_at(route, exit, context, true).await?;
        Ok(Box::pin(async move {
            // If the record cannot be renewed, the subscription is lost until it can.
            let _ = exposure::renew_during(watch, &provenance, &caller, &store).await;
        }))
    }

    async fn start_at(
        &self,
        route: &Route,
        exit: &SourceExit,
        context: &RequestContext,
        is_recorded: bool,
    ) -> Result<Watch, Failure> {
        let own_topic = match self.topic {
            Topic::Resource(_) => Topic::Resource(route.own_name.clone()),
            Topic::Task(_) => Topic::Task(route.own_name.clone()),
        };
        let mut relayed = exit.relayed(context);
        relayed.downstream = Arc::new(Updates {
            gateway: Arc::downgrade(&self.gateway),
            topic: self.topic.clone(),
            mount: route.mount.clone(),
            part: Arc::downgrade(&route.part),
            own_name: route.own_name.clone(),
            exit: exit.clone(),
            is_recorded,
            caller: context.caller.clone(),
            client: context.downstream.clone(),
            ended: self.ended.clone(),
        });
        let limit = secs(route.mount.time_limits.of(&route.own_name).timeout_secs);
        let subscribing = timeout(limit, route.mount.source.subscribe(&own_topic, &relayed));
        let too_slow = |_| RpcError::internal("The upstream did not take the subscription in time");
        subscribing.await.map_err(too_slow)?
    }
}

/// Passes a topic's updates through the exit, for as long as the caller may use the source.
struct Updates {
    gateway: Weak<Gateway>,
    topic: Topic,
    mount: Arc<Mount>,
    /// The source's lists may change many times while a subscription lasts.
    part: Weak<Part>,
    own_name: String,
    exit: SourceExit,
    /// The caller is on record as having results from the source.
    is_recorded: bool,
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
        let mut caller = self.caller.clone();
        snapshot.keys.refresh(&mut caller);
        let access = view.narrow(&caller.grant);
        let mount = &self.mount;
        let part = self.part.upgrade().unwrap_or_else(|| mount.current(None));
        let route = Route::new(mount, part, &self.own_name);
        let screening = Screening::of_source(&mount.naming, &caller, &snapshot.policy);
        let may_hold_results =
            screening.hooked.is_empty() && (self.is_recorded || screening.provenance.is_none());
        let exit = self.exit.with_masker(screening.masker);
        let params = &mut update.params;
        meta::remove(params, &[meta::SUBSCRIPTION_ID]);
        let is_cleared = match &self.topic {
            Topic::Resource(asked)
                if update.method == method::RESOURCE_UPDATED
                    && access.allows_source(&mount.naming) =>
            {
                exit.resource_update(params, asked, &route);
                true
            }
            Topic::Task(_)
                if params.has_text("taskId", &route.own_name)
                    && may_hold_results
                    && access.may_serve(&mount.naming) =>
            {
                exit.task_update(params, &route).is_ok()
            }
            _ => false,
        };
        if is_cleared {
            self.client.notify(update);
        }
    }
}
