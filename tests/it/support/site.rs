use super::{App, Mock, MockServer, ResponseTemplate, Setup, Value, json, path};

/// A web site on loopback. A path with nothing on it answers 404.
pub struct Site(pub MockServer);

pub fn html(body: impl AsRef<str>) -> ResponseTemplate {
    typed("text/html", body.as_ref())
}

pub fn typed(kind: &str, body: impl AsRef<[u8]>) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_raw(body.as_ref(), kind)
}

pub fn redirect(to: &str) -> ResponseTemplate {
    ResponseTemplate::new(302).insert_header("location", to)
}

impl Site {
    pub async fn new(pages: impl IntoIterator<Item = (&str, ResponseTemplate)>) -> Self {
        let server = MockServer::builder().start().await;
        for (at, response) in pages {
            Mock::given(path(at))
                .respond_with(response)
                .mount(&server)
                .await;
        }
        Self(server)
    }

    pub fn url(&self, path: &str) -> String {
        self.0.uri() + path
    }

    /// The paths that were asked for, in order, without those that are only guessed.
    pub async fn asked(&self) -> Vec<String> {
        let requests = self.0.received_requests().await.unwrap();
        let paths = requests.iter().map(|request| request.url.path().to_owned());
        paths
            .filter(|path| {
                !["/robots.txt", "/llms.txt", "/sitemap.xml"]
                    .iter()
                    .any(|name| path.ends_with(name))
            })
            .collect()
    }

    pub async fn fetch(&self, app: &App, path: &str, mut arguments: Value) -> Value {
        arguments["url"] = json!(self.url(path));
        app.call("fetch", arguments).await
    }
}

impl Setup {
    pub fn fetching() -> Self {
        Self::new().set("fetch.allow_networks", "127.0.0.1")
    }
}
