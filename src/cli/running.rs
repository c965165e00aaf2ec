//! Reaches the server that was started from these settings.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use reqwest::{Method, RequestBuilder, Response};

use crate::outbound;
use crate::settings::{Server, Sources, Transport};

/// Sends a request with no body to the server's own address, never through a proxy.
pub async fn ask(
    sources: &Sources,
    method: Method,
    path: &str,
    token: Option<&str>,
    timeout: Duration,
) -> Result<Response> {
    let url = format!("{}{path}", origin(sources)?);
    let request = outbound::plain_client()?.request(method, &url);
    send(request.timeout(timeout), &url, token).await
}

/// Returns the server's own address, as the start of a URL.
pub fn origin(sources: &Sources) -> Result<String> {
    let (host, port) = match sources.running_address() {
        Some(address) => (address.ip().to_string(), address.port()),
        None => address_in_settings(sources)?,
    };
    let host = match host.parse() {
        Ok(IpAddr::V4(Ipv4Addr::UNSPECIFIED)) => Ipv4Addr::LOCALHOST.to_string(),
        Ok(IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => "[::1]".into(),
        Ok(IpAddr::V6(address)) => format!("[{address}]"),
        _ => host,
    };
    Ok(format!("http://{host}:{port}"))
}

/// Sends a request for this URL with a token, if there is one.
pub async fn send(mut request: RequestBuilder, url: &str, token: Option<&str>) -> Result<Response> {
    if let Some(token) = token {
        request = request.bearer_auth(token.trim().trim_start_matches("Bearer "));
    }
    request
        .send()
        .await
        .map_err(|error| anyhow!("No answer from {url}: {}", outbound::cause(&error)))
}

/// Reads the address from the settings, for a server whose address file cannot be found, such as
/// another user's. Only the host, the port and the transport need be valid.
fn address_in_settings(sources: &Sources) -> Result<(String, u16)> {
    let written = match sources.read_unexpanded() {
        Ok(written) => written,
        Err(mistake) => {
            let given = sources.read_without_file()?;
            let port: Option<u16> = given.setting(&["server", "port"])?;
            ensure!(
                port.is_some(),
                "{mistake}\nThe server's address is not known. Give --port."
            );
            given
        }
    };
    ensure!(
        written.setting(&["server", "transport"])? != Some(Transport::Stdio),
        "A server on stdio has no address. To have it reload, send it SIGHUP."
    );
    let mut server = Server::default();
    server.host = written.setting(&["server", "host"])?.unwrap_or(server.host);
    server.port = written.setting(&["server", "port"])?.unwrap_or(server.port);
    Ok((server.bind_host().into(), server.port))
}

/// Finds `TOOLGATE_TOKEN`, or else `ACCESS_TOKEN`. A settings file that cannot be parsed is skipped:
/// the server reports it.
pub fn find_token(sources: &Sources) -> Result<Option<String>> {
    let mut written = sources
        .read_unexpanded()
        .or_else(|_| sources.read_without_file())?;
    let own = written.variables.remove("TOOLGATE_TOKEN");
    Ok(own.or_else(|| written.setting(&["auth", "access_token"]).ok()?))
}
