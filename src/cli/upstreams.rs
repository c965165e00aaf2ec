//! `toolgate add` and `toolgate remove` change the upstreams in the settings file.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::catalog::{self, Wanted};
use super::secret_variables::{SecretVariables, as_lines};
use super::settings_file::TextFile;
use super::setup::{Setup, usage};
use super::terminal::{note, print};
use crate::manage::{Trial, try_upstream};
use crate::policy::stored::{EntryId, Kind, Stored};
use crate::policy::{Files, Policy, compile};
use crate::settings::{Origin, Spec, Variables, is_plain_name, read_table};
use crate::text::excerpt;

/// The arguments of `toolgate add`.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true))]
pub struct Add {
    /// The upstream's name, with which its tools' names start
    name: String,
    /// The URL of an MCP server
    #[arg(long, group = "source")]
    url: Option<String>,
    /// The URL or the file of an API's OpenAPI document
    #[arg(long, group = "source", value_name = "DOCUMENT")]
    openapi: Option<String>,
    /// A server of `toolgate catalog`, as SERVER or SERVER@VERSION, or a server.json file
    #[arg(long, group = "source", value_name = "SERVER")]
    from: Option<String>,
    /// With --from: the form to use [default: a remote, else npm or PyPI, else an image]
    #[arg(long, requires = "from", value_parser = ["remote", "npm", "pypi", "oci"])]
    form: Option<String>,
    /// With --from: a value that the server asks for
    #[arg(long, requires = "from", value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// A header for each request to the URL or the API
    #[arg(long, value_name = "'NAME: VALUE'")]
    header: Vec<String>,
    /// A variable for the program
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// Add it without trying it first
    #[arg(long)]
    no_check: bool,
    /// The program and its arguments
    #[arg(last = true, group = "source", value_name = "PROGRAM")]
    command: Vec<String>,
}

/// The arguments of `toolgate remove`.
#[derive(clap::Args)]
pub struct Remove {
    /// The upstream's name
    name: String,
}

/// Tries an upstream, and then adds it to the file. Its secrets go to `.env`.
pub(super) async fn add(setup: Setup, args: Add) -> Result<()> {
    let name = &args.name;
    let policy = &setup.policy;
    if !is_plain_name(name) {
        return Err(usage(
            "An upstream's name is up to 64 letters, digits, _ and -",
        ));
    }
    let is_stored = policy
        .stored
        .entries
        .contains_key(&EntryId::new(Kind::Upstreams, name));
    if is_stored || policy.spec.upstreams.contains_key(name) {
        return Err(usage(format!("There is an upstream named {name} already")));
    }
    let mut secrets = SecretVariables::new(name, &setup.variables);
    let table = table_for(&args, &setup, &mut secrets).await?;

    let mut spec = policy.files.spec.clone();
    spec.upstreams
        .insert(name.clone(), read_table(table.clone())?);
    let with_it = with_spec(policy, spec, secrets.added.clone())?;
    let (config_path, env_path) = (setup.sources.config_path(), setup.sources.env_path());
    let mut file = TextFile::read(&config_path)?;
    file.add_upstream(name, &table)?;
    let lines = as_lines(&secrets.added)?;
    if !args.no_check {
        print_trial(&try_upstream(&with_it, name).await)?;
    }
    if !lines.is_empty() {
        let mut variables = TextFile::read(&env_path)?;
        variables.append(&lines);
        variables.write()?;
        let names = Vec::from_iter(secrets.added.into_keys()).join(", ");
        note(format_args!("{names} went to {}.", env_path.display()));
    }
    file.write()?;
    let path = config_path.display();
    print(format_args!(
        "Added {name} to {path}. `toolgate reload` has a running server use it."
    ))
}

