//! Keeps one upstream connected, and its lists current.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::Upstreams;
use super::server::{Lists, Phase, Server};
use crate::client::{Client, Error, Program, Remote, Target};
use crate::outbound::quote;
use crate::settings::{Launch, secs};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A connection that lasted this long was sound, and the pauses start over.
const STEADY: Duration = Duration::from_secs(10);
/// Not every server announces its changes.
const POLL: Duration = Duration::from_secs(30);
/// What a child inherits, beside the proxy and certificate variables in its `Launch`.
const INHERITED: [&str; 10] = [
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "LANG", "LC_ALL", "TZ", "TMPDIR",
];

struct Supervisor {
    server: Arc<Server>,
    upstreams: Arc<Upstreams>,
    patience: Duration,
}

pub async fn run(server: Arc<Server>, upstreams: Arc<Upstreams>, timeout_secs: u32) {
    let supervisor = Supervisor {
        server: server.clone(),
        upstreams: upstreams.clone(),
        patience: secs(timeout_secs.max(30)),
    };
    let drained = async {
        server.retired.cancelled().await;
        // A call that has just found its route may not have been counted yet.
        sleep(FIRST_PAUSE).await;
        server.calls.close();
        server.calls.wait().await;
    };
    let mut latest = None;
    tokio::select! {
        () = supervisor.keep_connected(&mut latest) => {}
        () = drained => {}
        () = upstreams.stopping.cancelled() => {}
    }
    if let Some(client) = latest {
        client.close().await;
    }
}

fn target(server: &Server) -> Target {
    match server.launch.clone() {
        Launch::Url {
            url,
            headers,
            transport,
        } => Target::Url(
            Remote {
                url: url.url().clone(),
                headers,
            },
            transport,
        ),
        Launch::Command {
            command,
            args,
            env,
            cwd,
        } => {
            let inherited = INHERITED
                .iter()
                .filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
            let env = inherited
                .chain(
                    env.into_iter()
                        .map(|(name, value)| (name.into(), value.into())),
                )
                .collect();
            Target::Command(Program {
                name: server.name.clone(),
                command,
                args,
                env,
                cwd,
            })
        }
    }
}

impl Supervisor {
    async fn keep_connected(&self, latest: &mut Option<Arc<Client>>) {
        let (server, target) = (&self.server, target(&self.server));
        let (mut pause, mut last_logged) = (FIRST_PAUSE, String::new());
        loop {
            let began = Instant::now();
            let connect = async {
                let client = latest.insert(Arc::new(
                    Client::connect(&target, self.patience, self.upstreams.size_limit.clone())
                        .await?,
                ));
                self.refresh(client).await.map(|()| client.clone())
            };
            let (why, failed) = match connect.await {
                Ok(client) => {
                    server.state.send_modify(|state| {
                        (state.phase, state.client, state.attempts) =
                            (Phase::Ready, Some(client.clone()), state.attempts + 1)
                    });
                    tracing::info!(
                        upstream = server.name,
                        revision = client.revision,
                        "the upstream is ready"
                    );
                    last_logged.clear();
                    let why = self.attend(&client).await;
                    pause = if began.elapsed() > STEADY {
                        FIRST_PAUSE
                    } else {
                        pause
                    };
                    (why, 0)
                }
                Err(error) => (error.to_string(), 1),
            };
            let why = quote(&why, 1000);
            if why != last_logged {
                tracing::warn!(
                    upstream = server.name,
                    error = why,
                    "the upstream is down; trying again"
                );
                last_logged.clone_from(&why);
            }
            server.state.send_modify(|state| {
                (state.phase, state.client, state.last_error) = (Phase::Down, None, Some(why));
                (state.attempts, state.next_attempt) =
                    (state.attempts + failed, Instant::now() + pause);
            });
            // An HTTP session is left to the calls that still use it. A child must be gone before its successor starts.
            let is_child = matches!(target, Target::Command(_));
            if let Some(client) = latest.take().filter(|_| is_child) {
                client.close().await;
            }
            sleep(FIRST_PAUSE).await;
            tokio::select! { () = sleep(pause - FIRST_PAUSE) => {}, () = server.wanted.notified(), if !is_child => {} }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Follows the lists until the connection is lost, and says why it was.
    async fn attend(&self, client: &Client) -> String {
        let follow = async {
            loop {
                let _ = timeout(POLL, client.changed()).await;
                self.check(client).await?;
                sleep(FIRST_PAUSE).await;
            }
        };
        let listen = async {
            // A server with no such stream says so at once.
            let mut pause = Duration::from_millis(500);
            while let Ok(())
            | Err(
                Error::Lost(_)
                | Error::Unreachable(_)
                | Error::Status {
                    status: 429 | 500..,
                    ..
                },
            ) = client.listen().await
            {
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
                self.check(client).await?;
            }
            std::future::pending().await
        };
        let mut state = self.server.state.subscribe();
        let disconnected = async {
            state
                .wait_for(|state| state.client.is_none())
                .await
                .ok()
                .and_then(|state| state.last_error.clone())
        };
        tokio::select! {
            biased;
            why = client.ended() => why.to_string(),
            why = disconnected => why.unwrap_or_default(),
            Err::<(), Error>(why) = follow => why.to_string(),
            Err::<(), Error>(why) = listen => why.to_string(),
        }
    }

    /// Fails only if the connection is no use. A server that is merely busy keeps its old lists.
    async fn check(&self, client: &Client) -> Result<(), Error> {
        match self.refresh(client).await {
            Err(
                error @ (Error::Unreachable(_)
                | Error::Forgotten
                | Error::Status {
                    status: 401 | 403 | 502..=504,
                    ..
                }),
            ) => return Err(error),
            Err(error) => self
                .server
                .state
                .send_modify(|state| state.last_error = Some(quote(&error.to_string(), 1000))),
            Ok(()) => {}
        }
        Ok(())
    }

    async fn refresh(&self, client: &Client) -> Result<(), Error> {
        let list = async |capability: &str, method: &str, key: &str| -> Result<Vec<Value>, Error> {
            let is_declared = !client.capabilities[capability].is_null();
            if !is_declared && capability != "tools" {
                return Ok(Vec::new());
            }
            match client.list(method, key).await {
                Err(Error::Rpc(error)) if error.code.0 == -32601 || !is_declared => Ok(Vec::new()),
                // Its tools are still worth having.
                Err(error @ (Error::Rpc(_) | Error::NotMcp(_) | Error::TooLarge(_)))
                    if capability != "tools" =>
                {
                    self.server.state.send_modify(|state| {
                        state.last_error = Some(quote(&format!("{method}: {error}"), 1000))
                    });
                    Ok(Vec::new())
                }
                listed => listed,
            }
        };
        let all = async {
            Ok(Lists {
                tools: list("tools", "tools/list", "tools").await?,
                prompts: list("prompts", "prompts/list", "prompts").await?,
                resources: list("resources", "resources/list", "resources").await?,
                templates: list("resources", "resources/templates/list", "resourceTemplates")
                    .await?,
            })
        };
        let lists = timeout(self.patience, all)
            .await
            .unwrap_or(Err(Error::Timeout(self.patience)))?;
        if *self.server.state.borrow().lists != lists {
            self.server
                .state
                .send_modify(|state| state.lists = Arc::new(lists));
            self.upstreams.rebuild();
            if !self.server.is_awaited() {
                self.upstreams.changed.send_replace(());
            }
        }
        Ok(())
    }
}
