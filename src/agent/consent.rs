//! Asks the user before the model changes anything, and passes a rule's confirmation on to them.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::AgentError;
use crate::gateway::confirmation;
use crate::protocol::{Answer, Downstream, Object, Request, RpcError, code, method};

/// What the user is asked about one call.
#[derive(Serialize)]
pub struct Question {
    pub tool: String,
    pub text: String,
    /// Whether "always" is a valid reply. It is not when a rule wants each call confirmed.
    pub offers_always: bool,
}

/// What the user says to a question.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reply {
    Yes,
    /// Yes, and the same for each later call of this tool in the conversation.
    Always,
    No,
}

/// The person whom the agent works for.
pub trait User: Send + Sync {
    /// Puts a question to them. Dropping the future withdraws it.
    fn ask(&self, question: Question) -> BoxFuture<'_, Reply>;
}

/// What the user of one conversation has agreed to.
pub struct Consent {
    user: Option<Arc<dyn User>>,
    allows_every_tool: bool,
    allowed_tools: Mutex<HashSet<String>>,
    /// Held while the user is asked, so that the questions of parallel calls come one by one.
    asking: tokio::sync::Mutex<()>,
}

impl Consent {
    /// With no user, every call that needs consent is refused.
    pub fn new(user: Option<Arc<dyn User>>) -> Self {
        Self {
            user,
            allows_every_tool: false,
            allowed_tools: Mutex::default(),
            asking: tokio::sync::Mutex::default(),
        }
    }

    /// Lets every tool run without asking. A rule's confirmation is still asked for.
    pub fn allow_every_tool(&mut self) {
        self.allows_every_tool = true;
    }

    /// Lets these tools run without asking.
    pub fn allow(&self, tools: impl IntoIterator<Item = String>) {
        self.allowed_tools.lock().extend(tools);
    }

    /// Asks for consent if the call needs it, and returns the downstream for the call's questions.
    pub(super) async fn decide(
        self: &Arc<Self>,
        tool: &str,
        arguments: &Object,
        is_read_only: bool,
    ) -> Result<Option<Arc<dyn Downstream>>, AgentError> {
        let mut agreed = None;
        if !is_read_only && !self.allows_every_tool {
            agreed = self.ask_about_call(tool, arguments).await?;
        }
        let confirmations = Confirmations {
            consent: self.clone(),
            tool: tool.into(),
            agreed: Mutex::new(agreed),
        };
        Ok(self.user.as_ref().map(|_| Arc::new(confirmations) as _))
    }

    /// Returns the text to which the user has agreed, or `None` if the tool is allowed already.
    async fn ask_about_call(
        &self,
        tool: &str,
        arguments: &Object,
    ) -> Result<Option<String>, AgentError> {
        let _our_turn = self.asking.lock().await;
        if self.allowed_tools.lock().contains(tool) {
            return Ok(None);
        }
        let Some(user) = &self.user else {
            return Err(AgentError(format!(
                "Not allowed: {tool} may change something, and there is no terminal at which to \
                 ask the user. They can allow such calls with --yes"
            )));
        };
        let text = confirmation(tool, arguments);
        let question = Question {
            tool: tool.into(),
            text: text.clone(),
            offers_always: true,
        };
        match user.ask(question).await {
            Reply::Yes => {}
            Reply::Always => self.allow([tool.into()]),
            Reply::No => {
                return Err(AgentError(format!(
                    "Not allowed: the user did not agree to this call of {tool}. Do not repeat it"
                )));
            }
        }
        Ok(Some(text))
    }
}

/// Takes the questions of one call that need no more than a yes or a no.
struct Confirmations {
    consent: Arc<Consent>,
    tool: String,
    /// The text to which the user has just agreed, so that a rule does not ask it again.
    agreed: Mutex<Option<String>>,
}

impl Confirmations {
    async fn confirms(&self, text: String) -> bool {
        if self.agreed.lock().take().as_ref() == Some(&text) {
            return true;
        }
        let Some(user) = &self.consent.user else {
            return false;
        };
        let question = Question {
            tool: self.tool.clone(),
            text,
            offers_always: false,
        };
        let _our_turn = self.consent.asking.lock().await;
        user.ask(question).await != Reply::No
    }
}

impl Downstream for Confirmations {
    fn notify(&self, _: Request) {}

    fn request(&self, question: Request) -> BoxFuture<'_, Answer> {
        async move {
            if question.method != method::ELICIT {
                let message = "The agent takes only confirmations";
                return Err(RpcError::new(code::METHOD_NOT_FOUND, message));
            }
            let params = &question.params;
            let fields = params.at(&["requestedSchema", "properties"]);
            let has_fields = fields.is_some_and(|it| it.object().is_some_and(|it| !it.is_empty()));
            let text = params.text("message").unwrap_or_default();
            let answer = if has_fields || params.has_text("mode", "url") {
                json!({ "action": "cancel" })
            } else if self.confirms(text.into()).await {
                json!({ "action": "accept", "content": {} })
            } else {
                json!({ "action": "decline" })
            };
            Ok(answer.into())
        }
        .boxed()
    }
}
