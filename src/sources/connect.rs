//! Wraps an upstream that has `per_caller`. A caller who has not connected their account sees only
//! the `connect` tool, which gives them a link to the console.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::time::timeout;

use super::failure::NEEDS_LOGIN;
use super::rest::target::encode;
use super::{Failure, Job, RequestContext, Source, Topic, Watch};
use crate::auth::Caller;
use crate::auth::accounts::{Account, ConnectionState, Keyring, LoginError, PendingLogin};
use crate::catalog::{CONNECT_TOOL, Listing};
use crate::limits::task;
use crate::protocol::shape::text_block;
use crate::protocol::{ClientProfile, Era, Json, Object, Request, method};
use crate::tools::portable_name;

/// An upstream that only callers with a connected account can use.
pub struct Connect {
    name: String,
    upstream: Arc<dyn Source>,
    keyring: Arc<Keyring>,
    only_connect: Arc<Listing>,
    nothing: Arc<Listing>,
}

impl Connect {
    /// Wraps this upstream.
    pub fn new(name: &str, upstream: Arc<dyn Source>, keyring: Arc<Keyring>) -> Self {
        let tool = json!({
            "name": CONNECT_TOOL,
            "title": format!("Connect {name}"),
            "description": format!(
                "Gives the user a link with which to connect their own {name} account. The tools \
                 of {name} appear once they have."
            ),
            "inputSchema": { "type": "object", "properties": {} },
            "annotations": { "readOnlyHint": true },
        });
        let only_connect = Listing {
            tools: [tool.into()].into(),
            ..Listing::default()
        };
        Self {
            name: name.into(),
            upstream,
            keyring,
            only_connect: Arc::new(only_connect),
            nothing: Arc::default(),
        }
    }

    fn connection_state(&self, caller: &Caller) -> ConnectionState {
        let account = self.keyring.account_of(caller);
        account.map_or(ConnectionState::Unknown, |account| {
            account.connection_state()
        })
    }

    /// Whether the caller has no account, or has one that the upstream refuses.
    fn must_connect(&self, context: &RequestContext) -> bool {
        match self.connection_state(&context.caller) {
            ConnectionState::Unknown | ConnectionState::Disconnected => true,
            ConnectionState::Connected(_) => matches!(
                self.upstream.refusal_reason(context),
                Some(Failure::Message(NEEDS_LOGIN, _))
            ),
        }
    }

    fn failure(&self, error: impl Into<LoginError>) -> Failure {
        Failure::of(&format!("Upstream {}", self.name), error.into().into())
    }

    /// The caller's account, and whether that is connected.
    async fn account(&self, caller: &Caller) -> Result<(Arc<Account>, bool), Failure> {
        let account = self.keyring.account_of(caller).ok_or(Failure::NotFound)?;
        let is_connected = account.is_connected().await;
        Ok((account, is_connected.map_err(|error| self.failure(error))?))
    }

    /// Makes a one-time link to the console. Without HTTP there is no console, so this fails.
    async fn link(&self, account: &Account, caller: &Caller) -> Result<String, Failure> {
        let http = caller.http.as_ref();
        let http = http.ok_or_else(|| self.failure(account.needs_login("")))?;
        let ticket = account.new_ticket().await;
        let ticket = ticket.map_err(|error| self.failure(error))?;
        let name = encode(&self.name);
        Ok(format!(
            "{}/console/#accounts/{name}/{ticket}",
            http.base_url
        ))
    }

    async fn connect(&self, job: Job<'_>) -> Result<Json, Failure> {
        let context = job.context;
        let name = &self.name;
        let (account, _) = self.account(&context.caller).await?;
        let before = account.connection_state();
        let link = self.link(&account, &context.caller).await?;
        let id = hex::encode(rand::random::<[u8; 16]>());
        let mut params = Object::default()
            .with("mode", "url")
            .with("url", link.as_str())
            .with("message", format!("Connect your {name} account.").as_str());
        if context.client.era == Era::Handshake {
            params.set("elicitationId", id.as_str());
        }
        let question = Request::new(method::ELICIT, params);
        let mut answer = None;
        if context.client.capabilities.check(&question).is_ok() {
            let _waiting_for_the_user = job.deadline.pause();
            answer = context.downstream.request(question).await.ok();
        }
        let action = answer.and_then(|answer| Some(answer.object()?.text("action")?.into_owned()));
        let text = match action.as_deref() {
            Some("accept")
                if account.is_connected().await.is_ok() && account.connection_state() != before =>
            {
                format!("The account is connected. List the tools again to find those of {name}.")
            }
            Some("accept") => {
                announce_completion(account, before, id, &context.client);
                format!(
                    "The user has been given a link. The tools of {name} appear once they have \
                     used it."
                )
            }
            Some(_) => format!("The user chose not to connect their {name} account."),
            None => invitation(&link),
        };
        Ok(Object::default()
            .with("content", vec![text_block(&text)])
            .into())
    }
}

