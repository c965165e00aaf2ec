//! Code mode: `run_code` and saved scripts.

mod language;
mod limits;
mod road;
mod saved;

use crate::support::*;

/// The keys `ana` and `bo`, the upstream `up`, and a code view at `/mcp`. `top` comes before any table.
fn settings(peer: &Peer, top: &str, tables: &str) -> String {
    let keys = keys(&["ana", "bo"]);
    let upstream = peer.as_url("up");
    format!("tools.discovery = 'code'\n{top}\n{keys}{upstream}{tables}")
}

async fn gateway(top: &str, tables: &str) -> (Peer, App) {
    let peer = Peer::start().await;
    let setup = Setup::new().set("store.url", "sqlite:store.db");
    let app = setup.config(settings(&peer, top, tables)).start().await;
    (peer, app)
}

async fn run(app: &App, code: &str) -> Value {
    run_as(app, "ana", code).await
}

async fn run_as(app: &App, token: &str, code: &str) -> Value {
    let view = app.view("", token);
    view.call("run_code", json!({ "code": code })).await
}

fn run_code(id: i64, code: &str) -> Value {
    call(id, "run_code", json!({ "code": code }))
}

/// The ids of the gateway's script processes that have not ended.
fn scripts_of(app: &App) -> Vec<String> {
    let gateway = app.process.child.id().unwrap().to_string();
    let listing = std::process::Command::new("ps")
        .args(["-A", "-o", "pid=,ppid=,args="])
        .output();
    let listing = String::from_utf8(listing.unwrap().stdout).unwrap();
    let rows = listing.lines().filter(|line| line.ends_with("run-script"));
    let rows = rows.map(|line| Vec::from_iter(line.split_whitespace()));
    Vec::from_iter(
        rows.filter(|row| row[1] == gateway)
            .map(|row| row[0].into()),
    )
}

async fn until_scripts(app: &App, count: usize) {
    let are_so_many = async || (scripts_of(app).len() == count).then_some(());
    eventually("the number of scripts", are_so_many).await;
}
