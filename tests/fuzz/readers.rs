//! What `run` fuzzes. The variable `READER` chooses one.

use std::sync::LazyLock;

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use protocol::Json;
use serde_json::Value;

static READER: LazyLock<String> = LazyLock::new(|| std::env::var("READER").unwrap());
static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().build().unwrap()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| match READER.as_str() {
    "json" => json(input),
    "events" => RUNTIME.block_on(events(input)),
    "templates" => templates(&String::from_utf8_lossy(input)),
    _ => indexes(input),
});

/// It takes what serde_json takes, and the value stays the same however it is opened or written.
fn json(input: &[u8]) {
    let bytes = Bytes::copy_from_slice(input);
    let text = String::from_utf8_lossy(input);
    protocol::json::tokens(&text).count();
    client::child::output::find_message(&bytes);
    client::gather::id_of_long_reply(input, input);
    assert!(Json::parse_leading(&bytes).1 <= input.len());
    let _ = protocol::payload::read(bytes.clone(), &Default::default());

    let parsed = Json::parse(bytes);
    let is_valid = str::from_utf8(input).is_ok()
        && serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
    assert_eq!(parsed.is_ok(), is_valid);
    let Ok(json) = parsed else { return };
    let written = json.to_vec();
    assert!(written.len() == json.size() && !written.contains(&b'\n'));
    assert_eq!(json.framed("", "").concat(), written);
    let Ok(expected) = serde_json::from_str::<Value>(&text) else {
        return drop(json.to_value());
    };
    let mut opened = json.clone();
    open_all(&mut opened);
    assert_eq!(opened.to_value(), expected);
    assert_eq!(json.map_texts(|same| same.into()).to_value(), expected);
    if let Some(text) = expected.as_str() {
        assert_eq!(json.text().unwrap(), text);
    }
    json.any_text(&mut |_| false);

    let redactor = audit::redact::Redactor::new(&vec!["*token*".to_owned()].into());
    let cleaned = redactor.arguments(&json, &["a".to_owned()].into());
    Json::parse(cleaned.json.into()).unwrap();
    Json::parse(redactor.result(&json, &cleaned.redacted_values).into()).unwrap();
}

fn open_all(json: &mut Json) {
    let open = |item: &mut Json| Ok(open_all(item));
    json.change_items(usize::MAX, open).unwrap();
    if let Some(object) = json.object_mut() {
        object.values_mut().for_each(open_all);
    }
}

fn response(input: &[u8], chunk_bytes: usize) -> reqwest::Response {
    let chunks = input.chunks(chunk_bytes).map(Bytes::copy_from_slice);
    let chunks: Vec<_> = chunks.map(Ok::<_, std::io::Error>).collect();
    hyper::Response::new(reqwest::Body::wrap_stream(stream::iter(chunks))).into()
}

/// An upstream's events are the same in any chunks. A model's stream is only read.
async fn events(input: &[u8]) {
    let chunk_bytes = 1 + input.len() % 7;
    let whole = read_events(response(input, input.len().max(1))).await;
    assert_eq!(whole, read_events(response(input, chunk_bytes)).await);
    let _ = llm::stream::read_choice(response(input, chunk_bytes), &|_| {}).await;
}

async fn read_events(response: reqwest::Response) -> Vec<(String, Vec<u8>, Option<String>)> {
    let (receiver, _questions) = client::inbox::Receiver::new(&client::Options::plain(1000));
    let mut events = client::events::Events::of(response, Default::default());
    let mut all = Vec::new();
    while let Ok(mut event) = events.next(&receiver, None).await {
        let data = event.data.so_far().to_vec();
        all.push((event.name.clone(), data, events.position.last_id.clone()));
        event.deliver().boxed().await;
    }
    all
}

/// Splitting a template loses nothing, and no value is read as a place.
fn templates(text: &str) {
    use settings::Template;
    let fill = |template: &Template| template.fill(|name| Some(format!("<{name}>"))).unwrap();
    let check = |template: Template| {
        let parts: Vec<_> = template.split('/').iter().map(fill).collect();
        assert_eq!(parts.join("/"), fill(&template));
        let (before, after) = template.split_once('?');
        let after = after.map_or(String::new(), |after| format!("?{}", fill(&after)));
        assert_eq!(fill(&before) + &after, fill(&template));
        assert!(template.places().all(|name| text.contains(name)));
    };
    check(Template::of_document(text));
    // The fuzzer must read no file.
    if text.contains("file") {
        return;
    }
    let variables = settings::Variables::from([("V".into(), "{nowhere_in_the_input}".into())]);
    let expander = settings::expand::Expander::for_setting(&variables);
    Template::of_setting(text, expander)
        .into_iter()
        .for_each(check);
    let for_callers = Template::read(text, |text| expander.expand_for_callers(text));
    for_callers.into_iter().for_each(check);
}

/// Every place that an index gives is that of one of its links.
fn indexes(input: &[u8]) {
    let site = url::Url::parse("http://a.test/docs/search/").unwrap();
    for name in ["searchindex.js", "search_index.json", "sitemap.xml"] {
        let Some(page) = web::index::read(&site.join(name).unwrap(), input) else {
            continue;
        };
        for word in String::from_utf8_lossy(input).split(['"', ' ']) {
            let places = page.words.positions_of(word);
            assert!(
                places
                    .iter()
                    .all(|place| (*place as usize) < page.links.len())
            );
        }
    }
    let text = String::from_utf8_lossy(input);
    web::robots::Robots::parse(&text).allows(&site);
    web::markdown::page(text.into(), &site);
}
