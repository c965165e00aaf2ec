//! Cuts a result to its view's `max_result_chars`, and keeps the rest for `read_result`.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::Gateway;
use super::journey::Journey;
use super::search::whole_number;
use crate::auth::{Caller, Replica, StateSigner};
use crate::limits::{FairMap, Holder, cpu, task};
use crate::protocol::shape::text_block;
use crate::protocol::{Json, Object, Request, method};
use crate::text::CharIndex;

/// The tool that gives the rest.
pub const READ_RESULT: &str = "read_result";
const LIFETIME: Duration = Duration::from_secs(15 * 60);
const MAX_KEPT_BYTES: usize = 64 << 20;
/// A result counts for at least this much, which bounds their number too.
const MIN_COST: usize = 16 << 10;

/// The whole texts of the results that were cut lately.
pub struct KeptResults(Mutex<FairMap<u32, Kept>>);

struct Kept {
    caller: Holder,
    text: Arc<WholeText>,
    _expiry: AbortOnDropHandle<()>,
}

struct WholeText {
    text: Box<str>,
    index: CharIndex,
}

impl Default for KeptResults {
    fn default() -> Self {
        Self(Mutex::new(FairMap::new(MAX_KEPT_BYTES)))
    }
}

impl KeptResults {
    fn keep(self: &Arc<Self>, text: Arc<WholeText>, caller: &Holder) -> u32 {
        let ticket = rand::random();
        let results = Arc::downgrade(self);
        let expiry = task::spawn(async move {
            tokio::time::sleep(LIFETIME).await;
            let _expired = results
                .upgrade()
                .and_then(|results| results.0.lock().remove(&ticket));
        });
        let cost = text.text.len().max(MIN_COST);
        let kept = Kept {
            caller: caller.clone(),
            text,
            _expiry: AbortOnDropHandle::new(expiry),
        };
        self.0.lock().insert(caller, ticket, kept, cost);
        ticket
    }

    fn get(&self, ticket: u32, caller: &Holder) -> Option<Arc<WholeText>> {
        let all = self.0.lock();
        let kept = all.get(&ticket).filter(|kept| kept.caller == *caller)?;
        Some(kept.text.clone())
    }
}

/// Cuts a tool's result, wherever it stands in the answer to this request.
pub fn fit_to_view(mut answer: Json, request: &Request, journey: &Journey<'_>) -> Json {
    let limit = journey.view.settings.max_result_chars;
    if limit == 0 || answer.size() <= limit {
        return answer;
    }
    let result = match request.method.as_str() {
        method::CALL_TOOL | method::TASK_RESULT => answer.object_mut(),
        method::GET_TASK => answer
            .object_mut()
            .and_then(|task| task.object_mut("result")),
        _ => None,
    };
    if let Some(result) = result {
        cpu::in_place_if_large(result.size(), || cut(result, limit, journey));
    }
    answer
}

/// The texts become one. Images and links stay as they are.
fn cut(result: &mut Object, limit: usize, journey: &Journey<'_>) {
    let mut texts = Vec::new();
    let mut others = Vec::new();
    for block in result
        .get("content")
        .cloned()
        .and_then(Json::into_array)
        .unwrap_or_default()
    {
        let fields = block.object().unwrap_or_default();
        let text = fields
            .get("text")
            .cloned()
            .or_else(|| fields.at(&["resource", "text"]));
        match text.as_ref().and_then(Json::text) {
            Some(text) => texts.push(text.into_owned()),
            None => others.push(block.clone()),
        }
    }
    let mut text = texts.join("\n");
    let is_long = |text: &str| text.chars().nth(limit).is_some();
    let structured = result.get("structuredContent").map(Json::to_string);
    if let Some(structured) = structured.filter(|structured| is_long(structured)) {
        result.remove("structuredContent");
        // As a rule the text repeats it. A text that is far shorter cannot.
        if text.len() < structured.len() / 2 {
            text = [text, structured]
                .join("\n")
                .trim_start_matches('\n')
                .into();
        }
    } else if !is_long(&text) {
        return;
    }

    let caller = &journey.context.caller;
    let text = WholeText::new(text);
    let id = || {
        let ticket = journey.gateway.cut_results.keep(text.clone(), &caller.name);
        let replica = Replica::this_one(&journey.snapshot.settings.server);
        journey
            .snapshot
            .signer
            .seal(&(replica, ticket), &caller.id().binding(READ_RESULT), None)
    };
    others.insert(0, text_block(&text.part(0, limit, id)));
    result.set("content", others);
}

