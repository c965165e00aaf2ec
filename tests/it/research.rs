use crate::support::*;

const ANSWER: &str =
    "<h1>Network</h1><h2 id=retry>Retry policy</h2><p>A failed upload is retried seven times.</p>";

async fn docs() -> Site {
    let filler: String = (0..30)
        .map(|n| format!("<a href=p{n}>Chapter {n}</a>"))
        .collect();
    let index = format!(
        "<p>Welcome</p>{filler}<a href=broken>Uploads</a><a href=guide>Guide</a><a \
         href=/blog>Retry blog</a>"
    );
    Site::new([
        ("/docs/", html(index)),
        (
            "/docs/guide",
            html("<a href=network>Retrying requests</a><a href=retry.zip>Retry download</a>"),
        ),
        ("/docs/network", html(ANSWER)),
        ("/docs/broken", ResponseTemplate::new(500)),
    ])
    .await
}

fn question(site: &Site) -> Value {
    json!({ "url": site.url("/docs/"), "library": "own", "query": "How often is an upload retried?" })
}

fn assert_answers(reply: &Value, site: &Site) {
    let expected = format!(
        "## Network > Retry policy\n{}#retry\n\nA failed upload is retried seven times.",
        site.url("/docs/network")
    );
    assert!(text(reply).starts_with(&expected), "{reply}");
}

#[tokio::test]
async fn search_site_follows_promising_links_within_max_pages() {
    let site = docs().await;
    let app = Setup::fetching().start().await;
    let mut arguments = question(&site);
    arguments["max_pages"] = json!(5);
    assert_answers(&app.call("search_site", arguments).await, &site);
    assert_eq!(site.asked().await.len(), 5);
    let nothing = app
        .call(
            "search_site",
            json!({ "url": site.url("/docs/"), "query": "zebra" }),
        )
        .await;
    assert_eq!(text(&nothing), "No results found");
    assert_has(
        tool_error(
            &app.call(
                "search_site",
                json!({ "url": site.url("/absent"), "query": "x" }),
            )
            .await,
        ),
        "404",
    );
}

#[tokio::test]
async fn other_sites_are_not_followed() {
    let other = docs().await;
    let site = Site::new([(
        "/docs/",
        html(format!(
            "<a href={}>Upload retry</a>",
            other.url("/docs/network")
        )),
    )])
    .await;
    assert_lacks(
        text(
            &Setup::fetching()
                .start()
                .await
                .call("search_site", question(&site))
                .await,
        ),
        "seven",
    );
    assert!(other.asked().await.is_empty());
}

#[tokio::test]
async fn nested_llms_txt_leads_to_pages_that_no_link_reaches() {
    let site = Site::new([
        ("/docs/", html("<div id=app></div>")),
        (
            "/llms.txt",
            typed(
                "text/plain",
                "# Docs\r\n\r\n- [All pages](/_llms/all.md)\r\n",
            ),
        ),
        (
            "/_llms/all.md",
            typed(
                "text/markdown",
                "- [Network](/docs/n.md): how uploads are retried\n- [JS](/js/n.md): uploads \
                 retried",
            ),
        ),
        (
            "/docs/n.md",
            typed(
                "text/markdown",
                "# Network\n\nA failed upload is retried seven times.",
            ),
        ),
    ])
    .await;
    let app = Setup::fetching()
        .set("docs.libraries.own", site.url("/docs/"))
        .start()
        .await;
    assert_has(
        text(&app.call("get_docs", question(&site)).await),
        "seven times",
    );
    assert_eq!(
        site.asked().await,
        ["/docs/", "/_llms/all.md", "/docs/n.md"]
    );
    assert_has(
        text(&app.call("search_site", question(&site)).await),
        "seven times",
    );
}

#[tokio::test]
async fn progress_comes_in_order_before_the_result() {
    let site = docs().await;
    let app = Setup::fetching().start().await;
    let mut message = call(1, "search_site", question(&site));
    message["params"]["arguments"]["max_pages"] = json!(12);
    message["params"]["_meta"] = json!({ "progressToken": "p" });
    let mut events = Events::of(
        app.post(&message)
            .header("accept", "application/json, text/event-stream"),
    )
    .await;
    for done in 1..=12 {
        let report = &events.next().await["params"];
        assert_eq!(
            (report["progress"].as_f64(), &report["progressToken"]),
            (Some(done.into()), &json!("p"))
        );
    }
    assert_answers(&events.next().await, &site);
}

