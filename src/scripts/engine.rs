//! The main loop of a script's process. `runtime.js` is the half that runs inside the engine.

use std::io::{self, BufRead, BufReader, StdinLock, Write};
use std::process::ExitCode;
use std::time::Duration;

use rquickjs::context::EvalOptions;
use rquickjs::{Context, Ctx, Function, Object, Runtime, Value};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::confine::confine_self;
use super::wire::{Fault, Head, Limit, Order, ReplyHead};
use crate::protocol::Json;

const RUNTIME: &str = include_str!("runtime.js");
/// It is well below the usual 8 MiB of a main thread.
const STACK_BYTES: usize = 2 << 20;
/// An integer with fewer digits is below 2^53.
const DIGITS_THAT_MAY_BE_LOST: usize = 16;

type Input = BufReader<StdinLock<'static>>;

/// Runs the script that stdin brings.
pub fn serve() -> ExitCode {
    let fault = match run() {
        Ok(()) => return ExitCode::SUCCESS,
        // `runtime.js` catches all that a script throws, unless it has no memory left to do so.
        Err(rquickjs::Error::Exception | rquickjs::Error::Allocation) => Limit::Memory.into(),
        Err(error) => Fault::from(format!("The script cannot be run: {error}")),
    };
    send(Json::of(&Head::Fail(fault)).to_string(), "null".into());
    ExitCode::FAILURE
}

fn run() -> rquickjs::Result<()> {
    let mut input = BufReader::with_capacity(64 << 10, io::stdin().lock());
    let (head, args) = receive(&mut input)?;
    let order: Order = serde_json::from_str(&head).map_err(io::Error::other)?;
    confine_self(order.limits.cpu_secs)?;

    let runtime = Runtime::new()?;
    runtime.set_memory_limit(order.limits.memory_bytes);
    runtime.set_max_stack_size(STACK_BYTES);
    runtime.set_host_promise_rejection_tracker(Some(Box::new(track_rejection)));
    let context = Context::full(&runtime)?;
    let outcome = context.with(|context| converse(&context, &head, &args, &mut input));
    // The system frees a large heap far sooner than the engine would.
    std::mem::forget((context, runtime));
    outcome
}

fn converse<'js>(
    context: &Ctx<'js>,
    order: &str,
    args: &str,
    input: &mut Input,
) -> rquickjs::Result<()> {
    let start: Function = evaluate(context.clone(), "runtime", RUNTIME.into())?.get()?;
    let compile = |context: Ctx<'js>, code: String| evaluate(context, "script", code);
    let compile = Function::new(context.clone(), compile)?;
    let send = Function::new(context.clone(), send)?;
    let script: Object = start.call((send, compile, order, args, has_long_digits(args)))?;
    let advance: Function = script.get("advance")?;
    let deliver: Function = script.get("deliver")?;
    loop {
        // A job fails only if there is no memory to settle its promise.
        context.drain_jobs().or(Err(rquickjs::Error::Allocation))?;
        let Some(idle_millis) = advance.call::<_, Option<f64>>(())? else {
            return Ok(());
        };
        if has_input_within(idle_millis, input)? {
            let (head, body) = receive(input)?;
            let ReplyHead { id, form } = serde_json::from_str(&head).map_err(io::Error::other)?;
            deliver.call::<_, ()>((id, form, &body, has_long_digits(&body)))?;
        }
    }
}

fn evaluate<'js>(context: Ctx<'js>, name: &str, code: String) -> rquickjs::Result<Value<'js>> {
    let mut options = EvalOptions::default();
    options.strict = false;
    options.filename = Some(name.into());
    context.eval_with_options(code, options)
}

fn track_rejection<'js>(context: Ctx<'js>, promise: Value<'js>, why: Value<'js>, is_handled: bool) {
    let tracker = context.globals().get::<_, Function>("$trackRejection");
    // If this fails the heap is full, which the script's next step shows too.
    let _ = tracker.and_then(|it| it.call::<_, ()>((promise, why, is_handled)));
}

/// Only such JSON needs the slower parse that keeps every digit.
fn has_long_digits(json: &str) -> bool {
    let mut runs = json.as_bytes().split(|byte| !byte.is_ascii_digit());
    runs.any(|run| run.len() >= DIGITS_THAT_MAY_BE_LOST)
}

fn has_input_within(millis: f64, input: &Input) -> io::Result<bool> {
    let Ok(wait) = Duration::try_from_secs_f64(millis / 1000.0) else {
        return Ok(true);
    };
    let wait = Timespec::try_from(wait).ok();
    let mut pipe = [PollFd::new(input.get_ref(), PollFlags::IN)];
    Ok(!input.buffer().is_empty() || poll(&mut pipe, wait.as_ref())? > 0)
}

fn receive(input: &mut Input) -> io::Result<(String, String)> {
    let mut head = String::new();
    let mut body = String::new();
    input.read_line(&mut head)?;
    match input.read_line(&mut body)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok((head, body)),
    }
}

/// A write fails only if the gateway has gone, and the next read then ends this process.
fn send(head: String, body: String) {
    let _ = io::stdout().write_all(format!("{head}\n{body}\n").as_bytes());
}
