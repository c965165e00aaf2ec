//! The `sentiment_analysis` tool measures the tone of English text.

use rmcp::model::JsonObject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use validator::Validate;

use super::{Context, Output, Reach, Tool, ToolError, schema};
use crate::limits::cpu::{self, Lane};
use crate::text::sentiment;

/// Scores a text's polarity and subjectivity.
pub struct SentimentAnalysis;

/// The arguments of `sentiment_analysis`.
#[derive(Deserialize, JsonSchema, Validate)]
pub struct Input {
    /// English text.
    text: String,
}

#[derive(Serialize, JsonSchema)]
struct Answer {
    /// From -1, negative, to 1, positive.
    polarity: f64,
    /// From 0, objective, to 1, subjective.
    subjectivity: f64,
    /// positive, negative or neutral.
    assessment: &'static str,
}

impl Tool for SentimentAnalysis {
    const NAME: &str = "sentiment_analysis";
    const TITLE: &str = "Sentiment";
    const DESCRIPTION: &str = "Score the polarity and subjectivity of English text from a word \
                               list. Use it for a quick, repeatable measure of reviews or \
                               messages. It misses sarcasm and other languages.";
    const REACH: Reach = Reach::Local;

    type Input = Input;

    async fn call(&self, input: Input, context: &Context<'_>) -> Result<Output, ToolError> {
        let score = cpu::run(Lane::Computing, context.caller, move |stop| {
            sentiment::score(&input.text, stop)
        })
        .await;
        let assessment = match score.polarity {
            ..-1e-9 => "negative",
            ..=1e-9 => "neutral",
            _ => "positive",
        };
        Output::json(&Answer {
            polarity: sentiment::round(score.polarity),
            subjectivity: sentiment::round(score.subjectivity),
            assessment,
        })
    }

    fn output_schema() -> Option<JsonObject> {
        Some(schema::of::<Answer>())
    }
}
