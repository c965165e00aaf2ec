//! `toolgate audit`, and the admin's API.

use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;

/// Ana echoes 0 to 3, and then Bo adds, and tries to echo.
async fn with_six_calls() -> Audited {
    let audited = audited("").await;
    let app = &audited.app;
    for steps in 0..4 {
        app.view("", "ana")
            .call("up__echo", json!({ "steps": steps }))
            .await;
    }
    app.reply(app.post_as("bo", &sum(1))).await;
    app.view("", "bo").call("up__echo", json!({})).await;
    records(app, 6).await;
    audited
}

#[tokio::test]
async fn the_command_filters_with_no_server_running() {
    let Audited { app, .. } = &mut with_six_calls().await;
    app.process.child.kill().await.unwrap();
    for (filter, count) in [
        ("--caller key:ana", 4),
        ("--caller bo", 2),
        ("--caller key:*,!ana --tool up__*", 1),
        ("--tool !up__echo", 1),
        ("--tool up_%", 0),
        ("--tool *ECHO*", 5),
        ("--outcome failed", 1),
        ("--since 2h", 6),
        ("--since 2000-01-01", 6),
        ("--since 2999-01-01T00:00:00+02:00", 0),
    ] {
        let words: Vec<_> = filter.split(' ').collect();
        assert_eq!(exported(&app.setup, &words).await.len(), count, "{filter}");
    }
    for (flag, value) in [("--since", "2 o'clock"), ("--outcome", "fine")] {
        let done = app.setup.run(&["audit", flag, value]).await;
        assert_eq!(done.code, 2);
        assert_has(done.stderr, "expected");
    }
}

#[tokio::test]
async fn a_callers_text_cannot_forge_a_line_or_reach_the_terminal() {
    let Audited { app, .. } = &audited("").await;
    let text = "a\n2027  key:bo\r\u{1b}[2J\u{9b}\u{0}\u{2028}\u{202e}";
    app.call(text, json!({ text: text })).await;
    assert_eq!(records(app, 1).await[0]["arguments"][text], text);
    for arguments in [["audit", "--json"].as_slice(), &["audit"]] {
        let printed = app.setup.run(arguments).await.stdout;
        let is_plain = |letter: char| letter == ' ' || letter.is_ascii_graphic();
        assert!(printed.trim_end().chars().all(is_plain), "{printed:?}");
    }
}

#[tokio::test]
async fn follow_prints_each_record_of_each_replica_once_with_its_outcome() {
    let Audited { peer, store, app } = &with_six_calls().await;
    let replica = store.setup().config(settings(peer, "")).start().await;
    let arguments = ["audit", "--follow", "--json", "--tool", "up__*"];
    let mut child = app.setup.command(&arguments).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut next = async || {
        let line = tokio::time::timeout(PATIENCE, lines.next_line()).await;
        line.unwrap().unwrap().unwrap().parse::<Value>().unwrap()
    };
    for _ in 0..5 {
        assert_eq!(next().await["tool"], "up__echo");
    }
    let mut client = OldClient::connect(&replica, "ana", json!({})).await;
    client.send(call(1, "up__hang", json!({}))).await;
    let running = peer.next_call().await;
    app.rpc(&sum(1)).await;
    app.call("up__count", json!({ "steps": 0, "text": "" }))
        .await;
    assert_eq!(next().await["tool"], "up__count");
    running.reply_text("done");
    let record = next().await;
    assert_eq!([&record["tool"], &record["outcome"]], ["up__hang", "ok"]);

    // In PostgreSQL, a slow commit can bring a number that is lower than the latest.
    let late = "INSERT INTO audit SELECT MAX(change_number) - 1000, 1, 1, 'c', 'up__late', 'ok', 1, \
                '{\"tool\":\"up__late\"}' FROM audit WHERE tool = 'calculator'";
    store.sql(late).await;
    assert_eq!(next().await["tool"], "up__late");
}

#[tokio::test]
async fn an_admin_pages_through_the_records_and_reads_their_totals() {
    let Audited { app, .. } = &with_six_calls().await;
    let get = |path: &str| app.get(&format!("/admin/audit{path}")).bearer_auth(TOKEN);
    let first = app.reply(get("?caller=ana&limit=3")).await;
    let before = first["next"].as_str().unwrap();
    let second = app
        .reply(get(&format!("?caller=ana&before={before}")))
        .await;
    let pages = [&first, &second].map(|page| page["records"].as_array().unwrap().clone());
    let steps = [3, 2, 1, 0].map(|steps| json!({ "steps": steps }));
    assert_eq!(column(&pages.concat(), "arguments"), json!(steps));
    assert!(second["next"].is_null());

    let totals = app.reply(get("/totals?since=1h")).await;
    let of = |list: &str, key| column(totals[list].as_array().unwrap(), key);
    assert_eq!(of("callers", "caller"), json!(["key:ana", "key:bo"]));
    assert_eq!(of("callers", "errors"), json!([0, 1]));
    assert_eq!(of("tools", "calls"), json!([5, 1]));
    let calls: Vec<u64> = serde_json::from_value(of("steps", "calls")).unwrap();
    assert_eq!(calls.iter().sum::<u64>(), 6);

    for query in ["?limit=501", "?before=x", "?callr=ana", "/totals?since=x"] {
        assert_eq!(app.status(get(query)).await, 400, "{query}");
    }
    for path in ["/admin/audit", "/admin/audit/totals"] {
        assert_eq!(app.status(app.get(path).bearer_auth("ana")).await, 403);
    }
}

#[tokio::test]
async fn a_search_reads_on_through_many_records_and_loses_none() {
    let Audited { store, app, .. } = &with_six_calls().await;
    let fill = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 25000)
        INSERT INTO audit (change_number, began, id, caller, tool, outcome, micros, record)
        SELECT -n, n / 3, n, 'key:old', '', 'ok', 1, '{\"event\":\"reload\",\"arguments\":{\"a\":\"'
        || CASE WHEN n % 1000 < 3 THEN 'Rare' ELSE 'usual' END || '\"}}' FROM numbers";
    store.sql(fill).await;
    let mut found = 0;
    let mut next = json!("");
    while let Some(before) = next.as_str() {
        let path = format!("/admin/audit?contains=rare&call=RELOAD,other&before={before}");
        let page = app.reply(app.get(&path).bearer_auth(TOKEN)).await;
        found += page["records"].as_array().unwrap().len();
        next = page["next"].clone();
    }
    assert_eq!(found, 75);
}
