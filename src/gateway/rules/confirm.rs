//! Asks the client's user before a call is sent.
//!
//! The call waits here, in either era, so an answer counts once and for these very arguments.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::time::timeout;

use crate::protocol::{Answer, Downstream, Object, Request, code, method};
use crate::sources::RequestContext;
use crate::text::excerpt;

const TIMEOUT: Duration = Duration::from_secs(600);
/// Nobody reads more of one argument than this, and the question says that there is more.
const MAX_SHOWN_CHARS: usize = 4000;

/// Gives the context in which the call goes on, or the end of a sentence about why it does not.
pub async fn ask(
    tool: &str,
    arguments: &Object,
    context: &RequestContext,
) -> Result<RequestContext, String> {
    let params = Object::default()
        .with("message", question(tool, arguments).as_str())
        .with(
            "requestedSchema",
            json!({ "type": "object", "properties": {} }),
        );
    let asking = timeout(
        TIMEOUT,
        context
            .downstream
            .request(Request::new(method::ELICIT, params)),
    );
    let answer = tokio::select! {
        biased;
        () = context.caller.revoked.cancelled() => return Err("the key was revoked".into()),
        answer = asking => answer,
    };
    match answer {
        Ok(Ok(answer))
            if answer
                .object()
                .is_some_and(|fields| fields.says("action", "accept")) =>
        {
            Ok(RequestContext {
                downstream: Arc::new(AsksInPlace(context.downstream.clone())),
                ..context.clone()
            })
        }
        Ok(Err(error)) if error.code() == code::METHOD_NOT_FOUND => Err(format!(
            "{tool} needs the user's confirmation, and this client cannot ask for it (elicitation)"
        )),
        Ok(_) => Err(format!("the user did not confirm this call of {tool}")),
        Err(_) => Err(format!(
            "the user did not confirm this call of {tool} within 10 minutes"
        )),
    }
}

/// Asks whether to allow a call. Each argument is one line of JSON, so that no value can pose as a
/// part of the question.
pub fn question(tool: &str, arguments: &Object) -> String {
    let mut text = format!("Allow this call of {tool}?");
    for (name, value) in arguments.iter() {
        let value = value.to_string();
        let shown: String = value.chars().take(MAX_SHOWN_CHARS).map(visible).collect();
        let name: String = excerpt(&name, 100).chars().map(visible).collect();
        text += &format!("\n{name}: {shown}");
        if let left @ 1.. = value.chars().count().saturating_sub(MAX_SHOWN_CHARS) {
            text += &format!("… (and {left} more characters)");
        }
    }
    text
}

/// Spells out the characters that break a line, hide, or turn the text around.
fn visible(letter: char) -> String {
    match letter {
        '\u{7f}'..='\u{9f}'
        | '\u{200b}'..='\u{200f}'
        | '\u{2028}'..='\u{202e}'
        | '\u{2066}'..='\u{2069}' => letter.escape_unicode().to_string(),
        _ => letter.into(),
    }
}

/// Has an upstream's own questions asked within the call. A retry would be confirmed all over.
struct AsksInPlace(Arc<dyn Downstream>);

impl Downstream for AsksInPlace {
    fn notify(&self, notification: Request) {
        self.0.notify(notification);
    }

    fn request(&self, question: Request) -> BoxFuture<'_, Answer> {
        self.0.request(question)
    }
}
