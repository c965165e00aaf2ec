use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use tokio_util::sync::CancellationToken;

use super::{Setup, stop_signals};
use crate::gateway::Gateway;
use crate::settings::{Settings, Transport};
use crate::{http, stdio};

pub(super) async fn run(setup: Setup) -> Result<ExitCode> {
    let (stop, stop_now) = stop_signals()?;
    let gateway = Gateway::new(setup.settings);
    stop_now.run_until_cancelled(serve(gateway, stop)).await.transpose()?;
    Ok(ExitCode::SUCCESS)
}

async fn serve(gateway: Arc<Gateway>, stop: CancellationToken) -> Result<()> {
    let settings = gateway.snapshot().settings.clone();
    if settings.server.transport == Transport::Stdio {
        tracing::info!("toolgate is serving on stdio");
        stdio::serve(gateway, stop).await;
        return Ok(());
    }
    let (host, port) = (&settings.server.host, settings.server.port);
    let listener = http::bind(&settings.server).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => anyhow!("Port {port} on {host} is already in use; choose another with --port or PORT."),
        _ => anyhow!("Cannot listen on {host}, port {port}: {error}"),
    })?;
    for warning in warnings(&settings) {
        tracing::warn!("{warning}");
    }
    let url = url_to_paste(listener.local_addr()?);
    let token = if settings.needs_token() { "a bearer token is needed" } else { "no token is needed" };
    tracing::info!("toolgate is serving at {url} ({token})");
    if settings.console.enabled {
        tracing::info!("the console is at {}console/", url.trim_end_matches("mcp"));
    }
    http::serve(listener, gateway, stop).await;
    Ok(())
}

fn url_to_paste(address: SocketAddr) -> String {
    if address.ip().is_unspecified() || address.ip() == Ipv4Addr::LOCALHOST {
        format!("http://localhost:{}/mcp", address.port())
    } else {
        format!("http://{address}/mcp")
    }
}

pub fn warnings(settings: &Settings) -> Vec<String> {
    let mut warnings = Vec::new();
    if !settings.needs_token() && !settings.server.is_loopback() {
        warnings.push(format!("anyone who can reach {} may use every tool; set ACCESS_TOKEN", settings.server.host));
    }
    if settings.auth.access_token.get().is_some_and(|token| token.len() < 16) {
        warnings.push("ACCESS_TOKEN is under 16 characters, and could be guessed".into());
    }
    warnings
}
