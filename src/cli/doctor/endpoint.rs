//! TLS, redirects, the Host, the token and the path: whether an MCP server answers at this URL, and by which transport.

use reqwest::{Method, header};
use url::{Position, Url};

use super::{Checked, STEP_TIMEOUT, fail, ok, warn};
use crate::client::{self, Remote};
use crate::outbound::{self, cause};
use crate::protocol::{Capabilities, Json, LAST_HANDSHAKE, Message, RequestId};
use crate::settings::UrlTransport;
use crate::text::excerpt;

struct Answer {
    status: u16,
    location: Option<Url>,
    challenge: String,
    is_stream: bool,
    text: String,
}

impl Answer {
    fn is_mcp(&self) -> bool {
        let is_reply = self.text.contains("\"jsonrpc\"");
        (self.status == 200 && (self.is_stream || is_reply))
            || (is_reply
                && ["-32022", "-32020", "-32601"]
                    .iter()
                    .any(|code| self.text.contains(code)))
    }

    fn summary(&self) -> String {
        let json: serde_json::Value = serde_json::from_str(&self.text).unwrap_or_default();
        let said = json["error"]["message"].as_str().unwrap_or(
            if self.text.trim_start().starts_with('<') {
                "an HTML page"
            } else {
                &self.text
            },
        );
        format!("HTTP {} {}", self.status, excerpt(said, 200))
    }
}

enum Silence {
    TimedOut,
    Broken(String),
}

/// Sends `initialize`, or opens a stream.
async fn ask(
    remote: &Remote,
    method: Method,
    url: &Url,
    host: Option<&str>,
) -> Result<Answer, Silence> {
    let mut request = remote
        .request(method.clone(), url)
        .map_err(|error| Silence::Broken(error.to_string()))?;
    request = if method == Method::POST {
        let hello = client::hello(LAST_HANDSHAKE, &Capabilities::default());
        let hello = Json::from(Message::Request(RequestId::Number(1), hello)).to_value();
        request
            .header(header::ACCEPT, "application/json, text/event-stream")
            .json(&hello)
    } else {
        request.header(header::ACCEPT, "text/event-stream")
    };
    let request = host
        .into_iter()
        .fold(request.timeout(STEP_TIMEOUT), |request, host| {
            request.header(header::HOST, host)
        });
    let response = request.send().await.map_err(|error| {
        if error.is_timeout() {
            Silence::TimedOut
        } else {
            Silence::Broken(cause(&error))
        }
    })?;
    let header = |name| {
        response
            .headers()
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
            .to_owned()
    };
    let (challenge, is_stream) = (
        header(header::WWW_AUTHENTICATE),
        header(header::CONTENT_TYPE).starts_with("text/event-stream"),
    );
    let (status, location) = (response.status().as_u16(), outbound::redirect(&response));
    let body = if is_stream {
        Vec::new()
    } else {
        outbound::read_body(response, 1 << 20)
            .await
            .unwrap_or_default()
    };
    Ok(Answer {
        status,
        location,
        challenge,
        is_stream,
        text: String::from_utf8_lossy(&body).into_owned(),
    })
}

/// Without credentials and query.
pub fn shown(url: &Url) -> String {
    format!(
        "{}://{}",
        url.scheme(),
        &url[Position::BeforeHost..Position::AfterPath]
    )
}

pub fn buffered<T>(seen: &str) -> Checked<T> {
    let fix = "Turn buffering and compression off for this route. In nginx: proxy_buffering off; and proxy_http_version 1.1;";
    fail(
        "stream",
        seen,
        "A proxy buffers the event stream, so events never reach the client.",
        fix,
    )
}

