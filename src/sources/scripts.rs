//! The saved scripts, as a source.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::json;

use super::declared::{Values, input_schema};
use super::{Failure, Job, RequestContext, Script, Source};
use crate::catalog::Listing;
use crate::limits::cpu;
use crate::policy::SavedScripts;
use crate::protocol::{Json, Object};

/// Every saved script.
pub struct Scripts {
    scripts: SavedScripts,
    listing: Arc<Listing>,
}

impl Scripts {
    /// Offers these scripts as tools.
    pub fn new(scripts: SavedScripts) -> Self {
        let definitions = scripts.iter().map(|(name, script)| {
            Json::from(json!({
                "name": name,
                "description": script.spec.description,
                "inputSchema": input_schema(&script.spec.arguments),
                "annotations": { "readOnlyHint": script.spec.read_only },
            }))
        });
        let listing = Arc::new(Listing {
            tools: definitions.collect(),
            ..Listing::default()
        });
        Self { scripts, listing }
    }
}

impl Source for Scripts {
    fn listed(&self, _: Option<&RequestContext>) -> Arc<Listing> {
        self.listing.clone()
    }

    fn refuses_argument(&self, tool: &str, argument: &str) -> bool {
        let script = self.scripts.get(tool);
        script.is_some_and(|it| it.spec.arguments.get(argument).is_none())
    }

    fn handle<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Result<Json, Failure>> {
        Box::pin(async move {
            let saved = self.scripts.get(&*job.tool()?).ok_or(Failure::NotFound)?;
            let declared = &saved.spec.arguments;
            let read = || Values::read(job.request.arguments(), declared);
            let values = cpu::in_place_if_large(job.request.params.size(), read)?;
            let mut args = Object::default();
            for argument in declared.iter() {
                if let Some(value) = values.get(&argument.name) {
                    args.push(&argument.name, value.clone());
                }
            }
            let script = Script {
                code: &saved.code,
                args: args.into(),
                is_read_only: saved.spec.read_only,
                maker: saved.spec.maker.as_ref(),
                downstream: &job.context.downstream,
            };
            job.runner.ok_or(Failure::NotFound)?.run(script).await
        })
    }
}
