//! The `huggingface` tool asks a model on Hugging Face, or on a compatible server.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use validator::Validate;

use super::{Context, Output, Reach, Tool, ToolError};
use crate::llm::{self, LlmError};
use crate::settings::secs;

/// A base model has no end of turn, and servers' own defaults run from 16 tokens to the whole
/// context.
const BASE_MODEL_TOKENS: u32 = 256;

/// Sends a prompt to a named model, and returns its text.
pub struct HuggingFace;

/// The arguments of `huggingface`.
#[derive(Deserialize, JsonSchema, Validate)]
pub struct Input {
    /// The model's name, such as openai/gpt-oss-120b. It may end in :fastest, :cheapest or a
    /// provider's name.
    #[validate(length(min = 1, max = 200))]
    model: String,
    /// The text to send to the model.
    #[validate(length(min = 1, max = 200_000))]
    prompt: String,
    /// The most tokens to generate.
    #[validate(range(min = 1, max = 32_768))]
    max_tokens: Option<u32>,
    /// Higher values give more varied text.
    #[validate(range(min = 0.0, max = 2.0))]
    temperature: Option<f64>,
}

impl Tool for HuggingFace {
    const NAME: &str = "huggingface";
    const TITLE: &str = "Hugging Face text generation";
    const DESCRIPTION: &str = "Send a prompt to a language model on Hugging Face and get its \
                               text. Use it when the user asks for a particular model's answer. A \
                               call may spend credits.";
    const REACH: Reach = Reach::Model;

    type Input = Input;

    async fn call(&self, input: Input, context: &Context<'_>) -> Result<Output, ToolError> {
        let settings = &context.services.settings.huggingface;
        if settings.is_router() && settings.token.get().is_none() {
            let advice = "HF_TOKEN is not set in environment variables. Create a token that may \
                          make calls to Inference Providers, or point huggingface.base_url at a \
                          local server";
            return Err(advice.into());
        }
        let timeout = secs(settings.timeout_secs);
        let server = llm::Server {
            base_url: &settings.base_url,
            key: &settings.token,
            timeout,
        };
        // One time limit covers both routes.
        let generating = generate(&server, &input, !settings.is_router());
        let choice = tokio::time::timeout(timeout, generating)
            .await
            .unwrap_or(Err(LlmError::Timeout))
            .map_err(|error| explain(error, &input.model))?;
        match llm::text(&choice) {
            text if !text.is_empty() => Ok(Output::text(text)),
            _ if choice["finish_reason"] == "length" => {
                let advice = "Unexpected error: the model ran out of tokens before it wrote an \
                              answer. Raise max_tokens";
                Err(advice.into())
            }
            _ => Err("Unexpected error: the model returned no text".into()),
        }
    }
}

/// Tries the chat route, and then the plain one, which a base model needs.
async fn generate(
    server: &llm::Server<'_>,
    input: &Input,
    has_completions: bool,
) -> Result<Value, LlmError> {
    let body = |key: &str, prompt: Value, max_tokens: Option<u32>| {
        let mut body = json!({ "model": input.model, key: prompt });
        if let Some(max_tokens) = max_tokens {
            body["max_tokens"] = max_tokens.into();
        }
        if let Some(temperature) = input.temperature {
            body["temperature"] = temperature.into();
        }
        body
    };
    let messages = json!([{ "role": "user", "content": input.prompt }]);
    let chat = body("messages", messages, input.max_tokens);
    let first = server.complete("chat/completions", &chat).await;
    let may_be_base_model = match &first {
        Err(LlmError::Refused(refused)) => refused.status == 400 && !refused.is_unknown_model(),
        _ => false,
    };
    if !has_completions || !may_be_base_model {
        return first;
    }
    let max_tokens = input.max_tokens.unwrap_or(BASE_MODEL_TOKENS);
    let plain = body("prompt", json!(input.prompt), Some(max_tokens));
    match server.complete("completions", &plain).await {
        // The server has no such route, so its first answer is the one that explains.
        Err(LlmError::Refused(refused)) if matches!(refused.status, 404 | 405) => first,
        second => second,
    }
}

fn explain(error: LlmError, model: &str) -> String {
    let refused = match error {
        LlmError::Timeout => {
            return "Request to Hugging Face API timed out. Ask for fewer tokens, or raise \
                    huggingface.timeout_secs"
                .into();
        }
        LlmError::Refused(refused) => refused,
        other => return format!("Unexpected error: {other}"),
    };
    let is_rate_limit = !refused.is_out_of_credits();
    match (refused.status, refused.retry_after_secs) {
        _ if refused.is_unknown_model() => format!("Model not found: {model}"),
        (401, _) => "Invalid Hugging Face token. Check HF_TOKEN".into(),
        (429, Some(seconds)) if is_rate_limit => {
            format!("Rate limit exceeded. Try again in {seconds} seconds")
        }
        (429, None) if is_rate_limit => "Rate limit exceeded. Try again later".into(),
        // The service's own text names the account.
        (403, _) => {
            "Hugging Face API error: 403 The token lacks the permission to call Inference Providers"
                .into()
        }
        (status, _) => format!("Hugging Face API error: {status} {}", refused.message),
    }
}
