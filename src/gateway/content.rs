//! Resources and prompts. Results are the protocol's own JSON.

use rmcp::model::ErrorData;
use serde::Serialize;
use serde_json::{Value, json};

use super::call::params;
use super::guard::{Failure, Guard};
use super::{Call, Gateway, Snapshot};
use crate::auth::Caller;
use crate::files::resources;
use crate::limits::cpu::{self, Lane};
use crate::outbound::excerpt;
use crate::sources::mcp::{Listed, Route};
use crate::telemetry::{Outcome, Record};
use crate::tools::Prompt;

type Reply = Result<Value, ErrorData>;

const SUBJECT: &str = "The request";
/// What a key's `resources` calls our own resources and prompts.
const OURS: &str = "files";

impl Snapshot {
    /// With every file tool disabled, the files are not served another way.
    fn offers_files(&self, caller: &Caller) -> bool {
        caller.grant.allows_source(OURS)
            && ["inbox_status", "file_sha256", "find_duplicates"]
                .iter()
                .any(|tool| self.is_enabled(tool))
    }

    fn prompts_for(&self, caller: &Caller) -> impl Iterator<Item = &'static Prompt> {
        self.prompts().filter(|_| caller.grant.allows_source(OURS))
    }
}

fn may_use(caller: &Caller, route: &Route) -> bool {
    caller.grant.allows_source(&route.member.server.name)
}

fn visible<T: Serialize>(caller: &Caller, all: &[Listed<T>]) -> impl Iterator<Item = Value> {
    all.iter()
        .filter(|listed| may_use(caller, &listed.route))
        .map(|listed| json!(listed.definition))
}

/// Outside a tool call, every failure is a JSON-RPC error.
async fn logged(record: &Record, work: impl Future<Output = Result<Value, Failure>>) -> Reply {
    record.set_outcome(Outcome::Cancelled);
    let (outcome, reply) = match work.await {
        Ok(result) => (Outcome::Ok, Ok(result)),
        Err(Failure::Tool(outcome, message)) => {
            (outcome, Err(ErrorData::internal_error(message, None)))
        }
        Err(Failure::Protocol(outcome, error)) => (outcome, Err(*error)),
    };
    record.set_outcome(outcome);
    reply
}

fn invalid(why: impl Into<String>) -> Failure {
    ErrorData::invalid_params(why.into(), None).into()
}

impl Gateway {
    /// The upstreams' resources come with the first page of our files.
    pub async fn list_resources(
        &self,
        caller: &Caller,
        record: &Record,
        cursor: Option<String>,
    ) -> Reply {
        let (catalog, snapshot) = (self.upstreams.settled().await, &*self.snapshot());
        let work = async {
            let skip = cursor
                .map_or(Ok(0), |cursor| cursor.parse())
                .map_err(|_| invalid("The cursor is not one that this server gave"))?;
            let (mut found, mut next, roots) =
                (Vec::new(), None, snapshot.registry.services.roots.clone());
            if snapshot.offers_files(caller) {
                (found, next) = cpu::run(Lane::Reading, move |stop| {
                    resources::list(&roots, skip, stop)
                })
                .await;
            }
            found.extend(visible(caller, &catalog.resources).filter(|_| skip == 0));
            Ok(json!({ "resources": found, "nextCursor": next.map(|next| next.to_string()) }))
        };
        logged(
            record,
            Guard {
                gateway: self,
                snapshot,
                caller,
                record,
            }
            .run(SUBJECT, None, work),
        )
        .await
    }

    pub async fn list_templates(&self, caller: &Caller) -> Value {
        json!({ "resourceTemplates": Value::from_iter(visible(caller, &self.upstreams.settled().await.templates)) })
    }

    pub async fn read_resource(&self, caller: &Caller, record: &Record, call: Call) -> Reply {
        let snapshot = &*self.snapshot();
        let guard = Guard {
            gateway: self,
            snapshot,
            caller,
            record,
        };
        let work = async {
            let (roots, uri) = (snapshot.registry.services.roots.clone(), call.name.clone());
            if snapshot.offers_files(caller) && uri.starts_with("file:") {
                let read = async {
                    cpu::run(Lane::Reading, move |_| resources::read(&roots, &uri))
                        .await
                        .map_err(invalid)
                };
                if let Some(result) = guard.run(SUBJECT, None, read).await? {
                    return Ok(result);
                }
            }
            let mut first_failure = None;
            for route in self
                .upstreams
                .catalog()
                .readers(&call.name)
                .iter()
                .filter(|route| may_use(caller, route))
            {
                let params = params("uri", &route.original, None, call.meta.clone());
                match guard
                    .forward(
                        SUBJECT,
                        &route.member,
                        "resources/read",
                        params,
                        call.progress.clone(),
                    )
                    .await
                {
                    Ok(result) => return Ok(result),
                    Err(failure) => first_failure = first_failure.or(Some(failure)),
                }
            }
            let missing = || {
                ErrorData::resource_not_found(
                    format!("Resource not found: {}", excerpt(&call.name, 200)),
                    None,
                )
                .into()
            };
            Err(first_failure.unwrap_or_else(missing))
        };
        logged(record, work).await
    }

    pub async fn list_prompts(&self, caller: &Caller) -> Value {
        let (catalog, snapshot) = (self.upstreams.settled().await, self.snapshot());
        json!({ "prompts": Value::from_iter(snapshot.prompts_for(caller).map(Prompt::definition).chain(visible(caller, &catalog.prompts))) })
    }

    pub async fn get_prompt(&self, caller: &Caller, record: &Record, call: Call) -> Reply {
        let snapshot = &*self.snapshot();
        let work = async {
            if let Some(prompt) = snapshot
                .prompts_for(caller)
                .find(|prompt| prompt.name == call.name)
            {
                return prompt.fill(&call.arguments).map_err(invalid);
            }
            let catalog = self.upstreams.settled().await;
            let listed = catalog
                .prompts
                .iter()
                .find(|listed| listed.key == call.name && may_use(caller, &listed.route));
            let route = &listed
                .ok_or_else(|| invalid(format!("Unknown prompt: {}", excerpt(&call.name, 128))))?
                .route;
            let params = params("name", &route.original, Some(call.arguments), call.meta);
            Guard {
                gateway: self,
                snapshot,
                caller,
                record,
            }
            .forward(SUBJECT, &route.member, "prompts/get", params, call.progress)
            .await
        };
        logged(record, work).await
    }
}
