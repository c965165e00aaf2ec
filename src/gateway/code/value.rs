//! Turns a tool's answer into what a script is given.

use crate::protocol::{Answer, Json};
use crate::scripts::Reply;

/// Gives the structured content, or else the text. A result that has an image or a resource is
/// given as its list of blocks, which the script can return.
pub fn reply_for(answer: Answer) -> Reply {
    let mut result = match answer {
        Ok(result) => result.into_object().unwrap_or_default(),
        Err(error) => return Reply::Error(error.message()),
    };
    let structured = result.remove("structuredContent");
    let structured = structured.filter(|it| !it.is_null());
    let is_error = result.get("isError").is_some_and(Json::is_true);
    if let Some(structured) = structured.clone().filter(|_| !is_error) {
        return Reply::Value(structured);
    }
    let blocks = result.remove("content").and_then(Json::into_array);
    let blocks = blocks.unwrap_or_default();
    let text_of = |block: &Json| {
        block
            .object()?
            .get("text")
            .filter(|it| it.is_text())
            .cloned()
    };
    let texts = Vec::from_iter(blocks.iter().filter_map(text_of));
    let joined = || Vec::from_iter(texts.iter().filter_map(Json::text)).join("\n");
    match (&texts[..], structured) {
        ([], Some(structured)) => Reply::Error(structured.to_string()),
        _ if is_error => Reply::Error(joined()),
        _ if texts.len() < blocks.len() => Reply::Value(blocks.into()),
        ([only], _) => Reply::Text(only.clone()),
        _ => Reply::Text(joined().as_str().into()),
    }
}
