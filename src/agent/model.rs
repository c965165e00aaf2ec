//! Chooses the model from the settings, and asks it for the next message.

use std::time::Duration;

use serde_json::{Value, json};

use super::AgentError;
use crate::llm::{LlmError, Refused, Server};
use crate::settings::{Endpoint, HUGGING_FACE_ROUTER, Secret, Settings, secs};

const OPENAI: &str = "https://api.openai.com/v1";
const ROUTER_MODEL: &str = "openai/gpt-oss-120b";
const RETRIES: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// A model server, and the key for it.
struct Account {
    base_url: Endpoint,
    key: Secret,
    /// Messages name this variable when the key is at fault.
    key_variable: &'static str,
}

impl Account {
    /// Takes the agent's own server or key if it has one, and Hugging Face otherwise.
    fn choose(settings: &Settings) -> Self {
        let agent = &settings.agent;
        let openai = agent.api_key.get().map(|_| Endpoint::built_in(OPENAI));
        match agent.base_url.clone().or(openai) {
            Some(base_url) => Self {
                base_url,
                key: agent.api_key.clone(),
                key_variable: "OPENAI_API_KEY",
            },
            None => Self {
                base_url: settings.huggingface.base_url.clone(),
                key: settings.huggingface.token.clone(),
                key_variable: "HF_TOKEN",
            },
        }
    }
}

/// One model on one server.
pub struct Model {
    pub name: String,
    /// Whether the model is asked to stream its text.
    pub streams: bool,
    account: Account,
    reasoning_effort: String,
    timeout_secs: u32,
}

impl Model {
    /// Sets up the model of this name, or the one in the settings. The error says what to set.
    pub fn new(settings: &Settings, name: Option<&str>) -> Result<Self, AgentError> {
        let agent = &settings.agent;
        let account = Account::choose(settings);
        let is_router = account.base_url.is(HUGGING_FACE_ROUTER);
        if account.key.get().is_none() && (is_router || account.base_url.is(OPENAI)) {
            let advice = "No model is set up: set OPENAI_API_KEY or HF_TOKEN, or OPENAI_BASE_URL \
                          for a local server.";
            return Err(AgentError::new(advice));
        }
        let name = [name, Some(&agent.model), is_router.then_some(ROUTER_MODEL)]
            .into_iter()
            .flatten()
            .map(str::trim)
            .find(|name| !name.is_empty())
            .ok_or_else(|| {
                AgentError::new("No model is named: set OPENAI_MODEL, or agent.model.")
            })?;
        Ok(Self {
            name: name.into(),
            streams: false,
            account,
            reasoning_effort: agent.reasoning_effort.clone(),
            timeout_secs: agent.timeout_secs,
        })
    }

    /// Returns the reply's first choice. `on_text` gets the pieces of a streamed text, and
    /// `on_retry` a sentence before each retry.
    pub async fn reply(
        &self,
        messages: &[Value],
        tools: &[Value],
        on_text: &(dyn Fn(&str) + Sync),
        on_retry: impl Fn(String),
    ) -> Result<Value, AgentError> {
        let mut body = json!({ "model": self.name, "messages": messages });
        if !tools.is_empty() {
            body["tools"] = tools.into();
        }
        if !self.reasoning_effort.is_empty() {
            body["reasoning_effort"] = self.reasoning_effort.as_str().into();
        }
        if self.streams {
            body["stream"] = true.into();
        }
        let server = Server {
            base_url: &self.account.base_url,
            key: &self.account.key,
            timeout: secs(self.timeout_secs),
        };
        let mut retries = 0;
        loop {
            let refused = match server.chat(&body, on_text).await {
                Ok(choice) => return Ok(choice),
                // OpenAI lets only some accounts stream some models.
                Err(LlmError::Refused(refused))
                    if refused.parameter == "stream" && body["stream"] == true =>
                {
                    body["stream"] = false.into();
                    continue;
                }
                Err(LlmError::Refused(refused)) => refused,
                Err(error) => return Err(AgentError(self.explain_failure(error))),
            };
            let wait = refused
                .retry_after_secs
                .map_or(Duration::from_millis(500 << retries), Duration::from_secs);
            let is_temporary =
                matches!(refused.status, 408 | 429 | 500..) && !refused.is_out_of_credits();
            if !is_temporary || retries == RETRIES || wait > LONGEST_WAIT {
                return Err(AgentError(self.explain_refusal(&refused)));
            }
            on_retry(format!(
                "The model server answered {}; trying again in {wait:?}",
                refused.status
            ));
            tokio::time::sleep(wait).await;
            retries += 1;
        }
    }

    fn explain_failure(&self, error: LlmError) -> String {
        let base_url = &self.account.base_url;
        match error {
            LlmError::Timeout => format!(
                "The model did not answer within {} seconds (agent.timeout_secs).",
                self.timeout_secs
            ),
            LlmError::Unreachable(_) => format!(
                "The model server at {base_url} cannot be reached. Check that it is running, and \
                 that OPENAI_BASE_URL is right. The cause: {error}"
            ),
            LlmError::NotACompletion => format!(
                "What answered at {base_url} is not a model server. Check OPENAI_BASE_URL, which \
                 often ends in /v1."
            ),
            _ => format!("The model failed: {error}. Try again."),
        }
    }

    fn explain_refusal(&self, refused: &Refused) -> String {
        let name = &self.name;
        let Account {
            base_url,
            key,
            key_variable,
        } = &self.account;
        let Refused {
            status, message, ..
        } = refused;
        match status {
            _ if refused.is_out_of_credits() => format!(
                "The account at {base_url} is out of credits: add some, or set OPENAI_BASE_URL to \
                 another server."
            ),
            401 if key.get().is_none() => {
                format!("The model server at {base_url} needs a key: set {key_variable}.")
            }
            401 => format!("The model server at {base_url} refused the key: check {key_variable}."),
            403 => format!("The key may not use {name}: check the permissions of {key_variable}."),
            _ if refused.is_unknown_model() || refused.code == "model_not_supported" => {
                format!(
                    "There is no model {name} at {base_url}: check the name (OPENAI_MODEL), and \
                     that the URL ends as the server wants, often in /v1."
                )
            }
            429 => {
                let wait = refused
                    .retry_after_secs
                    .map_or("later".into(), |seconds| format!("in {seconds} seconds"));
                format!(
                    "The model server's rate limit is reached (429: {message}): try again {wait}."
                )
            }
            _ if refused.is_context_full() => format!(
                "The conversation does not fit in the model's context. Start a new one, or give \
                 the model a larger context. It said: {message}"
            ),
            500.. => format!(
                "The model server at {base_url} failed ({status}: {message}). Try again in a \
                 moment, or look in that server's log."
            ),
            // Not every server has a code for a full context.
            _ => format!(
                "The model server answered {status}: {message}. If the conversation is too long \
                 for the model, start a new one."
            ),
        }
    }
}
