//! Completes a request that a server answers with `input_required`.

use std::time::Duration;

use futures_util::future::try_join_all;
use reqwest::header::HeaderMap;

use super::{Cause, Client, Error};
use crate::limits::Backoff;
use crate::protocol::shape::needs_input;
use crate::protocol::{Json, Object, Request, method};
use crate::text::quote;

/// Retries are paced, since a server that asks for nothing but a retry may be shedding load.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const MAX_PLAIN_RETRIES: u32 = 30;

impl Client {
    /// Forwards a request until it has a result that its client can take. A client that cannot
    /// take `input_required` is asked each question by its `Downstream`.
    pub async fn call(
        &self,
        mut request: Request,
        cause: &Cause,
        headers: &HeaderMap,
    ) -> Result<Json, Error> {
        let mut backoff = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE);
        let mut is_retry = false;
        let mut plain_retries = 0;
        loop {
            let outcome = self.forward(request.clone(), cause, headers).await;
            // After the first round, sending the call again from its start would repeat that round.
            let result = outcome.map_err(|error| {
                if is_retry {
                    error.into_unretryable()
                } else {
                    error
                }
            })?;
            if !request.may_need_input() || !needs_input(&result) {
                return Ok(result);
            }
            // The copy frees this round's result memory, which the next round may need.
            let mut fields = result.detached().into_object().unwrap_or_default();
            drop(result);
            let questions = fields
                .object("inputRequests")
                .unwrap_or_default()
                .into_owned();
            let asks_for_roots = |question: &Json| {
                question
                    .object()
                    .is_some_and(|fields| fields.has_text("method", method::LIST_ROOTS))
            };
            if !cause.allows_roots
                && questions
                    .iter()
                    .any(|(_, question)| asks_for_roots(question))
            {
                return Err(Error::NoAnswer(
                    "roots are not passed to this server".into(),
                ));
            }
            if !questions.is_empty() && cause.client.takes_input_required {
                return Ok(fields.into());
            }

            request.params.remove("inputResponses");
            request.params.remove("requestState");
            let state = fields
                .remove("requestState")
                .filter(|state| !state.is_null());
            if !questions.is_empty() {
                request
                    .params
                    .set("inputResponses", ask_all(&questions, cause).await?);
            } else if plain_retries == MAX_PLAIN_RETRIES {
                return Err(Error::Lost(format!(
                    "it still says input_required after {plain_retries} retries"
                )));
            } else if state.is_some() {
                plain_retries += 1;
                backoff.wait().await;
            } else {
                return Err(Error::NotMcp(
                    "its input_required result asks for nothing".into(),
                ));
            }
            if let Some(state) = state {
                request.params.set("requestState", state);
            }
            is_retry = true;
        }
    }
}

async fn ask_all(questions: &Object, cause: &Cause) -> Result<Object, Error> {
    let _waiting_for_the_client = cause.deadline.pause();
    let ask = async |question: Json| {
        let question = question.into_object().unwrap_or_default();
        let method = question.text("method").unwrap_or_default();
        let params = question.object("params").unwrap_or_default().into_owned();
        let answer = cause
            .downstream
            .request(Request::new(&method, params))
            .await;
        answer.map_err(|error| Error::NoAnswer(quote(&error.message(), 300)))
    };
    let asking: Vec<_> = questions
        .iter()
        .map(|(_, question)| ask(question.clone()))
        .collect();
    let answers = try_join_all(asking).await?;
    let mut responses = Object::default();
    for ((key, _), answer) in questions.iter().zip(answers) {
        responses.push(&key, answer);
    }
    Ok(responses)
}
