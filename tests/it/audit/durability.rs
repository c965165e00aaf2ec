//! No call that may change something runs without its record.

use std::collections::HashMap;

use futures_util::future::join_all;
use rustix::process::Signal;

use super::*;

#[tokio::test]
async fn every_call_that_the_upstream_saw_has_its_record_after_each_sigkill() {
    let Audited {
        peer,
        store: _store,
        mut app,
    } = audited("").await;
    for round in 0..6 {
        let seen_before = peer.sent("tools/call").len();
        let keep_calling = async |caller: usize| {
            let tool = if caller == 0 { "up__hang" } else { "up__echo" };
            for number in 0.. {
                let arguments = json!({ "text": format!("{round} {caller} {number}") });
                if app
                    .post_as("ana", &call(1, tool, arguments))
                    .send()
                    .await
                    .is_err()
                {
                    return;
                }
            }
        };
        let killing = async {
            let running = peer.next_call().await;
            peer.got("tools/call", seen_before + 40 + 17 * round).await;
            app.process.signal(Signal::KILL);
            running
        };
        let _ended = tokio::join!(join_all((0..30).map(keep_calling)), killing);
        app.process.exit_code().await;
        app = app.setup.start().await;
    }

    let all = exported(&app.setup, &[]).await;
    let by_text = all
        .iter()
        .map(|it| (it["arguments"]["text"].to_string(), it));
    let by_text: HashMap<_, _> = by_text.collect();
    assert_eq!(by_text.len(), all.len());
    for sent in peer.sent("tools/call") {
        let record = by_text[&sent["params"]["arguments"]["text"].to_string()];
        if sent["params"]["name"] == "hang" {
            assert_eq!(record["outcome"], "unknown");
        }
    }
}

#[tokio::test]
async fn a_full_store_refuses_write_tools_and_loses_no_record() {
    let Audited { peer, store, app } = &audited("").await;
    let write = async || app.view("", "ana").call("up__echo", json!({})).await;
    text(&write().await);
    records(app, 1).await;
    store.set_full(true).await;
    for refused in join_all((0..5).map(|_| write())).await {
        assert_has(tool_error(&refused), "not sent, because the audit cannot");
        assert_has(tool_error(&refused), "the disk is full");
    }
    assert_eq!(text(&app.rpc(&sum(1)).await), "Result = 5");
    assert_eq!(peer.sent("tools/call").len(), 1);
    let metrics = app.get("/metrics").bearer_auth(TOKEN).send().await.unwrap();
    assert_has(metrics.text().await.unwrap(), "audit_unwritten_records 6");
    let checked = app.setup.run(&["check", "--upstreams"]).await;
    assert_eq!(checked.code, 1);
    assert_has(checked.stdout, "the disk is full");

    store.set_full(false).await;
    records(app, 7).await;
    text(&write().await);
    let refused = exported(&app.setup, &["--outcome", "audit_down"]).await;
    assert_eq!(refused.len(), 5);
}

#[tokio::test]
async fn a_caller_who_fills_the_backlog_is_refused_alone_and_the_gap_is_recorded() {
    let Audited { store, app, .. } = &audited("").await;
    app.rpc(&sum(1)).await;
    records(app, 1).await;
    store.set_full(true).await;
    let large = Value::from_iter((0..20).map(|name| (name.to_string(), "x".repeat(4000))));
    let mut taken = 0;
    while app.call("nothing", large.clone()).await["error"].is_object() {
        taken += 1;
        assert!(taken < 1000, "the backlog has no limit");
    }
    assert_has(tool_error(&app.rpc(&sum(1)).await), "the disk is full");
    let others = app.reply(app.post_as("ana", &sum(1))).await;
    assert_eq!(text(&others), "Result = 5");

    store.set_full(false).await;
    let find_gap = async || exported(&app.setup, &["--caller", "local"]).await.pop();
    let gap = eventually("the gap", find_gap).await;
    assert_eq!(gap["reason"], "2 calls were refused, and have no record");
    let count = "SELECT CAST(COUNT(*) AS TEXT) FROM audit WHERE tool = 'nothing'";
    let has_all = async || (store.sql(count).await == [taken.to_string()]).then_some(());
    eventually("the backlog", has_all).await;
}

#[tokio::test]
async fn records_past_keep_days_go_and_the_others_stay() {
    let Audited { peer, store, app } = &audited("").await;
    for tool in ["old", "recent"] {
        app.call(tool, json!({})).await;
    }
    records(app, 2).await;
    for (tool, days) in [("old", 91_i64), ("recent", 89)] {
        let micros = days * 86_400_000_000;
        let ageing = format!("UPDATE audit SET began = began - {micros} WHERE tool = '{tool}'");
        store.sql(&ageing).await;
    }
    let _restarted = store.setup().config(settings(peer, "")).start().await;
    let is_pruned =
        async || (store.sql("SELECT tool FROM audit").await == ["recent"]).then_some(());
    eventually("the old record to go", is_pruned).await;
}
