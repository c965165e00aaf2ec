//! Connects to any MCP server.
//!
//! Messages stay JSON rather than rmcp's types, so that one odd tool does not fail a whole list, and progress is routed
//! in the order in which it arrives.

mod child;
mod error;
mod http;
mod legacy;
mod outbox;
mod streamable;
mod switchboard;

use std::sync::Arc;
use std::time::Duration;

pub use child::Program;
pub use error::Error;
pub use http::Remote;
use serde_json::{Value, json};
pub use switchboard::SizeLimit;
use switchboard::Switchboard;
use tokio::time::timeout;

use crate::protocol::progress::ProgressSender;
use crate::settings::UrlTransport;

/// Oldest first. The last has no handshake.
pub const REVISIONS: [&str; 5] = [
    "2024-11-05",
    "2025-03-26",
    "2025-06-18",
    "2025-11-25",
    "2026-07-28",
];
const LAST_HANDSHAKE: &str = REVISIONS[3];
pub const MODERN: &str = REVISIONS[4];
const MAX_LISTED: usize = 10_000;

#[derive(Clone)]
pub enum Target {
    Url(Remote, UrlTransport),
    Command(Program),
}

enum Link {
    Child(child::Child),
    Legacy(legacy::Legacy),
    Streamable(streamable::Streamable),
}

impl Link {
    async fn send(&self, message: &Value) -> Result<(), Error> {
        match self {
            Self::Child(link) => link.send(message).await,
            Self::Legacy(link) => link.send(message).await,
            Self::Streamable(link) => link.send(message).await,
        }
    }
}

/// Dropping it ends the connection, and a child's whole process group.
pub struct Client {
    link: Arc<Link>,
    board: Arc<Switchboard>,
    pub revision: String,
    pub capabilities: Value,
    is_fragile: bool,
}

impl Drop for Client {
    fn drop(&mut self) {
        self.board
            .close(Error::Lost("the connection was closed".into()));
    }
}

impl Client {
    /// Finds the transport and the revision. No message from the server may pass `size_limit`.
    pub async fn connect(
        target: &Target,
        patience: Duration,
        size_limit: SizeLimit,
    ) -> Result<Self, Error> {
        let attempt = async |target: &Target| {
            let mut client = Self::open(target, size_limit.clone()).await?;
            match client.negotiate().await {
                Ok(()) => Ok(client),
                Err(error) => Err(client.with_last_words(error)),
            }
        };
        let find = async {
            let Target::Url(remote, UrlTransport::Auto) = target else {
                return attempt(target).await;
            };
            let mut order = [UrlTransport::Http, UrlTransport::Sse]
                .map(|transport| Target::Url(remote.clone(), transport));
            if remote.url.path().trim_end_matches('/').ends_with("/sse") {
                order.reverse();
            }
            match attempt(&order[0]).await {
                Err(first) if first.may_be_another_transport() => {
                    attempt(&order[1]).await.map_err(|second| {
                        if second.may_be_another_transport() {
                            first
                        } else {
                            second
                        }
                    })
                }
                done => done,
            }
        };
        timeout(patience, Box::pin(find))
            .await
            .map_err(|_| Error::Timeout(patience))?
    }

    /// A connection on which nothing has been said yet.
    pub async fn open(target: &Target, size_limit: SizeLimit) -> Result<Self, Error> {
        let board = Arc::new(Switchboard::new(size_limit));
        let link = match target {
            Target::Command(program) => Link::Child(child::Child::start(program, board.clone())?),
            Target::Url(remote, UrlTransport::Sse) => {
                Link::Legacy(legacy::Legacy::open(remote, board.clone()).await?)
            }
            Target::Url(remote, _) => {
                Link::Streamable(streamable::Streamable::new(remote, board.clone()))
            }
        };
        Ok(Self::over(link, board))
    }

    fn over(link: Link, board: Arc<Switchboard>) -> Self {
        Self {
            link: Arc::new(link),
            board,
            revision: String::new(),
            capabilities: Value::Null,
            is_fragile: false,
        }
    }

