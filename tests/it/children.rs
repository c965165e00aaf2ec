//! Whose children run, and when. `tests/peers` tries their confinement, which needs the kernel's help.

use reqwest::Method;
use rustix::process::Signal;

use crate::support::*;

const KEYS: [&str; 3] = ["a", "b", "c"];

/// A child that appends its process id to the file `pids`.
fn counted(peer: &Peer, name: &str, settings: &str) -> String {
    format!("{}{settings}\n", peer.as_child(name, "echo $$ >>pids"))
}

fn with_home(settings: String) -> Setup {
    let setup = Setup::new().file("pids", "").config(settings);
    let home = setup.path("home");
    setup.env("HOME", home.display())
}

async fn gateway(settings: String) -> App {
    with_home(settings + &keys(&KEYS)).start().await
}

/// Whether each child that has ever been started is running, oldest first.
fn children(app: &App) -> Vec<bool> {
    let pids = std::fs::read_to_string(app.setup.path("pids")).unwrap();
    let is_running = |pid| std::path::Path::new("/proc").join(pid).exists();
    pids.lines().map(is_running).collect()
}

async fn until_running(app: &App, count: usize) {
    let running = || children(app).into_iter().filter(|is| *is).count();
    eventually("children to end", async || {
        (running() == count).then_some(())
    })
    .await;
}

/// Lists once, stops the gateway, and starts it again with no children counted.
async fn restarted(mut app: App) -> App {
    assert!(app.listed("a", "tools").await.contains(&"up__echo".into()));
    let lists = app.setup.path("home/.local/state/toolgate/lists");
    eventually("the lists' file", async || lists.read_dir().ok()?.next())
        .await
        .unwrap();
    app.process.signal(Signal::TERM);
    app.process.exit_code().await;
    app.setup.file("pids", "").start().await
}

async fn echo(app: &App, token: &str, upstream: &str) -> Value {
    app.view("", token)
        .call(&format!("{upstream}__echo"), json!({}))
        .await
}

async fn hang(app: &App, peer: &Peer, token: &str) -> PeerRequest {
    tokio::spawn(app.post_as(token, &call(1, "up__hang", json!({}))).send());
    peer.next_call().await
}

#[tokio::test]
async fn one_caller_has_exactly_one_child_which_outlasts_a_spare() {
    let peer = Peer::start().await;
    let settings = counted(&peer, "up", "") + &peer.as_child("unused", "");
    let app = with_home(settings)
        .set("rate_limit.per_minute", 0)
        .start()
        .await;
    text(&echo(&app, "", "up").await);
    eventually("the other upstream to sleep", async || {
        let statuses = app.reply(app.get("/console/api/upstreams")).await;
        (statuses[0]["state"] == "asleep").then_some(())
    })
    .await;
    until_running(&app, 1).await;
    let metrics = app.metrics().await;
    assert_has(metrics, "toolgate_upstream_up{upstream=\"unused\"} 1");
    let started = children(&app).len();
    text(&echo(&app, "", "up").await);
    assert_eq!(children(&app).len(), started);
}

#[tokio::test]
async fn after_a_restart_lists_and_instructions_start_nothing_and_each_caller_gets_a_child() {
    let peer = Peer::start().await;
    peer.memory.lock().instructions = Some("Be brief");
    let app = restarted(gateway(counted(&peer, "up", "")).await).await;
    for token in KEYS {
        assert!(
            app.listed(token, "tools")
                .await
                .contains(&"up__echo".into())
        );
        assert_has(
            app.reply(app.post_as(token, &hello("2025-06-18")))
                .await
                .to_string(),
            "Be brief",
        );
    }
    assert!(children(&app).is_empty());
    for token in ["a", "b", "a"] {
        text(&echo(&app, token, "up").await);
    }
    assert_eq!(children(&app), [true, true]);
}

#[tokio::test]
async fn a_list_that_a_call_has_changed_is_not_shown_to_other_callers() {
    let peer = Peer::start().await;
    let app = restarted(gateway(counted(&peer, "up", "")).await).await;
    let mut owner = OldClient::connect(&app, "a", json!({})).await;
    text(&echo(&app, "a", "up").await);
    peer.add_tool(tool("private"));
    assert_eq!(
        owner.next().await["method"],
        "notifications/tools/list_changed"
    );
    let has_it = async |app: &App, token| {
        app.listed(token, "tools")
            .await
            .contains(&"up__private".into())
    };
    assert!(has_it(&app, "a").await && !has_it(&app, "b").await);
    assert!(!has_it(&restarted(app).await, "a").await);
}

