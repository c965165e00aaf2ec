//! Checks the name and the connection.

use std::net::SocketAddr;
use std::path::Path;

use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use url::Url;

use super::report::{Checked, STEP_TIMEOUT, fail, ok};
use crate::settings::is_loopback;

const FROM_A_CONTAINER: &str = "Use host.docker.internal, or the other container's service name, \
                                and have the server listen on 0.0.0.0.";

fn is_in_container() -> bool {
    let has_file = |path: &str| Path::new(path).exists();
    let has_variable = |name: &str| std::env::var_os(name).is_some();
    has_file("/.dockerenv")
        || has_file("/run/.containerenv")
        || has_variable("container")
        || has_variable("KUBERNETES_SERVICE_HOST")
}

/// Looks up the URL's host, and connects to its port.
pub async fn check(url: &Url) -> Checked {
    let host = url.host_str().unwrap_or_default();
    let port = url.port_or_known_default().unwrap_or(80);
    let lookup = lookup_host((host.trim_matches(['[', ']']), port));
    let Ok(Ok(found)) = timeout(STEP_TIMEOUT, lookup).await else {
        return unknown_name(host);
    };
    let addresses: Vec<SocketAddr> = found.collect();
    let shown: Vec<String> = addresses
        .iter()
        .map(|address| address.ip().to_string())
        .collect();
    ok("name", format_args!("{host} is {}", shown.join(", ")));
    check_connection(host, port, &addresses).await
}

async fn check_connection(host: &str, port: u16, addresses: &[SocketAddr]) -> Checked {
    let Ok(connection) = timeout(STEP_TIMEOUT, TcpStream::connect(addresses)).await else {
        return fail(
            "connection",
            format_args!("port {port} does not answer"),
            "A firewall drops the connection, or the machine is down.",
            "Open the port, or check the address.",
        );
    };
    if let Err(error) = connection {
        let seen = format!("port {port}: {error}");
        return nothing_listens(host, port, is_in_container(), &seen);
    }
    let caveat = if is_loopback(host) {
        "; a client in a container or on another machine needs another name"
    } else {
        ""
    };
    ok("connection", format_args!("port {port} is open{caveat}"));
    Ok(())
}

fn nothing_listens(host: &str, port: u16, in_container: bool, seen: &str) -> Checked {
    match (is_loopback(host), in_container) {
        (true, true) => fail(
            "connection",
            seen,
            format_args!(
                "This is a container, where {host} means the container itself, and nothing in it \
                 listens on port {port}."
            ),
            format_args!(
                "{FROM_A_CONTAINER} If the server is meant to run in this one, start it or check \
                 the port."
            ),
        ),
        (true, false) => fail(
            "connection",
            seen,
            format_args!("Nothing listens on port {port}."),
            format_args!(
                "Start the server, or check the port. In a container, {host} is the container \
                 itself. {FROM_A_CONTAINER}"
            ),
        ),
        (false, _) => fail(
            "connection",
            seen,
            format_args!(
                "Nothing listens on port {port} there, or the server listens only on its own \
                 loopback."
            ),
            "Start the server with --host 0.0.0.0, and publish the port if it runs in a container.",
        ),
    }
}

fn unknown_name(host: &str) -> Checked {
    let seen = format!("{host} was not found");
    if host == "host.docker.internal" {
        return fail(
            "name",
            seen,
            "That name exists only in containers, and on Linux only when asked for.",
            "Start the container with --add-host host.docker.internal:host-gateway. Outside one, \
             use localhost.",
        );
    }
    fail(
        "name",
        seen,
        "The name is misspelt, or known only on another network.",
        "Check it. A Compose or Kubernetes service name works only inside its network.",
    )
}

#[cfg(test)]
mod tests {
    /// A lookup of this name would leave loopback, so its diagnosis is tested alone.
    #[test]
    fn dockers_own_name_gets_its_own_advice() {
        let fix = |host| super::unknown_name(host).err().unwrap().fix;
        assert!(
            fix("host.docker.internal").contains("--add-host")
                && fix("gateway").contains("service name")
        );
    }

    #[test]
    fn a_closed_port_gets_the_advice_for_where_it_was_seen_from() {
        let fix = |host, in_container| {
            super::nothing_listens(host, 1, in_container, "")
                .err()
                .unwrap()
                .fix
        };
        assert!(fix("localhost", true).starts_with("Use host.docker.internal"));
        assert!(fix("localhost", false).starts_with("Start the server, or check the port"));
        assert!(
            fix("gateway", true).contains("--host 0.0.0.0")
                && fix("gateway", false).contains("--host 0.0.0.0")
        );
    }
}
