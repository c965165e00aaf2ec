//! Routes each message from a server, whatever its transport: replies, notifications and questions.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::announcements::Announcements;
use super::pending::{PendingRequests, Purpose};
use super::{Error, Inbox, Options, SizeLimit};
use crate::limits::{Holder, ResultMemory};
use crate::protocol::{
    Answer, Json, ListKind, Message, Object, Request, RequestId, RpcError, code, meta, method,
};

/// A server's questions beyond this many open ones are refused.
const MAX_OPEN_QUESTIONS: usize = 1024;
/// The open questions and the refusals of further ones may be this many together.
pub const MAX_UNSENT_ANSWERS: usize = 2 * MAX_OPEN_QUESTIONS;
/// A question with a longer id is ignored, since even a refusal would have to keep the id.
const MAX_ID_BYTES: usize = 1024;

/// A server's question whose answer has not been sent yet.
pub struct Question {
    pub id: RequestId,
    /// The request on whose stream it came.
    pub via: Option<i64>,
    pub answer: BoxFuture<'static, Answer>,
    pub withdrawn: CancellationToken,
}

/// The receiving half of a connection, which its link feeds.
pub struct Receiver {
    pub pending: PendingRequests,
    pub size_limit: SizeLimit,
    pub memory: ResultMemory,
    /// The name to which a message's memory is charged until its caller is known.
    pub holder: Holder,
    pub announcements: Announcements,
    inbox: Arc<dyn Inbox>,
    questions: mpsc::Sender<Question>,
    open_questions: Mutex<HashMap<RequestId, CancellationToken>>,
}

impl Receiver {
    /// Returns the receiver, and the queue of questions for `answer_questions`.
    pub fn new(options: &Options) -> (Arc<Self>, mpsc::Receiver<Question>) {
        let (questions, to_answer) = mpsc::channel(MAX_UNSENT_ANSWERS);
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
        self.pending.reset_silence();
        if !json.is_array() {
            return self.take_message(json, via);
        }
        for member in json.into_array().unwrap_or_default() {
            self.take_message(member, via);
        }
    }

    fn take_message(&self, json: Json, via: Option<i64>) {
        let Some(Ok(message)) = json.into_object().map(Message::read) else {
            return;
        };
        match message {
            Message::Reply(Some(id), answer) if let Some(id) = our_id(&id) => {
                self.take_reply(id, answer);
            }
            // An error with no id belongs to the request on whose stream it came.
            Message::Reply(None, Err(error)) if let Some(id) = via => {
                self.take_reply(id, Err(error))
            }
            Message::Reply(..) => {}
            Message::Notification(notification) => self.take_notification(notification, via),
            Message::Request(id, question) => self.take_question(id, question, via),
        }
    }

    fn take_reply(&self, id: i64, answer: Answer) {
        if let Some(cause) = self.pending.cause(id) {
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
                if let Some(cause) = token.and_then(|id| self.pending.cause(id))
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
            method::ACKNOWLEDGED => self.announcements.mark_lists_stale(),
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

    /// Whether the server waits for an answer from us.
    pub fn has_open_questions(&self) -> bool {
        !self.open_questions.lock().is_empty()
    }

    /// Notes that a question has its answer, so that the server no longer waits for us.
    pub fn close_question(&self, id: &RequestId) {
        self.pending.reset_silence();
        self.open_questions.lock().remove(id);
    }
}

/// Reads the id of one of our requests. Some servers return the number as a string.
pub fn our_id(id: &RequestId) -> Option<i64> {
    match id {
        RequestId::Number(number) => Some(*number),
        RequestId::String(text) => text.parse().ok(),
    }
}
