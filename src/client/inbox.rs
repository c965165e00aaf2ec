//! Takes what a server sends, whatever the transport, and hands each message to whom it concerns.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::link::Link;
use super::lists::Announcements;
use super::pending::{PendingRequests, Purpose};
use super::{Cause, Error, Options, Origin};
use crate::limits::{Holder, ResultMemory};
use crate::protocol::{
    Answer, Downstream, Json, ListKind, Message, Object, Request, RequestId, RpcError, Silent,
    code, meta, method,
};

/// A server's questions beyond this many open ones are refused.
const MAX_OPEN_QUESTIONS: usize = 1024;
/// A question with a longer id is ignored, since even a refusal would have to keep that.
const MAX_ID_BYTES: usize = 1024;

/// Where a server's questions, and the notifications that the client does not use itself, go.
pub trait Inbox: Send + Sync {
    /// Takes a notification.
    fn notify(&self, notification: Request, origin: Origin);

    /// Takes a question. The future is dropped if the server withdraws it.
    fn ask(&self, question: Request, origin: Origin) -> BoxFuture<'static, Answer>;

    /// Sees the answer to a call before any later message is read.
    fn observe(&self, _cause: &Cause, _answer: &Answer) {}
}

/// The inbox of a command of our own, whose calls all have one user.
pub struct AsksTheCaller;

impl Inbox for AsksTheCaller {
    fn notify(&self, _: Request, _: Origin) {}

    fn ask(&self, question: Request, origin: Origin) -> BoxFuture<'static, Answer> {
        let calls = match origin {
            Origin::Call(cause) => vec![cause],
            Origin::Shared { running, .. } => running,
        };
        async move {
            let _waiting: Vec<_> = calls.iter().map(|call| call.deadline.pause()).collect();
            match calls.first() {
                Some(call) => call.downstream.request(question).await,
                None => Silent.request(question).await,
            }
        }
        .boxed()
    }
}

/// The largest result that is read. A reload may change it while connections are open.
#[derive(Clone, Default)]
pub struct SizeLimit(Arc<AtomicUsize>);

impl SizeLimit {
    /// A limit of this many bytes.
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(bytes.into()))
    }

    /// Changes the limit for every connection that shares it.
    pub fn set(&self, bytes: usize) {
        self.0.store(bytes, Relaxed);
    }

    /// The most to read of one message, which wraps its result in a little more.
    pub(super) fn of_a_message(&self) -> usize {
        self.0.load(Relaxed).saturating_add(64 << 10)
    }

    /// The error for a message that is larger.
    pub(super) fn exceeded(&self) -> Error {
        Error::TooLarge(self.0.load(Relaxed))
    }
}

/// A server's question, on its way to being answered.
pub struct Question {
    id: RequestId,
    /// The request on whose stream it came.
    via: Option<i64>,
    answer: BoxFuture<'static, Answer>,
    withdrawn: CancellationToken,
}

/// The receiving half of a connection, which its link feeds.
pub struct Receiver {
    pub pending: PendingRequests,
    pub size_limit: SizeLimit,
    pub memory: ResultMemory,
    /// What a message is counted under until it is known whose it is.
    pub holder: Holder,
    pub announcements: Announcements,
    inbox: Arc<dyn Inbox>,
    questions: mpsc::Sender<Question>,
    open_questions: Mutex<HashMap<RequestId, CancellationToken>>,
}

impl Receiver {
    /// The questions that it returns are for `answer_all`.
    pub fn new(options: &Options) -> (Arc<Self>, mpsc::Receiver<Question>) {
        let (questions, to_answer) = mpsc::channel(2 * MAX_OPEN_QUESTIONS);
        let receiver = Self {
            pending: PendingRequests::default(),
            size_limit: options.size_limit.clone(),
            memory: options.memory.clone(),
            holder: format!("connection {}", rand::random::<u64>()).into(),
            announcements: Announcements::default(),
            inbox: options.inbox.clone(),
            questions,
            open_questions: Mutex::default(),
        };
        (Arc::new(receiver), to_answer)
    }

    /// Takes a message or a batch, which came on the stream of request `via` if that is known.
    pub fn receive(&self, json: Json, via: Option<i64>) {
        self.pending.note_life();
        let (batch, single) = match json.is_array() {
            true => (json.into_array(), None),
            false => (None, Some(json)),
        };
        let messages = batch
            .into_iter()
            .flatten()
            .chain(single)
            .filter_map(Json::into_object)
            .flat_map(Message::read);
        for message in messages {
            match message {
                Message::Reply(Some(id), answer) => {
                    if let Some(id) = our_id(&id) {
                        self.take_reply(id, answer);
                    }
                }
                // An error with no id is about the request whose reply it is.
                Message::Reply(None, Err(error)) => {
                    if let Some(id) = via {
                        self.take_reply(id, Err(error));
                    }
                }
                Message::Reply(None, Ok(_)) => {}
                Message::Notification(notification) => self.take_notification(notification, via),
                Message::Request(id, question) => self.take_question(id, question, via),
            }
        }
    }

