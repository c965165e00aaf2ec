//! Prometheus metrics. Every label is one of our own words or a listed tool's name, never a
//! caller's text.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use parking_lot::Mutex;
use prometheus::{
    HistogramVec, IntCounterVec, Registry, TextEncoder, register_gauge_vec_with_registry,
    register_histogram_vec_with_registry, register_int_counter_vec_with_registry,
};

use super::Outcome;

const ROUTES: [&str; 10] = [
    "admin",
    "mcp",
    "sse",
    "messages",
    "console",
    "metrics",
    "health",
    "ready",
    ".well-known",
    "",
];
const SECONDS: [f64; 11] = [
    0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 60.0,
];
/// The most tool names that become labels, since an upstream may keep listing new ones.
const MAX_TOOLS: usize = 500;

struct Metrics {
    /// Holds the counters and the histogram. Gauges are made anew for each scrape.
    registry: Registry,
    requests: IntCounterVec,
    refusals: IntCounterVec,
    calls: IntCounterVec,
    refreshes: IntCounterVec,
    rule_refusals: IntCounterVec,
    masked: IntCounterVec,
    latency: HistogramVec,
    tools: Mutex<HashSet<String>>,
}

static METRICS: LazyLock<Option<Metrics>> = LazyLock::new(|| {
    let registry = Registry::new();
    let counter = |name: &str, help: &str, labels: &[&str]| {
        register_int_counter_vec_with_registry!(name, help, labels, registry).ok()
    };
    Some(Metrics {
        requests: counter(
            "toolgate_requests_total",
            "HTTP requests.",
            &["route", "status"],
        )?,
        refusals: counter(
            "toolgate_refusals_total",
            "Requests and calls that were refused.",
            &["cause"],
        )?,
        calls: counter(
            "toolgate_tool_calls_total",
            "Tool calls.",
            &["tool", "outcome"],
        )?,
        refreshes: counter(
            "toolgate_token_refreshes_total",
            "Requests for a new token to an upstream's issuer.",
            &["upstream", "outcome"],
        )?,
        rule_refusals: counter(
            "toolgate_rule_refusals_total",
            "Calls that a rule refused, or that their user did not confirm.",
            &["rule"],
        )?,
        masked: counter(
            "toolgate_masked_total",
            "Values that rules have taken out of results.",
            &["kind"],
        )?,
        latency: register_histogram_vec_with_registry!(
            "toolgate_tool_call_duration_seconds",
            "How long tool calls took.",
            &["tool", "outcome"],
            SECONDS.into(),
            registry
        )
        .ok()?,
        tools: Mutex::default(),
        registry,
    })
});

/// `route` is a method and a path.
pub(super) fn count_request(route: &str, status: u16) {
    let first = route
        .split('/')
        .nth(1)
        .filter(|first| ROUTES.contains(first));
    if let (Some(metrics), Ok(status)) = (&*METRICS, axum::http::StatusCode::from_u16(status)) {
        let route = first.map_or("other".into(), |first| ["/", first].concat());
        metrics
            .requests
            .with_label_values(&[&route, status.as_str()])
            .inc();
    }
}

pub(super) fn count_refusal(outcome: Outcome) {
    if let (Some(metrics), Outcome::Refused(_) | Outcome::Overloaded | Outcome::RateLimited) =
        (&*METRICS, outcome)
    {
        metrics.refusals.with_label_values(&[outcome.name()]).inc();
    }
}

/// `tool` is `None` for a name that the caller made up.
pub(super) fn count_call(tool: Option<&str>, outcome: Outcome, took: Duration) {
    let Some(metrics) = &*METRICS else { return };
    let has_room = |tool: &&str| {
        let mut seen = metrics.tools.lock();
        seen.contains(*tool) || (seen.len() < MAX_TOOLS && seen.insert((*tool).into()))
    };
    let labels = [tool.filter(has_room).unwrap_or("(other)"), outcome.name()];
    metrics.calls.with_label_values(&labels).inc();
    metrics
        .latency
        .with_label_values(&labels)
        .observe(took.as_secs_f64());
}

pub fn count_refresh(upstream: &str, outcome: &str) {
    if let Some(metrics) = &*METRICS {
        metrics
            .refreshes
            .with_label_values(&[upstream, outcome])
            .inc();
    }
}

