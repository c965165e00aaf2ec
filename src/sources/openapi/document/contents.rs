//! A parsed document, in which a `$ref` can be followed.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;

use super::error::DocumentError;
use super::node::Node;
use crate::text::quote;

/// A longer chain of references is taken for a cycle.
const MAX_HOPS: usize = 32;

/// A document. Each `$ref` in it names its file by a key of `neighbours`, or by nothing for `root`.
pub struct Document {
    pub root: Node,
    /// The other files, or why each cannot be used.
    pub(super) neighbours: HashMap<String, Result<Node, DocumentError>>,
    /// The document is Swagger 2.0, and not OpenAPI 3.
    pub is_swagger: bool,
}

impl Document {
    /// Checks the version of a parsed document.
    pub(super) fn new(root: Node) -> Result<Self, DocumentError> {
        let Some(version) = root["openapi"]
            .scalar_text()
            .or_else(|| root["swagger"].scalar_text())
        else {
            return Err(DocumentError::new("it has no key named openapi or swagger"));
        };
        let is_swagger = match version.trim().split('.').next() {
            Some("2") => true,
            Some("3") => false,
            _ => {
                let version = quote(&version, 20);
                let why = format!("its version is {version}, and not 2.0, 3.0 or 3.1");
                return Err(DocumentError::new(why));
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
    pub fn of(value: &serde_json::Value) -> Result<Self, DocumentError> {
        let bytes = value.to_string().into_bytes();
        Self::new(super::parse::parse(&bytes, &Default::default())?)
    }

    /// Returns the node itself, or the end of its chain of references.
    pub fn follow<'a>(&'a self, mut node: &'a Node) -> Result<&'a Node, DocumentError> {
        for _ in 0..MAX_HOPS {
            match node["$ref"].text() {
                Some(reference) => node = self.target(reference)?,
                None => return Ok(node),
            }
        }
        Err(DocumentError::new("its $refs lead in a circle"))
    }

    /// Returns the node that one reference points at.
    pub fn target(&self, reference: &str) -> Result<&Node, DocumentError> {
        let broken =
            |why: &str| DocumentError::new(format!("the $ref {:?} {why}", quote(reference, 200)));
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
