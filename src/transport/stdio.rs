//! Serves one client over stdin and stdout, a message a line.

use std::io::{BufRead, Read};
use std::sync::Arc;

use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::auth::Caller;
use crate::gateway::Gateway;
use crate::server::message::{self, Invalid};
use crate::server::{Handler, Session, Visit};
use crate::settings::{Server, secs};
use crate::telemetry::Record;
use crate::transport::http::compat;

/// Returns at the end of stdin or on `stop`, once the calls in flight have been answered or the grace time is over.
pub async fn serve(gateway: Arc<Gateway>, stop: CancellationToken) {
    let ended = gateway.closing.clone();
    let (session, mut output) = Session::start(Handler {
        gateway: gateway.clone(),
    });
    let answered = CancellationToken::new();

    let read = async {
        let (mut input, caller) = (read_lines(gateway.clone()), Caller::local());
        while let Some(Some(line)) = stop.run_until_cancelled(input.recv()).await {
            let record = Record::new("stdio", None);
            record.set_caller(&caller.name);
            match parse(&line, &gateway.snapshot().settings.server) {
                Ok(json) => {
                    message::describe(&json, &record);
                    session
                        .submit(
                            json,
                            Visit {
                                caller: caller.clone(),
                                record,
                                memory: None,
                            },
                        )
                        .await;
                }
                Err(invalid) => session.refuse(&invalid, &record).await,
            }
        }
        ended.cancel();
        session.settled().await;
        answered.cancel();
        std::future::pending().await
    };
    let write = async {
        let mut stdout = rmcp::transport::stdio_pipes().1;
        loop {
            let line = tokio::select! {
                biased;
                Some(line) = output.recv() => line + "\n",
                () = answered.cancelled() => return,
            };
            if stdout.write_all(line.as_bytes()).await.is_err() || stdout.flush().await.is_err() {
                return;
            }
        }
    };
    let grace = async {
        stop.run_until_cancelled(ended.cancelled()).await;
        tokio::time::sleep(secs(gateway.snapshot().settings.server.shutdown_grace_secs)).await;
    };
    tokio::select! { () = read => {}, () = write => {}, () = grace => {} }
}

fn parse(line: &[u8], limits: &Server) -> Result<serde_json::Value, Invalid> {
    if line.len() > limits.max_body_bytes {
        return Err(Invalid::TooManyBytes(limits.max_body_bytes));
    }
    let values = message::count_values(line, limits)?;
    let mut json = message::parse_json(compat::without_bom(line))?;
    message::count_with_text_arguments(&json, values, limits)?;
    message::check(&json, limits)?;
    compat::mend(&mut json);
    Ok(json)
}

/// A line over the limit is cut to one byte more. A plain thread reads, since a pending read must not block the exit.
fn read_lines(gateway: Arc<Gateway>) -> mpsc::Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut stdin = std::io::stdin().lock();
        let mut line = Vec::new();
        while stdin.fill_buf().is_ok()
            && let limit = gateway.snapshot().settings.server.max_body_bytes
            && stdin
                .by_ref()
                .take((limit as u64).saturating_add(1))
                .read_until(b'\n', &mut line)
                .is_ok_and(|n| n > 0)
        {
            if line.pop_if(|last| *last == b'\n').is_none() && line.len() > limit {
                let _ = stdin.skip_until(b'\n');
            }
            let line = std::mem::take(&mut line);
            if !line.trim_ascii().is_empty() && sender.blocking_send(line).is_err() {
                break;
            }
        }
    });
    receiver
}