pub fn count_rule_refusal(rule: &str) {
    if let Some(metrics) = &*METRICS {
        metrics.rule_refusals.with_label_values(&[rule]).inc();
    }
}

pub fn count_masked(kind: &str, count: usize) {
    if let Some(metrics) = &*METRICS {
        let counter = metrics.masked.with_label_values(&[kind]);
        counter.inc_by(count as u64);
    }
}

static LAST_RELOAD_SUCCEEDED: AtomicBool = AtomicBool::new(true);
static SETTINGS_TAKEN_AT: AtomicU64 = AtomicU64::new(0);

/// Notes whether the settings were taken, at the start or at a reload.
pub fn set_reload_outcome(succeeded: bool) {
    LAST_RELOAD_SUCCEEDED.store(succeeded, Relaxed);
    if succeeded {
        SETTINGS_TAKEN_AT.store(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(), Relaxed);
    }
}

/// The values of the gauges at the moment of a scrape.
pub struct Gauges {
    pub calls: usize,
    pub streams: usize,
    pub result_bytes: usize,
    pub client_sessions: usize,
    pub unwritten_records: usize,
    pub audit_lag: Duration,
    pub upstreams: Vec<UpstreamGauges>,
}

/// One upstream at the moment of a scrape.
pub struct UpstreamGauges {
    pub name: String,
    pub is_ready: bool,
    pub state: &'static str,
    pub since_secs: u64,
    pub reason: String,
    pub sessions: usize,
}

/// All metrics, in Prometheus's text format.
pub fn render(now: &Gauges) -> Option<String> {
    let gauges = Registry::new();
    let gauge = |name: &str, help: &str, labels: &[&str]| {
        register_gauge_vec_with_registry!(name, help, labels, gauges).ok()
    };
    let single_values = [
        (
            "toolgate_calls_in_flight",
            "Calls that are running.",
            now.calls as f64,
        ),
        (
            "toolgate_open_streams",
            "Streams of GET /mcp, legacy SSE and subscriptions/listen.",
            now.streams as f64,
        ),
        (
            "toolgate_result_memory_bytes",
            "Results that are being read, or that their clients have not taken.",
            now.result_bytes as f64,
        ),
        (
            "toolgate_client_sessions",
            "Sessions on /mcp that were used within the last hour.",
            now.client_sessions as f64,
        ),
        (
            "toolgate_audit_unwritten_records",
            "Audit records that the store does not have yet.",
            now.unwritten_records as f64,
        ),
        (
            "toolgate_audit_lag_seconds",
            "How long the oldest unwritten audit record has waited.",
            now.audit_lag.as_secs_f64(),
        ),
        (
            "toolgate_last_reload_successful",
            "0 if the last reload was refused, else 1.",
            LAST_RELOAD_SUCCEEDED.load(Relaxed).into(),
        ),
        (
            "toolgate_last_reload_success_timestamp_seconds",
            "When the settings in force were read.",
            SETTINGS_TAKEN_AT.load(Relaxed) as f64,
        ),
    ];
    for (name, help, value) in single_values {
        gauge(name, help, &[])?
            .with_label_values::<&str>(&[])
            .set(value);
    }
    let up = gauge(
        "toolgate_upstream_up",
        "1 while the upstream is ready, else 0.",
        &["upstream"],
    )?;
    let since = gauge(
        "toolgate_upstream_state_since_timestamp_seconds",
        "When the upstream came into its present state.",
        &["upstream", "state", "reason"],
    )?;
    let sessions = gauge(
        "toolgate_upstream_sessions",
        "Sessions or children that are connected.",
        &["upstream"],
    )?;
    for upstream in &now.upstreams {
        let name = upstream.name.as_str();
        sessions
            .with_label_values(&[name])
            .set(upstream.sessions as f64);
        up.with_label_values(&[name]).set(upstream.is_ready.into());
        let labels = [name, upstream.state, &upstream.reason];
        since
            .with_label_values(&labels)
            .set(upstream.since_secs as f64);
    }
    let mut families = METRICS.as_ref()?.registry.gather();
    families.extend(gauges.gather());
    families.sort_by(|one, other| one.name().cmp(other.name()));
    TextEncoder::new().encode_to_string(&families).ok()
}
