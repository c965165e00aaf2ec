use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Setup, stop_signals};
use crate::gateway::{Gateway, Reloader, settings_warnings};
use crate::settings::{Settings, Transport};
use crate::transport::{http, stdio};

pub(super) async fn run(
    Setup {
        settings, sources, ..
    }: Setup,
) -> Result<ExitCode> {
    let ((stop, stop_now), hang_ups) = (stop_signals()?, signal(SignalKind::hangup())?);
    let listener = match settings.server.transport {
        Transport::Http => Some(listen(&settings).await?),
        Transport::Stdio => None,
    };
    for warning in settings_warnings(&settings) {
        tracing::warn!("{warning}");
    }
    announce(listener.as_ref(), &settings)?;
    let gateway = Gateway::new(settings);
    let reloader = Arc::new(Reloader::new(gateway.clone(), sources));
    let serve = async {
        match listener {
            Some(listener) => http::serve(listener, gateway.clone(), reloader.clone(), stop).await,
            None => stdio::serve(gateway.clone(), stop).await,
        }
    };
    tokio::select! {
        () = serve => gateway.upstreams.shut_down().await,
        () = reload_on(hang_ups, &reloader) => {}
        () = warn_of_unmatched_patterns(&gateway) => {}
        () = stop_now.cancelled() => {}
    }
    Ok(ExitCode::SUCCESS)
}

async fn listen(settings: &Settings) -> Result<TcpListener> {
    let (host, port) = (&settings.server.host, settings.server.port);
    http::bind(&settings.server)
        .await
        .map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => anyhow!(
                "Port {port} on {host} is already in use; choose another with --port or PORT."
            ),
            _ => anyhow!("Cannot listen on {host}, port {port}: {error}"),
        })
}

fn announce(listener: Option<&TcpListener>, settings: &Settings) -> Result<()> {
    let Some(listener) = listener else {
        tracing::info!("toolgate is serving on stdio");
        return Ok(());
    };
    let url = url_to_paste(listener.local_addr()?);
    let token = if settings.needs_token() {
        "a bearer token is needed"
    } else {
        "no token is needed"
    };
    tracing::info!("toolgate is serving at {url} ({token})");
    if settings.console.enabled {
        tracing::info!("the console is at {}console/", url.trim_end_matches("mcp"));
    }
    Ok(())
}

async fn reload_on(mut hang_ups: Signal, reloader: &Reloader) {
    while hang_ups.recv().await.is_some() {
        // The log has the outcome.
        let _ = reloader.reload().await;
    }
    std::future::pending().await
}

/// Logs each pattern that the upstreams' lists show to match nothing, once for as long as that holds.
async fn warn_of_unmatched_patterns(gateway: &Gateway) {
    let mut changes = gateway.upstreams.changed.subscribe();
    let mut logged = Vec::new();
    loop {
        gateway.upstreams.probed().await;
        let warnings = gateway.catalog_warnings();
        for warning in warnings.iter().filter(|warning| !logged.contains(*warning)) {
            tracing::warn!("{warning}");
        }
        logged = warnings;
        let _ = changes.changed().await;
        // An upstream announces its first lists a moment before it counts as ready.
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
}

fn url_to_paste(address: SocketAddr) -> String {
    if address.ip().is_unspecified() || address.ip() == Ipv4Addr::LOCALHOST {
        format!("http://localhost:{}/mcp", address.port())
    } else {
        format!("http://{address}/mcp")
    }
}