pub async fn check(mut remote: Remote) -> Checked<(Remote, UrlTransport)> {
    let is_tls = remote.url.scheme() == "https";
    let mut answer = match ask(&remote, Method::POST, &remote.url, None).await {
        Ok(answer) if !is_tls && answer.status == 400 && answer.text.contains("HTTPS") => {
            return wants_tls(&answer.summary());
        }
        Ok(answer) => answer,
        Err(silence) => return explain_silence(&remote, silence).await,
    };
    ok(
        "TLS",
        if is_tls {
            "the certificate is trusted"
        } else {
            "not used"
        },
    );

    let mut hops = 0;
    while let Some(next) = answer.location.clone() {
        let (seen, go_there) = (
            format!("HTTP {} to {}", answer.status, shown(&next)),
            format!(
                "Give the client {}, if that is the server. A login page needs an exception for this path.",
                shown(&next)
            ),
        );
        hops += 1;
        if hops > 5 {
            return fail(
                "redirects",
                seen,
                "The redirects form a loop.",
                "Check the proxy's rules for a trailing slash and for X-Forwarded-Proto.",
            );
        } else if next.origin() != remote.url.origin() {
            return fail(
                "redirects",
                seen,
                "The redirect leads to another origin, where clients do not send their token.",
                go_there,
            );
        } else if !matches!(answer.status, 307 | 308) {
            return fail(
                "redirects",
                seen,
                "Clients turn a POST into a GET at this kind of redirect.",
                go_there,
            );
        }
        remote.url = next;
        answer = match ask(&remote, Method::POST, &remote.url, None).await {
            Ok(answer) => answer,
            Err(silence) => return explain_silence(&remote, silence).await,
        };
    }
    if hops == 0 {
        ok("redirects", "none")
    } else {
        warn(
            "redirects",
            format_args!("some clients follow none; give them {}", shown(&remote.url)),
        )
    }

    // A legacy server takes no POST here, and may check its token only on the stream.
    let mut transport = UrlTransport::Http;
    if !answer.is_mcp() && matches!(answer.status, 200 | 400 | 404 | 405) {
        match ask(&remote, Method::GET, &remote.url, None).await {
            Ok(stream) if stream.is_stream || matches!(stream.status, 401 | 403 | 421) => {
                (answer, transport) = (stream, UrlTransport::Sse)
            }
            Err(Silence::TimedOut) => return buffered("the stream's headers did not arrive"),
            _ => {}
        }
    }
    if !answer.is_mcp() {
        return explain_refusal(&remote, &answer).await;
    }
    ok(
        "token",
        if remote.headers.contains_key(header::AUTHORIZATION) {
            "accepted"
        } else {
            "none is needed"
        },
    );
    ok(
        "transport",
        if transport == UrlTransport::Sse {
            "legacy HTTP+SSE"
        } else {
            "Streamable HTTP"
        },
    );
    Ok((remote, transport))
}

fn wants_tls<T>(seen: &str) -> Checked<T> {
    fail(
        "TLS",
        seen,
        "The port expects TLS, or speaks something other than HTTP.",
        "Write https:// in the URL, or check the port.",
    )
}

async fn explain_silence<T>(remote: &Remote, silence: Silence) -> Checked<T> {
    let Silence::Broken(seen) = silence else {
        let cause = "The server hangs, or a proxy buffers its reply and waits for a stream to end.";
        return fail(
            "request",
            format_args!("no answer in {STEP_TIMEOUT:?}"),
            cause,
            "Read the server's log, and turn the proxy's buffering off for this route.",
        );
    };
    if remote.url.scheme() == "http" {
        return wants_tls(&seen);
    }
    // No token goes over plain HTTP unasked.
    let mut plain = Remote {
        url: remote.url.clone(),
        headers: Default::default(),
    };
    let _ = (
        plain.url.set_scheme("http"),
        plain.url.set_port(remote.url.port_or_known_default()),
        plain.url.set_username(""),
        plain.url.set_password(None),
    );
    plain.url.set_query(None);
    if seen.contains("certificate") {
        fail(
            "TLS",
            seen,
            "The certificate is self-signed, expired or for another name.",
            "Serve a trusted certificate with its whole chain, or add its authority to the client's machine.",
        )
    } else if ask(&plain, Method::GET, &plain.url, None).await.is_ok() {
        fail(
            "TLS",
            seen,
            "The port speaks plain HTTP.",
            format_args!(
                "Use {}, or put a proxy with TLS in front.",
                shown(&plain.url)
            ),
        )
    } else {
        fail(
            "TLS",
            seen,
            "The TLS handshake failed.",
            "Check that the proxy has a certificate for this name.",
        )
    }
}

