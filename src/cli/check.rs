use std::process::ExitCode;

use anyhow::Result;

use super::terminal::print;
use super::{Listen, Setup};
use crate::gateway::{Gateway, settings_warnings};
use crate::settings::scrub;
use crate::sources::mcp::{Phase, Status};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub(super) listen: Listen,
    /// Also start or connect to each upstream, and fail if one does not work
    #[arg(long)]
    upstreams: bool,
}

pub(super) async fn run(Setup { settings, .. }: Setup, args: Args) -> Result<ExitCode> {
    for warning in settings_warnings(&settings) {
        tracing::warn!("{warning}");
    }
    print(toml::to_string(&settings)?.trim_end())?;
    if !args.upstreams {
        return Ok(ExitCode::SUCCESS);
    }
    let left_out = settings.left_out.clone();
    let gateway = Gateway::new(settings);
    let upstreams = &gateway.upstreams;
    upstreams.probed().await;
    gateway
        .catalog_warnings()
        .iter()
        .for_each(|warning| tracing::warn!("{warning}"));
    let statuses = upstreams.statuses();
    upstreams.shut_down().await;
    // As comments, so that the output is still a settings file.
    print("")?;
    for Status {
        name,
        state,
        tools,
        last_error,
        problems,
    } in &statuses
    {
        match state {
            Phase::Ready => print(format_args!(
                "# upstream {name:?}: ready, with {tools} tools"
            ))?,
            _ => print(format_args!(
                "# upstream {name:?}: down: {}",
                last_error.as_deref().unwrap_or_default()
            ))?,
        }
        problems
            .iter()
            .try_for_each(|problem| print(format_args!("#   {problem}")))?;
    }
    for (name, why) in &left_out {
        print(format_args!(
            "# upstream {name:?}: left out: {}",
            scrub(why)
        ))?;
    }
    let is_sound = left_out.is_empty()
        && statuses
            .iter()
            .all(|status| status.state == Phase::Ready && status.problems.is_empty());
    Ok(if is_sound {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