impl WholeText {
    fn new(text: String) -> Arc<Self> {
        Arc::new(Self {
            index: CharIndex::of(&text),
            text: text.into(),
        })
    }

    /// Up to `limit` characters, and how to read on.
    fn part(&self, start: usize, limit: usize, id: impl FnOnce() -> String) -> String {
        let part = self.index.slice(&self.text, start, limit);
        let end = start.saturating_add(limit);
        let left = self.index.length.saturating_sub(end);
        if left == 0 {
            return part.into();
        }
        let next = json!({ "id": id(), "start_index": end });
        format!(
            "{part}\n\n[Cut here, with {left} characters left. To read on, call {READ_RESULT} \
             with {next}]"
        )
    }
}

/// The definition of `read_result`.
pub fn definition() -> Value {
    json!({
        "name": READ_RESULT,
        "description": "Reads the next part of a result that was cut. The cut result gives both arguments.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "id": { "type": "string" },
                "start_index": { "type": "integer", "minimum": 0, "description": "The character to start at." },
            },
            "required": ["id", "start_index"],
        },
        "annotations": { "readOnlyHint": true, "openWorldHint": false },
    })
}

fn open(arguments: &Object, caller: &Caller, signer: &StateSigner) -> Option<(Replica, u32)> {
    signer
        .open(
            arguments.text("id")?.trim(),
            &caller.id().binding(READ_RESULT),
        )
        .ok()
}

/// Answers `read_result`.
pub fn read_result(arguments: &Object, journey: &Journey<'_>) -> Result<Json, String> {
    let caller = &journey.context.caller;
    let advice = Replica::ADVICE;
    let (replica, ticket) = open(arguments, caller, &journey.snapshot.signer).ok_or_else(|| {
        format!("The id is not one that this server gave to this caller. {advice}")
    })?;
    if !replica.is_this_one() {
        return Err(format!(
            "The result is at another replica, or was lost in a restart. {advice}"
        ));
    }
    let text = journey.gateway.cut_results.get(ticket, &caller.name);
    let text =
        text.ok_or("The result has expired, or has made room for newer ones. Call its tool again")?;
    let start = whole_number(arguments, "start_index")?.ok_or("Missing argument `start_index`")?;
    let length = text.index.length;
    if start >= length {
        return Err(format!(
            "start_index {start} is past the end: the text has {length} characters"
        ));
    }
    let id = || arguments.text("id").unwrap_or_default().trim().to_owned();
    let part = text.part(start, journey.view.settings.max_result_chars, id);
    let result = Object::default().with("content", vec![text_block(&part)]);
    Ok(result.with("isError", Json::literal("false")).into())
}

impl Gateway {
    /// The replica that keeps the result which this request reads, if that is another one.
    pub fn holder_of_result(&self, request: &Request, caller: &Caller) -> Option<Url> {
        if request.method != method::CALL_TOOL || !request.params.says("name", READ_RESULT) {
            return None;
        }
        let (replica, _) = open(&request.arguments(), caller, &self.snapshot().signer)?;
        replica.url_if_other()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn what_is_kept_is_bounded_fairly_and_expires() {
        let results = Arc::<KeptResults>::default();
        let modest = Holder::from("modest");
        let greedy = Holder::from("greedy");
        let small = results.keep(WholeText::new("a".into()), &modest);
        let large = WholeText::new("a".repeat(MAX_KEPT_BYTES / 4));
        let mut tickets = Vec::new();
        for _ in 0..5 {
            tokio::time::sleep(Duration::from_secs(1)).await;
            tickets.push(results.keep(large.clone(), &greedy));
        }
        let is_kept: Vec<_> = tickets
            .iter()
            .map(|ticket| results.get(*ticket, &greedy).is_some())
            .collect();
        assert_eq!(is_kept, [false, false, true, true, true]);
        assert!(results.get(small, &modest).is_some() && results.get(small, &greedy).is_none());
        tokio::time::sleep(LIFETIME + Duration::from_secs(1)).await;
        assert!(results.0.lock().values().next().is_none());
    }
}
