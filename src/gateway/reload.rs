//! Rereads the settings while the gateway runs.

use std::sync::Arc;

use tokio::sync::Mutex;

use super::{Gateway, Snapshot, settings_warnings};
use crate::audit::Entry;
use crate::secrets::scrub;
use crate::settings::{SettingsError, Sources};
use crate::telemetry::{Outcome, Record, metrics};
use crate::text::quote;

const MAX_REASON_LENGTH: usize = 500;

/// Reloads one gateway from its sources, whether a signal or a request asks for that.
pub struct Reloader {
    gateway: Arc<Gateway>,
    /// Held for a whole reload, so that an older reading never replaces a newer one.
    sources: Arc<Mutex<Sources>>,
}

impl Reloader {
    /// For a gateway that was started from these sources.
    pub fn new(gateway: Arc<Gateway>, sources: Sources) -> Self {
        metrics::set_reload_outcome(true);
        Self {
            gateway,
            sources: Arc::new(Mutex::new(sources)),
        }
    }

    /// Puts the new settings in force and returns their warnings, or changes nothing and returns
    /// their mistakes. `record` is that of the request which asks for it.
    pub async fn reload(
        &self,
        caller: &str,
        record: Option<&Record>,
    ) -> Result<Vec<String>, SettingsError> {
        let gateway = self.gateway.clone();
        let sources = self.sources.clone().lock_owned().await;
        let mut entry = Entry::new("reload", caller, Outcome::Ok.name());
        if let Some(record) = record {
            entry = entry.within(record);
        }
        // Reading files blocks. The task also runs to its end if the client that asked goes away.
        let reloading = tokio::task::spawn_blocking(move || {
            let before = gateway.snapshot();
            let outcome = reload_from(&sources, &gateway);
            if let Err(mistakes) = &outcome {
                entry.outcome = Outcome::Error.name();
                entry.reason = Some(quote(&mistakes.to_string(), MAX_REASON_LENGTH));
            }
            note(&entry, &before, &gateway.snapshot());
            outcome
        });
        reloading
            .await
            .unwrap_or_else(|_| Err("the reload failed with an internal error".to_owned().into()))
    }
}

/// A reload that turns the audit off, or moves it, is the last record in the old store.
fn note(entry: &Entry, before: &Snapshot, after: &Snapshot) {
    let has_moved = before.settings.store != after.settings.store || after.audit.is_none();
    let old = before.audit.iter().filter(|_| has_moved);
    old.chain(&after.audit).for_each(|audit| audit.add(entry));
}

fn reload_from(sources: &Sources, gateway: &Gateway) -> Result<Vec<String>, SettingsError> {
    let scrub_all =
        |lines: Vec<String>| lines.iter().map(|line| scrub(line).into_owned()).collect();
    let reread = sources.reload(&gateway.snapshot().settings);
    metrics::set_reload_outcome(reread.is_ok());
    match reread {
        Ok(settings) => {
            let mut warnings = settings_warnings(&settings);
            warnings
                .iter()
                .for_each(|warning| tracing::warn!("{warning}"));
            gateway.reload(&settings);
            // The log gets these whenever a list changes.
            warnings.extend(gateway.catalog_warnings());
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
