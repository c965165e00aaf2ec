//! Reports what the tools cost, who uses them, and who is near their quota.

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::Serialize;

use crate::audit::{Archive, Filter, SearchError, time_text};
use crate::control::Control;
use crate::settings::Profile;
use crate::store::{AuditColumn, AuditUsage, Day};

const USUAL_PERIOD: &str = "30d";
const MAX_NAMES: usize = 50_000;
/// JSON takes about this many bytes for each of a model's tokens.
const BYTES_PER_TOKEN: i64 = 4;
/// A caller is near their quota from this share of it on.
const NEAR_PERCENT: i64 = 80;

#[derive(Serialize, JsonSchema)]
pub struct Usage {
    pub since: String,
    /// With the audit off, no call is counted, and no tool is known to be unused.
    pub audited: bool,
    /// The busiest come first.
    pub tools: Vec<ToolUsage>,
    pub callers: Vec<CallerUsage>,
    /// The tools that are offered, and that nobody has called.
    pub unused: Vec<String>,
    pub near_quota: Vec<Quota>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Counts {
    pub calls: i64,
    pub errors: i64,
    pub arguments_bytes: i64,
    pub result_bytes: i64,
}

#[derive(Serialize, JsonSchema)]
pub struct ToolUsage {
    pub tool: String,
    #[serde(flatten)]
    pub counts: Counts,
    /// The size of its definition, unless it is no longer offered.
    pub definition_bytes: Option<i64>,
    /// Estimates, at four bytes a token.
    pub definition_tokens: Option<i64>,
    pub mean_result_tokens: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
pub struct CallerUsage {
    pub caller: String,
    pub name: Option<String>,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Serialize, JsonSchema)]
pub struct Quota {
    pub caller: String,
    pub name: Option<String>,
    pub calls_today: i64,
    pub per_day: u32,
}

impl From<&AuditUsage> for Counts {
    fn from(usage: &AuditUsage) -> Self {
        Self {
            calls: usage.calls,
            errors: usage.errors,
            arguments_bytes: usage.arguments_bytes,
            result_bytes: usage.result_bytes,
        }
    }
}

/// Reports on the tools that are listed so far, and on the calls since a time.
pub async fn report(control: &Control, since: Option<String>) -> Result<Usage, SearchError> {
    let store = control.store();
    let archive = Archive::Stored(store.clone());
    let mut filter = Filter::default();
    filter.since = since
        .filter(|it| !it.trim().is_empty())
        .or(Some(USUAL_PERIOD.into()));
    let query = filter.query(&archive).await?;
    let by_tool = store
        .audit_usage(&query, AuditColumn::Tool, MAX_NAMES)
        .await?;
    let by_caller = store
        .audit_usage(&query, AuditColumn::Caller, MAX_NAMES)
        .await?;
    let people = archive.people(MAX_NAMES).await?;

    let audited = control.is_audited();
    let sizes = definition_sizes(control);
    let size_of: HashMap<_, _> = sizes.iter().map(|(name, size)| (name, *size)).collect();
    let used: HashSet<_> = by_tool.iter().map(|usage| &usage.name).collect();
    let names = sizes.iter().map(|(name, _)| name);
    let unused: Vec<_> = names.filter(|name| !used.contains(name)).cloned().collect();
    let tool = |tool: &String, counts: Counts| ToolUsage {
        tool: tool.clone(),
        definition_bytes: size_of.get(tool).copied(),
        definition_tokens: size_of.get(tool).map(|size| size / BYTES_PER_TOKEN),
        mean_result_tokens: counts
            .result_bytes
            .checked_div(counts.calls * BYTES_PER_TOKEN),
        counts,
    };
    let tools = by_tool.iter().map(|usage| tool(&usage.name, usage.into()));
    let tools = tools.chain(unused.iter().map(|name| tool(name, Counts::default())));
    let tools = tools.collect();
    let callers = by_caller.iter().map(|usage| CallerUsage {
        caller: usage.name.clone(),
        name: people.get(&usage.name).cloned(),
        counts: usage.into(),
    });
    Ok(Usage {
        since: time_text(query.since.unwrap_or_default()),
        audited,
        tools,
        callers: callers.collect(),
        unused: if audited { unused } else { Vec::new() },
        near_quota: near_quota(control).await?,
    })
}

/// Returns each tool's name and the size of its definition, the largest first.
fn definition_sizes(control: &Control) -> Vec<(String, i64)> {
    let mut sizes = Vec::new();
    for mount in &control.snapshot().mounts.all {
        let part = mount.current(None);
        let tools = part.tools.iter();
        sizes.extend(tools.map(|it| (it.names.public.clone(), it.definition_size() as i64)));
    }
    sizes.sort_by_key(|(_, size)| -size);
    sizes
}

/// Returns the callers who have used most of today's quota.
pub async fn near_quota(control: &Control) -> Result<Vec<Quota>, SearchError> {
    if control
        .snapshot()
        .policy
        .grants
        .iter()
        .all(|it| it.per_day.is_none())
    {
        return Ok(Vec::new());
    }
    let store = control.store();
    let calls = store.calls_on(Day::today()).await?;
    let seen = control.sightings.read(&store).await?.into_iter();
    let mut profiles: HashMap<_, _> = seen.map(|it| (it.profile.id.clone(), it.profile)).collect();
    let snapshot = control.snapshot();
    let mut near = Vec::new();
    for (id, calls_today) in calls {
        let profile = profiles.remove(&id);
        let profile = profile.unwrap_or_else(|| Profile::of(&id));
        let caller = snapshot.keys.acting_as(&profile).and_then(Result::ok);
        let limit = caller.and_then(|caller| caller.grant.per_day());
        let is_near = |limit: &u32| calls_today * 100 >= i64::from(*limit) * NEAR_PERCENT;
        near.extend(limit.filter(is_near).map(|per_day| Quota {
            caller: id,
            name: profile.name,
            calls_today,
            per_day,
        }));
    }
    near.sort_by(|one, other| one.caller.cmp(&other.caller));
    Ok(near)
}
