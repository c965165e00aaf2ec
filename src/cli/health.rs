//! `toolgate health` is a probe for an image that has no other HTTP client.

use std::time::Duration;

use anyhow::{Result, ensure};
use reqwest::Method;

use super::running;
use super::terminal::print;
use crate::settings::Sources;

const TIMEOUT: Duration = Duration::from_secs(3);

/// Succeeds if the running server answers `/health`.
pub(super) async fn run(sources: &Sources) -> Result<()> {
    let response = running::ask(sources, Method::GET, "/health", None, TIMEOUT).await?;
    ensure!(
        response.status().is_success(),
        "{} answered {}",
        response.url(),
        response.status()
    );
    print("ok")
}
