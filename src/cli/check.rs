//! `toolgate check` prints the settings in force, and can try each upstream.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::setup::{Exit, Listen, Setup};
use super::terminal::print;
use crate::control::{
    Control, Purpose, Status, confinement_warnings, confinements, sandbox_problems, statuses,
};
use crate::policy::{Policy, declared_problem};
use crate::secrets::scrub;
use crate::sources::Phase;
use crate::tools::Registry;

/// The arguments of `toolgate check`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub(super) listen: Listen,
    /// Also try each upstream, the issuer, the audit's store and each command, and fail if one does
    /// not work
    #[arg(long)]
    upstreams: bool,
}

/// Prints the settings, and fails if an upstream that was tried does not work.
pub(super) async fn run(setup: Setup, args: Args) -> Result<()> {
    for warning in [
        setup.policy.warnings.clone(),
        confinement_warnings(&setup.policy),
    ]
    .concat()
    {
        tracing::warn!("{warning}");
    }
    print(setup.settings.to_toml(&setup.policy.upstreams)?.trim_end())?;
    if args.upstreams {
        ensure!(upstreams_work(&setup.policy).await?, Exit::Failure);
    }
    Ok(())
}

/// Tries each upstream, and prints the outcomes as comments, so that the output stays valid TOML.
async fn upstreams_work(policy: &Arc<Policy>) -> Result<bool> {
    let settings = &policy.settings;
    let control = Control::start(policy.clone(), Purpose::Checking, Registry::built_in);
    let snapshot = control.snapshot();
    control.shared.upstreams.wait_for_first_attempts().await;
    for warning in snapshot.list_warnings() {
        tracing::warn!("{warning}");
    }
    let mut statuses = statuses(&snapshot);
    for status in &mut statuses {
        if let Some(keyring) = control.shared.upstreams.keyrings.get(&status.name)
            && let Err(why) = keyring.probe().await
        {
            status.problems.push(scrub(&why.to_string()).into());
        }
    }
    let withheld = snapshot.withheld_of_our_own();
    control.shared.upstreams.shut_down().await;

    print("")?;
    statuses.iter().try_for_each(print_status)?;
    for (name, why) in &settings.left_out {
        print(format_args!(
            "# upstream {name:?}: left out: {}",
            scrub(why)
        ))?;
    }
    for sentence in &withheld {
        print(format_args!("# {sentence}"))?;
    }
    let mut all_work = withheld.is_empty() && settings.left_out.is_empty();
    let sandbox_problems = sandbox_problems(policy);
    all_work &= sandbox_problems.is_empty();
    let confinements = confinements(policy);
    for tool in settings.declarations() {
        let cannot_start = sandbox_problems
            .get(&tool.key)
            .map(|_| "it will not start".into());
        let problem = declared_problem(tool.name, policy).or(cannot_start);
        let state = problem.as_deref().unwrap_or("ready");
        print(format_args!("# {}: {}", tool.key, scrub(state)))?;
        if let Some(confinement) = confinements.get(&tool.key) {
            print(format_args!("#   {confinement}"))?;
        }
        all_work &= problem.is_none();
    }
    for name in policy.scripts.keys() {
        let problem = declared_problem(name, policy);
        let state = problem.as_deref().unwrap_or("ready");
        print(format_args!("# scripts.{name}: {state}"))?;
        all_work &= problem.is_none();
    }
    if let Some(oauth) = &snapshot.keys.oauth {
        let probed = oauth.probe().await;
        all_work &= probed.is_ok();
        let state = probed.map_or_else(
            |why| why.to_string(),
            |keys| format!("ready, with {keys} keys"),
        );
        print(format_args!("# oauth.issuer: {}", scrub(&state)))?;
    }
    if let Some(sign_ins) = &snapshot.sign_ins {
        let probed = sign_ins.probe().await;
        all_work &= probed.is_ok();
        let state = probed.map_or_else(|why| why.to_string(), |()| "ready".into());
        print(format_args!("# sign_in: {}", scrub(&state)))?;
    }
    if settings.audit.enabled {
        let probed = control.store().write_audit(&[]).await;
        all_work &= probed.is_ok();
        let state = probed.map_or_else(|why| why.to_string(), |()| "ready".into());
        print(format_args!("# audit: {state}"))?;
    }
    let is_sound = |status: &Status| status.state.is_up() && status.problems.is_empty();
    Ok(all_work && statuses.iter().all(is_sound))
}

fn print_status(status: &Status) -> Result<()> {
    let error = status.last_error.as_deref().unwrap_or_default();
    let state = match status.state {
        Phase::Ready | Phase::Asleep if status.tools == 1 => "ready, with 1 tool".into(),
        Phase::Ready | Phase::Asleep => format!("ready, with {} tools", status.tools),
        Phase::PerCaller => "per caller. `toolgate tools --as key:NAME` tries it".into(),
        Phase::NeedsLogin => error.into(),
        _ => format!("down: {error}"),
    };
    print(format_args!("# upstream {:?}: {state}", status.name))?;
    let notes = status.problems.iter().chain(&status.refused_hosts);
    for note in notes.chain(&status.confinement) {
        print(format_args!("#   {note}"))?;
    }
    Ok(())
}
