use crate::support::*;

pub const PROSE: &str = "<p>The harbour reopened on Monday, after a winter of repairs, and the first boats came in before \
    dawn. Fishermen said that the new wall, which took a year to build, had made the approach far calmer.</p>";

pub fn markdown(reply: &Value) -> &str {
    reply["result"]["structuredContent"]["markdown"]
        .as_str()
        .unwrap_or_else(|| panic!("{reply}"))
}

#[tokio::test]
async fn links_are_absolute_unique_labelled_and_include_navigation() {
    let page = format!(
        "<base href=../docs/><nav><a href=a><img src=i.png></a><a href=a>Install</a><a href='a#x'>Again</a>\
         <a href=/b aria-label=Blog></a><a href=/c/faq.html></a><a href='javascript:x()'>J</a><a href=mailto:a@b.test>M</a>\
         </nav><article>{PROSE}{PROSE}</article>"
    );
    let site = Site::new([
        ("/old", redirect("/v2/en/page")),
        ("/v2/en/page", html(page)),
    ])
    .await;
    let reply = site
        .fetch(&Setup::fetching().start().await, "/old", json!({}))
        .await;
    let expected = [
        ("Install", "/v2/docs/a"),
        ("Blog", "/b"),
        ("faq.html", "/c/faq.html"),
    ];
    let answer = &reply["result"]["structuredContent"];
    assert_eq!(
        answer["links"],
        json!(expected.map(|(text, path)| json!({ "text": text, "url": site.url(path) })))
    );
    assert_eq!(answer["url"], site.url("/v2/en/page"));
    assert_has(
        text(&reply),
        &format!("Links:\n- [Install]({})", site.url("/v2/docs/a")),
    );
}

#[tokio::test]
async fn links_never_swamp_the_text() {
    let many: String = (0..3000)
        .map(|n| format!("<a href=/p{n}>Page {n}</a>"))
        .collect();
    let page = format!(
        "<div class=related>{many}</div><article>{PROSE}{PROSE}</article><nav><a \
         href=/next>Next</a></nav>"
    );
    let site = Site::new([("/", html(page))]).await;
    let answer = text(
        &site
            .fetch(&Setup::fetching().start().await, "/", json!({}))
            .await,
    );
    assert!(
        answer.len() < 5000
            && answer.contains("more links are not listed")
            && answer.contains("[Next]"),
        "{answer}"
    );
}

#[tokio::test]
async fn pages_count_characters_and_come_from_the_cache() {
    let whole = "é中😀x".repeat(100);
    let site = Site::new([("/t", typed("text/plain", &whole))]).await;
    let app = Setup::fetching().start().await;
    let mut read = String::new();
    let mut start = json!(0);
    while !start.is_null() {
        let reply = site
            .fetch(
                &app,
                "/t",
                json!({ "max_length": 150, "start_index": start }),
            )
            .await;
        assert_eq!(reply["result"]["structuredContent"]["total_length"], 400);
        start = reply["result"]["structuredContent"]["next_start_index"].clone();
        assert_eq!(
            text(&reply).contains(&format!("start_index={start}")),
            !start.is_null()
        );
        read += markdown(&reply);
    }
    assert_eq!((read, site.asked().await.len()), (whole, 1));
    assert_has(
        tool_error(&site.fetch(&app, "/t", json!({ "start_index": 400 })).await),
        "has 400 characters",
    );
}

#[tokio::test]
async fn a_fragment_starts_the_text_at_its_section() {
    let page = format!(
        "<article>{PROSE}<section id=café><h2>Café</h2>{PROSE}</section><h2>Last<a name=old></a></h2>{PROSE}</article>\
         <footer id=legal>Terms</footer>"
    );
    let site = Site::new([
        ("/h", html(page)),
        (
            "/m.md",
            typed("text/plain", "# A\n\nx\n\n## Set up!\n\n[y](z)"),
        ),
    ])
    .await;
    let app = Setup::fetching().start().await;
    for (at, start) in [
        ("/h#café", "## Café"),
        ("/h#old", "## Last"),
        ("/h#legal", "Terms"),
        ("/m.md#set-up", "## Set up!"),
    ] {
        let reply = site.fetch(&app, at, json!({})).await;
        assert!(markdown(&reply).starts_with(start), "{at}: {reply}");
    }
    assert_has(
        text(&site.fetch(&app, "/h#absent", json!({})).await),
        "There is no section #absent",
    );
}

fn pdf(content: &str, extra: &str) -> String {
    let objects = [
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        "<</Type/Pages/Kids[3 0 R]/Count 1>>".into(),
        format!("<</Type/Page/Parent 2 0 R/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>{extra}>>"),
        format!(
            "<</Length {}>>\nstream\n{content}\nendstream",
            content.len()
        ),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>".into(),
    ];
    let mut file = "%PDF-1.4\n".to_owned();
    let mut table = "xref\n0 6\n0000000000 65535 f \n".to_owned();
    for (index, object) in objects.iter().enumerate() {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{} 0 obj\n{object}\nendobj\n", index + 1);
    }
    format!(
        "{file}{table}trailer\n<</Size 6/Root 1 0 R>>\nstartxref\n{}\n%%EOF",
        file.len()
    )
}

