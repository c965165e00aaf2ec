//! Subscribes to an upstream's updates, in either era.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use tokio::sync::oneshot;

use super::router::Router;
use super::translate;
use crate::client::{Cause, Client, Error};
use crate::limits::task;
use crate::protocol::{Downstream, Era, Json, Object, Request, RpcError, Silent, method};
use crate::sources::{RequestContext, Topic, Watch};

const UNSUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(5);

/// Starts sending the topic's updates to the context's `Downstream`.
pub async fn subscribe(
    client: Arc<Client>,
    router: &Arc<Router>,
    topic: &Topic,
    context: &RequestContext,
) -> Result<Watch, Error> {
    match (client.era(), topic) {
        (Era::Modern, _) => listen(client, topic, context).await,
        (Era::Handshake, Topic::Resource(uri)) => {
            share_subscription(client, router, uri, context).await
        }
        (Era::Handshake, Topic::Task(_)) => Err(not_offered()),
    }
}

fn not_offered() -> Error {
    Error::Rpc(RpcError::invalid_params(
        "The upstream sends no updates of this",
    ))
}

async fn share_subscription(
    client: Arc<Client>,
    router: &Arc<Router>,
    uri: &str,
    context: &RequestContext,
) -> Result<Watch, Error> {
    let _turn = router.watchers.turn.read().await;
    let watcher = context.downstream.clone();
    router.watchers.add(uri, watcher.clone());
    // Log messages about this subscription must go to this client, and not to another.
    let unprompted = context
        .client
        .session
        .as_ref()
        .map(|session| session.downstream.clone());
    let cause = Cause {
        client: context.client.clone(),
        ..Cause::local(
            unprompted.unwrap_or_else(|| Arc::new(Silent)),
            UNSUBSCRIBE_TIMEOUT,
        )
    };
    let subscriber = Subscriber {
        client,
        router: router.clone(),
        uri: uri.into(),
        cause,
    };
    let share = Share {
        subscriber: subscriber.clone(),
        watcher,
    };
    subscriber.send(method::SUBSCRIBE).await?;
    Ok(async move {
        let _share = share;
        std::future::pending().await
    }
    .boxed())
}

/// One client's interest in one resource.
#[derive(Clone)]
struct Subscriber {
    client: Arc<Client>,
    router: Arc<Router>,
    uri: String,
    cause: Cause,
}

impl Subscriber {
    async fn send(&self, method: &str) -> Result<Json, Error> {
        let request = Request::new(method, Object::default().with("uri", &*self.uri));
        self.client
            .forward(request, &self.cause, &HeaderMap::new())
            .await
    }

    async fn unsubscribe(self) {
        let watchers = &self.router.watchers;
        let _turn = watchers.turn.write().await;
        if !watchers.has(&self.uri) {
            let _ = tokio::time::timeout(UNSUBSCRIBE_TIMEOUT, self.send(method::UNSUBSCRIBE)).await;
        }
    }
}

/// One watcher's share of a subscription. The last to be dropped ends it.
struct Share {
    subscriber: Subscriber,
    watcher: Arc<dyn Downstream>,
}

impl Drop for Share {
    fn drop(&mut self) {
        let Subscriber { router, uri, .. } = &self.subscriber;
        if router.watchers.remove(uri, &self.watcher) {
            task::spawn(self.subscriber.clone().unsubscribe());
        }
    }
}

async fn listen(
    client: Arc<Client>,
    topic: &Topic,
    context: &RequestContext,
) -> Result<Watch, Error> {
    let (filter_key, subject) = match topic {
        Topic::Resource(uri) => ("resourceSubscriptions", uri),
        Topic::Task(id) => ("taskIds", id),
    };
    let filter = Object::default().with(filter_key, vec![Json::from(&**subject)]);
    let mut request = Request::new(
        method::LISTEN,
        Object::default().with("notifications", filter),
    );
    translate::describe_client(&mut request.params, &context.client, false);

    let (acknowledge, acknowledged) = oneshot::channel();
    let listener = Listener {
        acknowledge: Mutex::new(Some(acknowledge)),
        watcher: context.downstream.clone(),
    };
    let mut listening = async move { client.subscribe(request, Arc::new(listener)).await }.boxed();
    let accepted = tokio::select! {
        ended = &mut listening => return Err(ended.err().unwrap_or_else(not_offered)),
        Ok(params) = acknowledged => params.at(&["notifications", filter_key]),
    };
    let accepted = accepted.and_then(Json::into_array);
    if accepted.is_none_or(|subjects| subjects.is_empty()) {
        return Err(not_offered());
    }
    Ok(listening.map(drop).boxed())
}

/// Takes the acknowledgement of a `subscriptions/listen`, and passes on the rest.
struct Listener {
    acknowledge: Mutex<Option<oneshot::Sender<Object>>>,
    watcher: Arc<dyn Downstream>,
}

impl Downstream for Listener {
    fn notify(&self, notification: Request) {
        if notification.method != method::ACKNOWLEDGED {
            return self.watcher.notify(notification);
        }
        if let Some(acknowledge) = self.acknowledge.lock().take() {
            let _ = acknowledge.send(notification.params);
        }
    }
}