/// Says how to connect an account when toolgate is not serving HTTP, and so cannot make a link.
fn advice_without_a_link(upstream: &str, caller: &Caller) -> String {
    if caller.is_local() {
        let word = shlex::try_quote(upstream).unwrap_or(upstream.into());
        format!("Run `toolgate login {word}`")
    } else {
        "Connect it on the console's Accounts page, while toolgate runs as an HTTP server".into()
    }
}

fn invitation(link: &str) -> String {
    let minutes = PendingLogin::LIFETIME.as_secs() / 60;
    format!(
        "Ask the user to open this link, which works once, for them alone and for {minutes} \
         minutes: {link}"
    )
}

/// Notifies a client from before 2026-07-28 once its user has connected the account.
fn announce_completion(
    account: Arc<Account>,
    before: ConnectionState,
    id: String,
    client: &ClientProfile,
) {
    let Some(session) = client
        .session
        .clone()
        .filter(|_| client.era == Era::Handshake)
    else {
        return;
    };
    task::spawn(session.ended.run_until_cancelled_owned(async move {
        if timeout(PendingLogin::LIFETIME * 2, account.changed_from(before))
            .await
            .is_ok()
        {
            let params = Object::default().with("elicitationId", id.as_str());
            session
                .downstream
                .notify(Request::new(method::ELICITATION_COMPLETE, params));
        }
    }));
}

impl Source for Connect {
    fn listed(&self, context: Option<&RequestContext>) -> Arc<Listing> {
        match context {
            Some(context) if self.connection_state(&context.caller) == ConnectionState::Unknown => {
                self.nothing.clone()
            }
            Some(context) if self.must_connect(context) => self.only_connect.clone(),
            _ => self.upstream.listed(context),
        }
    }

    fn list<'a>(&'a self, context: Option<&'a RequestContext>) -> BoxFuture<'a, Arc<Listing>> {
        let Some(context) = context else {
            return self.upstream.list(None);
        };
        Box::pin(async move {
            match self.account(&context.caller).await {
                Ok((_, true)) => drop(self.upstream.list(Some(context)).await),
                // If the store has failed, a call of the `connect` tool will report that.
                _ => return self.only_connect.clone(),
            }
            self.listed(Some(context))
        })
    }

    fn refusal_reason(&self, context: &RequestContext) -> Option<Failure> {
        if !self.must_connect(context) {
            return self.upstream.refusal_reason(context);
        }
        let name = &self.name;
        let advice = match context.caller.http {
            Some(_) => format!("Call {}__connect", portable_name(name)),
            None => advice_without_a_link(name, &context.caller),
        };
        let message = format!(
            "Upstream {name} cannot be used: it needs you to connect your account. {advice}"
        );
        Some(Failure::Message(NEEDS_LOGIN, message))
    }

    fn refuses_argument(&self, tool: &str, argument: &str) -> bool {
        self.upstream.refuses_argument(tool, argument)
    }

    fn handle<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Result<Json, Failure>> {
        Box::pin(async move {
            let context = job.context;
            let is_tool_call = job.request.method == method::CALL_TOOL;
            if is_tool_call && job.request.params.has_text("name", CONNECT_TOOL) {
                return self.connect(job).await;
            }
            let (account, is_connected) = self.account(&context.caller).await?;
            let outcome = if is_connected {
                self.upstream.handle(job).await
            } else {
                Err(self.failure(account.needs_login("")))
            };
            match outcome {
                Err(Failure::Message(NEEDS_LOGIN, why))
                    if is_tool_call && context.caller.http.is_some() =>
                {
                    let link = self.link(&account, &context.caller).await?;
                    let message = format!("{why}. {}", invitation(&link));
                    Err(Failure::Message(NEEDS_LOGIN, message))
                }
                other => other,
            }
        })
    }

    fn subscribe<'a>(
        &'a self,
        topic: &'a Topic,
        context: &'a RequestContext,
    ) -> BoxFuture<'a, Result<Watch, Failure>> {
        Box::pin(async move {
            match self.account(&context.caller).await? {
                (_, true) => self.upstream.subscribe(topic, context).await,
                (account, false) => Err(self.failure(account.needs_login(""))),
            }
        })
    }

    fn notify(&self, notification: &Request, caller: &Caller, client: &ClientProfile) {
        self.upstream.notify(notification, caller, client);
    }
}