#[tokio::test]
async fn other_types_and_charsets_read_as_text() {
    let cases = [
        (
            "/json",
            typed("application/ld+json", r#"{"a":"<b>"}"#),
            r#"{"a":"<b>"}"#,
        ),
        (
            "/md",
            typed("text/markdown", "\u{feff}# T\n\n*x*"),
            "# T\n\n*x*",
        ),
        (
            "/pdf",
            typed(
                "application/pdf",
                pdf("BT /F 12 Tf (Tide tables) Tj ET", ""),
            ),
            "Tide tables",
        ),
        (
            "/header",
            typed(
                "text/html; charset=\"ISO-8859-1\"",
                b"<meta charset=koi8-r>caf\xe9",
            ),
            "café",
        ),
        (
            "/meta",
            typed("text/html", b"<meta charset=shift_jis><p>\x93\xfa\x96\x7b"),
            "日本",
        ),
        (
            "/equiv",
            typed(
                "text/html",
                b"<meta http-equiv=content-type content='text/html; charset=cp1251'>\xe4\xe0",
            ),
            "да",
        ),
        (
            "/bom",
            typed("text/html; charset=latin1", b"\xff\xfe\xe9\0"),
            "é",
        ),
    ];
    let site = Site::new(
        cases
            .iter()
            .map(|(at, response, _)| (*at, response.clone())),
    )
    .await;
    let app = Setup::fetching().start().await;
    for (at, _, expected) in cases {
        assert_eq!(markdown(&site.fetch(&app, at, json!({})).await), expected);
    }
}

#[tokio::test]
async fn bad_pages_are_plain_errors_and_the_next_call_works() {
    let mut zeros = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::copy(
        &mut std::io::Read::take(std::io::repeat(0), 300 << 20),
        &mut zeros,
    )
    .unwrap();
    let bomb =
        typed("text/html", zeros.finish().unwrap()).insert_header("content-encoding", "gzip");
    let cases = [
        ("/image", typed("image/png", "x"), "its type is image/png"),
        (
            "/binary",
            typed("application/octet-stream", "x"),
            "its type is application/octet-stream",
        ),
        ("/gone", ResponseTemplate::new(404), "HTTP 404"),
        ("/loop", redirect("/loop"), "redirects in a loop"),
        (
            "/file",
            redirect("file:///etc/hostname"),
            "only http and https",
        ),
        ("/large", html("x".repeat(11 << 20)), "fetch.max_bytes"),
        ("/bomb", bomb, "fetch.max_bytes"),
        (
            "/deep",
            html("<span>".repeat(100_000)),
            "nested more than 256",
        ),
        (
            "/deep-bold",
            html("<b><div>".repeat(100_000)),
            "nested more than 256",
        ),
        ("/many", html("<br>".repeat(300_000)), "more than 200000"),
        (
            "/indented",
            html(format!(
                "{}<pre>{}",
                "<blockquote>".repeat(200),
                "x\n".repeat(100_000)
            )),
            "bytes of Markdown",
        ),
        (
            "/broken.pdf",
            typed("application/pdf", "%PDF-1.4 nothing"),
            "PDF",
        ),
        (
            "/deep.pdf",
            typed(
                "application/pdf",
                pdf(&"[".repeat(100_000), &format!("/X{}", "[".repeat(100_000))),
            ),
            "PDF",
        ),
        (
            "/deep2.pdf",
            typed("application/pdf", pdf(&"[".repeat(100_000), "")),
            "PDF",
        ),
    ];
    let site = Site::new(
        cases
            .iter()
            .map(|(at, response, _)| (*at, response.clone())),
    )
    .await;
    let app = Setup::fetching().start().await;
    for (at, _, expected) in cases {
        assert_has(tool_error(&site.fetch(&app, at, json!({})).await), expected);
    }
    assert_eq!(text(&app.rpc(&sum(1)).await), "Result = 5");
}

#[tokio::test]
async fn a_huge_table_is_not_padded() {
    let page = format!(
        "<table><tr><th>{}<th colspan=60000>b{}</table>",
        "wide ".repeat(10_000),
        "<tr><td>1<td>2".repeat(5000)
    );
    let site = Site::new([("/", html(&page))]).await;
    let reply = site
        .fetch(
            &Setup::fetching().start().await,
            "/",
            json!({ "mode": "page" }),
        )
        .await;
    assert!(
        reply["result"]["structuredContent"]["total_length"]
            .as_u64()
            .unwrap()
            < page.len() as u64
    );
}

#[tokio::test]
async fn a_slow_page_times_out() {
    let site = Site::new([("/", html("x").set_delay(PATIENCE))]).await;
    let app = Setup::fetching().set("fetch.timeout_secs", 1).start().await;
    assert_has(
        tool_error(&site.fetch(&app, "/", json!({})).await),
        "fetch.timeout_secs",
    );
}

#[tokio::test]
async fn robots_txt_is_honoured_on_every_hop() {
    let robots = typed("text/plain", "User-agent: *\nDisallow: /private");
    let site = Site::new([
        ("/robots.txt", robots),
        ("/private", html("secret")),
        ("/hop", redirect("/private")),
    ])
    .await;
    let failing = Site::new([
        ("/robots.txt", ResponseTemplate::new(503)),
        ("/", html("x")),
    ])
    .await;
    let app = Setup::fetching().start().await;
    for (site, at) in [(&site, "/private"), (&site, "/hop"), (&failing, "/")] {
        assert_has(
            tool_error(&site.fetch(&app, at, json!({})).await),
            "robots.txt",
        );
    }
    assert_eq!(site.asked().await, ["/hop"]);
    let app = Setup::fetching()
        .set("fetch.respect_robots", false)
        .start()
        .await;
    assert_eq!(
        markdown(&site.fetch(&app, "/private", json!({})).await),
        "secret"
    );
}

#[tokio::test]
async fn the_guard_covers_literals_names_redirects_and_every_tool() {
    let inner = Site::new([("/", html("inside"))]).await;
    let setup = Setup::new()
        .set("docs.libraries.own", inner.url("/"))
        .env("HTTP_PROXY", inner.url(""));
    let app = setup.start().await;
    for url in [
        inner.url("/"),
        inner.url("/").replace("127.0.0.1", "localhost"),
    ] {
        for tool in ["fetch", "search_site", "get_docs"] {
            let reply = app
                .call(
                    tool,
                    json!({ "url": url, "query": "inside", "library": "own" }),
                )
                .await;
            assert_has(tool_error(&reply), "fetch.allow_networks");
        }
    }
    assert!(inner.0.received_requests().await.unwrap().is_empty());

    let other = MockServer::builder()
        .listener(std::net::TcpListener::bind("127.0.0.2:0").unwrap())
        .start()
        .await;
    let site = Site::new([
        ("/", redirect(&other.uri())),
        ("/robots.txt", redirect(&other.uri())),
    ])
    .await;
    assert_has(
        tool_error(
            &site
                .fetch(&Setup::fetching().start().await, "/", json!({}))
                .await,
        ),
        "fetch.allow_networks",
    );
    assert!(other.received_requests().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_feeds_declaration_and_a_late_meta_give_the_encoding() {
    let word = b"\xcf\xf0\xe8\xe2\xe5\xf2".as_slice();
    let feed = [
        b"<?xml version='1.0' encoding = 'windows-1251'?><rss>",
        word,
    ]
    .concat();
    let padding = format!(
        "<head><script>/* <meta charset=koi8-r> {} */</script>",
        "x".repeat(9000)
    );
    let late = [padding.as_bytes(), b"<meta charset=windows-1251><p>", word].concat();
    let site = Site::new([
        ("/feed", typed("application/rss+xml", &feed)),
        ("/late", typed("text/html", late)),
        ("/plain", typed("text/plain", &feed)),
    ])
    .await;
    let app = Setup::fetching().start().await;
    for (path, expected) in [
        ("/feed", "Привет"),
        ("/late", "Привет"),
        ("/plain", "\u{fffd}"),
    ] {
        assert_has(text(&site.fetch(&app, path, json!({})).await), expected);
    }
}

#[tokio::test]
async fn a_refresh_is_followed_as_a_redirect_under_the_same_checks() {
    let refresh = |content: &str| format!("<meta http-equiv=Refresh content=\"{content}\">");
    let article = "<p>An article that is worth reading.</p>".repeat(30);
    let listener = std::net::TcpListener::bind("127.0.0.2:0").unwrap();
    let other = MockServer::builder().listener(listener).start().await;
    let site = Site::new([
        (
            "/robots.txt",
            typed("text/plain", "User-agent: *\nDisallow: /private"),
        ),
        ("/old", html(refresh("0; URL='new?a=b'"))),
        ("/bare", html(refresh("3;new"))),
        ("/new", html("<p>Arrived</p>")),
        ("/news", html(refresh("600; url=new") + &article)),
        ("/6", html(refresh("0; url=5"))),
        ("/5", html(refresh("0; url=4"))),
        ("/4", html(refresh("0; url=3"))),
        ("/3", html(refresh("0; url=2"))),
        ("/2", html(refresh("0; url=old"))),
        ("/ping", html(refresh("0; url=pong"))),
        ("/pong", html(refresh("0; url=ping"))),
        ("/sly", html(refresh("0; url=private"))),
        ("/inward", html(refresh(&format!("0; url={}", other.uri())))),
    ])
    .await;
    let app = Setup::fetching().start().await;
    let fetch = async |path| site.fetch(&app, path, json!({})).await;
    for (path, expected) in [
        ("/old", "Arrived"),
        ("/bare", "Arrived"),
        ("/news", "worth"),
        ("/5", "Arrived"),
    ] {
        assert_has(text(&fetch(path).await), expected);
    }
    for (path, why) in [
        ("/ping", "loop"),
        ("/6", "more than 5 times"),
        ("/sly", "robots.txt"),
        ("/inward", "allow_networks"),
    ] {
        assert_has(tool_error(&fetch(path).await), why);
    }
}