#[tokio::test]
async fn a_child_whose_first_start_failed_is_as_private_as_any() {
    let peer = Peer::start().await;
    let failing_once = peer.as_child("up", "echo $$ >>pids; rm fail 2>/dev/null && exit 1");
    let app = restarted(gateway(failing_once).await).await;
    let mut owner = OldClient::connect(&app, "a", json!({})).await;
    app.setup.write("fail", "");
    text(&echo(&app, "a", "up").await);
    peer.add_tool(tool("private"));
    owner.next().await;
    assert!(
        !app.listed("b", "tools")
            .await
            .contains(&"up__private".into())
    );
}

#[tokio::test]
async fn a_list_that_may_show_one_callers_roots_is_not_shown_to_other_callers() {
    let peer = Peer::start().await;
    let app = restarted(gateway(counted(&peer, "up", "roots = true")).await).await;
    peer.memory.lock().tools.push(tool("in_a_root"));
    let mut owner = OldClient::connect(&app, "a", json!({ "roots": {} })).await;
    owner.send(call(1, "up__echo", json!({}))).await;
    peer.got("tools/call", 1).await;
    peer.memory.lock().tools.pop();
    assert!(
        !app.listed("b", "tools")
            .await
            .contains(&"up__in_a_root".into())
    );
}

#[tokio::test]
async fn clients_are_told_when_a_child_that_failed_at_first_comes_up() {
    let peer = Peer::start().await;
    let app = gateway(peer.as_child("up", "[ -e go ] || exit 1")).await;
    let mut client = OldClient::connect(&app, "a", json!({})).await;
    assert!(!app.listed("a", "tools").await.contains(&"up__echo".into()));
    app.setup.write("go", "");
    assert_has(client.next().await["method"].to_string(), "list_changed");
}

#[tokio::test]
async fn a_spare_stays_until_its_slow_lists_have_come() {
    let peer = Peer::start().await;
    peer.memory.lock().left_methods = &["prompts/list"];
    let app = gateway(counted(&peer, "up", "")).await;
    let slow = peer.next("prompts/list").await;
    assert!(app.listed("a", "tools").await.contains(&"up__echo".into()));
    tokio::time::sleep(std::time::Duration::from_secs(7)).await;
    slow.reply(json!({ "prompts": [{ "name": "late" }] }));
    until_running(&app, 0).await;
    assert!(
        app.listed("a", "prompts")
            .await
            .contains(&"up__late".into())
    );
}

#[tokio::test]
async fn a_call_that_takes_over_a_waiting_spare_makes_room_for_it() {
    let peer = Peer::start().await;
    let settings = counted(&peer, "up", "") + &counted(&peer, "always", "start = 'always'");
    let app = gateway(settings + "[server]\nmax_children = 1\n").await;
    for name in ["up", "always", "up", "always"] {
        text(&echo(&app, "a", name).await);
    }
}

#[tokio::test]
async fn callers_do_not_share_the_session_of_a_url_that_is_slow_to_connect() {
    let peer = Peer::start().await;
    let mut app = restarted(gateway(peer.as_url("up")).await).await;
    app.process.signal(Signal::TERM);
    app.process.exit_code().await;
    peer.memory.lock().left_methods = &["tools/list"];
    let app = app.setup.start().await;
    let listing = peer.next("tools/list").await;
    let (first, second, ()) = tokio::join!(echo(&app, "a", "up"), echo(&app, "b", "up"), async {
        tokio::time::sleep(std::time::Duration::from_secs(9)).await;
        peer.memory.lock().left_methods = &[];
        listing.reply(json!({ "tools": [tool("echo")] }));
    });
    assert_eq!([text(&first), text(&second)], ["{}", "{}"]);
    let memory = peer.memory.lock();
    let sent = memory.bodies.iter().zip(&memory.headers);
    let calls = sent.filter(|(body, _)| body["method"] == "tools/call");
    let sessions: Vec<_> = calls.map(|(_, it)| &it["mcp-session-id"]).collect();
    assert_ne!(sessions[0], sessions[1]);
}

