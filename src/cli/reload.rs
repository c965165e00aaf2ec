//! `toolgate reload` asks the running server to reread its settings.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use reqwest::{Method, StatusCode};
use serde_json::Value;

use super::running;
use super::setup::Listen;
use super::terminal::{note, print};
use crate::settings::Sources;
use crate::transport::http::RELOAD_PATH;

const TIMEOUT: Duration = Duration::from_secs(30);

/// The arguments of `toolgate reload`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub(super) listen: Listen,
    /// An admin's token [default: TOOLGATE_TOKEN, else ACCESS_TOKEN]
    #[arg(long)]
    token: Option<String>,
}

/// Asks for the reload, and reports the server's warnings or its refusal.
pub(super) async fn run(sources: &Sources, args: Args) -> Result<()> {
    let token = args
        .token
        .map_or_else(|| running::find_token(sources), |given| Ok(Some(given)))?;
    let response = running::ask(
        sources,
        Method::POST,
        RELOAD_PATH,
        token.as_deref(),
        TIMEOUT,
    )
    .await?;
    let status = response.status();
    let reply: Value = response.json().await.unwrap_or_default();
    let said = reply["error"]["message"]
        .as_str()
        .unwrap_or("It does not answer as toolgate does");

    match status {
        StatusCode::OK if reply["status"] == "reloaded" => {}
        StatusCode::UNPROCESSABLE_ENTITY if said.contains("the variable") => bail!(
            "{said}\nThe server does not see this shell's variables. Put a new one in its .env."
        ),
        StatusCode::UNPROCESSABLE_ENTITY => bail!("{said}"),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => bail!(
            "The settings were not taken. {said}\nGive --token an admin's token that the server \
             has now, from before any change, or send the server SIGHUP."
        ),
        _ => bail!("The settings were not taken: the server answered {status}. {said}"),
    }
    let sentences = |key: &str| {
        let all = reply[key].as_array().into_iter().flatten();
        all.filter_map(Value::as_str).collect::<Vec<_>>()
    };
    for warning in sentences("warnings") {
        note(format_args!("Warning: {warning}"));
    }
    print("The settings were reloaded.")?;
    let withheld = sentences("withheld").join("\n");
    ensure!(
        withheld.is_empty(),
        "They are in force, but some tools are withheld:\n{withheld}"
    );
    Ok(())
}
