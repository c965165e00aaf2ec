//! No write tool runs while its record would not last in a SQLite store's files.

use std::fs::File;

use rustix::process::Signal;

use super::*;

/// A gateway whose store has the record of one write call.
async fn after_one_write() -> (Peer, App) {
    let peer = Peer::start().await;
    let setup = Setup::new()
        .with_token()
        .set("store.url", "sqlite:store.db");
    let app = setup.config(settings(&peer, "")).start().await;
    text(&write(&app).await);
    records(&app, 1).await;
    (peer, app)
}

async fn write(app: &App) -> Value {
    let arguments = json!({ "text": "x".repeat(3000) });
    app.view("", "ana").call("up__echo", arguments).await
}

/// Writes a record that stays in the log, since no other process looks at the store afterwards.
async fn write_to_the_log(app: &App) {
    text(&write(app).await);
}

#[tokio::test]
async fn a_file_that_was_moved_away_takes_no_write_call_until_it_is_back() {
    let (_peer, app) = after_one_write().await;
    let rename = |from, to| std::fs::rename(app.setup.path(from), app.setup.path(to)).unwrap();
    rename("store.db", "away.db");
    assert_has(tool_error(&write(&app).await), "moved or deleted");
    rename("away.db", "store.db");
    records(&app, 2).await;
    text(&write(&app).await);
}

#[tokio::test]
async fn a_deleted_log_takes_no_write_call_and_its_records_survive_a_sigkill() {
    for names in [&["store.db-wal"][..], &["store.db-wal", "store.db-shm"]] {
        let (peer, mut app) = after_one_write().await;
        write_to_the_log(&app).await;
        for name in names {
            std::fs::remove_file(app.setup.path(name)).unwrap();
        }
        assert_has(tool_error(&write(&app).await), "-wal or -shm file");
        assert_eq!(peer.sent("tools/call").len(), 2);
        app.process.signal(Signal::KILL);
        app.process.exit_code().await;
        assert_eq!(exported(&app.setup, &[]).await.len(), 2);
    }
}

#[tokio::test]
async fn a_truncated_file_takes_no_write_call() {
    for (name, length) in [
        ("store.db", 0),
        ("store.db", 8192),
        ("store.db-wal", 0),
        ("store.db-wal", 5000),
    ] {
        let (peer, app) = after_one_write().await;
        write_to_the_log(&app).await;
        // No commit is under way once the metric says so.
        eventually("the call's end to be written", async || {
            let metrics = app.get("/metrics").bearer_auth(TOKEN).send().await.unwrap();
            let metrics = metrics.text().await.unwrap();
            metrics.contains("audit_unwritten_records 0").then_some(())
        })
        .await;
        let file = File::options().write(true).open(app.setup.path(name));
        file.unwrap().set_len(length).unwrap();
        assert_has(tool_error(&write(&app).await), "was truncated");
        assert_eq!(peer.sent("tools/call").len(), 2);
    }
}

#[tokio::test]
async fn a_vacuum_by_the_operator_is_no_damage() {
    let (_peer, app) = after_one_write().await;
    for _ in 0..20 {
        text(&write(&app).await);
    }
    records(&app, 21).await;
    text(&write(&app).await);
    records(&app, 22).await;
    let path = app.setup.path("store.db");
    let length_before = path.metadata().unwrap().len();
    run_sql(
        &format!("sqlite:{}", path.display()),
        "DELETE FROM audit; VACUUM",
    )
    .await;
    records(&app, 0).await;
    assert!(path.metadata().unwrap().len() < length_before);
    text(&write(&app).await);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_limit_on_file_size_refuses_write_tools_and_ends_no_process() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let (peer, app) = after_one_write().await;
    let pid = Pid::from_raw(app.process.child.id().unwrap() as i32);
    let limit = Rlimit {
        current: Some(300_000),
        maximum: Some(300_000),
    };
    prlimit(pid, Resource::Fsize, limit).unwrap();
    let mut ran = 1;
    let refusal = loop {
        let reply = write(&app).await;
        if reply["result"]["isError"] == true {
            break tool_error(&reply);
        }
        ran += 1;
        assert!(ran < 1000, "the limit was never reached");
    };
    assert_has(refusal, "the audit cannot record it");
    assert_eq!(peer.sent("tools/call").len(), ran);
    assert_eq!(app.status(app.get("/health")).await, 200);
}
