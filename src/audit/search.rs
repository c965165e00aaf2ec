//! Finds records, and adds them up.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::Archive;
use super::entry::{MICROS_A_DAY, cursor_of, micros, now_micros, read_cursor, time_text};
use crate::settings::{Patterns, matches};
use crate::store::{AuditColumn, AuditKey, AuditName, AuditQuery, AuditSum, FAILED, StoreError};
use crate::telemetry::Outcome;

const USUAL_PAGE: usize = 50;
const MAX_PAGE: usize = 500;
/// A page ends early once it has this much.
const MAX_PAGE_BYTES: usize = 4 << 20;
/// Each name that a pattern matches becomes a parameter of the query.
const MAX_NAMES: usize = 10_000;
/// A search that must read each record does so in stretches of this many, for about this long.
const SCANNED_AT_ONCE: usize = 10_000;
const LONGEST_SCAN: Duration = Duration::from_millis(400);
const START_OF_DAY: &str = "T00:00:00Z";
const END_OF_DAY: &str = "T23:59:59.999999Z";
const STEPS: i64 = 60;
const BUSIEST: usize = 100;
const UNITS: [(char, u64); 5] = [
    ('s', 1),
    ('m', 60),
    ('h', 3600),
    ('d', 86_400),
    ('w', 604_800),
];

/// Which records are wanted, as a person writes that.
#[derive(Clone, Default, Deserialize, JsonSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    /// Only this caller's, such as key:ana, ana, dan@example.com or 'oauth:*'
    #[arg(long)]
    caller: Option<String>,
    /// Only calls of these tools, such as 'git__*,!git__git_log'
    #[arg(long, value_name = "PATTERN")]
    tool: Option<String>,
    /// Only the tools, prompts, resources and events of these names, in capitals or not
    #[arg(skip)]
    call: Option<String>,
    /// Only this outcome. "failed" is every one but ok
    #[arg(long)]
    outcome: Option<String>,
    /// Only from this long ago (30m, 2h, 7d), this day in UTC, or this moment
    #[arg(long, value_name = "TIME")]
    pub since: Option<String>,
    /// Only up to this long ago, the end of this day in UTC, or this moment
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Only calls whose arguments hold this text, in capitals or not
    #[arg(long, value_name = "TEXT")]
    contains: Option<String>,
    /// The `next` of the page before.
    #[arg(skip)]
    before: Option<String>,
    /// How many records a page has at most.
    #[arg(skip)]
    limit: Option<usize>,
}

#[derive(Debug, thiserror::Error)]
pub enum SearchError {
    #[error("{0}")]
    Filter(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|it| !it.is_empty())
}

impl Filter {
    /// The query for the names that the archive has now.
    pub async fn query(&self, archive: &Archive) -> Result<AuditQuery, SearchError> {
        let outcome = given(&self.outcome);
        let others = [
            FAILED,
            super::UNKNOWN,
            super::HOST_REFUSED,
            "input_required",
            "revoked",
        ];
        let known = Outcome::OF_A_CALL.into_iter().chain(others);
        if outcome.is_some_and(|outcome| known.clone().all(|name| name != outcome)) {
            let known = known.collect::<Vec<_>>().join(", ");
            return Err(SearchError::Filter(format!(
                "outcome: expected one of {known}"
            )));
        }
        let since = given(&self.since).map(|text| read_time("since", text, START_OF_DAY));
        let until = given(&self.until).map(|text| read_time("until", text, END_OF_DAY));
        let contains = self.contains.as_deref().filter(|text| !text.is_empty());
        let call = given(&self.call).map(str::to_lowercase);
        if call.is_some() && given(&self.tool).is_some() {
            return Err(SearchError::Filter("give either call or tool".into()));
        }
        let mut tools = names(archive, AuditColumn::Tool, given(&self.tool)).await?;
        if let Some(list) = &call {
            // The records that have no tool are under an empty name.
            let matching = matching_names(archive, AuditColumn::Tool, list).await?;
            tools = Some(matching.into_iter().chain([String::new()]).collect());
        }
        Ok(AuditQuery {
            subjects: call.as_deref().map(patterns_of),
            since: since.transpose()?,
            until: until.transpose()?,
            contains: contains.map(str::to_lowercase),
            outcome: outcome.map(Into::into),
            callers: names(archive, AuditColumn::Caller, given(&self.caller)).await?,
            tools,
        })
    }
}

