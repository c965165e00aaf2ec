//! Sends the answers to a server's questions.

use std::sync::Arc;

use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::Error;
use super::inbox::{MAX_UNSENT_ANSWERS, Question, Receiver};
use super::link::Link;
use crate::protocol::Message;

/// Sends each answer as soon as it is ready, until the connection ends.
pub async fn answer_questions(
    receiver: Arc<Receiver>,
    questions: mpsc::Receiver<Question>,
    link: Arc<Link>,
) {
    let send = |question| send_answer(&receiver, question, &link);
    let answering = ReceiverStream::new(questions).for_each_concurrent(MAX_UNSENT_ANSWERS, send);
    let closed = &receiver.pending.closed;
    closed.run_until_cancelled(answering.boxed()).await;
}

async fn send_answer(receiver: &Receiver, question: Question, link: &Link) {
    let answering = question.withdrawn.run_until_cancelled(question.answer);
    let Some(answer) = answering.await else {
        return;
    };
    receiver.close_question(&question.id);
    let reply = Message::Reply(Some(question.id), answer);
    // If the answer does not arrive, the server waits for ever, and so would the call.
    match (link.send(reply.into()).await, question.via) {
        (Err(error), Some(call)) => receiver.pending.fail(call, error.into_unretryable()),
        (Err(Error::Forgotten), None) => receiver.pending.close(Error::Forgotten),
        _ => {}
    }
}
