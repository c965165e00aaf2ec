//! Serves one client over stdin and stdout, a message a line.

use std::io::{BufRead, Read};
use std::sync::Arc;

use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::auth::Caller;
use crate::gateway::Gateway;
use crate::protocol::payload;
use crate::server::{Arrival, Connection, Outflow, Server};
use crate::settings::secs;
use crate::telemetry::Record;

/// Returns at the end of stdin or on `stop`, once the calls in flight have been answered or the
/// grace time is over.
pub async fn serve(gateway: Arc<Gateway>, caller: Caller, stop: CancellationToken) {
    let (connection, outflow) = Connection::open(Server::new(gateway.clone()), caller.clone());
    let all_answered = CancellationToken::new();
    let read = async {
        let mut lines = read_lines(gateway.clone());
        while let Some(Some(line)) = stop.run_until_cancelled(lines.recv()).await {
            let record = Record::new("stdio", None);
            record.set_caller(&caller.name);
            match payload::read(line.into(), &gateway.snapshot().settings.server) {
                Ok((payload, _)) => {
                    connection.submit(payload, Arrival::new(caller.clone(), record, &gateway))
                }
                Err(invalid) => connection.refuse(&invalid, &record),
            }
        }
        gateway.closing.cancel();
        connection.settled().await;
        all_answered.cancel();
        std::future::pending().await
    };
    let grace = async {
        gateway.closing.cancelled().await;
        tokio::time::sleep(secs(gateway.snapshot().settings.server.shutdown_grace_secs)).await;
    };
    tokio::select! {
        () = read => {}
        _ = write_all(outflow, &all_answered) => {}
        () = grace => {}
    }
}

async fn write_all(mut outflow: Outflow, all_answered: &CancellationToken) -> std::io::Result<()> {
    let mut stdout = rmcp::transport::stdio_pipes().1;
    loop {
        let line = tokio::select! {
            biased;
            Some(message) = outflow.next() => message.framed("", "\n"),
            () = all_answered.cancelled() => return Ok(()),
        };
        for piece in line {
            stdout.write_all(&piece).await?;
        }
        stdout.flush().await?;
    }
}

/// A line over the limit is cut to one byte more. A plain thread reads, since a pending read must
/// not block the exit.
fn read_lines(gateway: Arc<Gateway>) -> mpsc::Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut stdin = std::io::stdin().lock();
        while stdin.fill_buf().is_ok_and(|waiting| !waiting.is_empty()) {
            let limit = gateway.snapshot().settings.server.max_body_bytes;
            let mut line = Vec::new();
            let _ = stdin
                .by_ref()
                .take((limit as u64).saturating_add(1))
                .read_until(b'\n', &mut line);
            if line.pop_if(|last| *last == b'\n').is_none() && line.len() > limit {
                let _ = stdin.skip_until(b'\n');
            }
            if !line.trim_ascii().is_empty() && sender.blocking_send(line).is_err() {
                break;
            }
        }
    });
    receiver
}
