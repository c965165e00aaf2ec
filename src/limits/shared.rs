//! Rate limits that replicas share through Redis.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, RedisResult};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{Bucket, Exceeded, task};

/// An answer slower than this counts as none.
const TIMEOUT: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(1);

/// GCRA, as governor does it, on Redis's clock and in microseconds. The key holds when the bucket
/// will be full again.
const SCRIPT: &str = "
local time = redis.call('TIME')
local now, each = time[1] * 1e6 + time[2], 6e7 / ARGV[1]
local debt = math.max((tonumber(redis.call('GET', KEYS[1])) or now) - now, 0) + each * ARGV[3]
if debt > each * ARGV[2] then return math.ceil(debt - each * ARGV[2]) end
redis.call('SET', KEYS[1], string.format('%.0f', now + debt), 'PX', math.ceil(debt / 1000))
return 0";

enum ConnectionState {
    Starting,
    Up(MultiplexedConnection),
    Down(String),
}

pub struct RedisLimiter {
    pub url: String,
    state: Arc<watch::Sender<ConnectionState>>,
    _reconnect_task: AbortOnDropHandle<()>,
}

impl RedisLimiter {
    pub fn new(url: &str) -> Self {
        let state = Arc::new(watch::Sender::new(ConnectionState::Starting));
        Self {
            url: url.into(),
            _reconnect_task: AbortOnDropHandle::new(task::spawn(keep_connected(
                url.into(),
                state.clone(),
            ))),
            state,
        }
    }

    /// `None` while Redis gives no answer.
    pub async fn check(
        &self,
        caller: &str,
        bucket: Bucket<'_>,
        cost: NonZeroU32,
    ) -> Option<Result<(), Exceeded>> {
        let mut state = self.state.subscribe();
        let first_attempt = state.wait_for(|state| !matches!(state, ConnectionState::Starting));
        let mut connection = match &*timeout(TIMEOUT, first_attempt).await.ok()?.ok()? {
            ConnectionState::Up(connection) => connection.clone(),
            _ => return None,
        };
        match spend(&mut connection, caller, bucket, cost).await {
            Ok(0) => Some(Ok(())),
            Ok(wait) => Some(Err(Exceeded {
                wait: Duration::from_micros(wait),
            })),
            Err(error) => {
                // A failure on an older connection says nothing of the one in use now.
                if !state.has_changed().unwrap_or(true) {
                    self.state
                        .send_replace(ConnectionState::Down(error.to_string()));
                }
                None
            }
        }
    }
}

async fn spend(
    connection: &mut MultiplexedConnection,
    caller: &str,
    bucket: Bucket<'_>,
    cost: NonZeroU32,
) -> RedisResult<u64> {
    let Bucket {
        name,
        per_minute,
        burst,
    } = bucket;
    // With the quota in the key, a changed limit starts afresh, as it does in memory.
    let key = format!("toolgate:{per_minute}:{burst}:{name}:{caller}");
    // The script is short, so sending it each time saves ever being told that Redis has lost it.
    redis::cmd("EVAL")
        .arg(SCRIPT)
        .arg(1)
        .arg(key)
        .arg(per_minute.get())
        .arg(burst.get())
        .arg(cost.get())
        .query_async(connection)
        .await
}

/// Runs the script once, since a Redis that answers may still refuse to write.
async fn connect(url: &str) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(2 * RETRY))
        .set_response_timeout(Some(TIMEOUT));
    let mut connection = Client::open(url)?
        .get_multiplexed_async_connection_with_config(&config)
        .await?;
    let unlimited = Bucket {
        name: "",
        per_minute: NonZeroU32::MAX,
        burst: NonZeroU32::MAX,
    };
    spend(&mut connection, "probe", unlimited, NonZeroU32::MIN)
        .await
        .map(|_| connection)
}

async fn keep_connected(url: String, state: Arc<watch::Sender<ConnectionState>>) {
    let mut has_warned = false;
    loop {
        let why = match connect(&url).await {
            Ok(connection) => {
                state.send_replace(ConnectionState::Up(connection));
                tracing::info!("rate limits are shared through Redis");
                has_warned = false;
                match state
                    .subscribe()
                    .wait_for(|state| matches!(state, ConnectionState::Down(_)))
                    .await
                    .as_deref()
                {
                    Ok(ConnectionState::Down(why)) => why.clone(),
                    _ => return,
                }
            }
            Err(error) => {
                state.send_replace(ConnectionState::Down(error.to_string()));
                error.to_string()
            }
        };
        if !std::mem::replace(&mut has_warned, true) {
            tracing::warn!(
                error = why,
                "Redis is down or slow; this replica limits by itself until it is back"
            );
        }
        sleep(RETRY).await;
    }
}
