//! One request's log line. Each layer adds what it learns, and the line is written when the last
//! one lets go, so a streamed reply or an abandoned call is logged when it really ends.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::metrics;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Outcome {
    #[default]
    Ok,
    ToolError,
    /// A JSON-RPC error.
    Error,
    UnknownTool,
    /// The upstream gave no answer that could be passed on.
    UpstreamError,
    RateLimited,
    Overloaded,
    Timeout,
    Cancelled,
    Panic,
    /// An HTTP refusal, by its cause.
    Refused(&'static str),
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::ToolError => "tool_error",
            Self::Error => "error",
            Self::UnknownTool => "unknown_tool",
            Self::UpstreamError => "upstream_error",
            Self::RateLimited => "rate_limited",
            Self::Overloaded => "overloaded",
            Self::Timeout => "timeout",
            Self::Cancelled => "cancelled",
            Self::Panic => "panic",
            Self::Refused(cause) => cause,
        }
    }
}

#[derive(Clone, Debug, Default)]
struct Fields {
    caller: Option<Arc<str>>,
    /// What the issuer calls the caller.
    name: Option<Arc<str>>,
    method: Option<String>,
    tool: Option<String>,
    status: Option<u16>,
    outcome: Outcome,
    reason: Option<String>,
    is_probe: bool,
    tool_is_listed: bool,
}

/// What is known of one request. Dropping it writes the log line, and counts it in the metrics.
#[derive(Debug)]
pub struct Record {
    pub id: String,
    client: Option<IpAddr>,
    /// `POST /mcp`, or a transport's name. A record with none is not logged.
    route: String,
    started: Instant,
    fields: Mutex<Fields>,
    /// The request that this one is a part of, which gives it its id and status.
    whole: Option<Arc<Record>>,
}

/// A caller chooses these texts, so their length is bounded here.
fn clip(text: &str) -> String {
    text[..text.floor_char_boundary(128)].to_owned()
}

impl Record {
    /// The record of a request that has just come.
    pub fn new(route: &str, client: Option<IpAddr>) -> Arc<Self> {
        Arc::new(Self {
            id: hex::encode(rand::random::<[u8; 8]>()),
            client,
            route: clip(route),
            started: Instant::now(),
            fields: Mutex::default(),
            whole: None,
        })
    }

    /// For work of our own, which nobody has asked for.
    pub fn unlogged() -> Arc<Self> {
        Self::new("", None)
    }

    /// A line of its own for one call among several in this request.
    pub fn part(self: &Arc<Self>) -> Arc<Self> {
        let fields = self.fields.lock();
        Arc::new(Self {
            id: self.id.clone(),
            client: self.client,
            route: self.route.clone(),
            started: Instant::now(),
            fields: Mutex::new(Fields {
                caller: fields.caller.clone(),
                name: fields.name.clone(),
                ..Fields::default()
            }),
            whole: Some(self.clone()),
        })
    }

    /// Notes who sent the request.
    pub fn set_caller(&self, name: &Arc<str>) {
        self.fields.lock().caller = Some(name.clone());
    }

    /// Notes what the issuer calls the caller.
    pub fn set_name(&self, name: &Arc<str>) {
        self.fields.lock().name = Some(name.clone());
    }

    /// Notes the method and the tool. Take them from the body, as older revisions check no header.
    pub fn set_method(&self, method: &str, tool: Option<&str>) {
        let mut fields = self.fields.lock();
        fields.method = Some(clip(method));
        fields.tool = tool.map(clip);
    }

    /// Notes the HTTP status.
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

    /// The outcome so far.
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

        let status = fields
            .status
            .or_else(|| self.whole.as_ref()?.fields.lock().status);
        // A target must be a literal.
        macro_rules! log_under {
            ($target:literal) => {
                tracing::info!(
                    target: $target,
                    request_id = self.id,
                    client = self.client.map(display),
                    caller = fields.caller.as_deref(),
                    name = fields.name.as_deref(),
                    route = self.route,
                    method = fields.method,
                    tool = fields.tool,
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
    }
}