async fn explain_refusal<T>(remote: &Remote, answer: &Answer) -> Checked<T> {
    let (seen, url) = (answer.summary(), &remote.url);
    let speaks = async |url: &Url, host: Option<&str>| {
        let method = if url.path().ends_with("/sse") {
            Method::GET
        } else {
            Method::POST
        };
        ask(remote, method, url, host)
            .await
            .is_ok_and(|answer| answer.is_mcp() || answer.status == 401)
    };
    let local = format!("localhost:{}", url.port_or_known_default().unwrap_or(80));
    let names_host =
        matches!(answer.status, 400 | 403) && answer.text.to_lowercase().contains("host");
    if answer.status == 421
        || names_host
        || (!matches!(answer.status, 401 | 429) && speaks(url, Some(&local)).await)
    {
        let fix = "Add the name to the server's allowed hosts (server.allowed_hosts in toolgate), and have the proxy serve it and pass the Host header on.";
        return fail(
            "host",
            seen,
            format_args!(
                "The server or its proxy refuses the Host {}.",
                url.host_str().unwrap_or_default()
            ),
            fix,
        );
    }
    let has_token = remote.headers.contains_key(header::AUTHORIZATION);
    match answer.status {
        401 | 403 if !has_token => {
            let login = if answer.challenge.contains("resource_metadata") {
                " A client with OAuth can also log in by itself."
            } else {
                ""
            };
            fail(
                "token",
                seen,
                "The server needs a token.",
                format_args!(
                    "Give it with --token or TOOLGATE_TOKEN, and to the client as the header Authorization: Bearer TOKEN.{login}"
                ),
            )
        }
        401 => fail(
            "token",
            seen,
            "The token is wrong or has expired, or a proxy drops the Authorization header.",
            "Compare it with the server's ACCESS_TOKEN or key.",
        ),
        403 => fail(
            "token",
            seen,
            "The token lacks a scope, or a firewall refuses this address.",
            "Check what the token may use, and the proxy's rules.",
        ),
        429 => fail(
            "request",
            seen,
            "A rate limit is used up.",
            "Wait, or raise the limit.",
        ),
        502..=504 => fail(
            "request",
            seen,
            "The proxy cannot reach the server behind it, or that server is full.",
            "Check that the server runs, and the address that the proxy has for it. In a container, localhost is the proxy itself.",
        ),
        500.. => fail("request", seen, "The server failed.", "Read its log."),
        _ => {
            let own = url.path().trim_end_matches('/');
            let parent = own.rsplit_once('/').map_or("", |(parent, _)| parent);
            let mut paths: Vec<String> = ["/mcp", "/mcp/", "/sse"]
                .iter()
                .flat_map(|end| [own, parent, ""].map(|start| format!("{start}{end}")))
                .collect();
            paths.dedup();
            for other in paths
                .iter()
                .filter_map(|path| url.join(path).ok())
                .filter(|other| other.path() != url.path() && other.origin() == url.origin())
            {
                if speaks(&other, None).await {
                    return fail(
                        "path",
                        seen,
                        "The path is wrong.",
                        format_args!("Use {}", shown(&other)),
                    );
                }
            }
            fail(
                "path",
                seen,
                "No MCP server answers at this path.",
                "Check the path, which is often /mcp or /sse, and the proxy's path prefix.",
            )
        }
    }
}
