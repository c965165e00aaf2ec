//! Turns a part's tools into what search reads, and indexes their words.

use std::sync::Arc;

use super::{Card, WordIndex};
use crate::catalog::{Entry, Part};
use crate::limits::Holder;
use crate::limits::cpu::{self, Lane};
use crate::protocol::Era;

/// Returns the searchable text of each tool of a part.
pub fn cards(part: &Part, server: &str) -> Vec<Card> {
    let card = |tool: &Entry| {
        let mut card = Card::of(&tool.definition_for(Era::Modern).to_value(), server);
        card.name = match tool.name() {
            name if name.public != name.former => format!("{} {}", name.public, tool.own_name),
            _ => tool.own_name.clone(),
        };
        card
    };
    part.tools.iter().map(card).collect()
}

/// Returns the index of a part's words, which is built at its first use.
pub async fn words_of<'p>(part: &'p Arc<Part>, server: &str) -> &'p WordIndex {
    let build = async || {
        let part = part.clone();
        let server = server.to_owned();
        let indexing = move |_: &_| WordIndex::new(&cards(&part, &server));
        cpu::run(Lane::Computing, &Holder::from("tool search"), indexing).await
    };
    part.search.words.get_or_init(build).await
}
