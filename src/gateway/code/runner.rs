//! Finds a script room to run, and follows it to its end.

use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::{BoxFuture, Either, OptionFuture};
use futures_util::stream::{self, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::calls::{Calls, Road, ScriptsClient};
use super::report::Report;
use crate::gateway::inner_call::CallingScript;
use crate::gateway::scope::RequestScope;
use crate::limits::{Capacity, Clock, Turn};
use crate::policy::Provenance;
use crate::protocol::Json;
use crate::scripts::{Broken, Fault, Limit, Limits, Process, Said};
use crate::settings::secs;
use crate::sources::{Failure, RunsScripts, Script};
use crate::telemetry::{Outcome, Record};

/// A script may call a saved one, which may call another, until this many run within each other.
const MAX_DEPTH: usize = 4;

/// Runs the script of one request, if it turns out to have one.
pub struct Runner<'a> {
    road: Road,
    scope: RequestScope<'a>,
    record: &'a Record,
    /// Where the script's results were from, as far as any rule's `after` counts that.
    pub provenances: Mutex<Vec<Provenance>>,
}

type Place<'a> = Either<Turn, SemaphorePermit<'a>>;

impl RunsScripts for Runner<'_> {
    fn run<'s>(&'s self, script: Script<'s>) -> BoxFuture<'s, Result<Json, Failure>> {
        async move {
            let calling = self.take_over(&script)?;
            let _place = self.wait_for_a_place().await?;
            self.scope.context.check_still_permitted()?;
            self.run_in_place(script, calling).await
        }
        .boxed()
    }
}

impl<'a> Runner<'a> {
    pub fn new(road: Road, scope: RequestScope<'a>, record: &'a Record) -> Self {
        Self {
            road,
            scope,
            record,
            provenances: Mutex::default(),
        }
    }

    /// A script has all the bounds of the one that calls it.
    fn take_over(&self, script: &Script) -> Result<CallingScript, Failure> {
        let outer = self.scope.inner_call.map(|call| call.script);
        let depth = outer.map_or(0, |outer| outer.depth) + 1;
        if depth > MAX_DEPTH {
            let why = format!("Not allowed: scripts may call each other to a depth of {MAX_DEPTH}");
            return Err(Failure::Message(Outcome::Refused("script"), why));
        }
        let makers = outer.iter().flat_map(|outer| &outer.makers);
        Ok(CallingScript {
            depth,
            is_read_only: script.is_read_only || outer.is_some_and(|outer| outer.is_read_only),
            makers: makers.chain(script.maker).cloned().collect(),
            calls: outer.map(|outer| outer.calls.clone()).unwrap_or_default(),
            slot: Semaphore::new(1),
            place: Semaphore::new(1),
        })
    }

    async fn wait_for_a_place(&self) -> Result<Place<'a>, Failure> {
        let limits = &self.scope.snapshot.settings.code;
        let capacity = Capacity {
            places: limits.max_running,
            reserve: limits.max_running.div_ceil(4),
        };
        let caller = &self.scope.context.caller.name;
        let lending = self.scope.inner_call.map(|it| it.script.place.acquire());
        tokio::select! {
            biased;
            Some(Ok(lent)) = OptionFuture::from(lending) => Ok(Either::Right(lent)),
            turn = self.scope.gateway.scripts.wait(caller, capacity) => Ok(Either::Left(turn)),
            () = sleep(secs(limits.timeout_secs)) => {
                let why = format!(
                    "The server is busy with {} scripts (code.max_running). This one has not \
                     run. Try again shortly",
                    limits.max_running
                );
                Err(Failure::Message(Outcome::Refused("script"), why))
            }
        }
    }

    async fn run_in_place(
        &self,
        script: Script<'_>,
        calling: CallingScript,
    ) -> Result<Json, Failure> {
        let settings = &self.scope.snapshot.settings.code;
        let limits = Limits {
            cpu_secs: settings.timeout_secs,
            memory_bytes: settings.memory_bytes,
            max_calls: settings.max_calls,
            max_parallel: settings.max_parallel,
        };
        let started = Process::start(script.code, &script.args, limits).await;
        let unstarted = |error| Failure::refusal(format!("The script cannot be started: {error}"));
        let (process, replies) = started.map_err(unstarted)?;
        let clock = Clock::start(secs(settings.timeout_secs));
        let report = Mutex::new(Report::default());
        let calls = Calls {
            road: self.road,
            scope: &self.scope,
            parent: self.record,
            script: calling,
            client: ScriptsClient::new(script.downstream.clone(), clock),
            replies,
            report: &report,
            provenances: &self.provenances,
            has_failed: CancellationToken::new(),
        };
        let ending = tokio::select! {
            biased;
            () = self.scope.context.caller.revoked.cancelled() => return Err(Failure::revoked()),
            ending = follow(process, &calls) => ending,
        };
        let report = std::mem::take(&mut *report.lock());
        Ok(match ending {
            Ok((text, media)) => report.success(&text, media),
            Err(fault) => report.failure(&fault, settings),
        })
    }
}

/// Makes the script's calls until it ends, and returns what it has returned.
async fn follow(process: Process, calls: &Calls<'_>) -> Result<(String, Vec<Json>), Fault> {
    let settings = &calls.scope.snapshot.settings;
    let max_bytes = settings.server.max_result_bytes;
    // A stream keeps a message that is half read while a call is attended to.
    let next = |mut process: Process| async move { Some((process.next(max_bytes).await, process)) };
    let mut messages = Box::pin(stream::unfold(process, next).fuse());
    let mut time_is_up = pin!(calls.client.clock.run_out().fuse());
    let mut underway = FuturesUnordered::new();
    let fault = loop {
        let message = tokio::select! {
            biased;
            () = &mut time_is_up => return Err(Limit::Time.into()),
            Some(()) = underway.next() => continue,
            Some(message) = messages.next() => message,
        };
        match message {
            Ok(Said::Return(text, media)) if underway.is_empty() => return Ok((text, media)),
            Ok(Said::Log(line)) => calls.report.lock().log(&line),
            Ok(Said::Call {
                id,
                tool,
                arguments,
            }) if underway.len() < settings.code.max_parallel => {
                if calls.script.calls.fetch_add(1, Relaxed) >= settings.code.max_calls {
                    break Limit::Calls.into();
                }
                underway.push(calls.make(id, tool, arguments));
            }
            Ok(Said::Call { .. } | Said::Return(..)) => {
                break String::from("it has not waited for its calls").into();
            }
            Ok(Said::Fail(fault)) => break fault,
            Err(broken) => break fault_of(broken, max_bytes),
        }
    };
    drop(messages);
    calls.has_failed.cancel();
    tokio::select! {
        () = underway.collect::<()>() => {}
        () = time_is_up => {}
    }
    Err(fault)
}

fn fault_of(broken: Broken, max_bytes: usize) -> Fault {
    Fault::from(match broken {
        Broken::OutOfTime => return Limit::Time.into(),
        Broken::TooLarge => format!(
            "its result, or a call's arguments, have more than {max_bytes} bytes \
             (server.max_result_bytes)"
        ),
        Broken::Ended(how) => format!("its process has ended ({how})"),
    })
}
