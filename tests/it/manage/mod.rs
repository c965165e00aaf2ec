//! Running the gateway through `/admin`, and the commands that go with it.

mod bounds;
mod catalog;
mod commands;
mod entries;
mod leads;
mod outages;
mod people;
mod quotas;
mod scripts;
mod secrets;

use reqwest::{Method, RequestBuilder};

use crate::support::*;

const BOSS: &str = "the-token-of-the-boss";

/// A full manager, whose stored upstreams may be on loopback. More keys of `[manage]` can follow.
const MANAGED: &str = "rate_limit.per_minute = 0
keys.boss = { token = 'the-token-of-the-boss', tools = ['*'], admin = true, manage = true }
manage.allow_networks = ['127.0.0.1']
";

async fn managed(store: &TestStore, more: &str) -> App {
    let settings = format!("{MANAGED}{more}");
    store.setup().config(settings).start().await
}

/// One token's requests to `/admin`.
#[derive(Clone, Copy)]
struct Admin<'a>(&'a App, &'a str);

fn boss(app: &App) -> Admin<'_> {
    Admin(app, BOSS)
}

async fn status_and_body(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    let status = response.status().as_u16();
    (status, response.json().await.unwrap_or_default())
}

impl Admin<'_> {
    fn request(self, method: Method, path: &str) -> RequestBuilder {
        let request = self.0.bare(method, &format!("/admin/{path}"));
        request.bearer_auth(self.1)
    }

    async fn get(self, path: &str) -> Value {
        self.0.reply(self.request(Method::GET, path)).await
    }

    async fn try_put(self, path: &str, table: Value) -> (u16, Value) {
        status_and_body(self.request(Method::PUT, path).json(&table)).await
    }

    async fn put(self, path: &str, table: Value) -> Value {
        let (status, entry) = self.try_put(path, table).await;
        assert!(status == 200 || status == 201, "{path}: {status} {entry}");
        entry
    }

    /// Expects this refusal, and returns its message.
    async fn refused(self, status: u16, path: &str, table: Value) -> String {
        let (got, reply) = self.try_put(path, table.clone()).await;
        assert_eq!(got, status, "{path} {table}: {reply}");
        reply["error"]["message"].as_str().unwrap().into()
    }

    /// Stores a key, and returns its token.
    async fn key(self, name: &str, table: Value) -> String {
        let entry = self.put(&format!("keys/{name}"), table).await;
        entry["token"].as_str().unwrap().into()
    }

    async fn post(self, path: &str, body: Value) -> (u16, Value) {
        status_and_body(self.request(Method::POST, path).json(&body)).await
    }

    async fn delete(self, path: &str) -> u16 {
        self.0.status(self.request(Method::DELETE, path)).await
    }

    async fn names(self, kind: &str) -> Vec<String> {
        let list = self.get(kind).await;
        let entries = list[kind].as_array().unwrap().iter();
        Vec::from_iter(entries.map(|entry| entry["name"].as_str().unwrap().into()))
    }
}

fn everything() -> Value {
    json!({ "tools": ["*"] })
}

async fn sum_status(app: &App, token: &str) -> u16 {
    app.status(app.post_as(token, &sum(1))).await
}

async fn sum_reply(app: &App, token: &str) -> Value {
    app.reply(app.post_as(token, &sum(1))).await
}

/// What `echo` gives back.
const HI: &str = r#"{"text":"hi"}"#;

async fn echo(app: &App, token: &str, upstream: &str) -> Value {
    let tool = format!("{upstream}__echo");
    let view = app.view("", token);
    view.call(&tool, json!({ "text": "hi" })).await
}

async fn audit_records(app: &App, args: &[&str]) -> Vec<Value> {
    let done = app.setup.run(&[&["audit", "--json"], args].concat()).await;
    assert_eq!(done.code, 0, "{}", done.stderr);
    let lines = done.stdout.lines();
    Vec::from_iter(lines.map(|line| serde_json::from_str(line).unwrap()))
}

/// A gateway that also takes the tokens of an issuer.
async fn managed_with_logins(store: &TestStore, more: &str) -> (Issuer, App) {
    let issuer = Issuer::new().await;
    let app = managed(store, &format!("{more}\n{}", issuer.settings())).await;
    (issuer, app)
}

/// The token of somebody with a verified address, and no scope.
fn login_of(issuer: &Issuer, subject: &str, email: &str) -> String {
    issuer.token(json!({ "sub": subject, "email": email, "email_verified": true, "scope": null }))
}
