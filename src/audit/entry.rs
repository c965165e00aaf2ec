//! One record of the audit. Its JSON is a part of the store's format.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use serde::{Serialize, Serializer};
use serde_json::Value;
use time::OffsetDateTime;

use super::known_values::KnownValues;
use crate::protocol::{Json, method};
use crate::store::{AuditKey, AuditRow};
use crate::telemetry::{RecentCall, Record};
use crate::text::quote;

/// The outcome of a call that is running, or was when its process died.
pub const UNKNOWN: &str = "unknown";
/// The outcome of a sandbox's request for a host that it does not list.
pub const HOST_REFUSED: &str = "host_refused";
pub const MICROS_A_DAY: i64 = 86_400_000_000;
const MAX_CHANGES: usize = 200;
const MAX_CHANGE_LENGTH: usize = 100;

/// A call or an event. Whoever sets a text that a caller chose must pass it through `text::quote`.
#[derive(Default, Serialize)]
pub struct Entry {
    #[serde(rename = "time", serialize_with = "as_time")]
    key: AuditKey,
    /// A request's method, or the name of an event such as `reload`. The manual lists those.
    pub event: String,
    pub caller: Arc<str>,
    pub tool: Option<String>,
    pub outcome: &'static str,
    #[serde(rename = "duration_ms", serialize_with = "as_millis")]
    pub duration: Option<Duration>,
    pub request_id: Option<String>,
    /// The id of the record of the script that has made the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub view: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uri: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Every rule that applied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<String>,
    /// The arguments that those rules set in the caller's place.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pinned: Vec<String>,
    /// The rule that refused the call, or asked for its confirmation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmed: Option<bool>,
    /// The id of the request for approval that the call has taken up, or that was decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approved_by: Vec<String>,
    /// How many values of each kind the rules have taken out of the answer.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub masked: BTreeMap<&'static str, usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What a reload or a manager has added, removed or changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<Vec<String>>,
    /// A stored entry's table before a change, and after it. Its secrets are hidden.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments_bytes: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_bytes: Option<usize>,
    /// This and the result are JSON text, so that their numbers keep every digit.
    #[serde(skip)]
    pub(super) arguments: Option<String>,
    #[serde(skip)]
    pub(super) result: Option<String>,
    /// What was redacted from the arguments, which a result may repeat.
    #[serde(skip)]
    pub(super) redacted_values: KnownValues,
}

impl Entry {
    /// An entry that is dated now.
    pub fn new(event: &str, caller: &str, outcome: &'static str) -> Self {
        Self {
            key: new_key(),
            event: event.into(),
            caller: caller.into(),
            outcome,
            ..Self::default()
        }
    }

    /// Adds what the log knows of the request.
    pub fn within(self, record: &Record) -> Self {
        let parent = record.link_to_audit((self.key.began, self.key.id));
        Self {
            parent: parent.map(|(began, id)| cursor_of(AuditKey { began, id })),
            request_id: Some(record.id.clone()),
            trace_id: record.trace_id(),
            name: record.name(),
            address: record.address,
            client: record.client_name(),
            ..self
        }
    }

    /// When it began, in RFC 3339.
    pub fn time(&self) -> String {
        time_text(self.key.began)
    }

    /// Notes what has been changed. Past `MAX_CHANGES`, the rest are only counted.
    pub fn set_changes(&mut self, changes: &[String]) {
        let named = changes.iter().take(MAX_CHANGES);
        let mut named: Vec<_> = named.map(|it| quote(it, MAX_CHANGE_LENGTH)).collect();
        if changes.len() > MAX_CHANGES {
            named.push(format!("and {} more", changes.len() - MAX_CHANGES));
        }
        self.changes = Some(named);
    }

    /// The entry for a call that was logged and not audited.
    pub(super) fn of_recent(call: RecentCall) -> Self {
        let caller = call.caller.as_deref().unwrap_or("local");
        let began = micros(call.began.duration_since(UNIX_EPOCH).unwrap_or_default());
        let took = micros(call.took);
        Self {
            // Two calls that begin within one microsecond hardly take the same time too.
            key: AuditKey { began, id: took },
            tool: Some(quote(&call.tool, call.tool.len())),
            duration: Some(call.took),
            request_id: Some(call.request_id),
            name: call.name,
            address: call.address,
            rule: call.reason.clone().filter(|_| call.outcome == "rule"),
            reason: call.reason.filter(|_| call.outcome != "rule"),
            ..Self::new(method::CALL_TOOL, caller, call.outcome)
        }
    }

    /// The entry as the store keeps it.
    pub fn to_row(&self) -> AuditRow {
        let mut record = Json::of(self).to_string();
        record.pop();
        record += &format!(r#","id":"{}","arguments":"#, cursor_of(self.key));
        record += self.arguments.as_deref().unwrap_or("null");
        if let Some(result) = &self.result {
            record += r#","result":"#;
            record += result;
        }
        record.push('}');
        record.shrink_to_fit();
        AuditRow {
            key: self.key,
            caller: self.caller.replace('\0', " "),
            tool: self.tool.clone().unwrap_or_default(),
            outcome: self.outcome,
            micros: micros(self.duration.unwrap_or_default()),
            record,
        }
    }
}

/// A record's `id`, which is also a place to page from.
pub fn cursor_of(key: AuditKey) -> String {
    format!("{}-{}", key.began, key.id)
}

pub fn read_cursor(text: &str) -> Option<AuditKey> {
    let (began, id) = text.split_once('-')?;
    Some(AuditKey {
        began: began.parse().ok()?,
        id: id.parse().ok()?,
    })
}

/// The time as the audit keeps it.
pub fn now_micros() -> i64 {
    micros(UNIX_EPOCH.elapsed().unwrap_or_default())
}

/// A length of time as the audit keeps it.
pub fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

/// A time in RFC 3339. It is always of one length, so that it also sorts as text.
pub fn time_text(micros: i64) -> String {
    let time = OffsetDateTime::from_unix_timestamp_nanos(i128::from(micros) * 1000);
    let time = time.unwrap_or(OffsetDateTime::UNIX_EPOCH);
    let (hour, minute, second, micro) = time.to_hms_micro();
    let date = time.date();
    format!("{date}T{hour:02}:{minute:02}:{second:02}.{micro:06}Z")
}

/// The id counts up, so that keys within one microsecond keep their order. It starts at random, so
/// that two processes do not make the same key.
fn new_key() -> AuditKey {
    static NEXT_ID: std::sync::LazyLock<AtomicI64> =
        std::sync::LazyLock::new(|| rand::random_range(0..1_i64 << 62).into());
    AuditKey {
        began: now_micros(),
        id: NEXT_ID.fetch_add(1, Relaxed),
    }
}

fn as_time<S: Serializer>(key: &AuditKey, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&time_text(key.began))
}

fn as_millis<S: Serializer>(time: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    let millis = time.map(|time| time.as_micros() as f64 / 1000.0);
    millis.serialize(serializer)
}
