//! Tries an upstream apart from the running gateway, before anybody is offered its tools.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::timeout;

use crate::catalog::{Entry, Part, Served};
use crate::control::refused_hosts;
use crate::policy::Policy;
use crate::protocol::{Era, Json};
use crate::secrets::scrub;
use crate::settings::secs;
use crate::sources::{Circumstances, Phase, Upstream, Upstreams};
use crate::text::excerpt;

/// A first start may have to install a package.
const TIME_LIMIT: Duration = Duration::from_secs(180);
const MAX_DESCRIPTION_LENGTH: usize = 300;

/// How an upstream has answered.
#[derive(Default, Serialize, JsonSchema)]
pub struct Trial {
    /// Whether it works, as far as can be told without a caller's login.
    pub works: bool,
    pub state: String,
    pub error: Option<String>,
    pub tools: Vec<TriedTool>,
    /// What was left out of its lists, and the hosts that its sandbox has refused.
    pub problems: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct TriedTool {
    /// What clients call it.
    pub name: String,
    /// What the upstream's `tools` calls it.
    pub own_name: String,
    pub description: String,
    pub read_only: bool,
    /// Whether the upstream's `tools` keeps it.
    pub kept: bool,
}

/// Starts one upstream of a policy, lists it, and ends it again.
pub async fn try_upstream(policy: &Policy, name: &str) -> Trial {
    let (Some(wanted), Some(naming)) =
        (policy.upstreams.get(name), policy.namings.running.get(name))
    else {
        return Trial {
            state: "disabled".into(),
            ..Trial::default()
        };
    };
    let settings = &policy.settings;
    let upstreams = Upstreams::new(settings, Default::default(), Default::default());
    let circumstances = Circumstances {
        first_list_wait: secs(settings.tools.wait_secs),
        max_children: 1,
        state_folder: settings.store.state_folder.clone(),
        ..Circumstances::default()
    };
    let alone = BTreeMap::from([(name.to_owned(), wanted.clone())]);
    let running = upstreams.apply(settings, &alone, circumstances, true);
    let waited = timeout(TIME_LIMIT, upstreams.wait_for_first_attempts()).await;
    let mut trial = Trial::default();
    if let Some(upstream) = running.get(name) {
        let listing: Arc<_> = upstream.source(name).listed(None);
        trial = report(upstream, &Part::new(&listing, naming, Served::AsListed));
    }
    if waited.is_err() {
        let seconds = TIME_LIMIT.as_secs();
        trial.error = Some(format!(
            "it did not list its tools within {seconds} seconds"
        ));
    }
    let refused = refused_hosts(&format!("upstreams.{name}"), policy);
    trial.problems.extend(refused);
    upstreams.shut_down().await;
    trial
}

fn report(upstream: &Upstream, part: &Part) -> Trial {
    let health = upstream.health();
    let tool = |entry: &Entry, kept: bool| {
        let definition = entry.definition_for(Era::Modern).into_object();
        let description = definition.and_then(|mut it| it.remove("description"));
        let description = description
            .as_ref()
            .and_then(Json::text)
            .unwrap_or_default();
        TriedTool {
            name: entry.names.public.clone(),
            own_name: entry.own_name.clone(),
            description: excerpt(&description, MAX_DESCRIPTION_LENGTH),
            read_only: entry.is_read_only,
            kept,
        }
    };
    let kept = part.tools.iter().filter(|entry| entry.connects.is_none());
    let left_out = part.filtered_tools.iter().map(|entry| tool(entry, false));
    let works = health.phase.is_up() || health.phase == Phase::NeedsLogin;
    Trial {
        works,
        state: health.phase.name().into(),
        error: health.last_error.map(|error| scrub(&error).into()),
        tools: kept
            .map(|entry| tool(entry, true))
            .chain(left_out)
            .collect(),
        problems: part.problems.clone(),
    }
}
