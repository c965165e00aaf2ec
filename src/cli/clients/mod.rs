//! `toolgate setup` writes toolgate into the settings of editors and agents, and takes it out again.

mod client_file;
mod edit;
mod import;
mod json_text;
mod known;
mod own_files;
mod permissions;
mod plan;
mod record;

use anyhow::{Result, bail};
use clap::ValueEnum;
use known::{Client, Connection};
use own_files::OwnFiles;
pub use own_files::name_the_users_files;
use plan::Plan;
use record::Record;

use super::connect::{authorization, remote};
use super::setup::{Exit, Setup, usage};
use super::terminal::{note, print};
use crate::settings::Variables;

/// The arguments of `toolgate setup`.
#[derive(clap::Args)]
pub struct Args {
    /// The clients to set up [default: those that are installed, after a question]
    #[arg(value_name = "CLIENT", ignore_case = true)]
    clients: Vec<Client>,
    /// Move the clients' own servers behind toolgate, and turn the built-in tools off
    #[arg(long)]
    import: bool,
    /// Point the clients at this running gateway, rather than have them start toolgate
    #[arg(long, conflicts_with_all = ["import", "config", "env_file", "user"])]
    url: Option<String>,
    /// The bearer token for --url [default: TOOLGATE_TOKEN]
    #[arg(long, requires = "url")]
    token: Option<String>,
    /// Take toolgate out of the clients, and give them their servers back
    #[arg(long, conflicts_with_all = ["import", "url"])]
    undo: bool,
}

/// Shows what will change, asks unless the clients were named, and makes the changes.
pub(super) async fn run(mut setup: Setup, args: Args) -> Result<()> {
    if !setup.sources.editor_files.is_empty() {
        return Err(usage(
            "--mcp-config does not go with setup. --import moves a client's servers",
        ));
    }
    setup.variables.clone_from(&setup.sources.environment);
    let mut agreed = None;
    if args.clients.is_empty() {
        let shown = plan(&setup, &args, Record::read(&setup.variables)?).await?;
        print(shown.description())?;
        if shown.changes_something() && !asks_and_hears_yes()? {
            bail!("Nothing was changed. With the clients' names, setup asks no question.");
        }
        agreed = Some(shown.description());
    }

    // A running client may have rewritten its file meanwhile, so the plan is made afresh.
    let _only_one_at_a_time = Record::lock(&setup.variables)?;
    let plan = plan(&setup, &args, Record::read(&setup.variables)?).await?;
    match agreed {
        None => print(plan.description())?,
        Some(agreed) if agreed == plan.description() => {}
        Some(_) => bail!("The files have changed meanwhile, so nothing was done. Run it again."),
    }
    if !plan.carry_out()? {
        return Err(Exit::Failure.into());
    }
    Ok(())
}

async fn plan(setup: &Setup, args: &Args, record: Record) -> Result<Plan> {
    let variables = &setup.variables;
    let clients = chosen_clients(args, variables, &record)?;
    let mut plan = Plan::read(&clients, variables, record)?;
    if args.undo {
        plan.undo();
    } else if let Some(url) = &args.url {
        plan.connect(&connection_to(url, args, setup)?);
    } else {
        let mut own = OwnFiles::read(&setup.sources).await?;
        plan.connect(&own.connection()?);
        if args.import {
            plan.import(&mut own)?;
        }
        plan.keep(own);
    }
    Ok(plan)
}

fn chosen_clients(args: &Args, variables: &Variables, record: &Record) -> Result<Vec<Client>> {
    let mut chosen = Vec::new();
    for &client in Client::value_variants() {
        let is_chosen = match (&args.clients[..], args.undo) {
            ([], true) => record.knows(&client.file(variables)?),
            ([], false) => client.is_installed(variables)?,
            (named, _) => named.contains(&client),
        };
        chosen.extend(is_chosen.then_some(client));
    }
    if chosen.is_empty() && args.undo {
        bail!("There is nothing to undo.");
    }
    if chosen.is_empty() {
        bail!("No client was found. Name one: `toolgate setup --help` lists them.");
    }
    Ok(chosen)
}

fn connection_to(url: &str, args: &Args, setup: &Setup) -> Result<Connection> {
    remote(url, args.token.as_ref(), setup)?;
    Ok(Connection::Url {
        url: url.trim().into(),
        authorization: authorization(args.token.as_ref(), setup),
    })
}

fn asks_and_hears_yes() -> Result<bool> {
    note("Make these changes? [y/N]");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
