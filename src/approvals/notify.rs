//! Tells `approvals.notify_url` of a new request. It is sent a link, and none of the arguments.

use std::time::Duration;

use serde_json::json;

use super::request::Request;
use crate::auth::Caller;
use crate::control::Snapshot;
use crate::limits::task;
use crate::outbound;
use crate::settings::Endpoint;
use crate::text::quote;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Sends the notice in the background. If that fails, the log says so, and the request still stands.
pub fn announce(request: &Request, caller: &Caller, snapshot: &Snapshot) {
    let Ok(Some(webhook)) = snapshot.settings.approvals.webhook() else {
        return;
    };
    let who = as_chat_text(caller.display_name().unwrap_or(&caller.name));
    let tool = as_chat_text(&request.content.tool);
    let link = format!("{}/console/#approvals/{}", base_url(snapshot), request.id);
    let notice = json!({ "text": format!("{who} asks for approval to call {tool}: {link}") });
    task::spawn(async move {
        if let Err(error) = post(&webhook, &notice).await {
            tracing::warn!("approvals.notify_url was not told of a request: {error}");
        }
    });
}

/// The link goes to other people, so it never comes from the caller's `Host`.
fn base_url(snapshot: &Snapshot) -> String {
    let server = &snapshot.settings.server;
    let public = server.public_url.as_ref().map(|it| it.url().as_str());
    match public.or(snapshot.keys.oauth.as_ref().map(|it| it.base_url())) {
        Some(url) => url.trim_end_matches('/').into(),
        None => format!("http://localhost:{}", server.port),
    }
}

/// Chat services take these brackets for links and mentions, and a person may choose their name.
fn as_chat_text(text: &str) -> String {
    quote(text, 128).replace(['<', '>', '[', ']'], " ")
}

#[derive(Debug, thiserror::Error)]
enum Undelivered {
    #[error(transparent)]
    Client(#[from] outbound::ClientError),
    #[error("{}", outbound::cause(.0))]
    Request(#[from] reqwest::Error),
    #[error("it answered {0}")]
    Status(reqwest::StatusCode),
}

async fn post(webhook: &Endpoint, notice: &serde_json::Value) -> Result<(), Undelivered> {
    let request = outbound::client()?.post(webhook.url().clone());
    let status = request.timeout(TIMEOUT).json(notice).send().await?.status();
    status
        .is_success()
        .then_some(())
        .ok_or(Undelivered::Status(status))
}
