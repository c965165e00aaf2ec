//! Parses HTML within limits. Size alone does not bound the work: the parser is quadratic in depth,
//! so it is fed a little at a time and stopped early.

use std::cell::Cell;
use std::time::{Duration, Instant};

use dom_query::{Document, NodeId, NodeRef};
use encoding_rs::Encoding;
use html5ever::tendril::TendrilSink;
use html5ever::tree_builder::Tracer;
use html5ever::{ParseOpts, parse_document};
use tokio_util::sync::CancellationToken;

use crate::limits::cpu::check_cancelled;
use crate::web::error::LoadError;

const CHUNK: usize = 4096;
const MAX_DEPTH: usize = 256;
const MAX_NODES: usize = 200_000;
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// Counts the elements that the parser holds open.
struct HandleCounter(Cell<usize>);

impl Tracer for HandleCounter {
    type Handle = NodeId;

    fn trace_handle(&self, _: &NodeId) {
        self.0.set(self.0.get() + 1);
    }
}

/// A page's tree.
pub struct Parsed {
    pub document: Document,
    /// An estimate of the work of reading the text beneath every element.
    pub cost: usize,
}

/// Parses a page, or says which limit it passes.
pub fn document(mut html: &str, stop: &CancellationToken) -> Result<Parsed, LoadError> {
    let mut options = ParseOpts::default();
    // With scripts off, `noscript` is markup, and some sites put all their content there.
    options.tree_builder.scripting_enabled = false;
    let mut parser = parse_document(Document::default(), options);
    let started = Instant::now();
    while !html.is_empty() {
        check_cancelled(stop).map_err(LoadError::other)?;
        let (chunk, rest) = html.split_at(html.floor_char_boundary(CHUNK));
        parser.process(chunk.into());
        html = rest;

        let builder = &parser.tokenizer.sink;
        let handles = HandleCounter(Cell::new(0));
        builder.trace_handles(&handles);
        if handles.0.get() > 2 * MAX_DEPTH {
            return Err(too_deep());
        }
        if builder.sink.tree.len() > MAX_NODES {
            let why = format!("has more than {MAX_NODES} elements and runs of text");
            return Err(refusal(&why));
        }
        if started.elapsed() > TIME_LIMIT {
            return Err(refusal(&format!("takes more than {TIME_LIMIT:?} to parse")));
        }
    }
    let document = parser.finish();
    let cost = measure(&document)?;
    Ok(Parsed { document, cost })
}

/// Returns a tree's `Parsed::cost`, and refuses a tree that is too deep.
fn measure(document: &Document) -> Result<usize, LoadError> {
    let mut cost = 0;
    let mut pending = vec![(document.root(), 0)];
    while let Some((node, depth)) = pending.pop() {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let text_bytes = if node.is_text() { node.text().len() } else { 0 };
        cost += depth * (1 + text_bytes / 64);
        pending.extend(node.children_it(false).map(|child| (child, depth + 1)));
    }
    Ok(cost)
}

fn too_deep() -> LoadError {
    refusal(&format!("is nested more than {MAX_DEPTH} levels deep"))
}

fn refusal(why: &str) -> LoadError {
    LoadError::Other(format!("the page {why}. mode=raw gives its source"))
}

/// Returns the charset that a `meta` element declares. That is nearly always near the start, but
/// the standard has a later one count too.
pub fn declared_charset(bytes: &[u8], stop: &CancellationToken) -> Option<&'static Encoding> {
    let declared_in = |bytes: &[u8]| {
        let parsed = document(&String::from_utf8_lossy(bytes), stop).ok()?;
        let metas = parsed
            .document
            .select("meta[charset], meta[http-equiv][content]");
        metas.nodes().iter().find_map(charset_of)
    };
    let (start, rest) = bytes.split_at(bytes.len().min(CHUNK));
    let mentions_charset = || {
        let mut words = bytes.windows("charset".len());
        words.any(|word| word.eq_ignore_ascii_case(b"charset"))
    };
    let anywhere = || (!rest.is_empty() && mentions_charset()).then(|| declared_in(bytes))?;
    let label = declared_in(start).or_else(anywhere)?;
    let label = label.trim_matches(['"', '\'', ';', '/', ' ']);
    // A page that could be read this far is not UTF-16, whatever it says.
    Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding)
}

fn charset_of(meta: &NodeRef) -> Option<String> {
    if let Some(charset) = meta.attr("charset") {
        return Some(charset.into());
    }
    let content = meta.attr("content")?.to_lowercase();
    let (_, charset) = content.split_once("charset=")?;
    Some(charset.to_owned())
}