/// The names that a list of patterns stands for. A caller is also known without their kind, and a
/// person by their name.
async fn names(
    archive: &Archive,
    column: AuditColumn,
    list: Option<&str>,
) -> Result<Option<Vec<String>>, SearchError> {
    let Some(list) = list else {
        return Ok(None);
    };
    let is_caller = matches!(column, AuditColumn::Caller);
    let is_an_id = list.contains(':') && !list.contains('@');
    if !list.contains(['*', '!', ',', '\0']) && (!is_caller || is_an_id) {
        return Ok(Some(vec![list.into()]));
    }
    matching_names(archive, column, list).await.map(Some)
}

fn patterns_of(list: &str) -> Patterns {
    let items = list.split(',').map(|item| item.trim().to_lowercase());
    Patterns::from(Vec::from_iter(items)).with_implied_star()
}

/// A pattern matches in capitals or not.
async fn matching_names(
    archive: &Archive,
    column: AuditColumn,
    list: &str,
) -> Result<Vec<String>, SearchError> {
    let is_caller = matches!(column, AuditColumn::Caller);
    let patterns = patterns_of(list);
    let is_wanted = |name: &AuditName| {
        let mut spellings = vec![name.id.clone()];
        let without_kind = name.id.split_once(':').filter(|_| is_caller);
        spellings.extend(without_kind.map(|(_, rest)| rest.to_owned()));
        if let Some(person) = &name.person {
            spellings.extend([format!("oauth:{person}"), person.clone()]);
        }
        let spellings = Vec::from_iter(spellings.iter().map(|it| it.to_lowercase()));
        let means = |pattern: &str| spellings.iter().any(|it| matches(pattern, it));
        patterns.included().any(means) && !patterns.excluded().any(means)
    };
    let names = archive.names(column, is_wanted, MAX_NAMES + 1).await?;
    if names.len() > MAX_NAMES {
        let message = format!("{list:?} matches more than {MAX_NAMES} names. Narrow it");
        return Err(SearchError::Filter(message));
    }
    Ok(names.into_iter().map(|name| name.id).collect())
}

/// Reads the value of `key`. A day stands for `time_of_day` on it.
fn read_time(key: &str, text: &str, time_of_day: &str) -> Result<i64, SearchError> {
    let ago = UNITS.into_iter().find_map(|(unit, seconds)| {
        let count: f64 = text.strip_suffix(unit)?.trim().parse().ok()?;
        let length = Duration::try_from_secs_f64(count * seconds as f64).ok()?;
        Some(now_micros().saturating_sub(micros(length)).max(0))
    });
    let moment = ["", "Z", time_of_day].into_iter().find_map(|ending| {
        let moment = OffsetDateTime::parse(&format!("{text}{ending}"), &Rfc3339).ok()?;
        let since_1970 = SystemTime::from(moment).duration_since(UNIX_EPOCH);
        Some(micros(since_1970.unwrap_or_default()))
    });
    let expected = "expected a length such as 30m, 2h or 7d, a day such as 2027-06-30, or \
                    a moment such as 2027-06-30T17:00:00+02:00";
    ago.or(moment)
        .ok_or_else(|| SearchError::Filter(format!("{key}: {expected}")))
}

