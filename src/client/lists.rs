//! Reads a server's lists, and hears when they change.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;

use super::link::Link;
use super::{Client, Error};
use crate::protocol::headers::MirroredArgument;
use crate::protocol::{Era, Json, ListKind, Object, Request, method};

const MAX_LISTED: usize = 10_000;

/// What a server has said of changes to its lists.
#[derive(Default)]
pub struct Announcements {
    news: Mutex<News>,
    arrived: Notify,
}

/// The changes that have been announced since they were last taken.
#[derive(Default)]
pub struct News {
    pub kinds: BTreeSet<ListKind>,
    /// How many announcements the connection has had in all.
    pub count: u64,
}

impl Announcements {
    /// Notes a `list_changed`.
    pub fn note_change(&self, kind: ListKind) {
        let mut news = self.news.lock();
        news.kinds.insert(kind);
        news.count += 1;
        self.arrived.notify_one();
    }

    /// Changes from before a stream opened were announced to nobody.
    pub fn note_stream_opened(&self) {
        self.arrived.notify_one();
    }
}

impl Client {
    /// The server's tools. It has none if it refuses the list, and never claimed to have any.
    pub async fn list_tools(&self) -> Result<Vec<Json>, Error> {
        match self.list(method::LIST_TOOLS, "tools").await {
            Err(Error::Rpc(_)) if self.capabilities.get("tools").is_none() => Ok(Vec::new()),
            listed => listed,
        }
    }

    /// Every page of a list, such as `tools/list`, whose items are under `key`.
    pub async fn list(&self, method: &str, key: &str) -> Result<Vec<Json>, Error> {
        let mut items = Vec::new();
        let mut cursors = BTreeSet::new();
        let mut request = Request::bare(method);
        loop {
            let mut page = self
                .request(request.clone())
                .await?
                .into_object()
                .unwrap_or_default();
            let found = page.remove(key).and_then(Json::into_array);
            let found = found.ok_or_else(|| Error::NotMcp(format!("its list has no {key}")))?;
            items.extend(found.into_iter().filter(Json::is_object));
            if items.len() > MAX_LISTED {
                return Err(Error::NotMcp(format!(
                    "it lists more than {MAX_LISTED} {key}"
                )));
            }
            let is_cursor = |cursor: &Json| !cursor.is_null() && *cursor != "".into();
            let Some(cursor) = page.remove("nextCursor").filter(is_cursor) else {
                break;
            };
            if !cursors.insert(cursor.to_vec()) || cursors.len() > MAX_LISTED {
                return Err(Error::NotMcp(format!("its list of {key} never ends")));
            }
            request.params.set("cursor", cursor);
        }
        if method == method::LIST_TOOLS && self.era() == Era::Modern {
            self.learn_mirrored_arguments(&items);
        }
        Ok(items)
    }

    fn learn_mirrored_arguments(&self, tools: &[Json]) {
        let of_tool = |tool: &Json| {
            let tool = tool.object()?;
            Some((
                tool.text("name")?.into_owned(),
                MirroredArgument::of_tool(&tool),
            ))
        };
        *self.mirrored.lock() = tools.iter().filter_map(of_tool).collect();
    }

    /// Holds open the stream for the server's unprompted messages, where the transport needs one.
    /// It returns when that stream ends.
    pub async fn listen(&self) -> Result<(), Error> {
        if self.era() == Era::Modern {
            let wanted = ListKind::ALL.iter().fold(Object::default(), |all, kind| {
                all.with(kind.filter_key(), json!(true))
            });
            let params = Object::default().with("notifications", wanted);
            return self
                .request(Request::new(method::LISTEN, params))
                .await
                .map(drop);
        }
        match &*self.link {
            Link::Streamable(link) => link.listen().await,
            _ => std::future::pending().await,
        }
    }

    /// Waits until a list may have changed: the server says so, or a stream for that has opened.
    pub async fn changed(&self) {
        self.receiver.announcements.arrived.notified().await;
    }

    /// How many changes the server has announced so far.
    pub fn announcement_count(&self) -> u64 {
        self.receiver.announcements.news.lock().count
    }

    /// Takes the changes that have been announced.
    pub fn take_news(&self) -> News {
        let mut news = self.receiver.announcements.news.lock();
        News {
            kinds: std::mem::take(&mut news.kinds),
            count: news.count,
        }
    }
}
