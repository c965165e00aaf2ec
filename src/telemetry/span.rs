//! Spans by OpenTelemetry's conventions for MCP. They hold no arguments, results or messages.

use std::collections::HashMap;

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;

use super::{Outcome, clip, exporter};
use crate::protocol::{Request, meta, method};

/// The keys of `_meta`, and the headers, that carry a trace.
const CARRIERS: [&str; 2] = ["traceparent", "tracestate"];

/// A span of another process, or of a script, under which ours go.
#[derive(Clone, Debug)]
pub struct Parent(Box<Context>);

impl Parent {
    /// The parent that a request's headers name. It is `None` while traces are off.
    pub fn in_headers(headers: &HeaderMap) -> Option<Self> {
        Self::read(|name| Some(headers.get(name)?.to_str().ok()?.into()))
    }

    fn read(value_of: impl Fn(&str) -> Option<String>) -> Option<Self> {
        exporter::tracer()?;
        let pairs = CARRIERS.map(|name| Some((name.to_owned(), value_of(name)?)));
        let carrier: HashMap<_, _> = pairs.into_iter().flatten().collect();
        let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
        let is_valid = context.span().span_context().is_valid();
        is_valid.then(|| Self(context.into()))
    }
}

impl From<&Span> for Parent {
    fn from(span: &Span) -> Self {
        Self(span.as_parent().into())
    }
}

/// One request, as its server or as its client. It ends when it is dropped.
#[derive(Debug)]
pub struct Span {
    span: opentelemetry_sdk::trace::Span,
    method: String,
    subject: Option<String>,
    /// Whether the subject is a name that we list, and so is safe to put in the span's name.
    is_listed: bool,
    outcome: Outcome,
    error_code: Option<i64>,
}

impl Span {
    /// The span of a request that we serve, while traces are on. `_meta` comes before the headers.
    pub(super) fn serving(
        request: &Request,
        in_headers: impl FnOnce() -> Option<Parent>,
    ) -> Option<Box<Self>> {
        exporter::tracer()?;
        let in_meta = Parent::read(|key| Some(request.meta(key)?.text()?.into()));
        let parent = in_meta.or_else(in_headers).map(|parent| *parent.0);
        Self::start(SpanKind::Server, request, &parent.unwrap_or_default())
    }

    /// The span of a request that we send on for this one. The request then names it as its parent.
    pub(super) fn sending(&self, request: &mut Request) -> Option<Box<Self>> {
        let mut child = Self::start(SpanKind::Client, request, &self.as_parent())?;
        child.is_listed = true;
        let mut carrier = HashMap::new();
        TraceContextPropagator::new().inject_context(&child.as_parent(), &mut carrier);
        meta::remove(&mut request.params, &CARRIERS);
        for key in CARRIERS {
            if let Some(value) = carrier.get(key).filter(|value| !value.is_empty()) {
                request.params.set_within(meta::KEY, key, value.as_str());
            }
        }
        Some(child)
    }

    fn start(kind: SpanKind, request: &Request, parent: &Context) -> Option<Box<Self>> {
        let tracer = exporter::tracer()?;
        let method = clip(&request.method);
        let builder = tracer.span_builder(method.clone()).with_kind(kind);
        Some(Box::new(Self {
            span: builder.start_with_context(tracer, parent),
            method,
            subject: request
                .subject()
                .map(|it| clip(&crate::secrets::scrub(&it))),
            is_listed: false,
            outcome: Outcome::Cancelled,
            error_code: None,
        }))
    }

    fn as_parent(&self) -> Context {
        Context::new().with_remote_span_context(self.span.span_context().clone())
    }

    pub(super) fn trace_id(&self) -> String {
        self.span.span_context().trace_id().to_string()
    }

    /// Adds an attribute.
    pub fn set(&mut self, key: &'static str, value: impl ToString) {
        self.span
            .set_attribute(KeyValue::new(key, value.to_string()));
    }

    /// Names the span after a tool that we list.
    pub(super) fn set_tool(&mut self, name: &str) {
        self.subject = Some(name.into());
        self.is_listed = true;
    }

    pub fn set_outcome(&mut self, outcome: Outcome) {
        self.outcome = outcome;
    }

    pub fn set_error_code(&mut self, code: i64) {
        self.error_code = Some(code);
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        self.set("mcp.method.name", self.method.clone());
        let subject_key = match self.method.as_str() {
            method::CALL_TOOL => Some("gen_ai.tool.name"),
            method::GET_PROMPT => Some("gen_ai.prompt.name"),
            _ => None,
        };
        match (subject_key, self.subject.take()) {
            (Some(key), Some(name)) => {
                if self.is_listed || self.outcome == Outcome::Ok {
                    self.span.update_name(format!("{} {name}", self.method));
                }
                self.set(key, name);
            }
            (None, Some(uri)) if self.method.starts_with("resources/") => {
                self.set("mcp.resource.uri", uri);
            }
            _ => {}
        }
        if self.method == method::CALL_TOOL {
            self.set("gen_ai.operation.name", "execute_tool");
        }
        if let Some(code) = self.error_code {
            self.set("rpc.response.status_code", code);
        }
        if self.outcome != Outcome::Ok {
            let name = self.outcome.name();
            let kind = self.error_code.map_or(name.into(), |code| code.to_string());
            self.set("error.type", kind);
            self.span.set_status(Status::error(name));
        }
    }
}

/// Adds the trace that a request of ours carries to the headers that it is sent with.
pub fn add_trace_headers(headers: &mut HeaderMap, request: &Request) {
    if exporter::tracer().is_none() {
        return;
    }
    for key in CARRIERS {
        let value = request.meta(key);
        let value = value.and_then(|value| HeaderValue::from_str(&value.text()?).ok());
        if let Some(value) = value {
            headers.entry(HeaderName::from_static(key)).or_insert(value);
        }
    }
}
