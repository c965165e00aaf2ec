//! What a script cannot do, and cannot do to others.

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn each_runaway_names_its_limit_and_leaves_no_process() {
    let (peer, app) = gateway("code.timeout_secs = 1", "").await;
    for code in [
        "console.log('began'); while (true) {}",
        "/(a+)+$/.test('a'.repeat(60) + 'b')",
        "for (;;) try { await null } catch {}",
        "await new Promise(() => {})",
        "await new Promise(go => setTimeout(go, 1e300))",
        "await tools.up__hang()",
    ] {
        assert_has(tool_error(&run(&app, code).await), "(code.timeout_secs)");
    }
    app.reload(settings(
        &peer,
        "code = { memory_bytes = 8000000, max_calls = 3 }",
        "",
    ))
    .await;
    for (code, limit) in [
        (
            "const f = n => f(n + 1) + 1;\nreturn f(0)",
            "at line 1: its recursion is too deep",
        ),
        (
            "return JSON.parse('['.repeat(1e6))",
            "recursion is too deep",
        ),
        (
            "const all = []; for (;;) all.push({ a: [all.length] })",
            "code.memory_bytes",
        ),
        (
            "globalThis.all = null; for (;;) all = { all }",
            "code.memory_bytes",
        ),
        ("return new Uint8Array(1e9)", "code.memory_bytes"),
        (
            "let s = 'x'; for (;;) s = [s, s].join()",
            "code.memory_bytes",
        ),
        (
            "for (;;)\ntry { await tools.up__echo() } catch {}",
            "at line 2: it may make at most 3 calls (code.max_calls)",
        ),
        (
            "await tools.up__echo({ text: 'x'.repeat(11e5) })",
            "server.max_body_bytes",
        ),
        (
            "await tools.up__echo({ text: Array(6e4).fill(0) })",
            "server.max_json_values",
        ),
    ] {
        let error = tool_error(&run(&app, code).await);
        assert!(error.contains(limit), "{code}: {error}");
    }
    assert_eq!(
        peer.sent("tools/call")
            .iter()
            .filter(|it| it["params"]["name"] == "echo")
            .count(),
        3
    );
    app.reload(settings(&peer, "server.max_result_bytes = 100000", ""))
        .await;
    assert_has(
        tool_error(&run(&app, "return 'x'.repeat(2e5)").await),
        "server.max_result_bytes",
    );
    let noisy = run(
        &app,
        "for (let n = 0; n < 1e5; n++) console.log('line', n); return 1",
    )
    .await;
    assert!(
        noisy["result"]["content"][1]["text"]
            .as_str()
            .unwrap()
            .ends_with("cut at 65536 bytes.]")
    );
    until_scripts(&app, 0).await;
}

#[tokio::test]
async fn a_script_has_no_way_out_and_leaves_nothing_behind() {
    let (peer, app) = gateway("", "").await;
    let names = "return [typeof fetch, typeof require, typeof process, typeof std, typeof os, typeof kept].join()";
    text(&run(&app, "globalThis.kept = 1; Object.prototype.kept = 1").await);
    assert_eq!(text(&run(&app, names).await), ["undefined"; 6].join(","));
    assert_has(
        tool_error(&run(&app, "await import('fs')").await),
        "could not load module",
    );

    let inspecting = async {
        let call = peer.next_call().await;
        if cfg!(target_os = "linux") {
            until_scripts(&app, 1).await;
            let folder = format!("/proc/{}", scripts_of(&app)[0]);
            let read = |name: &str| std::fs::read_to_string(format!("{folder}/{name}")).unwrap();
            assert_has(read("status"), "NoNewPrivs:\t1\nSeccomp:\t2");
            assert_eq!(read("environ"), "");
        }
        call.reply_text("1");
    };
    let (reply, ()) = tokio::join!(run(&app, "return await tools.up__hang()"), inspecting);
    assert_eq!(text(&reply), "1");
}

