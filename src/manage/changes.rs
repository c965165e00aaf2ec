//! Shows a manager how an upstream's definitions have changed, line by line.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use crate::catalog::Difference;
use crate::control::Pending;
use crate::secrets::scrub;
use crate::text::make_visible;

const LINES_OF_CONTEXT: usize = 2;
/// A server chooses the texts, and could make the shortest difference slow to find.
const SEARCH_TIME: std::time::Duration = std::time::Duration::from_millis(50);

/// What one upstream has changed since its definitions were accepted.
#[derive(Serialize, JsonSchema)]
pub struct Changes {
    pub upstream: String,
    /// Send it back to accept exactly these changes.
    pub digest: String,
    pub changes: Vec<Change>,
}

/// One tool, or the instructions.
#[derive(Serialize, JsonSchema)]
pub struct Change {
    /// The upstream's own name for the tool. It is null for the instructions.
    pub tool: Option<String>,
    /// `added`, `changed` or `removed`.
    pub change: &'static str,
    /// Each begins with `+`, `-` or a space. Invisible characters are spelled out.
    pub lines: Vec<String>,
}

impl From<Pending> for Changes {
    fn from(pending: Pending) -> Self {
        Self {
            upstream: pending.upstream,
            digest: pending.digest,
            changes: pending.differences.iter().map(describe).collect(),
        }
    }
}

fn describe(difference: &Difference) -> Change {
    let lines_of = |text: &Option<String>| {
        let Some(text) = text.as_deref().map(scrub) else {
            return Vec::new();
        };
        let mut lines = Vec::new();
        match serde_json::from_str(&text) {
            Ok(definition) if difference.tool.is_some() => flatten("", &definition, &mut lines),
            _ => lines.extend(text.split('\n').map(String::from)),
        }
        lines
    };
    let [before, after] = [&difference.before, &difference.after].map(lines_of);
    let [before, after] = [&before, &after].map(|it| Vec::from_iter(it.iter().map(String::as_str)));
    let diff = TextDiff::configure()
        .timeout(SEARCH_TIME)
        .diff_slices(&before, &after);
    let mut lines = Vec::new();
    for operation in diff.grouped_ops(LINES_OF_CONTEXT).iter().flatten() {
        for line in diff.iter_changes(operation) {
            let sign = match line.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            lines.push(format!("{sign} {}", make_visible(line.value())));
        }
    }
    Change {
        tool: difference
            .tool
            .as_deref()
            .map(|name| make_visible(&scrub(name)).into()),
        change: difference.verb(),
        lines,
    }
}

/// Writes each value on a line of its own after its path, and each line of a text too. Members are
/// put in order, so that one which has only moved is no change.
fn flatten(path: &str, value: &Value, lines: &mut Vec<String>) {
    let within = |name: &str| [path, name].join(if path.is_empty() { "" } else { "." });
    match value {
        Value::Object(members) if !members.is_empty() => {
            let mut members = Vec::from_iter(members);
            members.sort_by_key(|(name, _)| *name);
            members
                .into_iter()
                .for_each(|(name, it)| flatten(&within(name), it, lines));
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            let items = items.iter().enumerate();
            items.for_each(|(place, it)| flatten(&within(&place.to_string()), it, lines));
        }
        Value::String(text) => {
            lines.extend(text.split('\n').map(|line| format!("{path}: \"{line}\"")));
        }
        other => lines.push(format!("{path}: {other}")),
    }
}
