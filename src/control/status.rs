//! Reports the upstreams' state to the operator, and restarts one.

use std::collections::HashMap;

use serde::{Serialize, Serializer};
use serde_json::json;

use super::confinement::{confinements, refused_hosts};
use super::{Control, Mount, Snapshot};
use crate::catalog::{Index, clash};
use crate::policy::stored::secrets;
use crate::settings::UpstreamSpec;
use crate::sources::Phase;
use crate::telemetry::Record;
use crate::text::quote;

const MAX_ADDRESS_CHARS: usize = 200;

/// One upstream's state. Its error may quote the upstream's stderr.
#[derive(Serialize)]
pub struct Status {
    pub name: String,
    #[serde(serialize_with = "by_name")]
    pub state: Phase,
    /// When that state began, in seconds since 1970.
    pub since: u64,
    pub tools: usize,
    pub sessions: usize,
    pub stderr: Vec<String>,
    pub last_error: Option<String>,
    pub last_error_at: Option<u64>,
    /// Its URL as the settings have it, without credentials, or else its program.
    pub address: Option<String>,
    /// Those of `problems` that withhold tools.
    pub withheld: Vec<String>,
    /// What was left out of the lists or is withheld, and why.
    pub problems: Vec<String>,
    /// What confines its children, if it has any.
    pub confinement: Option<String>,
    /// The hosts that its sandbox has refused, each with the entry that would allow it.
    pub refused_hosts: Vec<String>,
}

fn by_name<S: Serializer>(phase: &Phase, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(phase.name())
}

/// Restarts an upstream for an admin, and returns whether there is one of this name.
pub fn restart(control: &Control, name: &str, admin: &str, record: &Record) -> bool {
    let Some(upstream) = control.shared.upstreams.all().remove(name) else {
        return false;
    };
    tracing::info!(
        upstream = name,
        caller = admin,
        "the upstream is being restarted"
    );
    upstream.restart();
    control
        .snapshot()
        .record_event("restart", admin, name, record);
    true
}

/// Returns every upstream's state, by its usual lists.
pub fn statuses(snapshot: &Snapshot) -> Vec<Status> {
    let reports = snapshot.reports();
    let mut confinements = confinements(&snapshot.policy);
    let mut owners = Owners::new();
    let mut statuses = Vec::new();
    for mount in &snapshot.mounts.all {
        let part = mount.current(None);
        let mut problems = part.problems.clone();
        let tools = claim_names(&part.tools, mount, &mut owners, &mut problems);
        for index in [
            &part.prompts,
            &part.resources,
            &part.templates,
            &part.skills,
        ] {
            claim_names(index, mount, &mut owners, &mut problems);
        }
        let Some(upstream) = &mount.upstream else {
            continue;
        };
        let withheld = reports
            .iter()
            .filter(|report| report.withholds && report.upstream.as_deref() == Some(mount.name()));
        let withheld = Vec::from_iter(withheld.map(|report| report.sentence.clone()));
        problems.extend_from_slice(&withheld);
        let health = upstream.health();
        let key = format!("upstreams.{}", mount.name());
        statuses.push(Status {
            confinement: confinements.remove(&key),
            refused_hosts: refused_hosts(&key, &snapshot.policy),
            name: mount.name().into(),
            state: health.phase,
            since: health.since_secs(),
            tools,
            sessions: upstream.session_count(),
            stderr: upstream.recent_stderr(),
            last_error: health.last_error,
            last_error_at: health.last_error_at,
            address: snapshot
                .policy
                .spec
                .upstreams
                .get(mount.name())
                .and_then(address_of),
            withheld,
            problems,
        });
    }
    statuses
}

fn address_of(upstream: &UpstreamSpec) -> Option<String> {
    let table = json!({
        "url": upstream.url.as_ref().or(upstream.base_url.as_ref()).or(upstream.openapi.as_ref()),
        "command": upstream.command,
    });
    let shown = secrets::hidden(&table);
    let address = shown["url"].as_str().or(shown["command"].as_str())?;
    Some(quote(address, MAX_ADDRESS_CHARS))
}

/// The owner of each public name, by the kind of entry and that name.
type Owners = HashMap<(&'static str, String), String>;

/// Claims each entry's public name, and returns how many were free. A clash adds a problem.
fn claim_names(
    index: &Index,
    mount: &Mount,
    owners: &mut Owners,
    problems: &mut Vec<String>,
) -> usize {
    let mut claimed = 0;
    // Each of two apps with one URI gets a URI of its own.
    for entry in index
        .iter()
        .filter(|entry| entry.app_uri.as_ref() != Some(&entry.names.public))
    {
        let key = (index.noun, entry.names.public.clone());
        if let Some(owner) = owners.get(&key) {
            problems.push(clash(index.noun, entry, owner));
            continue;
        }
        let owner = mount.naming.upstream().map(|name| entry.describe(name));
        owners.insert(key, owner.unwrap_or("a built-in or declared one".into()));
        claimed += 1;
    }
    claimed
}
