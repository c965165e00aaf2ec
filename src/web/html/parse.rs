//! Parses HTML within limits. Size alone does not bound the work: the parser is quadratic in depth, so it is fed a
//! little at a time and stopped early.

use std::cell::Cell;
use std::time::{Duration, Instant};

use dom_query::{Document, NodeId};
use encoding_rs::Encoding;
use html5ever::tendril::TendrilSink;
use html5ever::tree_builder::{Tracer, TreeBuilderOpts};
use html5ever::{ParseOpts, parse_document};

const CHUNK: usize = 4096;
const MAX_DEPTH: usize = 256;
const MAX_NODES: usize = 200_000;
const TIME_LIMIT: Duration = Duration::from_secs(5);

struct Handles(Cell<usize>);

impl Tracer for Handles {
    type Handle = NodeId;

    fn trace_handle(&self, _: &NodeId) {
        self.0.set(self.0.get() + 1);
    }
}

/// The tree and its weight, which is about the cost of reading the text beneath every element.
pub fn document(mut html: &str) -> Result<(Document, usize), String> {
    let refuse = |why: String| Err(format!("the page {why}. mode=raw gives its source"));
    let too_deep = || refuse(format!("is nested more than {MAX_DEPTH} levels deep"));
    // With scripts off, `noscript` is markup, and some sites put all their content there.
    let tree_builder = TreeBuilderOpts {
        scripting_enabled: false,
        ..TreeBuilderOpts::default()
    };
    let mut parser = parse_document(
        Document::default(),
        ParseOpts {
            tree_builder,
            ..ParseOpts::default()
        },
    );
    let started = Instant::now();
    while !html.is_empty() {
        let (chunk, rest) = html.split_at(html.floor_char_boundary(CHUNK));
        parser.process(chunk.into());
        html = rest;
        let (builder, handles) = (&parser.tokenizer.sink, Handles(Cell::new(0)));
        builder.trace_handles(&handles);
        if handles.0.get() > 2 * MAX_DEPTH {
            return too_deep();
        } else if builder.sink.tree.len() > MAX_NODES {
            return refuse(format!(
                "has more than {MAX_NODES} elements and runs of text"
            ));
        } else if started.elapsed() > TIME_LIMIT {
            return refuse(format!("takes more than {TIME_LIMIT:?} to parse"));
        }
    }
    let document = parser.finish();
    let (mut pending, mut weight) = (vec![(document.root(), 0)], 0);
    while let Some((node, depth)) = pending.pop() {
        if depth > MAX_DEPTH {
            return too_deep();
        }
        weight += depth
            * (1 + if node.is_text() {
                node.text().len() / 64
            } else {
                0
            });
        pending.extend(node.children_it(false).map(|child| (child, depth + 1)));
    }
    Ok((document, weight))
}

/// The charset that a `meta` element near the start declares.
pub fn declared_charset(bytes: &[u8]) -> Option<&'static Encoding> {
    let start = Document::from(&*String::from_utf8_lossy(&bytes[..bytes.len().min(CHUNK)]));
    let label = start
        .select("meta[charset], meta[http-equiv][content]")
        .nodes()
        .iter()
        .find_map(|meta| {
            let in_content = || {
                Some(
                    meta.attr("content")?
                        .to_lowercase()
                        .split_once("charset=")?
                        .1
                        .to_owned(),
                )
            };
            meta.attr("charset").map(String::from).or_else(in_content)
        })?;
    // A page that could be read this far is not UTF-16, whatever it says.
    Encoding::for_label(label.trim_matches(['"', '\'', ';', '/', ' ']).as_bytes())
        .map(Encoding::output_encoding)
}
