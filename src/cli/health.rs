use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use super::Setup;
use super::terminal::print;
use crate::outbound;

pub(super) async fn run(Setup { settings, .. }: Setup) -> Result<ExitCode> {
    let host = match settings.server.bind_host() {
        "0.0.0.0" => "127.0.0.1".to_owned(),
        "::" => "[::1]".to_owned(),
        host if host.contains(':') => format!("[{host}]"),
        host => host.to_owned(),
    };
    let url = format!("http://{host}:{}/health", settings.server.port);
    let client = outbound::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(3)).build()?;
    let response = client.get(&url).send().await;
    let response = response.map_err(|error| anyhow!("No answer from {url}: {}", outbound::cause(&error)))?;
    ensure!(response.status().is_success(), "{url} answered {}", response.status());
    print("ok")?;
    Ok(ExitCode::SUCCESS)
}