    fn take_reply(&self, id: i64, answer: Answer) {
        if let Some(Purpose::Call(cause)) = self.pending.purpose(id) {
            self.inbox.observe(&cause, &answer);
        }
        self.pending.answer(id, answer.map_err(Error::Rpc));
    }

    fn take_notification(&self, notification: Request, via: Option<i64>) {
        let id_in = |json: Option<Json>| our_id(&json?.read().ok()?);
        let via = via.or_else(|| id_in(notification.meta(meta::SUBSCRIPTION_ID)));
        if let Some(Purpose::Subscription(listener)) = via.and_then(|id| self.pending.purpose(id)) {
            return listener.notify(notification);
        }
        match notification.method.as_str() {
            method::PROGRESS => {
                let token = id_in(notification.params.get(meta::PROGRESS_TOKEN).cloned());
                let is_another_calls = via.is_some() && via != token;
                if let Some(Purpose::Call(cause)) = token.and_then(|id| self.pending.purpose(id))
                    && !is_another_calls
                {
                    cause.deadline.extend();
                    cause.downstream.notify(notification);
                }
            }
            method::CANCELLED => {
                let question = notification.params.read::<RequestId>("requestId");
                let withdrawn = question.and_then(|id| self.open_questions.lock().remove(&id));
                withdrawn.iter().for_each(CancellationToken::cancel);
            }
            method::ACKNOWLEDGED => self.announcements.note_stream_opened(),
            name => match ListKind::ALL
                .into_iter()
                .find(|kind| kind.notification() == name)
            {
                Some(kind) => self.announcements.note_change(kind),
                None => self.inbox.notify(notification, self.pending.origin(via)),
            },
        }
    }

    fn take_question(&self, id: RequestId, question: Request, via: Option<i64>) {
        if matches!(&id, RequestId::String(text) if text.len() > MAX_ID_BYTES) {
            return;
        }
        let Ok(place) = self.questions.try_reserve() else {
            return;
        };
        let answer = if question.method == method::PING {
            std::future::ready(Ok(Object::default().into())).boxed()
        } else if self.open_questions.lock().len() >= MAX_OPEN_QUESTIONS {
            let message = format!("{MAX_OPEN_QUESTIONS} questions already wait for their answers");
            std::future::ready(Err(RpcError::new(code::OVERLOADED, message))).boxed()
        } else {
            self.inbox.ask(question, self.pending.origin(via))
        };
        let withdrawn = CancellationToken::new();
        self.open_questions
            .lock()
            .insert(id.clone(), withdrawn.clone());
        place.send(Question {
            id,
            via,
            answer,
            withdrawn,
        });
    }

    /// Whether the server waits for an answer.
    pub fn has_open_questions(&self) -> bool {
        !self.open_questions.lock().is_empty()
    }

    /// Sends the answer to each of the server's questions, until the connection ends.
    pub async fn answer_all(
        self: Arc<Self>,
        mut questions: mpsc::Receiver<Question>,
        link: Arc<Link>,
    ) {
        let mut answering = FuturesUnordered::new();
        loop {
            let has_room = answering.len() < 2 * MAX_OPEN_QUESTIONS;
            tokio::select! {
                Some(question) = questions.recv(), if has_room => {
                    answering.push(self.answer(question, &link));
                }
                Some(()) = answering.next() => {}
                () = self.pending.closed.cancelled() => return,
            }
        }
    }

    async fn answer(&self, question: Question, link: &Link) {
        let Some(answer) = question
            .withdrawn
            .run_until_cancelled(question.answer)
            .await
        else {
            return;
        };
        self.pending.note_life();
        self.open_questions.lock().remove(&question.id);
        let Err(error) = link
            .send(Message::Reply(Some(question.id), answer).into())
            .await
        else {
            return;
        };
        // The server would wait for ever, and with it the call.
        match (question.via, error) {
            (Some(call), error) => self.pending.fail(call, error.in_mid_call()),
            (None, Error::Forgotten) => self.pending.close(Error::Forgotten),
            (None, _) => {}
        }
    }
}

/// Some servers give our numbers back as text.
fn our_id(id: &RequestId) -> Option<i64> {
    match id {
        RequestId::Number(number) => Some(*number),
        RequestId::String(text) => text.parse().ok(),
    }
}
