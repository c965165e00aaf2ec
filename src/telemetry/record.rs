//! One request's log line. Each layer adds what it learns, and the line is written when the last
//! one lets go, so a streamed reply or an abandoned call is logged when it really ends.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use parking_lot::Mutex;

use super::recent::{self, RecentCall};
use super::span::{Parent, Span};
use super::{Outcome, clip, metrics};
use crate::protocol::Request;

#[derive(Debug, Default)]
struct Fields {
    caller: Option<Arc<str>>,
    /// What the issuer calls the caller.
    name: Option<Arc<str>>,
    /// What the client calls itself. It is noted only for the audit.
    client_name: Option<Arc<str>>,
    /// The span that the HTTP request names.
    parent: Option<Parent>,
    span: Option<Box<Span>>,
    method: Option<String>,
    tool: Option<String>,
    status: Option<u16>,
    outcome: Outcome,
    reason: Option<String>,
    is_probe: bool,
    tool_is_listed: bool,
    /// The id of the request's audit record, and that of the script which has made the request.
    audit_id: Option<(i64, i64)>,
    parent_audit_id: Option<(i64, i64)>,
    /// The tool whose script has made the request.
    script: Option<String>,
}

/// What is known of one request. Dropping it writes the log line, and counts it in the metrics.
#[derive(Debug)]
pub struct Record {
    pub id: String,
    pub address: Option<IpAddr>,
    /// `POST /mcp`, or a transport's name. A record with none is not logged.
    route: String,
    started: Instant,
    fields: Mutex<Fields>,
    /// The request that this one is a part of, which gives it its id and status.
    whole: Option<Arc<Record>>,
}

impl Record {
    pub fn new(route: &str, address: Option<IpAddr>) -> Arc<Self> {
        Arc::new(Self {
            id: format!("{:016x}", rand::random::<u64>()),
            address,
            route: clip(route),
            started: Instant::now(),
            fields: Mutex::default(),
            whole: None,
        })
    }

    /// A record that writes no log line, for work that no client has requested.
    pub fn unlogged() -> Arc<Self> {
        Self::new("", None)
    }

    /// A record with its own log line, for one of several calls in this request.
    pub fn part(self: &Arc<Self>) -> Arc<Self> {
        let mut part = self.sibling();
        part.whole = Some(self.clone());
        Arc::new(part)
    }

    /// A record with its own log line and span, for a call that this request's script makes.
    pub fn inner(&self, call: &Request) -> Self {
        let mut inner = self.sibling();
        let own = self.fields.lock();
        let fields = inner.fields.get_mut();
        fields.parent = own.span.as_deref().map(Parent::from);
        fields.parent_audit_id = own.audit_id;
        fields.script.clone_from(&own.tool);
        inner.set_method(&call.method, call.subject().as_deref());
        inner.start_span(call);
        inner
    }

    fn sibling(&self) -> Self {
        let fields = self.fields.lock();
        Self {
            id: self.id.clone(),
            address: self.address,
            route: self.route.clone(),
            started: Instant::now(),
            fields: Mutex::new(Fields {
                caller: fields.caller.clone(),
                name: fields.name.clone(),
                client_name: fields.client_name.clone(),
                parent: fields.parent.clone(),
                ..Fields::default()
            }),
            whole: None,
        }
    }

    /// Notes the key of the request's audit record, and returns that of its script's.
    pub fn link_to_audit(&self, id: (i64, i64)) -> Option<(i64, i64)> {
        let mut fields = self.fields.lock();
        fields.audit_id = Some(id);
        fields.parent_audit_id
    }

    pub fn set_caller(&self, name: &Arc<str>) {
        self.fields.lock().caller = Some(name.clone());
    }

    pub fn set_name(&self, name: &Arc<str>) {
        self.fields.lock().name = Some(name.clone());
    }

    pub fn name(&self) -> Option<Arc<str>> {
        self.fields.lock().name.clone()
    }

    pub fn set_client_name(&self, name: Arc<str>) {
        self.fields.lock().client_name = Some(name);
    }

    pub fn client_name(&self) -> Option<Arc<str>> {
        self.fields.lock().client_name.clone()
    }

    pub fn set_parent(&self, parent: Parent) {
        self.fields.lock().parent = Some(parent);
    }

    /// Starts the request's span, while traces are on. It ends with this record.
    pub fn start_span(&self, request: &Request) {
        if let Some(span) = Span::serving(request, || self.fields.lock().parent.clone()) {
            self.fields.lock().span = Some(span);
        }
    }

