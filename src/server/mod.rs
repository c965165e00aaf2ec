//! MCP for every transport: the handshake, client sessions, and each era's way to ask a client.
//! Whatever concerns tools, resources or prompts goes on to the gateway.

mod arrival;
mod asking;
pub mod batch;
mod connection;
pub mod envelope;
mod handshake;
mod held;
mod listen;
mod outlet;
mod reply;
mod session;
mod sessions;

use std::sync::Arc;

pub use arrival::Arrival;
use asking::HandshakeDownstream;
pub use connection::Connection;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use held::HeldCalls;
pub use outlet::{Outflow, Outlet};
pub use session::ClientSession;
pub use sessions::{Sessions, new_session_id};

use crate::auth::Caller;
use crate::gateway::{self, Gateway};
use crate::protocol::{
    Answer, Capabilities, ClientProfile, Era, Message, Object, Request, RequestId, RpcError,
    Silent, code, meta, method, shape,
};
use crate::telemetry::Outcome;
use crate::text::excerpt;

/// The methods that only the older revisions have.
const HANDSHAKE_ONLY: [&str; 7] = [
    method::INITIALIZE,
    method::PING,
    method::SET_LOG_LEVEL,
    method::SUBSCRIBE,
    method::UNSUBSCRIBE,
    method::LIST_TASKS,
    method::TASK_RESULT,
];
const MODERN_ONLY: [&str; 2] = [method::LISTEN, method::UPDATE_TASK];

/// The one server behind every transport.
pub struct Server {
    pub gateway: Arc<Gateway>,
    /// The sessions on `/mcp`.
    pub sessions: Sessions,
    held: Arc<HeldCalls>,
}

impl Server {
    pub fn new(gateway: Arc<Gateway>) -> Arc<Self> {
        Arc::new(Self {
            sessions: Sessions::new(gateway.closing.clone()),
            held: Arc::default(),
            gateway,
        })
    }