#[tokio::test]
async fn calls_run_together_up_to_max_parallel() {
    let (peer, app) = gateway("code.max_parallel = 3", "").await;
    let code = "return Promise.all([1, 2, 3, 4].map(steps => tools.up__hang({ steps })))";
    let answering = async {
        let mut calls = Vec::new();
        for _ in 0..3 {
            calls.push(peer.next_call().await);
        }
        text(&run(&app, "return 1").await);
        assert_eq!(peer.sent("tools/call").len(), 3);
        let answer = |call: PeerRequest| {
            call.reply_text(&call.message["params"]["arguments"]["steps"].to_string())
        };
        answer(calls.remove(0));
        calls.push(peer.next_call().await);
        calls.into_iter().rev().for_each(answer);
    };
    let (reply, ()) = tokio::join!(run(&app, code), answering);
    assert_eq!(text(&reply), "[1,2,3,4]");
}

#[tokio::test]
async fn a_failed_script_waits_for_the_writes_that_it_has_sent_and_sends_no_more() {
    let (peer, app) = gateway("code.max_parallel = 2", "").await;
    let code = "await Promise.all([1, 2, 3].map(steps => tools.up__hang({ steps })))";
    let answering = async {
        let (first, second) = (peer.next_call().await, peer.next_call().await);
        first.reply(json!({ "content": [], "isError": true }));
        until_scripts(&app, 0).await;
        second.reply_text("");
    };
    let (reply, ()) = tokio::join!(run(&app, code), answering);
    let error = tool_error(&reply);
    assert_eq!(error.matches("}) ran").count(), 2, "{error}");
    assert_eq!(error.matches("ran, and gave an error").count(), 1);
    assert_eq!(peer.sent("tools/call").len(), 2);
}

#[tokio::test]
async fn a_script_never_waits_for_what_it_holds_itself() {
    let scripts =
        "[scripts.two]\ncode = 'return Promise.all([tools.up__echo(), tools.up__echo()])'";
    let (_peer, app) = gateway("server.max_in_flight = 1\ncode.max_running = 1", scripts).await;
    let code = "return Promise.all([tools.two(), tools.two(), tools.up__echo()])";
    assert_eq!(text(&run(&app, code).await), "[[{},{}],[{},{}],{}]");
}

#[tokio::test]
async fn one_callers_scripts_do_not_keep_anothers_waiting() {
    let (peer, app) = gateway("code.max_running = 2", "").await;
    let many = join_all((0..6).map(|_| run(&app, "return await tools.up__hang()")));
    let other = async {
        peer.got("tools/call", 2).await;
        assert_eq!(text(&run_as(&app, "bo", "return 1").await), "1");
        assert_eq!(peer.sent("tools/call").len(), 2);
        for _ in 0..6 {
            peer.next_call().await.reply_text("2");
        }
    };
    let (replies, ()) = tokio::join!(many, other);
    assert!(replies.iter().all(|reply| text(reply) == "2"));
}

#[tokio::test]
async fn cancelling_stops_the_script_and_its_calls() {
    let (peer, app) = gateway("", "").await;
    let mut client = OldClient::connect(&app, "ana", json!({})).await;
    client
        .send(run_code(7, "tools.up__hang(); for (;;) {}"))
        .await;
    peer.got("tools/call", 1).await;
    client
        .send(notification("cancelled", json!({ "requestId": 7 })))
        .await;
    peer.got("notifications/cancelled", 1).await;
    until_scripts(&app, 0).await;
}

#[tokio::test]
async fn a_mistyped_limit_stops_the_start() {
    for (toml, complaint) in [
        ("code.timeout = 5", "timeout_secs"),
        (
            "code.max_parallel = 0",
            "code.max_parallel: must be at least 1",
        ),
        (
            "code.memory_bytes = 128",
            "code.memory_bytes: must be at least",
        ),
        ("tools.discovery = 'codes'", "list, search, code"),
    ] {
        let checked = Setup::new().config(toml).run(&["check"]).await;
        assert_eq!(checked.code, 2, "{toml}");
        assert_has(checked.stderr, complaint);
    }
}