#[tokio::test]
async fn a_call_that_starts_a_child_is_decided_again_on_its_fresh_list() {
    let peer = Peer::start().await;
    let echo_tool = |is_read_only| {
        let mut definition = tool("echo");
        definition["annotations"] = json!({ "readOnlyHint": is_read_only });
        vec![definition]
    };
    peer.memory.lock().tools = echo_tool(true);
    let reader = "[keys.reader]\ntoken = 'reader'\ntools = ['*']\nread_only = true\n";
    let app = restarted(gateway(counted(&peer, "up", "") + reader).await).await;
    peer.memory.lock().tools = echo_tool(false);
    let mut bystander = OldClient::connect(&app, "b", json!({})).await;
    assert!(
        app.listed("reader", "tools")
            .await
            .contains(&"up__echo".into())
    );
    assert_has(
        echo(&app, "reader", "up").await["error"].to_string(),
        "Unknown tool",
    );
    assert!(peer.sent("tools/call").is_empty());
    assert_eq!(
        bystander.next().await["method"],
        "notifications/tools/list_changed"
    );
}

#[tokio::test]
async fn a_list_that_was_made_with_one_callers_values_is_remembered_for_them_alone() {
    let peer = Peer::start().await;
    let app = gateway(counted(&peer, "up", "env.WHO = '${caller.id}'")).await;
    let app = restarted(app).await;
    peer.memory.lock().tools = vec![tool("later")];
    assert!(app.listed("a", "tools").await.contains(&"up__echo".into()));
    assert!(children(&app).is_empty());
    let listed = app.listed("b", "tools").await;
    assert!(listed.contains(&"up__later".into()) && !listed.contains(&"up__echo".into()));
    until_running(&app, 0).await;
}

#[tokio::test]
async fn an_edited_script_or_a_damaged_file_or_a_command_reads_the_list_afresh() {
    let peer = Peer::start().await;
    let settings = "[upstreams.up]\ncommand = 'bash server.sh'\n".to_owned() + &keys(&KEYS);
    let app = with_home(settings)
        .file("server.sh", &peer.script)
        .start()
        .await;
    let mut app = restarted(app).await;
    peer.memory.lock().tools.push(tool("for_a_command"));
    assert_has(app.setup.run(&["tools"]).await.stdout, "up__for_a_command");
    for name in ["edited", "damaged"] {
        app.process.signal(Signal::TERM);
        app.process.exit_code().await;
        peer.memory.lock().tools.push(tool(name));
        app.setup.write("server.sh", format!("{}\n", peer.script));
        if name == "damaged" {
            let lists = app.setup.path("home/.local/state/toolgate/lists");
            for file in lists.read_dir().unwrap() {
                std::fs::write(file.unwrap().path(), "{").unwrap();
            }
        }
        app = app.setup.start().await;
        assert!(
            app.listed("a", "tools")
                .await
                .contains(&format!("up__{name}"))
        );
    }
}

#[tokio::test]
async fn the_child_that_has_been_idle_longest_makes_room_and_busy_ones_do_not() {
    for (limit, setting) in [
        ("max_sessions = 2", "upstreams.up.max_sessions"),
        ("[server]\nmax_children = 2", "server.max_children"),
    ] {
        let peer = Peer::start().await;
        let app = restarted(gateway(counted(&peer, "up", limit)).await).await;
        for token in ["a", "b", "a", "c"] {
            text(&echo(&app, token, "up").await);
        }
        assert_eq!(children(&app), [true, false, true]);

        let running = [hang(&app, &peer, "a").await, hang(&app, &peer, "c").await];
        assert!(app.listed("b", "tools").await.contains(&"up__echo".into()));
        assert_has(tool_error(&echo(&app, "b", "up").await), setting);
        let (reply, ()) = tokio::join!(echo(&app, "b", "up"), async {
            running[1].reply_text("done")
        });
        text(&reply);
        assert_eq!(children(&app), [true, false, false, true]);
    }
}

#[tokio::test]
async fn more_upstreams_than_max_children_are_all_listed() {
    let peer = Peer::start().await;
    let names = ["one", "two", "three", "four"];
    let settings = names.map(|name| counted(&peer, name, "")).concat();
    let app = gateway(settings + "[server]\nmax_children = 1\n").await;
    let listed = app.listed("a", "tools").await;
    for name in names {
        assert!(listed.contains(&format!("{name}__echo")), "{listed:?}");
        text(&echo(&app, "a", name).await);
        assert_eq!(children(&app).into_iter().filter(|is| *is).count(), 1);
    }
}