    /// Takes a message, and applies it to the session at once, so that messages keep their order.
    /// The future gives the reply, or `None` for a notification or a cancelled request.
    pub fn receive(
        self: &Arc<Self>,
        message: Message,
        arrival: Arrival,
    ) -> BoxFuture<'static, Option<Message>> {
        if let Some(body) = message.body() {
            let tool = body.subject().filter(|_| body.method == method::CALL_TOOL);
            arrival.record.set_method(&body.method, tool.as_deref());
        }
        match (message, &arrival.session) {
            (Message::Request(id, request), _) => return self.take_request(id, request, arrival),
            (Message::Notification(notification), Some(session)) => {
                session.take_notification(&notification);
                gateway::notify_sources(
                    &self.gateway,
                    &notification,
                    &arrival.caller,
                    &session.profile(),
                );
            }
            (Message::Reply(Some(id), answer), Some(session)) => session.take_answer(&id, answer),
            (Message::Notification(_) | Message::Reply(..), _) => {}
        }
        std::future::ready(None).boxed()
    }

    fn take_request(
        self: &Arc<Self>,
        id: RequestId,
        mut request: Request,
        mut arrival: Arrival,
    ) -> BoxFuture<'static, Option<Message>> {
        let running = arrival
            .session
            .as_ref()
            .map(|session| session.begin(&id, &request, arrival.outlet.clone()));
        self.record_request(&id, &request, &arrival);
        let client = envelope::take_client(&mut request, arrival.client());
        let server = self.clone();
        async move {
            let record = arrival.record.clone();
            let answering = async {
                let client = match client {
                    Ok(client) => client,
                    Err(error) => return arrival.refuse(&server.gateway, &request, error).await,
                };
                let answer = server.answer(&id, request, client, &mut arrival).await;
                reply::charge_answer(answer, &arrival.allowance).await
            };
            let answer = match &running {
                Some(running) => running.cancelled.run_until_cancelled(answering).await?,
                None => answering.await,
            };
            if let Err(error) = &answer {
                record.with_span(|span| span.set_error_code(error.code()));
                if record.outcome() == Outcome::Ok {
                    record.set_outcome(Outcome::Error);
                }
            }
            Some(Message::Reply(Some(id), answer))
        }
        .boxed()
    }

    /// Notes what the traces and the audit want to know of a request.
    fn record_request(&self, id: &RequestId, request: &Request, arrival: &Arrival) {
        let record = &arrival.record;
        record.start_span(request);
        record.with_span(|span| span.set("jsonrpc.request.id", excerpt(&id.to_string(), 128)));
        if self.gateway.control.is_audited() {
            let name = envelope::client_name(request.meta(meta::CLIENT_INFO).as_ref());
            if let Some(name) = name.or_else(|| arrival.session.as_ref()?.name()) {
                record.set_client_name(name);
            }
        }
    }

    async fn answer(
        &self,
        id: &RequestId,
        request: Request,
        client: ClientProfile,
        arrival: &mut Arrival,
    ) -> Answer {
        let name = request.method.clone();
        // A client may probe with one era, and go on with the other.
        if name == method::INITIALIZE
            && (client.era == Era::Handshake || request.params.has("protocolVersion"))
        {
            let client = ClientProfile {
                era: Era::Handshake,
                capabilities: Capabilities::read(request.params.get("capabilities")),
                ..client
            };
            let context = arrival.context(client, Arc::new(Silent));
            return Box::pin(handshake::initialize(&self.gateway, &request, &context)).await;
        }
        check_method(&request, &client)?;
        if client.era == Era::Handshake {
            return self.answer_handshake_client(request, client, arrival).await;
        }
        let answer = match name.as_str() {
            method::DISCOVER => {
                handshake::discover(&self.gateway, &arrival.context(client, Arc::new(Silent)))
                    .boxed()
                    .await
            }
            method::LISTEN => {
                listen::listen(&self.gateway, id, &request, client, arrival)
                    .boxed()
                    .await
            }
            _ => self.held.run(&self.gateway, request, client, arrival).await,
        };
        shape::for_modern_client(&name, answer)
    }

    async fn answer_handshake_client(
        &self,
        request: Request,
        client: ClientProfile,
        arrival: &Arrival,
    ) -> Answer {
        match request.method.as_str() {
            method::PING => return Ok(Object::default().into()),
            method::SUBSCRIBE | method::UNSUBSCRIBE => {
                return listen::change_subscription(&self.gateway, &request, client, arrival)
                    .boxed()
                    .await;
            }
            method::SET_LOG_LEVEL => drop(envelope::log_level(request.params.get("level"))?),
            _ => {}
        }
        let downstream = Arc::new(HandshakeDownstream::new(&request, arrival));
        let context = arrival.context(client, downstream);
        gateway::dispatch(&self.gateway, request, &context, &arrival.record).await
    }

    /// Returns the other replica, if any, that holds the call or result which this request
    /// continues.
    pub fn holder_of(&self, request: &Request, caller: &Caller) -> Option<url::Url> {
        let of_call = held::other_holder(&self.gateway, request, caller);
        of_call.or_else(|| gateway::holder_of_result(request, caller, &self.gateway))
    }
}

/// Refuses a method that the client's era does not have, or that needs a capability it lacks.
fn check_method(request: &Request, client: &ClientProfile) -> Result<(), RpcError> {
    let lacking: &[&str] = if client.era == Era::Modern {
        &HANDSHAKE_ONLY
    } else {
        &MODERN_ONLY
    };
    if lacking.contains(&&*request.method) {
        let message = format!("Method not found: {}", excerpt(&request.method, 128));
        return Err(RpcError::new(code::METHOD_NOT_FOUND, message));
    }
    let follows_tasks = request.subject_key() == Some("taskId")
        || (request.method == method::LISTEN
            && request.params.at(&["notifications", "taskIds"]).is_some());
    if follows_tasks
        && client.era == Era::Modern
        && client
            .capabilities
            .extension(Capabilities::TASKS_EXTENSION)
            .is_none()
    {
        let required = serde_json::json!({ "extensions": { Capabilities::TASKS_EXTENSION: {} } });
        let error = RpcError::new(
            code::MISSING_CAPABILITY,
            "The client has not declared the tasks extension",
        );
        return Err(error.with_data(serde_json::json!({ "requiredCapabilities": required })));
    }
    Ok(())
}
