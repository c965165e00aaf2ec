//! The revisions, the streams and the tool list.

use tokio::time::timeout;

use super::endpoint::{buffered, shown};
use super::{Checked, PATIENCE, fail, line, ok, schemas, warn};
use crate::client::{Client, Error, MODERN, REVISIONS, Remote, Target};
use crate::settings::UrlTransport;

pub async fn check(remote: Remote, transport: UrlTransport, max_bytes: usize) -> Checked {
    let (url, target) = (remote.url.clone(), Target::Url(remote, transport));
    let (mut newest, mut last_error): (Option<Client>, _) = (None, None);
    for revision in REVISIONS {
        // A method that they do not know makes some old servers exit.
        if revision == MODERN
            && newest
                .as_ref()
                .is_some_and(|client| client.revision != REVISIONS[3])
        {
            line("-", revision, "not tried on a server this old");
            continue;
        }
        let mut client = match timeout(
            PATIENCE,
            Client::open(&target, crate::client::SizeLimit::new(max_bytes)),
        )
        .await
        {
            Ok(Ok(client)) => client,
            Ok(Err(error)) => {
                let fix = "Have the server name its endpoint relatively, or by the public URL.";
                return fail(
                    "endpoint",
                    error,
                    "The stream gives no endpoint that a client may post to.",
                    fix,
                );
            }
            Err(_) => return buffered("the stream opened, and its first event did not arrive"),
        };
        match timeout(PATIENCE, client.greet(revision))
            .await
            .unwrap_or(Err(Error::Timeout(PATIENCE)))
        {
            Ok(()) => {
                if client.revision == revision {
                    ok(revision, "spoken")
                } else {
                    line(
                        "-",
                        revision,
                        format_args!("it offers {} instead", client.revision),
                    )
                }
                if let Some(older) = newest.replace(client) {
                    older.close().await;
                }
            }
            Err(error) => {
                let prefix = url
                    .path()
                    .trim_end_matches('/')
                    .rsplit_once('/')
                    .map_or("", |(prefix, _)| prefix);
                match client.legacy_endpoint().filter(|_| newest.is_none()) {
                    Some(endpoint)
                        if !endpoint.path().starts_with(&format!("{prefix}/"))
                            && !matches!(error, Error::Rpc(_)) =>
                    {
                        let cause = format!(
                            "The stream's endpoint has lost the path prefix {prefix} that the proxy adds."
                        );
                        let fix = format!(
                            "Set the server's root path to {prefix}, have it name the endpoint relatively, or route {} to it too.",
                            endpoint.path()
                        );
                        return fail(
                            "endpoint",
                            format_args!("POST {}: {error}", shown(endpoint)),
                            cause,
                            fix,
                        );
                    }
                    Some(_) if matches!(error, Error::Timeout(_)) => {
                        return buffered("a request was taken, and its answer did not arrive");
                    }
                    _ => line("-", revision, format_args!("not spoken: {error}")),
                }
                last_error = Some(error);
            }
        }
    }
    let Some(client) = newest else {
        let seen = last_error
            .map(|error| error.to_string())
            .unwrap_or_default();
        let fix =
            "Read the server's log. Behind a load balancer, a server with sessions needs affinity.";
        return fail(
            "revisions",
            seen,
            "The server completes no revision's handshake.",
            fix,
        );
    };
    let outcome = check_session(&client, transport).await;
    client.close().await;
    outcome
}

async fn check_session(client: &Client, transport: UrlTransport) -> Checked {
    if transport == UrlTransport::Http {
        // Only a stream that stays open shows whether a proxy holds events back.
        let opened = async {
            tokio::select! { () = client.changed() => true, _ = client.listen() => false }
        };
        match timeout(PATIENCE, opened).await {
            Ok(true) => ok("stream", "events arrive as they are sent"),
            Ok(false) => line(
                "-",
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
    }
    let tools = match timeout(2 * PATIENCE, client.list("tools/list", "tools"))
        .await
        .unwrap_or(Err(Error::Timeout(2 * PATIENCE)))
    {
        Ok(tools) => tools,
        Err(Error::Rpc(_)) if client.capabilities["tools"].is_null() => Vec::new(),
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
        warn("tools", "none are listed for this token")
    } else {
        ok("tools", format_args!("{} listed", tools.len()))
    }

    let findings = schemas::check(&tools);
    findings
        .iter()
        .filter(|finding| !finding.is_fatal)
        .for_each(|finding| warn("schemas", finding));
    if let Some(fatal) = findings.iter().find(|finding| finding.is_fatal) {
        return fail(
            "schemas",
            fatal,
            "One bad definition makes some clients reject the whole list.",
            "Mend that tool, or put the server behind toolgate, which mends it.",
        );
    } else if findings.is_empty() {
        ok("schemas", "nothing that clients are known to reject");
    }
    Ok(())
}
