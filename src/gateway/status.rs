//! The state of the upstreams, for the operator.

use std::collections::HashMap;

use serde::{Serialize, Serializer};

use super::Gateway;
use super::catalog::{Index, Part, clash};
use crate::audit::Entry;
use crate::sources::Phase;
use crate::telemetry::{Outcome, Record};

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
    /// What was left out of the lists or is withheld, and why.
    pub problems: Vec<String>,
}

fn by_name<S: Serializer>(phase: &Phase, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(phase.name())
}

impl Gateway {
    /// Restarts an upstream for an admin, and returns whether there is one of this name.
    pub fn restart(&self, name: &str, admin: &str, record: &Record) -> bool {
        let Some(upstream) = self.upstreams.all().remove(name) else {
            return false;
        };
        tracing::info!(
            upstream = name,
            caller = admin,
            "the upstream is being restarted"
        );
        upstream.restart();
        if let Some(audit) = &self.snapshot().audit {
            let mut entry = Entry::new("restart", admin, Outcome::Ok.name()).within(record);
            entry.source = Some(name.into());
            audit.add(&entry);
        }
        true
    }

    /// Every upstream's state, by its usual lists.
    pub fn statuses(&self) -> Vec<Status> {
        let snapshot = self.snapshot();
        let kinds: [fn(&Part) -> &Index; 4] = [
            |part| &part.tools,
            |part| &part.prompts,
            |part| &part.resources,
            |part| &part.templates,
        ];
        let mut owners = HashMap::<(&str, String), String>::new();
        let mut statuses = Vec::new();
        let reports = self.restriction_reports();
        for mount in &snapshot.catalog.mounts {
            let part = mount.current(None);
            let upstream = mount.upstream.as_ref();
            let mut problems = part.problems.clone();
            let mut tools = 0;
            for index in kinds.map(|kind| kind(&part)) {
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
                    owners.insert(
                        key,
                        upstream.map_or("a built-in or declared one".into(), |_| {
                            entry.describe(mount.name())
                        }),
                    );
                    tools += usize::from(index.noun == part.tools.noun);
                }
            }
            if let Some(upstream) = upstream {
                let health = upstream.health();
                let withheld = reports.iter().filter(|report| {
                    report.withholds && report.upstream.as_deref() == Some(mount.name())
                });
                problems.extend(withheld.map(|report| report.sentence.clone()));
                statuses.push(Status {
                    name: mount.name().into(),
                    state: health.phase,
                    since: health.since_secs(),
                    tools,
                    sessions: upstream.session_count(),
                    stderr: upstream.recent_stderr(),
                    last_error: health.last_error,
                    problems,
                });
            }
        }
        statuses
    }
}
