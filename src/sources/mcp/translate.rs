//! What an upstream is told of a client, and what changes when their eras differ.

use serde_json::{Value, json};

use crate::protocol::{
    Capabilities, ClientProfile, Era, Json, LogFilter, LogLevel, Object, meta, shape,
};
use crate::settings::{ClientFeature, Upstream};

/// Returns the client capabilities to declare to a child that all callers share.
pub fn for_shared_child(settings: &Upstream) -> Capabilities {
    with_features(&Capabilities::default(), settings).edited(|all| {
        all.extend(settings.spec.roots.then(|| ("roots".into(), json!({}))));
    })
}

/// Returns the client capabilities to declare to a child that serves one client or one caller.
pub fn for_own_child(settings: &Upstream, client: &ClientProfile) -> Capabilities {
    let declared = with_features(&client.capabilities.to_keep(), settings);
    if settings.spec.roots {
        declared
    } else {
        declared.without("roots")
    }
}

fn with_features(capabilities: &Capabilities, settings: &Upstream) -> Capabilities {
    capabilities.edited(|all| {
        for feature in &settings.spec.client_features {
            match feature {
                ClientFeature::Sampling => all.entry("sampling").or_insert(json!({})),
                ClientFeature::Elicitation => all
                    .entry("elicitation")
                    .or_insert(json!({ "form": {}, "url": {} })),
            };
        }
    })
}

/// Puts the client's capabilities and log level in `_meta`, as a 2026-07-28 upstream expects.
pub fn describe_client(params: &mut Object, client: &ClientProfile, allows_roots: bool) {
    let mut capabilities = client.capabilities.clone();
    if !allows_roots {
        capabilities = capabilities.without("roots");
    }
    if client.era == Era::Handshake {
        // An older client could not follow a task in its new form.
        capabilities = capabilities.edited(|all| {
            all.shift_remove("tasks");
            if let Some(Value::Object(extensions)) = all.get_mut("extensions") {
                extensions.shift_remove(Capabilities::TASKS_EXTENSION);
            }
        });
    }
    params.set_within(meta::KEY, meta::CAPABILITIES, capabilities.to_json());
    let level = match client.logs {
        LogFilter::None => return,
        LogFilter::ServersChoice => LogLevel::Info,
        LogFilter::From(level) => level,
    };
    params.set_within(meta::KEY, meta::LOG_LEVEL, Json::of(&level));
}

/// Returns the log level to set for this client, or `None` if the `current` one will do. On a
/// shared connection the level is only ever lowered, since the messages are filtered again by each
/// client's own level.
pub fn log_level_for(
    client: &ClientProfile,
    current: Option<LogLevel>,
    is_shared: bool,
) -> Option<LogLevel> {
    let wanted = match client.logs {
        LogFilter::From(level) => level,
        LogFilter::ServersChoice if current.is_some() => LogLevel::Info,
        LogFilter::ServersChoice | LogFilter::None => return None,
    };
    let suffices =
        current.is_some_and(|current| current == wanted || (is_shared && current < wanted));
    (!suffices).then_some(wanted)
}

/// Fits a 2026-07-28 upstream's result to its client.
pub fn modern_result(result: &mut Json, client: &ClientProfile) {
    let Some(fields) = result.object_mut() else {
        return;
    };
    match client.era {
        Era::Handshake => shape::for_older_client(fields),
        Era::Modern => meta::remove(fields, &[meta::SERVER_INFO]),
    }
}