#[tokio::test]
async fn when_time_runs_out_it_returns_what_it_found() {
    let start = html(format!("{ANSWER}<a href=slow>Uploads</a>"));
    let site = Site::new([
        ("/docs/", start),
        ("/docs/slow", html("").set_delay(PATIENCE)),
    ])
    .await;
    let answer = text(
        &Setup::fetching()
            .set("tools.timeout_secs", 5)
            .start()
            .await
            .call("search_site", question(&site))
            .await,
    );
    assert!(
        answer.contains("seven times") && answer.contains("Time ran out"),
        "{answer}"
    );
}

#[tokio::test]
async fn get_docs_reads_the_providers_top_three_on_the_site() {
    let site = docs().await;
    let links = [
        NOWHERE.to_owned(),
        site.url("/docs/broken"),
        site.url("/docs/network"),
        site.url("/docs/p1"),
        site.url("/docs/p2"),
    ];
    let hits = links.map(|link| json!({ "title": "t", "link": link }));
    let provider =
        answering(ResponseTemplate::new(200).set_body_json(json!({ "organic": hits }))).await;
    let setup = Setup::fetching()
        .set("docs.libraries.own", site.url("/docs/"))
        .set("search.base_url", provider.uri());
    assert_answers(
        &setup
            .env("SERPER_API_KEY", "k")
            .start()
            .await
            .call("get_docs", question(&site))
            .await,
        &site,
    );
    assert_eq!(site.asked().await.len(), 3);
    let sent: Value = provider.received_requests().await.unwrap()[0]
        .body_json()
        .unwrap();
    assert_eq!(
        sent["q"],
        "site:127.0.0.1/docs How often is an upload retried?"
    );
}

#[tokio::test]
async fn get_docs_follows_links_with_no_provider_or_a_failing_one() {
    for (key, requests) in [("", 0), ("k", 1)] {
        let site = docs().await;
        let provider = answering(ResponseTemplate::new(429)).await;
        let setup = Setup::fetching()
            .set("docs.libraries.own", site.url("/docs/"))
            .set("search.base_url", provider.uri());
        assert_answers(
            &setup
                .env("TAVILY_API_KEY", key)
                .start()
                .await
                .call("get_docs", question(&site))
                .await,
            &site,
        );
        assert_eq!(provider.received_requests().await.unwrap().len(), requests);
        assert!(!site.asked().await.contains(&"/blog".into()));
    }
}

#[tokio::test]
async fn get_docs_follows_links_if_the_providers_page_has_no_word_of_the_query() {
    let site = Site::new(vec![
        ("/docs/", html("<a href=folders>Folders</a>")),
        ("/docs/folders", html("<p>A folder holds files.</p>")),
        ("/docs/staff", html("<p>See the staff directory.</p>")),
    ])
    .await;
    let hits = json!({ "organic": [{ "title": "t", "link": site.url("/docs/staff") }] });
    let provider = answering(ResponseTemplate::new(200).set_body_json(hits)).await;
    let setup = Setup::fetching()
        .set("docs.libraries.own", site.url("/docs/"))
        .set("search.base_url", provider.uri())
        .env("SERPER_API_KEY", "k");
    let question = json!({ "library": "own", "query": "folder" });
    let answer = setup.start().await.call("get_docs", question).await;
    assert_has(text(&answer), "holds files");
}

#[tokio::test]
async fn libraries_are_listed_in_the_schema_and_the_error() {
    let app = Setup::new()
        .set("docs.libraries.own", NOWHERE)
        .start()
        .await;
    let message = tool_error(
        &app.call("get_docs", json!({ "library": "left-pad", "query": "x" }))
            .await,
    );
    assert!(
        message.starts_with("Library left-pad not supported by this tool")
            && message.contains("crew-ai, langchain")
    );
    let listed = app.rpc(&request(1, "tools/list", json!({}))).await;
    let tool = listed["result"]["tools"]
        .as_array()
        .unwrap()
        .iter()
        .find(|tool| tool["name"] == "get_docs")
        .unwrap();
    let names = tool["inputSchema"]["properties"]["library"]["enum"]
        .as_array()
        .unwrap();
    assert!(names.len() == 9 && names.contains(&json!("own")));
}

#[tokio::test]
async fn thirty_searches_at_once_all_finish() {
    let links: String = (0..30)
        .map(|number| format!("<a href=p{number}>Retry {number}</a>"))
        .collect();
    let page = format!(
        "{ANSWER}{links}{}",
        "<p>Filler that takes a while to convert.</p>".repeat(20)
    );
    let site = Site(answering(html(page)).await);
    let app = Setup::fetching().start().await;
    let search = |number| {
        app.call(
            "search_site",
            json!({ "url": site.url(&format!("/{number}/")), "query": "retry", "max_pages": 4 }),
        )
    };
    for reply in futures_util::future::join_all((0..30).map(search)).await {
        assert_has(text(&reply), "seven times");
    }
}
