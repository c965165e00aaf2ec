//! Reads the settings, and compiles their policy.

use crate::policy::{Policy, compile};
use crate::settings::{Loaded, SettingsError, Sources, Variables};

/// Returns the policy and the variables, or every mistake. `running` is the policy to be replaced.
pub fn load(
    sources: &Sources,
    running: Option<&Policy>,
) -> Result<(Policy, Variables), SettingsError> {
    let Loaded {
        mut settings,
        variables,
        mut mistakes,
    } = sources.load(running.map(|policy| &*policy.settings))?;
    let spec = settings.spec();
    if running.is_some_and(|policy| policy.needs_token) && !settings.needs_token(&spec) {
        settings.auth.stays_on = true;
        let note = "no key is left, so every request is refused: a reload never turns \
                    authentication off";
        settings.notes.push(note.into());
    }
    match compile(spec, settings, &variables) {
        Ok(policy) if mistakes.is_empty() => return Ok((policy, variables)),
        Ok(_) => {}
        Err(SettingsError(more)) => mistakes.extend(more),
    }
    mistakes.sort();
    Err(SettingsError(mistakes))
}
