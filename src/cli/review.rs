//! `toolgate review` shows how the upstreams under review have changed, and accepts that.

use anyhow::Result;
use futures_util::future::join_all;

use super::setup::Setup;
use super::terminal::{note, print};
use crate::audit::Entry;
use crate::control::{Control, Purpose, ReviewError, Snapshot, accept_changes, pending_changes};
use crate::manage::Changes;
use crate::protocol::CallerId;
use crate::telemetry::Outcome;
use crate::tools::Registry;

/// The arguments of `toolgate review`.
#[derive(clap::Args)]
pub struct Args {
    /// Only this upstream
    upstream: Option<String>,
    /// Accept the changes that have this digest
    #[arg(long, value_name = "DIGEST", requires = "upstream")]
    accept: Option<String>,
}

/// Works on the store itself, so it needs neither a running server nor a manager's token.
pub(super) async fn run(setup: Setup, args: Args) -> Result<()> {
    let purpose = Purpose::Command(CallerId::local());
    let control = Control::start(setup.policy.clone(), purpose, Registry::built_in);
    let outcome = review(&control.snapshot(), &args).await;
    control.shared.upstreams.shut_down().await;
    outcome
}

async fn review(snapshot: &Snapshot, args: &Args) -> Result<()> {
    let upstreams = &snapshot.policy.spec.upstreams;
    let is_wanted = |name: &str| {
        args.upstream.as_deref().is_none_or(|only| only == name)
            && upstreams.get(name).is_some_and(|it| it.review)
    };
    if let Some(name) = args.upstream.clone().filter(|name| !is_wanted(name)) {
        return Err(ReviewError::NotUnderReview(name).into());
    }
    let mounts = snapshot.mounts.all.iter().filter(|it| is_wanted(it.name()));
    join_all(mounts.map(|mount| mount.settled(None))).await;
    if let Some((upstream, digest)) = args.upstream.as_ref().zip(args.accept.as_ref()) {
        let entry = Entry::new("review", &CallerId::local().name, Outcome::Ok.name());
        accept_changes(snapshot, upstream, digest, entry).await?;
        return print(format_args!("The changes of {upstream} are accepted."));
    }
    let pending = pending_changes(snapshot, is_wanted).await?;
    if pending.is_empty() {
        note("No change waits for a review.");
    }
    pending
        .into_iter()
        .map(Changes::from)
        .try_for_each(|it| print_changes(&it))
}

fn print_changes(changes: &Changes) -> Result<()> {
    let Changes {
        upstream, digest, ..
    } = changes;
    for change in &changes.changes {
        let subject = change.tool.as_deref().unwrap_or("its instructions");
        let lines = change.lines.join("\n");
        print(format_args!(
            "{upstream} has {} {subject}:\n{lines}\n",
            change.change
        ))?;
    }
    print(format_args!(
        "To accept that: toolgate review {upstream} --accept {digest}\n"
    ))
}
