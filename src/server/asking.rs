//! Sends notifications and questions to a client during one of its requests, in each era.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::{Arrival, ClientSession, Outlet, outlet};
use crate::limits::{Holder, SlotGuard};
use crate::protocol::{
    Answer, Capabilities, ClientProfile, Downstream, Json, LogFilter, Request, RpcError, code,
    meta, method,
};

/// The stream of one request, and what the client wants to read on it.
pub struct ReplyStream {
    outlet: Option<Outlet>,
    progress_token: Option<Json>,
    logs: LogFilter,
}

impl ReplyStream {
    pub fn new(request: &Request, arrival: &Arrival, logs: LogFilter) -> Self {
        let progress_token = request
            .meta(meta::PROGRESS_TOKEN)
            .filter(|token| !token.is_null());
        Self {
            outlet: arrival.outlet.clone(),
            progress_token,
            logs,
        }
    }

    fn report_progress(&self, mut report: Request) {
        if let (Some(outlet), Some(token)) = (&self.outlet, &self.progress_token) {
            report.params.set(meta::PROGRESS_TOKEN, token.clone());
            outlet.offer(report);
        }
    }
}

/// Before 2026-07-28: a question is a request, and its answer comes back through the session.
pub struct HandshakeDownstream {
    stream: ReplyStream,
    session: Option<Arc<ClientSession>>,
}

impl HandshakeDownstream {
    pub fn new(request: &Request, arrival: &Arrival) -> Self {
        Self {
            stream: ReplyStream::new(request, arrival, LogFilter::None),
            session: arrival.session.clone(),
        }
    }
}

impl Downstream for HandshakeDownstream {
    fn notify(&self, notification: Request) {
        if notification.method == method::PROGRESS {
            self.stream.report_progress(notification);
        } else if let Some(session) = &self.session {
            session.notify_on(self.stream.outlet.as_ref(), notification);
        }
    }

    fn request(&self, question: Request) -> BoxFuture<'_, Answer> {
        match &self.session {
            Some(session) => session
                .ask_on(self.stream.outlet.as_ref(), question)
                .boxed(),
            None => {
                let message = "The client sends no Mcp-Session-Id, so it cannot be asked";
                std::future::ready(Err(RpcError::new(code::METHOD_NOT_FOUND, message))).boxed()
            }
        }
    }
}

/// A question that waits to go out in an `input_required` result.
pub struct Question {
    pub request: Request,
    pub answer: oneshot::Sender<Json>,
    /// The question's memory. Even a withdrawn question is kept until the client comes back.
    _room: SlotGuard,
}

/// On 2026-07-28: a question ends the request with `input_required`, and a retry brings the answer.
pub struct ModernDownstream {
    /// The stream of the latest retry.
    pub stream: Mutex<ReplyStream>,
    caller: Holder,
    capabilities: Capabilities,
    /// `None` if the request cannot end in `input_required`, or the client can answer nothing.
    questions: Option<mpsc::UnboundedSender<Question>>,
}

impl ModernDownstream {
    /// Returns the downstream for this request, and the queue of its questions if it can have any.
    pub fn new(
        request: &Request,
        client: &ClientProfile,
        arrival: &Arrival,
    ) -> (Self, Option<mpsc::UnboundedReceiver<Question>>) {
        let may_be_asked = request.may_need_input() && !client.capabilities.is_empty();
        let (questions, asked) = may_be_asked.then(mpsc::unbounded_channel).unzip();
        let downstream = Self {
            stream: Mutex::new(ReplyStream::new(request, arrival, client.logs)),
            caller: arrival.caller.name.clone(),
            capabilities: client.capabilities.clone(),
            questions,
        };
        (downstream, asked)
    }
}

impl Downstream for ModernDownstream {
    fn notify(&self, notification: Request) {
        let stream = self.stream.lock();
        match (notification.method.as_str(), &stream.outlet) {
            (method::PROGRESS, _) => stream.report_progress(notification),
            (method::LOG_MESSAGE, _) if !stream.logs.admits(notification.params.read("level")) => {}
            (_, Some(outlet)) => outlet.offer(notification),
            (_, None) => {}
        }
    }

    fn request(&self, request: Request) -> BoxFuture<'_, Answer> {
        async move {
            self.capabilities.check(&request)?;
            let fits_a_result =
                [method::ELICIT, method::LIST_ROOTS, method::SAMPLE].contains(&&*request.method);
            let Some(questions) = self.questions.as_ref().filter(|_| fits_a_result) else {
                let message = "A 2026-07-28 client cannot be asked this here";
                return Err(RpcError::new(code::METHOD_NOT_FOUND, message));
            };
            let (answer, answered) = oneshot::channel();
            let params = Json::from(request.params).detached();
            let _room = outlet::reserve_unread(params.size(), &self.caller);
            let _room = _room.ok_or_else(outlet::backlog_error)?;
            let request = Request::new(&request.method, params.into_object().unwrap_or_default());
            let _ = questions.send(Question {
                request,
                answer,
                _room,
            });
            answered
                .await
                .map_err(|_| RpcError::new(code::CANCELLED, "The client did not answer"))
        }
        .boxed()
    }
}
