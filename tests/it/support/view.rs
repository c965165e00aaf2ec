use reqwest::Method;

use super::{App, Value, json, request};

/// One token's requests to `/mcp/NAME`.
pub struct View<'a> {
    app: &'a App,
    path: String,
    token: &'a str,
}

impl App {
    /// With no name, it is `/mcp` itself.
    pub fn view<'a>(&'a self, name: &str, token: &'a str) -> View<'a> {
        let path = format!("/mcp/{name}");
        View {
            app: self,
            path,
            token,
        }
    }
}

impl View<'_> {
    pub async fn ask(&self, method: &str, params: Value) -> Value {
        let post = self
            .app
            .bare(Method::POST, &self.path)
            .bearer_auth(self.token);
        self.app.reply(post.json(&request(1, method, params))).await
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.ask(
            "tools/call",
            json!({ "name": tool, "arguments": arguments }),
        )
        .await
    }

    /// The names, or URIs, in `tools`, `prompts` or `resources`.
    pub async fn listed(&self, kind: &str) -> Vec<String> {
        let reply = self.ask(&format!("{kind}/list"), json!({})).await;
        let items = reply["result"][kind].as_array().unwrap().iter();
        let names = items.map(|item| item.get("uri").unwrap_or(&item["name"]));
        names
            .map(|name| name.as_str().unwrap().to_owned())
            .collect()
    }
}
