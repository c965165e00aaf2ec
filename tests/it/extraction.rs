use crate::fetch::{PROSE, markdown};
use crate::support::*;

async fn converted(page: &str, mode: &str) -> String {
    let site = Site::new([("/a/b", html(page))]).await;
    let app = Setup::fetching().start().await;
    markdown(&site.fetch(&app, "/a/b", json!({ "mode": mode })).await)
        .replace(&site.url(""), "SITE")
}

#[tokio::test]
async fn structure_survives() {
    let page = r##"<h1>Guide <a href="#guide">¶</a></h1><p>Some <b> bold </b>and <a href="../c(1)"><code>co`de</code></a>.
        <br># no heading</p><ol start=9><li><p>One</p><ul><li>inner</ul><li>Two<pre>a

  b</pre></ol><blockquote><p>Q1<p>Q2</blockquote>
        <div class="highlight-python"><pre><span class=linenos>1</span><span>print("```")</span></pre></div>
        <table><tr><th>Name<th colspan=2>Size<tr><th rowspan=2>a|b<td>1<td>2<tr><td>3<td><p>4<p>5</table>
        <dl><dt class=sig id=f>f(<em>*args</em>, a_b=1)<a href="#f">¶</a><dd>Does it.</dl><script>no()</script>"##;
    let expected = "# Guide\n\nSome **bold** and [`` co`de ``](SITE/c%281%29).\n\\# no heading\n\n\
        9. One\n   - inner\n10. Two\n\n    ```\n    a\n    \n      b\n    ```\n\n> Q1\n>\n> Q2\n\n\
        ````python\nprint(\"```\")\n````\n\n\
        | Name | Size | |\n| --- | --- | --- |\n| a\\|b | 1 | 2 |\n| | 3 | 4 5 |\n\n`f(*args, a_b=1)`\n\nDoes it.";
    assert_eq!(converted(page, "page").await, expected);
}

#[tokio::test]
async fn main_is_the_article_and_page_is_everything() {
    let page = format!(
        "<nav><a href=/x>Sports</a></nav><article>{PROSE}<h2>Costs</h2>{PROSE}<pre class=language-sh>ls -l</pre>{PROSE}\
         </article><footer>Copyright</footer>"
    );
    let main = converted(&page, "main").await;
    assert!(
        main.starts_with("The harbour") && main.ends_with("far calmer."),
        "{main}"
    );
    assert!(
        main.contains("## Costs") && main.contains("```sh\nls -l\n```"),
        "{main}"
    );
    assert_has(converted(&page, "page").await, "Copyright");
    assert_eq!(converted(&page, "raw").await, page);
}

#[tokio::test]
async fn listings_and_hidden_content_fall_back_to_the_whole_page() {
    let items: String = (0..40)
        .map(|n| format!("<li><a href=/p{n}><h3>Kettle {n}</h3><span>£{n}</span></a>"))
        .collect();
    let listing = converted(
        &format!("<main><p>Our kettles.</p><ul>{items}</ul></main>"),
        "main",
    )
    .await;
    assert_has(listing, "- [Kettle 39 £39](SITE/p39)");
    let streamed = converted(
        &format!("<main>Loading</main><div hidden id='S:0'>{PROSE}{PROSE}</div>"),
        "main",
    )
    .await;
    assert_has(streamed, "The harbour reopened");
}

#[tokio::test]
async fn an_article_loses_its_captions_teasers_and_appeals() {
    let page = format!(
        "<meta property=og:type content=article><article><p class=byline>By a reporter</p>{PROSE}\
         <figure><img src=wall.png alt=Wall><div>The wall at dusk</div></figure>{PROSE}\
         <p>Read more: <a href=/x>Five other harbours that were repaired this year</a></p>{PROSE}\
         <div class=relatedStories><p>Ferries return to the island, says the council.</p></div>{PROSE}\
         <p>Fishermen may subscribe to the tide tables at the office.</p>{PROSE}{PROSE}{PROSE}{PROSE}\
         <p>Sign up for our newsletter.</p><h2>More news</h2></article><footer>Contact</footer>"
    );
    let main = converted(&page, "main").await;
    assert_eq!(main.matches("The harbour reopened").count(), 8, "{main}");
    assert_has(&main, "subscribe to the tide tables");
    for clutter in [
        "reporter",
        "at dusk",
        "Five other",
        "Ferries",
        "newsletter",
        "More news",
    ] {
        assert!(!main.contains(clutter), "{clutter}: {main}");
    }
}

#[tokio::test]
async fn documentation_keeps_what_an_article_would_lose() {
    let page = format!(
        "<meta name=generator content='DocBook XSL'><h1>Events</h1><div id=content>{PROSE}\
         <div id=subscribe><h2>Subscribe</h2><pre>bus.subscribe()</pre></div>\
         <table class=meta><tr><th>Since<th>To<tr><td>2.1<td>3</table><h2>Related</h2></div>"
    );
    let main = converted(&page, "main").await;
    for part in [
        "# Events",
        "## Subscribe",
        "bus.subscribe()",
        "| 2.1 |",
        "## Related",
    ] {
        assert_has(&main, part);
    }
}
