//! The audit, on whichever store `TestStore` gives.

mod backup;
mod durability;
mod files;
mod reading;
mod records;
mod sizes;

use crate::support::*;

const KEYS: &str = "audit.enabled = true\nrate_limit.per_minute = 0\n\
    keys.ana = { token = 'ana', tools = ['*'], resources = ['*'] }\n\
    keys.bo = { token = 'bo', tools = ['*'], read_only = true }\n";

struct Audited {
    peer: Peer,
    store: TestStore,
    app: App,
}

/// `more` goes at the top level of the settings.
fn settings(peer: &Peer, more: &str) -> String {
    format!("{KEYS}{more}\n{}", peer.as_url("up"))
}

async fn audited(more: &str) -> Audited {
    let peer = Peer::start().await;
    let store = TestStore::new().await;
    let setup = store.setup().with_token().config(settings(&peer, more));
    let app = setup.start().await;
    Audited { peer, store, app }
}

/// What `toolgate audit --json` prints with these further arguments.
async fn exported(setup: &Setup, filter: &[&str]) -> Vec<Value> {
    let done = setup.run(&[&["audit", "--json"], filter].concat()).await;
    assert_eq!(done.code, 0, "{}", done.stderr);
    let lines = done.stdout.lines();
    lines.map(|line| line.parse().unwrap()).collect()
}

/// Waits until there are this many records, and none of them is of a running call.
async fn records(app: &App, count: usize) -> Vec<Value> {
    let all = eventually("the records", async || {
        let all = exported(&app.setup, &[]).await;
        let have_ended = all.iter().all(|record| record["outcome"] != "unknown");
        (all.len() >= count && have_ended).then_some(all)
    });
    let all = all.await;
    assert_eq!(all.len(), count, "{all:#?}");
    all
}

fn column(records: &[Value], key: &str) -> Value {
    records.iter().map(|record| record[key].clone()).collect()
}
