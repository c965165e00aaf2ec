//! Finding a server in a registry, and making settings of it.

use super::*;

fn servers(url: &str) -> Value {
    let key = json!({ "isRequired": true, "isSecret": true });
    let header = json!({ "name": "X-Key", "value": "Key {key}", "variables": { "key": key } });
    let package = |kind: &str, identifier: &str| {
        json!([{
            "registryType": kind, "identifier": identifier, "version": "1.2.3",
            "transport": { "type": "stdio" },
            "packageArguments": [{ "type": "named", "name": "--mode", "default": "${HOME} $(id)" }],
        }])
    };
    let server = |name: &str, key: &str, forms: Value| {
        let name = format!("com.example/{name}");
        json!({ "server": { "name": name, "description": "Keeps notes", "version": "1.2.3", key: forms } })
    };
    let remote = json!([{ "type": "streamable-http", "url": url, "headers": [header] }]);
    json!({ "servers": [
        server("notes", "remotes", remote),
        server("notes-npm", "packages", package("npm", "@example/notes")),
        server("notes-pypi", "packages", package("pypi", "example-notes")),
        server("notes-bundle", "packages", package("mcpb", "https://example.com/a.mcpb")),
        server("notes-flag", "packages", package("npm", "--call=id")),
    ] })
}

async fn registry_of(peer: &Peer) -> MockServer {
    answering(ResponseTemplate::new(200).set_body_json(servers(&peer.url))).await
}

fn read(setup: &Setup, name: &str) -> String {
    std::fs::read_to_string(setup.path(name)).unwrap()
}

#[tokio::test]
async fn a_server_is_found_tried_and_added_with_its_secret_apart() {
    let peer = Peer::start().await;
    let registry = registry_of(&peer).await;
    let setup = Setup::new()
        .set("store.url", "sqlite:store.db")
        .set("manage.registry", registry.uri())
        .config("");
    let found = setup.run(&["catalog", "keeps", "notes"]).await.stdout;
    assert_has(&found, &peer.url);
    assert_has(&found, "@example/notes@1.2.3");
    assert_has(&found, "mcpb: cannot be added");

    let add = ["add", "notes", "--from", "com.example/notes"];
    let asked = setup.run(&add).await;
    assert_eq!(asked.code, 2);
    assert_has(asked.stderr, "--set key=");
    let secret = "key=it's a $ecret # \"1\"";
    let added = setup.run(&[&add[..], &["--set", secret]].concat()).await;
    assert_has(added.stdout, "notes__echo");
    assert_lacks(read(&setup, "config/toolgate.toml"), "ecret");
    let called = setup.run(&["call", "notes__echo", "text=hi"]).await;
    assert_eq!(called.stdout.trim(), HI);
    let memory = peer.memory.lock();
    assert_eq!(memory.headers[0]["x-key"], "Key it's a $ecret # \"1\"");
}

#[tokio::test]
async fn a_package_is_pinned_and_a_strangers_text_stays_text() {
    let list = servers(NOWHERE).to_string();
    let setup = Setup::new().file("list.json", format!("\u{feff}{list}\r\n"));
    let setup = setup.set("store.url", "sqlite:store.db");
    let setup = setup.set("manage.registry", "list.json").config("");
    let add = async |name: &str| {
        let server = format!("com.example/notes-{name}");
        setup
            .run(&["add", name, "--no-check", "--from", &server])
            .await
    };
    assert_eq!([add("npm").await.code, add("pypi").await.code], [0, 0]);
    let file = read(&setup, "config/toolgate.toml");
    for part in [
        "@example/notes@1.2.3",
        "example-notes@1.2.3",
        "$${HOME} $(id)",
        "review = true",
    ] {
        assert_has(&file, part);
    }
    assert_has(add("bundle").await.stderr, "cannot be added");
    assert_has(add("flag").await.stderr, "cannot be added");
    assert_has(add("absent").await.stderr, "has no server named");
    assert_eq!(read(&setup, "config/toolgate.toml"), file);
}

#[tokio::test]
async fn the_registry_is_asked_only_when_a_manager_searches() {
    let (store, peer) = (TestStore::new().await, Peer::start().await);
    let registry = registry_of(&peer).await;
    let setup = store.setup().set("manage.registry", registry.uri());
    let app = setup.config(MANAGED).start().await;
    let boss = boss(&app);
    boss.get("upstreams").await;
    app.setup.run(&["check"]).await;
    assert!(registry.received_requests().await.unwrap().is_empty());

    let found = boss.get("catalog?search=notes").await;
    assert_eq!(found["servers"][0]["forms"][0]["inputs"][0]["secret"], true);
    assert_has(
        found["servers"][1]["forms"][0]["refusal"].to_string(),
        "manage.commands",
    );
    let choice = |values: Value| json!({ "server": "com.example/notes", "values": values });
    let (status, reply) = boss.post("catalog/draft", choice(json!({}))).await;
    assert_eq!(
        (status, &reply["error"]["data"]["mistakes"][0]["field"]),
        (422, &json!("key"))
    );
    let (_, table) = boss
        .post("catalog/draft", choice(json!({ "key": "k" })))
        .await;
    boss.put("upstreams/notes", table).await;
    assert_eq!(text(&echo(&app, BOSS, "notes").await), HI);
}

#[tokio::test]
async fn an_editors_json_becomes_tables_and_reads_no_file_or_variable() {
    let store = TestStore::new().await;
    let setup = store.setup().env("HOST_SECRET", "of-the-host");
    let app = setup
        .file("vars.env", "A=of-the-host")
        .config(MANAGED)
        .start()
        .await;
    let pasted = r#"{ "mcpServers": { // Cursor allows this.
        "notes": { "url": "https://example.com/mcp", "headers": { "A": "${env:HOST_SECRET}" } },
        "local": { "command": "true", "envFile": "vars.env" }, } }"#;
    let (status, drafts) = boss(&app).post("import", json!({ "text": pasted })).await;
    assert_eq!(status, 200);
    assert_eq!(
        drafts["upstreams"]["notes"]["url"],
        "https://example.com/mcp"
    );
    assert_lacks(drafts.to_string(), "of-the-host");
    assert_eq!(
        boss(&app).post("import", json!({ "text": "{" })).await.0,
        422
    );
}
