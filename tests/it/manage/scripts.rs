//! Stored scripts.

use super::*;

fn script(code: &str) -> Value {
    json!({ "description": "A script", "code": code })
}

#[tokio::test]
async fn a_manager_saves_a_script_which_outlives_a_restart_and_can_be_exported() {
    let (store, peer) = (TestStore::new().await, Peer::start().await);
    let pins = "[[rules]]\ntools = ['*pinned']\npin.api_key = 'a-long-secret-value'\n";
    let settings = peer.as_url("up") + pins;
    let app = managed(&store, &settings).await;
    let code = "const two = 2;\nreturn `${two}$${two}`";
    boss(&app).put("scripts/two", script(code)).await;
    for (name, table, complaint) in [
        ("two", script("return ("), "line 1, SyntaxError"),
        ("two", json!({ "file": "/etc/hostname" }), "names no file"),
        ("up__echo", script("1"), "upstream up"),
        ("calculator", script("1"), "a built-in tool"),
        ("is_pinned", script("return args"), "a private value"),
    ] {
        assert_has(
            boss(&app)
                .refused(422, &format!("scripts/{name}"), table)
                .await,
            complaint,
        );
    }
    let app = managed(&store, &settings).await;
    assert_eq!(
        text(&app.view("", BOSS).call("two", json!({})).await),
        "2$2"
    );
    let exported = app.setup.run(&["export"]).await.stdout;
    let called = Setup::new().config(exported).run(&["call", "two"]).await;
    assert_eq!(called.stdout.trim(), "2$2");
    assert_eq!(boss(&app).delete("scripts/two").await, 204);
    assert!(!app.listed(BOSS, "tools").await.contains(&"two".into()));
}

#[tokio::test]
async fn a_leads_script_has_only_the_rights_of_both_the_lead_and_its_caller() {
    let (store, peer) = (TestStore::new().await, Peer::start().await);
    let lead = "keys.lead = { token = 'lead', tools = ['sales*'], manage = ['sales*'] }\n";
    let rule =
        "[[rules]]\ntools = ['sales__count']\ncallers = ['key:lead']\nrequire.steps.maximum = 1";
    let settings = format!("{lead}{}{}{rule}", peer.as_url("sales"), peer.as_url("pay"));
    let app = managed(&store, &settings).await;
    let mut relay = script("return tools[args.tool]({ steps: 2 })");
    relay["arguments"] = json!({ "tool": { "type": "string" } });
    Admin(&app, "lead")
        .refused(403, "scripts/relay", relay.clone())
        .await;
    let saved = Admin(&app, "lead")
        .put("scripts/sales_relay", relay.clone())
        .await;
    assert_eq!(saved["bound_to"], "key:lead");
    boss(&app).put("scripts/sales_own", relay.clone()).await;
    Admin(&app, "lead")
        .refused(403, "scripts/sales_own", relay)
        .await;

    let view = app.view("", BOSS);
    let through = async |tool: &str| view.call("sales_relay", json!({ "tool": tool })).await;
    text(&through("sales__echo").await);
    for tool in ["pay__echo", "sales__count"] {
        assert_has(
            tool_error(&through(tool).await),
            "whoever saved the script may not call",
        );
    }
    boss(&app).put("blocks/key:lead", json!({})).await;
    assert_has(tool_error(&through("sales__echo").await), "whoever saved");
    assert_eq!(peer.sent("tools/call").len(), 1);
}