    /// Changes the request's span, if it has one.
    pub fn with_span(&self, change: impl FnOnce(&mut Span)) {
        if let Some(span) = &mut self.fields.lock().span {
            change(span);
        }
    }

    /// Starts the span of a request that is sent on for this one.
    pub fn start_client_span(&self, request: &mut Request) -> Option<Box<Span>> {
        self.fields.lock().span.as_ref()?.sending(request)
    }

    pub fn trace_id(&self) -> Option<String> {
        Some(self.fields.lock().span.as_ref()?.trace_id())
    }

    /// Notes the method and the tool. Take them from the body, as older revisions check no header.
    pub fn set_method(&self, method: &str, tool: Option<&str>) {
        let mut fields = self.fields.lock();
        fields.method = Some(clip(method));
        fields.tool = tool.map(clip);
    }

    pub fn set_status(&self, status: u16) {
        self.fields.lock().status = Some(status);
    }

    /// Notes how the request has ended, or would if it were dropped now.
    pub fn set_outcome(&self, outcome: Outcome) {
        self.fields.lock().outcome = outcome;
    }

    /// Notes why an upstream failed the request.
    pub fn set_reason(&self, reason: &str) {
        self.fields.lock().reason = Some(clip(reason));
    }

    /// Why an upstream failed the request, or which rule refused it.
    pub fn reason(&self) -> Option<String> {
        self.fields.lock().reason.clone()
    }

    pub fn outcome(&self) -> Outcome {
        self.fields.lock().outcome
    }

    /// Notes that the tool's name is one that we list, so that it may be a metric's label.
    pub fn set_tool_is_listed(&self) {
        self.fields.lock().tool_is_listed = true;
    }

    /// Logs the request under `toolgate::probe`, so that an operator can filter it out.
    pub fn set_probe(&self) {
        self.fields.lock().is_probe = true;
    }

    /// Gives the span what is known by now, and returns the id of its trace.
    fn end_span(&mut self) -> Option<String> {
        let fields = self.fields.get_mut();
        let mut span = fields.span.take()?;
        span.set_outcome(fields.outcome);
        span.set("toolgate.request_id", &self.id);
        if let Some(tool) = fields.tool.as_ref().filter(|_| fields.tool_is_listed) {
            span.set_tool(tool);
        }
        if let Some(caller) = &fields.caller {
            span.set("enduser.id", caller);
        }
        if let Some(address) = self.address {
            span.set("client.address", address);
        }
        let transport = self.address.map_or("pipe", |_| "tcp");
        span.set("network.transport", transport);
        Some(span.trace_id())
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        if self.route.is_empty() {
            return;
        }
        let fields = self.fields.get_mut();
        let took = self.started.elapsed();
        if let Some(status) = fields.status {
            metrics::count_request(&self.route, status);
        }
        metrics::count_refusal(fields.outcome);
        if fields.tool_is_listed || fields.outcome == Outcome::UnknownTool {
            let tool = fields.tool.as_deref().filter(|_| fields.tool_is_listed);
            metrics::count_call(tool, fields.outcome, took);
        }

        let trace_id = self.end_span();
        let fields = self.fields.get_mut();
        let status = fields
            .status
            .or_else(|| self.whole.as_ref()?.fields.lock().status);
        // A target must be a literal.
        macro_rules! log_under {
            ($target:literal) => {
                tracing::info!(
                    target: $target,
                    request_id = self.id,
                    trace_id,
                    client = self.address.map(display),
                    caller = fields.caller.as_deref(),
                    name = fields.name.as_deref(),
                    route = self.route,
                    method = fields.method,
                    tool = fields.tool,
                    script = fields.script,
                    status,
                    outcome = fields.outcome.name(),
                    reason = fields.reason,
                    duration_ms = took.as_micros() as f64 / 1000.0,
                    "request"
                )
            };
        }
        if fields.is_probe {
            log_under!("toolgate::probe")
        } else {
            log_under!("toolgate::request")
        }
        if let Some(tool) = fields.tool.take() {
            recent::remember(RecentCall {
                began: SystemTime::now() - took,
                took,
                request_id: std::mem::take(&mut self.id),
                caller: fields.caller.take(),
                name: fields.name.take(),
                address: self.address,
                tool,
                outcome: fields.outcome.name(),
                reason: fields.reason.take(),
            });
        }
    }
}
