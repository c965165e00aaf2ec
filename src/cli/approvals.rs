//! `toolgate approvals` lists the calls that wait for an approver, and decides one.

use std::time::Duration;

use anyhow::{Result, bail};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use serde_json::{Value, json};

use super::running;
use super::setup::{Listen, usage};
use super::terminal::{note, print};
use crate::outbound;
use crate::protocol::{Json, Object};
use crate::settings::{Endpoint, Sources};
use crate::text::make_visible;
use crate::transport::http::APPROVALS_PATH;

const TIMEOUT: Duration = Duration::from_secs(30);

/// The arguments of `toolgate approvals`.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    decision: Option<Decision>,
    #[command(flatten)]
    pub(super) listen: Listen,
    /// The gateway's URL [default: the server that these settings describe]
    #[arg(long, global = true)]
    url: Option<String>,
    /// An approver's token [default: TOOLGATE_TOKEN, else ACCESS_TOKEN]
    #[arg(long, global = true)]
    token: Option<String>,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Decision {
    /// Let a call run, once
    Approve { id: String },
    /// Refuse a call
    Reject {
        id: String,
        /// What the model is told
        #[arg(long)]
        reason: Option<String>,
    },
}

/// Asks a running server, which knows who the token stands for.
pub(super) async fn run(sources: &Sources, args: Args) -> Result<()> {
    let (id, decision) = match &args.decision {
        None => return print_list(ask(sources, &args, "", None).await?, args.json),
        Some(Decision::Approve { id }) => (id, json!({ "decision": "approve" })),
        Some(Decision::Reject { id, reason }) => {
            (id, json!({ "decision": "reject", "reason": reason }))
        }
    };
    let path = format!("/{}", utf8_percent_encode(id.trim(), NON_ALPHANUMERIC));
    let reply = ask(sources, &args, &path, Some(decision)).await?;
    print(match reply.text("state").as_deref() {
        Some("approved") => {
            "Approved. The call runs once, when its caller waits or makes it again."
        }
        Some("waiting") => "Approved. The call still waits for another rule's approver.",
        _ => "Rejected.",
    })
}

async fn ask(sources: &Sources, args: &Args, path: &str, body: Option<Value>) -> Result<Object> {
    let (origin, client) = match &args.url {
        None => (running::origin(sources)?, outbound::plain_client()?),
        Some(given) => {
            let url =
                Endpoint::try_from(given.clone()).map_err(|why| usage(format!("--url: {why}")))?;
            let url = url.url().as_str().trim_end_matches('/');
            (url.trim_end_matches("/mcp").into(), outbound::client()?)
        }
    };
    let token = match (&args.token, &args.url) {
        (Some(given), _) => Some(given.clone()),
        // This gateway's own ACCESS_TOKEN is not for another host.
        (None, Some(_)) => sources
            .read_without_file()?
            .variables
            .remove("TOOLGATE_TOKEN"),
        (None, None) => running::find_token(sources)?,
    };
    let url = format!("{origin}{APPROVALS_PATH}{path}");
    let request = match &body {
        Some(body) => client.request(Method::POST, &url).json(body),
        None => client.request(Method::GET, &url),
    };
    let response = running::send(request.timeout(TIMEOUT), &url, token.as_deref()).await?;
    let status = response.status();
    let reply = Json::parse(response.bytes().await?)
        .ok()
        .and_then(Json::into_object);
    let Some(reply) = reply else {
        bail!("{origin} answered {status}, and not as toolgate does");
    };
    match reply
        .at(&["error", "message"])
        .as_ref()
        .and_then(Json::text)
    {
        Some(said) => bail!("{said}"),
        None => Ok(reply),
    }
}

fn print_list(inbox: Object, as_json: bool) -> Result<()> {
    if as_json {
        return print(Json::from(inbox));
    }
    let requests = inbox.get("approvals").cloned().and_then(Json::into_array);
    let requests = requests.unwrap_or_default();
    if requests.is_empty() {
        note("No call waits for a decision of yours.");
    }
    for request in requests.into_iter().filter_map(Json::into_object) {
        let text = |name: &str| request.text(name).map(|it| make_visible(&it).into_owned());
        let who = text("name").or(text("caller")).unwrap_or_default();
        let [id, tool, time] = ["id", "tool", "created_at"].map(|it| text(it).unwrap_or_default());
        let mut lines = vec![format!("{id}  {time:.19}Z  {who} calls {tool}")];
        lines.extend(text("because").map(|why| format!("  It waits since {why}.")));
        for (name, value) in request.object("arguments").unwrap_or_default().iter() {
            lines.push(make_visible(&format!("  {}: {value}", Json::from(&*name))).into());
        }
        print(lines.join("\n") + "\n")?;
    }
    if let Some(more @ 1..) = inbox.read::<usize>("more") {
        note(format_args!(
            "{more} more are listed once these are decided."
        ));
    }
    Ok(())
}
