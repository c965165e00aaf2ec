use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Setup, stop_signals};
use crate::caller::matches;
use crate::gateway::Gateway;
use crate::settings::{Settings, Sources, Transport};
use crate::{http, stdio};

pub(super) async fn run(Setup { settings, sources, .. }: Setup) -> Result<ExitCode> {
    let ((stop, stop_now), hang_ups) = (stop_signals()?, signal(SignalKind::hangup())?);
    let listener = match settings.server.transport {
        Transport::Http => Some(listen(&settings).await?),
        Transport::Stdio => None,
    };
    for warning in warnings(&settings) {
        tracing::warn!("{warning}");
    }
    announce(listener.as_ref(), &settings)?;
    let gateway = Gateway::new(settings);
    let serve = async {
        match listener {
            Some(listener) => http::serve(listener, gateway.clone(), stop).await,
            None => stdio::serve(gateway.clone(), stop).await,
        }
    };
    tokio::select! {
        () = serve => gateway.upstreams.shut_down().await,
        () = reload_on(hang_ups, &sources, &gateway) => {}
        () = stop_now.cancelled() => {}
    }
    Ok(ExitCode::SUCCESS)
}

async fn listen(settings: &Settings) -> Result<TcpListener> {
    let (host, port) = (&settings.server.host, settings.server.port);
    http::bind(&settings.server).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => anyhow!("Port {port} on {host} is already in use; choose another with --port or PORT."),
        _ => anyhow!("Cannot listen on {host}, port {port}: {error}"),
    })
}

fn announce(listener: Option<&TcpListener>, settings: &Settings) -> Result<()> {
    let Some(listener) = listener else {
        tracing::info!("toolgate is serving on stdio");
        return Ok(());
    };
    let url = url_to_paste(listener.local_addr()?);
    let token = if settings.needs_token() { "a bearer token is needed" } else { "no token is needed" };
    tracing::info!("toolgate is serving at {url} ({token})");
    if settings.console.enabled {
        tracing::info!("the console is at {}console/", url.trim_end_matches("mcp"));
    }
    Ok(())
}

async fn reload_on(mut hang_ups: Signal, sources: &Sources, gateway: &Gateway) {
    while hang_ups.recv().await.is_some() {
        match sources.reload(&gateway.snapshot().settings) {
            Ok(settings) => {
                warnings(&settings).iter().for_each(|warning| tracing::warn!("{warning}"));
                gateway.reload(settings);
                tracing::info!("the settings were reloaded");
            }
            Err(mistakes) => {
                tracing::error!(error = mistakes.to_string(), "the reload failed; the old settings stay in force")
            }
        }
    }
    std::future::pending().await
}

fn url_to_paste(address: SocketAddr) -> String {
    if address.ip().is_unspecified() || address.ip() == Ipv4Addr::LOCALHOST {
        format!("http://localhost:{}/mcp", address.port())
    } else {
        format!("http://{address}/mcp")
    }
}

pub fn warnings(settings: &Settings) -> Vec<String> {
    let mut warnings = settings.notes.clone();
    if !settings.needs_token() && !settings.server.is_loopback() && settings.server.transport == Transport::Http {
        warnings.push(format!("anyone who can reach {} may use every tool; set ACCESS_TOKEN", settings.server.host));
    }
    let named = settings.keys.iter().map(|(name, key)| (format!("keys.{name}.token"), &key.token));
    for (name, token) in named.chain([("ACCESS_TOKEN".into(), &settings.auth.access_token)]) {
        if token.get().is_some_and(|token| token.len() < 16) {
            warnings.push(format!("{name} is under 16 characters, and could be guessed"));
        }
    }
    let is_known =
        |source: &str| matches(source, "files") || settings.upstreams.keys().any(|name| matches(source, name));
    let unknown = settings.resource_grants().filter(|(_, source)| !is_known(source));
    warnings.extend(unknown.map(|(at, source)| format!("{at}: there is no upstream named {source:?}")));
    if settings.oauth.as_ref().is_some_and(|oauth| oauth.scopes.is_empty()) {
        warnings.push("oauth.scopes is empty, so every OAuth token gets 403".into());
    }
    warnings
}
