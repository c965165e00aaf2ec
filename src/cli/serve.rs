//! `toolgate serve` runs the server until it is told to stop.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::setup::Setup;
use super::signals::StopSignals;
use crate::auth::Caller;
use crate::control::{
    Control, Purpose, Reloader, Snapshot, confinement_warnings, follow_definitions,
    follow_sign_ins, follow_the_store, keep_audit_pruned, keep_rules_pruned,
    keep_sightings_written, statuses,
};
use crate::gateway::{Gateway, keep_search_ready};
use crate::limits::give_memory_back;
use crate::policy::Policy;
use crate::settings::{Settings, Transport};
use crate::transport::{http, stdio};

/// Changes are collected for this long, so that upstreams which start together are checked once.
const GATHER_CHANGES: Duration = Duration::from_millis(500);

/// Serves over HTTP or stdio, and reloads the settings at each SIGHUP.
pub(super) async fn run(setup: Setup) -> Result<()> {
    let settings = &setup.settings;
    let stop = StopSignals::listen()?;
    let hang_ups = signal(SignalKind::hangup())?;
    let listener = match settings.server.transport {
        Transport::Http => Some(listen(settings).await?),
        Transport::Stdio => None,
    };
    for warning in [
        setup.policy.warnings.clone(),
        confinement_warnings(&setup.policy),
    ]
    .concat()
    {
        tracing::warn!("{warning}");
    }
    announce(listener.as_ref(), &setup.policy)?;
    // If the file cannot be written, `health` and `reload` take the address from the settings.
    let _address_file = listener.as_ref().and_then(|listener| {
        setup
            .sources
            .leave_address(listener.local_addr().ok()?)
            .ok()
    });
    let gateway = Gateway::start(setup.policy.clone(), Purpose::Serving);
    let control = &gateway.control;
    let reloader = Arc::new(Reloader::new(control.clone(), setup.sources));
    let serve = async {
        match listener {
            Some(listener) => {
                http::serve(listener, gateway.clone(), reloader.clone(), stop.gently).await
            }
            None => {
                let caller = Caller {
                    view: setup.view,
                    ..Caller::local()
                };
                stdio::serve(gateway.clone(), caller, stop.gently).await
            }
        }
    };
    tokio::select! {
        () = serve => control.shared.upstreams.shut_down().await,
        () = reload_on(hang_ups, &reloader) => {}
        () = log_catalog_problems(control) => {}
        () = keep_search_ready(&gateway) => {}
        () = control.shared.upstreams.follow_logins() => {}
        () = keep_audit_pruned(control) => {}
        () = follow_the_store(control) => {}
        () = follow_sign_ins(control) => {}
        () = follow_definitions(control) => {}
        () = keep_rules_pruned(control) => {}
        () = keep_sightings_written(control) => {}
        () = give_memory_back() => {}
        () = stop.at_once.cancelled() => {}
    }
    Ok(())
}

async fn listen(settings: &Settings) -> Result<TcpListener> {
    let host = &settings.server.host;
    let port = settings.server.port;
    http::bind(&settings.server)
        .await
        .map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => anyhow!(
                "Port {port} on {host} is already in use; choose another with --port or PORT."
            ),
            _ => anyhow!("Cannot listen on {host}, port {port}: {error}"),
        })
}

fn announce(listener: Option<&TcpListener>, policy: &Policy) -> Result<()> {
    let Some(listener) = listener else {
        tracing::info!("toolgate is serving on stdio");
        return Ok(());
    };
    let origin = displayed_origin(listener.local_addr()?);
    let token = if policy.needs_token {
        "a bearer token is needed"
    } else {
        "no token is needed"
    };
    tracing::info!("toolgate is serving at {origin}/mcp ({token})");
    if policy.settings.console.enabled {
        tracing::info!("the console is at {origin}/console/");
    }
    Ok(())
}

fn displayed_origin(address: SocketAddr) -> String {
    if address.ip().is_unspecified() || address.ip() == Ipv4Addr::LOCALHOST {
        format!("http://localhost:{}", address.port())
    } else {
        format!("http://{address}")
    }
}

async fn reload_on(mut hang_ups: Signal, reloader: &Reloader) {
    while hang_ups.recv().await.is_some() {
        // The log has the outcome.
        let _ = reloader.reload(&Caller::local().name, None).await;
    }
    std::future::pending().await
}

/// Something wrong with the lists of one upstream, or with the catalog as a whole.
#[derive(PartialEq, Eq, Hash)]
struct CatalogProblem {
    upstream: Option<String>,
    text: String,
}

fn catalog_problems(snapshot: &Snapshot) -> Vec<CatalogProblem> {
    let mut problems = Vec::new();
    let warnings = snapshot.list_warnings().into_iter();
    for text in warnings.chain(snapshot.withheld_of_our_own()) {
        problems.push(CatalogProblem {
            upstream: None,
            text,
        });
    }
    for status in statuses(snapshot) {
        for text in status.problems {
            let upstream = Some(status.name.clone());
            problems.push(CatalogProblem { upstream, text });
        }
    }
    problems
}

/// Logs each problem of the catalog when it appears, such as a pattern that matches no tool.
async fn log_catalog_problems(control: &Control) {
    let mut changes = control.shared.changes.listen();
    let mut logged = HashSet::new();
    loop {
        tokio::time::sleep(GATHER_CHANGES).await;
        while changes.next().now_or_never().is_some() {}
        let problems = catalog_problems(&control.snapshot());
        for problem in problems.iter().filter(|problem| !logged.contains(*problem)) {
            let CatalogProblem { upstream, text } = problem;
            tracing::warn!(upstream, "{text}");
        }
        logged = problems.into_iter().collect();
        changes.next().await;
    }
}
