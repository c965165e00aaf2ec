//! How `search_site` finds the one right page among many.

use crate::support::*;

const ANSWER: &str = "<dl><dt id=limit>retry_limit</dt><dd>The default is seven.</dd></dl>";
const QUESTION: &str = "What is the default of retry_limit?";

/// A site whose start has this markup, and 60 links that promise a little and lead nowhere.
async fn site(start: &str, mut pages: Vec<(&str, ResponseTemplate)>) -> Site {
    let filler: String = (0..60)
        .map(|n| format!("<a href=p{n}>Limit {n}</a> "))
        .collect();
    pages.push(("/docs/en/", html(format!("{start}{filler}"))));
    Site::new(pages).await
}

async fn ask(app: &App, site: &Site, query: &str) -> String {
    let arguments = json!({ "url": site.url("/docs/en/"), "query": query });
    text(&app.call("search_site", arguments).await)
}

async fn requests(site: &Site) -> usize {
    site.0.received_requests().await.unwrap().len()
}

#[tokio::test]
async fn each_kind_of_map_leads_to_the_page_within_30_requests_and_is_remembered() {
    let sphinx =
        json!({ "docnames": ["a", "x"], "titles": ["A", "X"], "terms": { "retry_limit": 1 } });
    let mkdocs =
        json!({ "docs": [{ "location": "x.html#b", "title": "B", "text": "retry_limit" }] });
    let entry = "<ul><li>retry_limit setting, <a href=x.html#limit>Networking</a></li></ul>";
    let app = Setup::fetching().start().await;
    for (start, path, map) in [
        ("<a href=all>Index</a>", "/docs/en/all", html(entry)),
        ("<link rel=index href=all>", "/docs/en/all", html(entry)),
        (
            "<script src=_static/doctools.js></script>",
            "/docs/en/searchindex.js",
            typed("text/javascript", format!("Search.setIndex({sphinx})")),
        ),
        (
            "<script src=search/main.js></script>",
            "/docs/en/search/search_index.json",
            typed("application/json", mkdocs.to_string()),
        ),
        (
            "",
            "/docs/en/sitemap.xml",
            typed(
                "text/xml",
                "<urlset><url><loc>\r\n/docs/en/retry_limit </loc></url></urlset>",
            ),
        ),
    ] {
        let answers = ["/docs/en/x.html", "/docs/en/retry_limit"].map(|at| (at, html(ANSWER)));
        let site = site(start, [(path, map)].into_iter().chain(answers).collect()).await;
        assert_has(
            ask(&app, &site, QUESTION).await,
            "#limit\n\nThe default is seven.",
        );
        assert!((29..=30).contains(&requests(&site).await), "{path}");

        site.0.reset().await;
        assert_has(ask(&app, &site, QUESTION).await, "seven");
        let again = site.0.received_requests().await.unwrap();
        assert!(
            again
                .iter()
                .all(|request| request.url.path().contains("/en/p")),
            "{path}"
        );
    }
}

#[tokio::test]
async fn redirects_count_as_requests() {
    let links: String = (0..60)
        .map(|n| format!("<a href=/p{n}>Limit</a>"))
        .collect();
    let app = Setup::fetching().start().await;
    for chain in ["/", "///"] {
        let links = links.clone();
        let answer = move |request: &wiremock::Request| match request.url.path() {
            path if path.starts_with("/p") && !path.ends_with(chain) => {
                redirect(&format!("{path}/"))
            }
            _ => html(&links),
        };
        let site = Site(answering(answer).await);
        ask(&app, &site, QUESTION).await;
        let made = requests(&site).await;
        assert!((25..=30).contains(&made), "{made}");
    }
}

#[tokio::test]
async fn translations_and_old_versions_are_not_read() {
    let paths = ["../fr/x", "v1.9/x", "v2.0/x"];
    let links = paths.map(|path| format!("<a href={path}>retry_limit</a>"));
    let site = site(&links.concat(), vec![("/docs/en/v2.0/x", html(ANSWER))]).await;
    assert_has(
        ask(&Setup::fetching().start().await, &site, QUESTION).await,
        "seven",
    );
    let mut asked = site.asked().await;
    asked.retain(|path| path.ends_with("/x"));
    assert_eq!(asked, ["/docs/en/v2.0/x"]);
}

#[tokio::test]
async fn the_definition_comes_first_and_no_page_gives_four_passages() {
    let mention =
        |n| format!("<h2>Note {n}</h2><p>Case {n} may differ from the default retry_limit.</p>");
    let pages = vec![
        (
            "/docs/en/notes",
            html((0..9).map(mention).collect::<String>()),
        ),
        ("/docs/en/x", html(ANSWER)),
    ];
    let site = site("<a href=notes>Retry</a> <a href=x>Retry</a>", pages).await;
    let answer = ask(&Setup::fetching().start().await, &site, QUESTION).await;
    assert!(answer.starts_with("## retry_limit"), "{answer}");
    assert!(
        (1..=3).contains(&answer.matches("## Note").count()),
        "{answer}"
    );
}

#[tokio::test]
async fn embeddings_find_a_page_by_its_meaning_and_their_failure_costs_nothing() {
    let embed = |request: &wiremock::Request| {
        let body: Value = request.body_json().unwrap();
        let vector = |text: &Value| {
            let is_near =
                ["Persistence", "retry", "seven"].map(|word| text.to_string().contains(word));
            json!({ "embedding": if is_near.contains(&true) { [1, 0] } else { [0, 1] } })
        };
        let data: Vec<_> = body["input"]
            .as_array()
            .unwrap()
            .iter()
            .map(vector)
            .collect();
        ResponseTemplate::new(200).set_body_json(json!({ "data": data }))
    };
    let model = answering(embed).await;
    for (url, is_found) in [(model.uri(), true), (NOWHERE.into(), false)] {
        let site = site(
            "<a href=x>Persistence</a>",
            vec![("/docs/en/x", html(ANSWER))],
        )
        .await;
        let setup = Setup::fetching().set("embeddings.base_url", url);
        let app = setup.set("embeddings.model", "m").start().await;
        assert_eq!(ask(&app, &site, QUESTION).await.contains("seven"), is_found);
    }
}
