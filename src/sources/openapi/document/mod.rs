//! An OpenAPI document with the files that it refers to.

mod fetch;
mod load;
mod node;
mod parse;

use std::collections::HashMap;

pub use load::{Fingerprint, load};
pub use node::Node;
use percent_encoding::percent_decode_str;

use crate::text::quote;

/// A chain of references that is longer than this leads in a circle.
const MAX_HOPS: usize = 32;

/// A document. Each `$ref` in it names its file by a key of `neighbours`, or by nothing for `root`.
pub struct Document {
    pub root: Node,
    /// The other files, or why each cannot be used.
    neighbours: HashMap<String, Result<Node, String>>,
    /// It is Swagger 2.0, and not OpenAPI 3.
    pub is_swagger: bool,
}

impl Document {
    fn new(root: Node) -> Result<Self, String> {
        let version = root["openapi"].word().or_else(|| root["swagger"].word());
        let version = version.ok_or("it has no key named openapi or swagger")?;
        let is_swagger = match version.trim().split('.').next() {
            Some("2") => true,
            Some("3") => false,
            _ => {
                let version = quote(&version, 20);
                return Err(format!("its version is {version}, and not 2.0, 3.0 or 3.1"));
            }
        };
        Ok(Self {
            root,
            neighbours: HashMap::new(),
            is_swagger,
        })
    }

    /// A document that refers to no other file.
    #[cfg(test)]
    pub fn of(value: &serde_json::Value) -> Result<Self, String> {
        let room = parse::Room::default();
        Self::new(parse::parse(value.to_string().as_bytes(), &room)?)
    }

    /// The node itself, or what it refers to.
    pub fn follow<'a>(&'a self, mut node: &'a Node) -> Result<&'a Node, String> {
        for _ in 0..MAX_HOPS {
            match node["$ref"].text() {
                Some(reference) => node = self.target(reference)?,
                None => return Ok(node),
            }
        }
        Err("its $refs lead in a circle".into())
    }

    /// What one reference points at.
    pub fn target(&self, reference: &str) -> Result<&Node, String> {
        let broken = |why: &str| format!("the $ref {:?} {why}", quote(reference, 200));
        let (file, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let start = match self.neighbours.get(file) {
            None => &self.root,
            Some(Ok(neighbour)) => neighbour,
            Some(Err(why)) => return Err(broken(&format!("is not followed: {why}"))),
        };
        let pointer = percent_decode_str(pointer).decode_utf8_lossy();
        let mut steps = pointer.split('/').filter(|step| !step.is_empty());
        let found = steps.try_fold(start, |node, step| match node {
            Node::List(items) => items.get(step.parse::<usize>().ok()?),
            _ if step.contains('~') => node.get(&step.replace("~1", "/").replace("~0", "~")),
            _ => node.get(step),
        });
        found.ok_or_else(|| broken("leads nowhere"))
    }
}