#[tokio::test]
async fn a_child_ends_when_idle_unless_a_subscription_keeps_it() {
    let peer = Peer::start().await;
    let app = restarted(gateway(counted(&peer, "up", "idle_secs = 1")).await).await;
    let mut client = OldClient::connect(&app, "a", json!({})).await;
    let note = json!({ "uri": app.listed("a", "resources").await.pop().unwrap() });
    assert_eq!(
        client.ask("resources/subscribe", note.clone()).await["result"],
        json!({})
    );
    text(&echo(&app, "b", "up").await);
    until_running(&app, 1).await;
    assert_eq!(children(&app), [true, false]);
    client.ask("resources/unsubscribe", note).await;
    until_running(&app, 0).await;
}

#[tokio::test]
async fn a_child_ends_with_its_client_or_its_key() {
    let peer = Peer::start().await;
    let settings = counted(&peer, "up", "sessions = 'client'");
    let app = restarted(gateway(settings.clone()).await).await;
    let mut client = OldClient::connect(&app, "a", json!({})).await;
    text(
        &client
            .ask("tools/call", json!({ "name": "up__echo" }))
            .await,
    );
    // With no session id, both calls count as the caller's.
    for _ in 0..2 {
        text(&echo(&app, "a", "up").await);
    }
    assert_eq!(children(&app), [true, true]);
    app.status(app.in_session(Method::DELETE, "a", &client.session_id))
        .await;
    until_running(&app, 1).await;
    app.reload(settings + &keys(&["b", "c"])).await;
    until_running(&app, 0).await;
}

#[tokio::test]
async fn a_shared_child_serves_everyone_and_one_that_is_always_to_run_needs_no_call() {
    let peer = Peer::start().await;
    let app = restarted(
        gateway(counted(
            &peer,
            "up",
            "sessions = 'shared'\nstart = 'always'",
        ))
        .await,
    )
    .await;
    until_running(&app, 1).await;
    for token in KEYS {
        text(&echo(&app, token, "up").await);
    }
    assert_eq!(children(&app), [true]);
}

#[tokio::test]
async fn the_greeting_does_not_wait_for_a_slow_child_and_the_first_list_does() {
    let peer = Peer::start().await;
    let slow = peer.as_child("slow", "until [ -e go ]; do sleep 0.05; done");
    let settings = format!("tools.wait_secs = 3600\n{slow}[upstreams.broken]\ncommand = 'false'");
    let setup = Setup::new().file("toolgate.toml", settings);
    let mut server = Stdio::start(
        &setup,
        &["--transport", "stdio", "--config", "toolgate.toml"],
    );
    assert!(server.ask(modern("server/discover", json!({}))).await["result"].is_object());
    assert!(server.ask(hello("2025-06-18")).await["result"].is_object());
    server.send(request(7, "tools/list", json!({}))).await;
    assert_eq!(text(&server.ask(sum(8)).await), "Result = 5");
    setup.write("go", "");
    assert_has(server.next().await.unwrap().to_string(), "slow__echo");
}

#[tokio::test]
async fn a_mistake_in_a_sandbox_is_named() {
    for (settings, part) in [
        (
            "command = 'x'\nsandbox = { host = [] }",
            "Did you mean `hosts`?",
        ),
        (
            "command = 'x'\nsandbox = 'strict'",
            "expected true, false or a table",
        ),
        (
            "command = 'x'\nsandbox.hosts = ['https://a.com']",
            "is not a host",
        ),
        (
            "command = 'x'\nsandbox.read = ['${UNSET}']",
            "sandbox.read: the variable UNSET",
        ),
        ("command = 'x'\nsandbox.memory_bytes = 512", "counts bytes"),
        (
            "command = 'x'\nstart = 'lazy'",
            "expected one of on_demand, always",
        ),
        (
            "command = 'x'\nstart = 'always'\nenv.A = '${caller.id}'",
            "each caller's values",
        ),
        (
            "url = 'http://127.0.0.1:1'\nsandbox = true",
            "sandbox goes only with command",
        ),
    ] {
        let setup = Setup::new().config(format!("[upstreams.up]\n{settings}"));
        let checked = setup.run(&["check"]).await;
        assert_eq!(checked.code, 2, "{settings}");
        assert_has(checked.stderr, part);
    }
    let setup = Setup::new().config("commands.x = { run = ['true'], sandbox.write = ['absent'] }");
    assert_has(setup.run(&["call", "x"]).await.stderr, "sandbox.write: ");
    assert_eq!(setup.run(&["check", "--upstreams"]).await.code, 1);
}