/// One page as JSON text: the `records`, newest first, and the `before` of the `next` page. If a
/// search has run out of time, `searched_to` says how far back it has got.
pub async fn page(archive: &Archive, filter: &Filter) -> Result<String, SearchError> {
    let limit = filter.limit.unwrap_or(USUAL_PAGE);
    if !(1..=MAX_PAGE).contains(&limit) {
        return Err(SearchError::Filter(format!(
            "limit: expected 1 to {MAX_PAGE}"
        )));
    }
    let not_an_id = || SearchError::Filter("before: expected a record's id".into());
    let before = given(&filter.before).map(|id| read_cursor(id).ok_or_else(not_an_id));
    let mut before = before.transpose()?;
    let mut query = filter.query(archive).await?;
    let since = query.since;
    let began = Instant::now();
    let mut records = Vec::new();
    let mut bytes = 0;
    let mut has_more = true;
    let mut searched_to = None;
    while has_more && records.len() < limit && bytes < MAX_PAGE_BYTES && searched_to.is_none() {
        let mut floor = None;
        if query.needs_a_scan() {
            let start = before.map(|key| key.began).or(query.until);
            floor = archive
                .time_before(start.unwrap_or(i64::MAX), SCANNED_AT_ONCE)
                .await?;
            floor = floor.filter(|_| floor > since);
            query.since = floor.or(since);
        }
        let wanted = USUAL_PAGE.min(limit - records.len());
        let rows = archive.newest(&query, before, wanted + 1).await?;
        has_more = rows.len() > wanted;
        for (key, record) in rows.into_iter().take(wanted) {
            if bytes >= MAX_PAGE_BYTES {
                has_more = true;
                break;
            }
            before = Some(key);
            bytes += record.len();
            records.push(record);
        }
        if let Some(floor) = floor.filter(|_| !has_more) {
            has_more = true;
            before = Some(AuditKey {
                began: floor,
                id: 0,
            });
            let is_late = began.elapsed() > LONGEST_SCAN && records.len() < limit;
            searched_to = is_late.then(|| time_text(floor));
        }
    }
    let next = Value::from(before.filter(|_| has_more).map(cursor_of));
    let progress = searched_to.map(|time| format!(r#","searched_to":"{time}""#));
    Ok(format!(
        r#"{{"records":[{}],"next":{next}{}}}"#,
        records.join(","),
        progress.unwrap_or_default()
    ))
}

/// The tool calls by caller, by tool and by time. With no `since`, they are those of the last day.
pub async fn totals(archive: &Archive, filter: &Filter) -> Result<Value, SearchError> {
    let mut query = filter.query(archive).await?;
    if query.contains.is_some() {
        let why = "contains: it searches records, and totals do not take it";
        return Err(SearchError::Filter(why.into()));
    }
    let until = query.until.unwrap_or_else(now_micros);
    let since = *query.since.get_or_insert((until - MICROS_A_DAY).max(0));
    let seconds = (until - since) / 1_000_000;
    let step = (seconds / STEPS).max(1) * 1_000_000;
    let mut totals = archive.totals(&query, step, BUSIEST).await?;

    let starts = (since / step..=until / step).map(|number| number * step);
    let steps = starts.map(|start| {
        let sum = totals.by_step.remove(&start).unwrap_or_default();
        describe(&sum, "time", &time_text(start))
    });
    let steps: Vec<_> = steps.collect();
    let has_a_person = totals.by_caller.keys().any(|id| id.starts_with("oauth:"));
    let mut callers = busiest("caller", totals.by_caller);
    if has_a_person {
        let people = archive.people(MAX_NAMES).await?;
        for caller in &mut callers {
            if let Some(name) = caller["caller"].as_str().and_then(|id| people.get(id)) {
                caller["name"] = name.as_str().into();
            }
        }
    }
    Ok(json!({
        "since": time_text(since),
        "callers": callers,
        "tools": busiest("tool", totals.by_tool),
        "steps": steps,
    }))
}

fn describe(sum: &AuditSum, key: &str, name: &str) -> Value {
    let mean_ms = (sum.micros / sum.calls.max(1)) as f64 / 1000.0;
    json!({ key: name, "calls": sum.calls, "errors": sum.errors, "mean_ms": mean_ms })
}

fn busiest(key: &str, sums: BTreeMap<String, AuditSum>) -> Vec<Value> {
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(_, sum)| -sum.calls);
    let first = sums.iter().take(BUSIEST);
    first.map(|(name, sum)| describe(sum, key, name)).collect()
}