    /// The handshake goes first, since a method that they do not know makes some old servers exit.
    async fn negotiate(&mut self) -> Result<(), Error> {
        match self.greet(LAST_HANDSHAKE).await {
            // Over HTTP the newest revision is worth having: it has no session to lose.
            Ok(()) if self.revision == LAST_HANDSHAKE => {
                if let Link::Streamable(link) = &*self.link {
                    let board = Arc::new(Switchboard::new(self.board.size_limit.clone()));
                    let mut newer =
                        Self::over(Link::Streamable(link.sibling(board.clone())), board);
                    if let Ok(Ok(())) = timeout(Duration::from_secs(2), newer.greet(MODERN)).await {
                        std::mem::replace(self, newer).close().await;
                    }
                }
                Ok(())
            }
            Err(refused)
                if matches!(refused, Error::Rpc(_)) || refused.may_be_another_transport() =>
            {
                self.greet(MODERN).await.map_err(|_| refused)
            }
            done => done,
        }
    }

    /// Opens the conversation in one revision. An older server may answer with another, which is then in force.
    pub async fn greet(&mut self, revision: &str) -> Result<(), Error> {
        self.revision = revision.into();
        let mut hello = if revision == MODERN {
            let found = self.request("server/discover", json!({}), None).await?;
            if !found["supportedVersions"]
                .as_array()
                .is_some_and(|all| all.contains(&json!(MODERN)))
            {
                return Err(Error::NotMcp(format!("it does not list revision {MODERN}")));
            }
            found
        } else {
            let hello = self.request("initialize", hello(revision), None).await?;
            let agreed = hello["protocolVersion"]
                .as_str()
                .filter(|agreed| REVISIONS.contains(agreed) || agreed.starts_with("2024-"));
            self.revision = agreed
                .ok_or_else(|| Error::NotMcp("it names no revision that we know".into()))?
                .into();
            if let Link::Streamable(link) = &*self.link {
                link.agree(&self.revision);
            }
            self.link
                .send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))
                .await?;
            hello
        };
        self.is_fragile = is_fragile(&hello);
        self.capabilities = hello
            .get_mut("capabilities")
            .map(Value::take)
            .unwrap_or_default();
        Ok(())
    }

    /// Has no time limit of its own. Dropping the future tells the server to stop. `params` must be an object.
    pub async fn request(
        &self,
        method: &str,
        mut params: Value,
        progress: Option<ProgressSender>,
    ) -> Result<Value, Error> {
        let (id, answer) = self.board.expect(progress.clone())?;
        let mut pending = Pending {
            client: self,
            id,
            tells_server: !self.is_fragile && !matches!(method, "initialize" | "server/discover"),
        };
        if progress.is_some() {
            params["_meta"]["progressToken"] = id.into();
        }
        if self.revision == MODERN {
            let meta = &mut params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
            meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
            meta["io.modelcontextprotocol/clientInfo"] = hello(MODERN)["clientInfo"].take();
            // There the closed connection says it.
            pending.tells_server &= !matches!(*self.link, Link::Streamable(_));
        }
        let mut message = json!({ "jsonrpc": "2.0", "id": id, "method": method });
        message["params"] = params;
        if !matches!(*self.link, Link::Child(_)) {
            self.board.mark_sent(id);
        }
        let result = tokio::select! {
            biased;
            answer = answer => answer.unwrap_or_else(|_| Err(Error::Lost("the connection was closed".into()))),
            Err(error) = self.link.send(&message) => Err(error),
        };
        pending.tells_server = false;
        match result? {
            result if !result.is_object() => {
                Err(Error::NotMcp("its result is not an object".into()))
            }
            result if result["resultType"] == "input_required" => Err(Error::NeedsInput),
            result => Ok(result),
        }
    }

    /// Every page of a list, such as `tools/list`, whose items are under `key`.
    pub async fn list(&self, method: &str, key: &str) -> Result<Vec<Value>, Error> {
        let (mut items, mut cursors) = (Vec::new(), Vec::new());
        loop {
            let params = cursors
                .last()
                .map_or_else(|| json!({}), |cursor| json!({ "cursor": cursor }));
            let mut page = self.request(method, params, None).await?;
            let Value::Array(found) = page[key].take() else {
                return Err(Error::NotMcp(format!("its list has no {key}")));
            };
            items.extend(found.into_iter().filter(Value::is_object));
            match page["nextCursor"].take() {
                _ if items.len() > MAX_LISTED => {
                    return Err(Error::NotMcp(format!(
                        "it lists more than {MAX_LISTED} {key}"
                    )));
                }
                cursor if cursor.is_null() || cursor == "" => break,
                cursor if cursors.contains(&cursor) || cursors.len() >= MAX_LISTED => {
                    return Err(Error::NotMcp(format!("its list of {key} never ends")));
                }
                cursor => cursors.push(cursor),
            }
        }
        if let (Link::Streamable(link), "tools") = (&*self.link, key) {
            link.learn_headers(&items);
        }
        Ok(items)
    }

    /// Holds open the stream on which the server says that a list has changed, where the transport needs one. Returns
    /// when that ends.
    pub async fn listen(&self) -> Result<(), Error> {
        if self.revision == MODERN {
            let wanted = json!({ "toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true });
            self.request(
                "subscriptions/listen",
                json!({ "notifications": wanted }),
                None,
            )
            .await
            .map(drop)
        } else if let Link::Streamable(link) = &*self.link {
            link.listen().await
        } else {
            std::future::pending().await
        }
    }

    /// Waits until a list may have changed: the server says so, or a stream for such news has just opened.
    pub async fn changed(&self) {
        self.board.changed.notified().await;
    }

    /// Waits until the connection has ended, and says why.
    pub async fn ended(&self) -> Error {
        let why = self.board.ended().await;
        self.with_last_words(why)
    }

    /// Where a legacy SSE server takes its messages.
    pub fn legacy_endpoint(&self) -> Option<&url::Url> {
        if let Link::Legacy(link) = &*self.link {
            Some(&link.endpoint)
        } else {
            None
        }
    }

    fn with_last_words(&self, error: Error) -> Error {
        match (&*self.link, error) {
            (Link::Child(child), Error::Lost(why) | Error::Unreachable(why)) => {
                Error::Lost(why + &child.last_words())
            }
            (_, error) => error,
        }
    }

    /// Ends the session, or the child and its process group.
    pub async fn close(&self) {
        self.board
            .close(Error::Lost("the connection was closed".into()));
        match &*self.link {
            Link::Child(link) => link.gone().await,
            // Ending a session is optional, and takes a Python server of mid-2025 down for all its clients.
            Link::Streamable(link) if self.revision.as_str() > REVISIONS[1] => {
                drop(timeout(Duration::from_secs(1), link.end_session()).await)
            }
            _ => {}
        }
    }
}

/// The parameters of `initialize`. We offer no sampling, elicitation or roots.
pub fn hello(revision: &str) -> Value {
    let us = json!({ "name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION") });
    json!({ "protocolVersion": revision, "capabilities": {}, "clientInfo": us })
}

/// The Python SDK from 1.3.0 to 1.12.2 stops serving all its clients when one cancels a call. It is known by giving its
/// own version as the server's, beside an empty `experimental`.
fn is_fragile(hello: &Value) -> bool {
    let version = hello["serverInfo"]["version"]
        .as_str()
        .unwrap_or_default()
        .split('.');
    let version: Vec<u32> = version.map_while(|part| part.parse().ok()).collect();
    (vec![1, 3, 0]..=vec![1, 12, 2]).contains(&version)
        && hello["capabilities"]["experimental"] == json!({})
        && hello["protocolVersion"]
            .as_str()
            .is_some_and(|revision| revision < LAST_HANDSHAKE)
}

struct Pending<'a> {
    client: &'a Client,
    id: u64,
    tells_server: bool,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if self.client.board.forget(self.id) && self.tells_server {
            let link = self.client.link.clone();
            let notice = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": self.id } });
            tokio::spawn(async move { timeout(Duration::from_secs(5), link.send(&notice)).await });
        }
    }
}
