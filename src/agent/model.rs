//! Chooses the model from the settings, and asks it for the next message.

use std::time::Duration;

use serde_json::{Value, json};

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
    account: Account,
    reasoning_effort: String,
    timeout_secs: u32,
}

impl Model {
    /// Sets up the model of this name, or the one in the settings. The error says what to set.
    pub fn new(settings: &Settings, name: Option<&str>) -> Result<Self, String> {
        let agent = &settings.agent;
        let account = Account::choose(settings);
        let is_router = account.base_url.is(HUGGING_FACE_ROUTER);
        if account.key.get().is_none() && (is_router || account.base_url.is(OPENAI)) {
            let advice = "No model is set up: set OPENAI_API_KEY or HF_TOKEN, or OPENAI_BASE_URL \
                          for a local server.";
            return Err(advice.into());
        }
        let name = [name, Some(&agent.model), is_router.then_some(ROUTER_MODEL)]
            .into_iter()
            .flatten()
            .map(str::trim)
            .find(|name| !name.is_empty())
            .ok_or("No model is named: set OPENAI_MODEL, or pass --model.")?;
        Ok(Self {
            name: name.into(),
            account,
            reasoning_effort: agent.reasoning_effort.clone(),
            timeout_secs: agent.timeout_secs,
        })
    }

    /// Returns the reply's first choice. `on_retry` gets a sentence before each retry.
    pub async fn reply(
        &self,
        messages: &[Value],
        tools: &[Value],
        on_retry: impl Fn(String),
    ) -> Result<Value, String> {
        let mut body = json!({ "model": self.name, "messages": messages });
        if !tools.is_empty() {
            body["tools"] = tools.into();
        }
        if !self.reasoning_effort.is_empty() {
            body["reasoning_effort"] = self.reasoning_effort.as_str().into();
        }
        let server = Server {
            base_url: &self.account.base_url,
            key: &self.account.key,
            timeout: secs(self.timeout_secs),
        };
        let mut retries = 0;
        loop {
            let refused = match server.complete("chat/completions", &body).await {
                Ok(choice) => return Ok(choice),
                Err(LlmError::Refused(refused)) => refused,
                Err(LlmError::Timeout) => {
                    return Err(format!(
                        "The model did not answer within {} seconds (agent.timeout_secs).",
                        self.timeout_secs
                    ));
                }
                Err(LlmError::Other(why)) => return Err(format!("The model failed: {why}")),
            };
            let wait = refused
                .retry_after_secs
                .map_or(Duration::from_millis(500 << retries), Duration::from_secs);
            let is_temporary =
                matches!(refused.status, 408 | 429 | 500..) && !is_out_of_credits(&refused);
            if !is_temporary || retries == RETRIES || wait > LONGEST_WAIT {
                return Err(self.explain(&refused));
            }
            on_retry(format!(
                "The model server answered {}; trying again in {wait:?}",
                refused.status
            ));
            tokio::time::sleep(wait).await;
            retries += 1;
        }
    }

    fn explain(&self, refused: &Refused) -> String {
        let name = &self.name;
        let Account {
            base_url,
            key,
            key_variable,
        } = &self.account;
        let status = refused.status;
        match status {
            _ if is_out_of_credits(refused) => format!(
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
                    "There is no model {name} at {base_url}: check OPENAI_MODEL or --model, and \
                     that the URL ends as the server wants, often in /v1."
                )
            }
            429 => {
                let wait = refused
                    .retry_after_secs
                    .map_or("later".into(), |seconds| format!("in {seconds} seconds"));
                format!("The model server's rate limit is reached (429): try again {wait}.")
            }
            _ => format!("The model server answered {status}: {}", refused.message),
        }
    }
}

fn is_out_of_credits(refused: &Refused) -> bool {
    refused.status == 402 || refused.code == "insufficient_quota"
}
