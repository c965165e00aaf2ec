//! Resources and prompts. Results are the protocol's own JSON.

use rmcp::model::{ErrorData, JsonObject};
use serde_json::{Value, json};

use super::{Gateway, Snapshot};
use crate::caller::{Caller, matches_any};
use crate::cpu::{self, Lane};
use crate::files::resources;
use crate::outbound::excerpt;
use crate::telemetry::Record;
use crate::tools::{PROMPTS, Prompt};

type Reply = Result<Value, ErrorData>;

impl Snapshot {
    /// With every file tool disabled, the files are not served another way.
    fn offers_files(&self) -> bool {
        let is_on = |tool| !matches_any(&self.settings.tools.disabled, tool);
        ["inbox_status", "file_sha256", "find_duplicates"].into_iter().any(is_on)
    }

    fn prompts(&self) -> impl Iterator<Item = &'static Prompt> {
        PROMPTS.iter().filter(|prompt| !matches_any(&self.settings.tools.disabled, prompt.tool))
    }
}

impl Gateway {
    pub async fn list_resources(&self, caller: &Caller, record: &Record, cursor: Option<String>) -> Reply {
        let (snapshot, roots) = (self.snapshot(), self.registry.services.roots.clone());
        self.guard(&snapshot, caller, record, async {
            let skip = cursor.map_or(Ok(0), |cursor| cursor.parse());
            let skip =
                skip.map_err(|_| ErrorData::invalid_params("The cursor is not one that this server gave", None))?;
            let (mut found, mut next) = (Vec::new(), None);
            if snapshot.offers_files() {
                (found, next) = cpu::run(Lane::Reading, move |stop| resources::list(&roots, skip, stop)).await;
            }
            Ok(json!({ "resources": found, "nextCursor": next.map(|next| next.to_string()) }))
        })
        .await
    }

    pub async fn read_resource(&self, caller: &Caller, record: &Record, uri: String) -> Reply {
        let (snapshot, roots) = (self.snapshot(), self.registry.services.roots.clone());
        self.guard(&snapshot, caller, record, async {
            let missing = ErrorData::resource_not_found(format!("Resource not found: {}", excerpt(&uri, 200)), None);
            if !snapshot.offers_files() {
                return Err(missing);
            }
            let read = cpu::run(Lane::Reading, move |_| resources::read(&roots, &uri)).await;
            read.map_err(|why| ErrorData::invalid_params(why, None))?.ok_or(missing)
        })
        .await
    }

    pub async fn list_prompts(&self, _: &Caller) -> Value {
        json!({ "prompts": Value::from_iter(self.snapshot().prompts().map(Prompt::definition)) })
    }

    pub async fn get_prompt(&self, caller: &Caller, record: &Record, name: String, arguments: JsonObject) -> Reply {
        let snapshot = self.snapshot();
        self.guard(&snapshot, caller, record, async {
            let prompt = snapshot.prompts().find(|prompt| prompt.name == name);
            let filled = prompt.map_or_else(
                || Err(format!("Unknown prompt: {}", excerpt(&name, 128))),
                |prompt| prompt.fill(&arguments),
            );
            filled.map_err(|why| ErrorData::invalid_params(why, None))
        })
        .await
    }
}
