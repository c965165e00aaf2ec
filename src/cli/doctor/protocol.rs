//! Checks the revisions, the streams and the tool list.

use serde_json::Value;
use tokio::time::timeout;
use url::Url;

use super::endpoint::buffered;
use super::report::{Checked, STEP_TIMEOUT, fail, ok, skipped, warn};
use super::schemas;
use crate::client::{Client, Error, Options, Remote, Target, within};
use crate::protocol::{Json, LAST_HANDSHAKE, MODERN, REVISIONS};
use crate::settings::UrlTransport;
use crate::text::bare_url;

/// Tries each revision, and then uses the newest that the server speaks.
pub async fn check(remote: Remote, transport: UrlTransport, options: &Options) -> Checked {
    let client = check_revisions(remote, transport, options).await?;
    let outcome = check_session(&client, transport).await;
    client.close().await;
    outcome
}

/// Returns a client on the newest revision that the server speaks.
async fn check_revisions(
    remote: Remote,
    transport: UrlTransport,
    options: &Options,
) -> Checked<Client> {
    let url = remote.url.clone();
    let target = Target::Url(remote, transport);
    let mut newest: Option<Client> = None;
    let mut last_error = String::new();
    for revision in REVISIONS {
        // Some old servers exit at an unknown method.
        let is_old = newest
            .as_ref()
            .is_some_and(|client| client.revision != LAST_HANDSHAKE);
        if revision == MODERN && is_old {
            skipped(revision, "not tried on a server this old");
            continue;
        }
        let mut client = open(&target, options).await?;
        if let Err(error) = within(STEP_TIMEOUT, client.greet(revision)).await {
            if let Some(endpoint) = client.legacy_endpoint().filter(|_| newest.is_none()) {
                check_legacy_endpoint(&url, endpoint, &error)?;
            }
            skipped(revision, format_args!("not spoken: {error}"));
            last_error = error.to_string();
            continue;
        }
        if client.revision == revision {
            ok(revision, "spoken");
        } else {
            let offer = format!("it offers {} instead", client.revision);
            skipped(revision, offer);
        }
        if let Some(older) = newest.replace(client) {
            older.close().await;
        }
    }
    match newest {
        Some(client) => Ok(client),
        None => fail(
            "revisions",
            last_error,
            "The server completes no revision's handshake.",
            "Read the server's log. Behind a load balancer, a server with sessions needs affinity.",
        ),
    }
}

async fn check_session(client: &Client, transport: UrlTransport) -> Checked {
    if transport == UrlTransport::Http {
        check_stream(client).await?;
    }
    let tools = check_tools(client).await?;
    check_schemas(&tools)
}

async fn open(target: &Target, options: &Options) -> Checked<Client> {
    match timeout(STEP_TIMEOUT, Client::open(target, options)).await {
        Ok(Ok(client)) => Ok(client),
        Ok(Err(error)) => fail(
            "endpoint",
            error,
            "The stream gives no endpoint that a client may post to.",
            "Have the server name its endpoint relatively, or by the public URL.",
        ),
        Err(_) => buffered("the stream opened, and its first event did not arrive"),
    }
}

/// Looks for the faults of a proxy that make a legacy server's greeting fail.
fn check_legacy_endpoint(url: &Url, endpoint: &Url, error: &Error) -> Checked {
    let path = url.path().trim_end_matches('/');
    let (prefix, _) = path.rsplit_once('/').unwrap_or_default();
    if !endpoint.path().starts_with(&format!("{prefix}/")) && !matches!(error, Error::Rpc(_)) {
        let cause =
            format!("The stream's endpoint has lost the path prefix {prefix} that the proxy adds.");
        let fix = format!(
            "Set the server's root path to {prefix}, have it name the endpoint relatively, or \
             route {} to it too.",
            endpoint.path()
        );
        return fail(
            "endpoint",
            format_args!("POST {}: {error}", bare_url(endpoint)),
            cause,
            fix,
        );
    }
    match error {
        Error::Timeout(_) => buffered("a request was taken, and its answer did not arrive"),
        _ => Ok(()),
    }
}

/// Opens a long-lived stream, since only that shows whether a proxy buffers events.
async fn check_stream(client: &Client) -> Checked {
    let opens = async {
        tokio::select! {
            () = client.announcements().wait() => true,
            _ = client.listen() => false,
        }
    };
    match timeout(STEP_TIMEOUT, opens).await {
        Ok(true) => ok("stream", "events arrive as they are sent"),
        Ok(false) => skipped(
            "stream",
            "the server keeps none open, so buffering cannot be seen",
        ),
        Err(_) if client.revision == MODERN => {
            return buffered("a subscription's first event did not arrive");
        }
        Err(_) => warn(
            "stream",
            "its headers did not arrive; if a proxy buffers it, progress will come late",
        ),
    }
    Ok(())
}

async fn check_tools(client: &Client) -> Checked<Vec<Value>> {
    let tools = match within(2 * STEP_TIMEOUT, client.list_tools()).await {
        Ok(listed) => {
            if let Some(problem) = listed.problem {
                warn("tools", problem);
            }
            listed.items.iter().map(Json::to_value).collect::<Vec<_>>()
        }
        Err(error) => {
            return fail(
                "tools",
                error,
                "The server cannot list its tools.",
                "Read the server's log.",
            );
        }
    };
    if tools.is_empty() {
        warn("tools", "none are listed for this token");
    } else {
        ok("tools", format_args!("{} listed", tools.len()));
    }
    Ok(tools)
}

fn check_schemas(tools: &[Value]) -> Checked {
    let findings = schemas::check(tools);
    for finding in findings.iter().filter(|finding| !finding.is_fatal()) {
        warn("schemas", finding);
    }
    if let Some(fatal) = findings.iter().find(|finding| finding.is_fatal()) {
        let cause = "One bad definition makes some clients reject the whole list.";
        return fail(
            "schemas",
            fatal,
            cause,
            "Mend that tool, or put the server behind toolgate, which mends it.",
        );
    }
    if findings.is_empty() {
        ok("schemas", "nothing that clients are known to reject");
    }
    Ok(())
}
