//! Takes a script's calls along the road, and brings their answers back to it.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::report::Report;
use super::value::reply_for;
use crate::gateway::Gateway;
use crate::gateway::inner_call::{CallingScript, InnerCall};
use crate::gateway::scope::RequestScope;
use crate::limits::Clock;
use crate::policy::Provenance;
use crate::protocol::{Answer, Downstream, Object, Request, method, payload};
use crate::scripts::{Replies, Reply};
use crate::sources::RequestContext;
use crate::telemetry::{Outcome, Record};
use crate::text::{excerpt, quote, start_of_error};

const SHOWN_ARGUMENT_CHARS: usize = 200;

/// The road, which a script's calls enter from its start.
pub type Road = for<'a> fn(
    &'a Gateway,
    Request,
    &'a RequestContext,
    &'a Record,
    &'a InnerCall<'a>,
) -> BoxFuture<'a, Answer>;

/// What the calls of one script share.
pub struct Calls<'a> {
    pub road: Road,
    pub scope: &'a RequestScope<'a>,
    /// The record of the call that runs the script.
    pub parent: &'a Record,
    pub script: CallingScript,
    pub client: Arc<ScriptsClient>,
    pub replies: Replies,
    pub report: &'a Mutex<Report>,
    pub provenances: &'a Mutex<Vec<Provenance>>,
    /// Fires when the script has failed. Only the writes that have been sent are then waited for.
    pub has_failed: CancellationToken,
}

/// A call that is under way. It is reported when this is dropped, so one that is cut off is too.
struct Underway<'a> {
    calls: &'a Calls<'a>,
    id: u32,
    tool: String,
    arguments: Bytes,
    inner: InnerCall<'a>,
    record: Record,
    began: Instant,
}

impl Calls<'_> {
    /// Makes one call, and answers it.
    pub async fn make(&self, id: u32, tool: String, arguments: Bytes) {
        let limits = &self.scope.snapshot.settings.server;
        let request = payload::read_json(arguments.clone(), limits).map(|(given, _)| {
            let params = Object::default().with("name", tool.as_str());
            Request::new(method::CALL_TOOL, params.with("arguments", given))
        });
        let reply = match request {
            Ok(request) => self.send(id, tool, arguments, request).await,
            Err(refusal) => Some(Reply::Error(format!("It was not sent. {refusal}"))),
        };
        if let Some(reply) = reply {
            let sending = self.replies.send(id, reply);
            self.has_failed.run_until_cancelled(sending).await;
        }
    }

    async fn send(&self, id: u32, tool: String, given: Bytes, request: Request) -> Option<Reply> {
        if self.has_failed.is_cancelled() {
            return None;
        }
        let call = Underway {
            calls: self,
            id,
            record: self.parent.inner(&request),
            tool,
            arguments: given,
            inner: InnerCall::of(&self.script),
            began: Instant::now(),
        };
        let mut context = self.scope.context.clone();
        context.downstream = self.client.clone();
        context.param_headers = None;
        context.is_nested = !context.caller.is_local();
        // A script cannot be run again with the answers, so each question is asked within the call.
        context.client.takes_input_required = false;
        let gateway = self.scope.gateway;
        let mut answering = pin!((self.road)(
            gateway,
            request,
            &context,
            &call.record,
            &call.inner
        ));
        let answer = match self.has_failed.run_until_cancelled(&mut answering).await {
            Some(answer) => answer,
            None if call.inner.is_a_sent_write() => answering.await,
            None => return None,
        };
        Some(reply_for(answer))
    }
}

impl Drop for Underway<'_> {
    fn drop(&mut self) {
        let arguments = &self.arguments[..self.arguments.len().min(16 * SHOWN_ARGUMENT_CHARS)];
        let arguments = String::from_utf8_lossy(arguments);
        let arguments = start_of_error(arguments.trim_end(), SHOWN_ARGUMENT_CHARS);
        let tool = excerpt(&self.tool, 128);
        let call = format!("{tool}({arguments})");
        let outcome = self.record.outcome();
        let mut report = self.calls.report.lock();
        if self.inner.is_a_sent_write() {
            report.note_write(self.id, &call, outcome);
        }
        if outcome == Outcome::Cancelled {
            return report.note_unfinished(&tool);
        }
        let mut known = self.calls.provenances.lock();
        for provenance in self.inner.provenances.get_mut().drain(..) {
            if !known.contains(&provenance) {
                known.push(provenance);
            }
        }
        let millis = self.began.elapsed().as_millis();
        let told = format!("{call}: {} in {millis} ms", outcome.name());
        self.calls.client.report_progress(&quote(&told, 500));
    }
}

/// The client, as a script's calls reach it.
pub struct ScriptsClient {
    client: Arc<dyn Downstream>,
    pub clock: Clock,
    calls_ended: AtomicU64,
}

impl ScriptsClient {
    pub fn new(client: Arc<dyn Downstream>, clock: Clock) -> Arc<Self> {
        Arc::new(Self {
            client,
            clock,
            calls_ended: AtomicU64::new(0),
        })
    }

    fn report_progress(&self, message: &str) {
        let progress = json!(self.calls_ended.fetch_add(1, Relaxed) + 1);
        let params = Object::default().with("progress", progress);
        let report = Request::new(method::PROGRESS, params.with("message", message));
        self.client.notify(report);
    }
}

impl Downstream for ScriptsClient {
    /// A script's progress is the calls that it has made, and not how far each of them is.
    fn notify(&self, notification: Request) {
        if notification.method != method::PROGRESS {
            self.client.notify(notification);
        }
    }

    fn request(&self, question: Request) -> BoxFuture<'_, Answer> {
        async move {
            let _stop = self.clock.stop();
            self.client.request(question).await
        }
        .boxed()
    }
}