async fn table_for(args: &Add, setup: &Setup, secrets: &mut SecretVariables<'_>) -> Result<Value> {
    let mut table = match (&args.url, &args.openapi, &args.from, &args.command[..]) {
        (Some(url), ..) => json!({ "url": secrets.without_secret("url", url) }),
        (_, Some(document), ..) => json!({ "openapi": secrets.without_secret("url", document) }),
        (_, _, Some(server), _) => {
            let wanted = Wanted {
                server,
                form: args.form.as_deref(),
                values: pairs("--set", &args.set, '=')?,
            };
            catalog::table_for(wanted, setup, secrets).await?
        }
        (.., [command, words @ ..]) => {
            json!({ "command": command, "args": secrets.arguments_without_secrets(words) })
        }
        (.., []) => {
            return Err(usage(
                "Give a program after --, or --url, --openapi or --from",
            ));
        }
    };
    let tables = [
        ("headers", pairs("--header", &args.header, ':')?),
        ("env", pairs("--env", &args.env, '=')?),
    ];
    for (key, given) in tables {
        for (name, value) in given {
            table[key][&name] = secrets.without_secret(&name, value.trim()).into();
        }
    }
    Ok(table)
}

fn pairs(flag: &str, given: &[String], separator: char) -> Result<BTreeMap<String, String>> {
    let pair = |text: &String| {
        let pair = text.split_once(separator);
        let (name, value) =
            pair.ok_or_else(|| usage(format!("{flag} takes NAME{separator}VALUE")))?;
        Ok((name.trim().to_owned(), value.to_owned()))
    };
    given.iter().map(pair).collect()
}

/// Compiles the policy that a changed file would give.
pub(super) fn with_spec(policy: &Policy, spec: Spec, more_variables: Variables) -> Result<Policy> {
    let mut variables = policy.files.variables.clone();
    variables.extend(more_variables);
    let files = Files {
        settings: policy.settings.clone(),
        spec,
        variables,
    };
    Ok(compile(Arc::new(files), Stored::clone(&policy.stored))?)
}

fn print_trial(trial: &Trial) -> Result<()> {
    let error = trial.error.as_deref().unwrap_or(&trial.state);
    ensure!(
        trial.works,
        "It does not work: {error}\nNothing was added. --no-check adds it all the same."
    );
    for tool in &trial.tools {
        print(format_args!(
            "{}\n    {}",
            excerpt(&tool.name, 200),
            tool.description
        ))?;
    }
    if trial.tools.is_empty() {
        note(format_args!("It lists no tools yet: {error}"));
    }
    trial
        .problems
        .iter()
        .for_each(|it| note(format_args!("Warning: {it}")));
    Ok(())
}

/// Takes an upstream out of the file, unless the rest of the settings need it.
pub(super) fn remove(setup: &Setup, args: &Remove) -> Result<()> {
    let name = &args.name;
    let policy = &setup.policy;
    let path = setup.sources.config_path();
    let mut file = TextFile::read(&path)?;
    let before = file.text.clone();
    file.remove_table("upstreams", name)?;
    if file.text == before {
        match policy.spec.upstreams.get(name).map(|it| &it.origin) {
            Some(Origin::Store(_)) => {
                bail!("A manager has stored {name}. Delete it in the console.")
            }
            Some(_) => bail!("{name} comes from an editor's file or a variable. Remove it there."),
            None => {
                return Err(usage(format!(
                    "{} has no upstream named {name}",
                    path.display()
                )));
            }
        }
    }
    let mut spec = policy.files.spec.clone();
    spec.upstreams.remove(name);
    let without_it = with_spec(policy, spec, Variables::new());
    let without_it = without_it.map_err(|why| usage(format!("{why}\nNothing was removed.")))?;
    for (_, mistakes) in without_it
        .problems
        .iter()
        .filter(|(id, _)| !policy.problems.contains_key(id))
    {
        mistakes
            .iter()
            .for_each(|it| note(format_args!("Warning: {it} (a stored entry)")));
    }
    file.write()?;
    let path = path.display();
    print(format_args!(
        "Removed {name} from {path}. `toolgate reload` has a running server end it."
    ))
}
