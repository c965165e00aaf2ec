//! Copies of a SQLite store.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use futures_util::future::join_all;
use rustix::process::Signal;

use super::*;

const CALLS: usize = 72;

async fn after_some_calls() -> App {
    let toml = "audit.enabled = true\nstore.url = 'sqlite:store.db'";
    let app = Setup::new().config(toml).start().await;
    join_all((0..CALLS).map(|_| async { app.rpc(&sum(1)).await })).await;
    app
}

async fn records_in_a_copy_of(file: &Path) -> usize {
    let elsewhere = Setup::new().file("copy.db", std::fs::read(file).unwrap());
    let elsewhere = elsewhere.set("store.url", "sqlite:copy.db");
    exported(&elsewhere, &[]).await.len()
}

#[tokio::test]
async fn after_a_clean_stop_the_stores_own_file_is_whole() {
    let mut app = after_some_calls().await;
    app.process.signal(Signal::TERM);
    assert_eq!(app.process.exit_code().await, Some(0));
    assert_eq!(
        records_in_a_copy_of(&app.setup.path("store.db")).await,
        CALLS
    );
}

#[tokio::test]
async fn a_backup_of_a_running_server_is_whole_and_private_and_replaces_nothing() {
    let app = after_some_calls().await;
    let setup = &app.setup;
    records(&app, CALLS).await;
    setup.write("store.db.key", "the key");
    let made = setup.run(&["backup", "safe/it's.db"]).await;
    assert_eq!(made.code, 0, "{}", made.stderr);
    assert_eq!(
        records_in_a_copy_of(&setup.path("safe/it's.db")).await,
        CALLS
    );
    assert_eq!(
        std::fs::read(setup.path("safe/it's.db.key")).unwrap(),
        b"the key"
    );
    for name in ["safe/it's.db", "safe/it's.db.key"] {
        let mode = setup.path(name).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
    }
    for taken in ["safe/it's.db", "store.db"] {
        let refused = setup.run(&["backup", taken]).await;
        assert_eq!(refused.code, 1);
        assert_has(refused.stderr, "replaces no file");
    }
}

#[tokio::test]
async fn a_backup_that_cannot_be_made_says_why_and_leaves_no_file() {
    for (url, why) in [
        ("sqlite:absent.db", "There is no store"),
        ("sqlite:damaged.db", "not a database"),
        ("postgres://127.0.0.1:1/a", "pg_dump"),
    ] {
        let setup = Setup::new().file("damaged.db", "x".repeat(5000));
        let setup = setup.set("store.url", url).set("store.secret", TOKEN);
        let refused = setup.run(&["backup", "copy.db"]).await;
        assert_eq!(refused.code, 1);
        assert_has(refused.stderr, why);
        assert!(!setup.path("copy.db").exists() && !setup.path("absent.db").exists());
    }
}
