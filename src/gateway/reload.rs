//! Rereads the settings while the gateway runs.

use std::sync::Arc;

use tokio::sync::Mutex;

use super::{Gateway, settings_warnings};
use crate::settings::{SettingsError, Sources, scrub};
use crate::telemetry::metrics;

/// Reloads one gateway from its sources, whether a signal or a request asks for that.
pub struct Reloader {
    gateway: Arc<Gateway>,
    /// Held for a whole reload, so that an older reading never replaces a newer one.
    sources: Arc<Mutex<Sources>>,
}

impl Reloader {
    pub fn new(gateway: Arc<Gateway>, sources: Sources) -> Self {
        metrics::set_reload_outcome(true);
        Self {
            gateway,
            sources: Arc::new(Mutex::new(sources)),
        }
    }

    /// Puts the new settings in force and returns their warnings, or changes nothing and returns
    /// their mistakes.
    pub async fn reload(&self) -> Result<Vec<String>, SettingsError> {
        let gateway = self.gateway.clone();
        let sources = self.sources.clone().lock_owned().await;
        // Reading files blocks. The task also runs to its end if the client that asked goes away.
        let reloading = tokio::task::spawn_blocking(move || reload_from(&sources, &gateway));
        reloading
            .await
            .unwrap_or_else(|_| Err("the reload failed with an internal error".to_owned().into()))
    }
}

fn reload_from(sources: &Sources, gateway: &Gateway) -> Result<Vec<String>, SettingsError> {
    let scrub_all =
        |lines: Vec<String>| lines.iter().map(|line| scrub(line).into_owned()).collect();
    let reread = sources.reload(&gateway.snapshot().settings);
    metrics::set_reload_outcome(reread.is_ok());
    match reread {
        Ok(settings) => {
            let warnings = settings_warnings(&settings);
            warnings
                .iter()
                .for_each(|warning| tracing::warn!("{warning}"));
            gateway.reload(&settings);
            tracing::info!("the settings were reloaded");
            Ok(scrub_all(warnings))
        }
        Err(mistakes) => {
            tracing::error!(
                error = mistakes.to_string(),
                "the reload failed; the old settings stay in force"
            );
            Err(SettingsError(scrub_all(mistakes.0)))
        }
    }
}
