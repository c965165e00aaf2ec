//! The `text_summarizer` tool shortens prose without a model.

use schemars::JsonSchema;
use serde::Deserialize;
use validator::Validate;

use super::{Context, Output, Reach, Tool, ToolError};
use crate::limits::cpu::{self, Lane};
use crate::text::summary;

/// Returns a text's most central sentences.
pub struct TextSummarizer;

/// The arguments of `text_summarizer`.
#[derive(Deserialize, JsonSchema, Validate)]
pub struct Input {
    /// The prose to summarise.
    #[validate(length(min = 1))]
    text: String,
    /// How many sentences to keep; 3 if left out.
    #[validate(range(min = 1, max = 100))]
    sentences: Option<usize>,
}

impl Tool for TextSummarizer {
    const NAME: &str = "text_summarizer";
    const TITLE: &str = "Extractive summary";
    const DESCRIPTION: &str = "Pick a text's most central sentences, word for word and in their \
                               order. Use it to skim long prose. It uses no model, so it neither \
                               rewrites nor answers questions.";
    const REACH: Reach = Reach::Local;

    type Input = Input;

    async fn call(&self, input: Input, context: &Context<'_>) -> Result<Output, ToolError> {
        if input.text.trim().is_empty() {
            return Err("Invalid argument `text`: expected some text to summarise".into());
        }
        let count = input.sentences.unwrap_or(3);
        let work = move |stop: &_| summary::join(&summary::central(&input.text, count, stop));
        Ok(Output::text(
            cpu::run(Lane::Computing, context.caller, work).await,
        ))
    }
}
