//! Holds a stored entry to `[manage]`. What can change later, such as a name's address or a link,
//! is checked again when it is used.

use std::net::Ipv4Addr;
use std::path::{Component, Path};

use url::Url;

use super::secrets::holds_a_secret;
use crate::catalog::prefix_of;
use crate::outbound::Guard;
use crate::settings::{
    AtKey, HostPattern, Manage, Mistake, RuleSpec, SandboxSpec, SandboxTable, ScriptSpec, Spec,
    UpstreamSpec, is_network_variable, mistake,
};

const NOT_TRUSTED: &str =
    "callers' vars, claims, headers and exchanged tokens go only to manage.trusted_hosts";

/// Refuses an upstream that would reach a file, a program or an address that managers may not.
pub fn check_upstream(upstream: &UpstreamSpec, manage: &Manage) -> Result<(), Mistake> {
    if upstream.ca_file.is_some() {
        return Err("ca_file: a stored entry names no file of this machine".into());
    }
    let guard = Guard::for_stored_entries(&manage.allow_networks);
    let login = upstream.oauth.iter().flat_map(|oauth| {
        [
            ("oauth.issuer", &oauth.issuer),
            ("oauth.token_url", &oauth.token_url),
        ]
    });
    for (key, written) in addresses(upstream).into_iter().chain(login) {
        if let Some(written) = written.as_deref().filter(|it| !it.trim().is_empty()) {
            check_url(written, &guard).at(key)?;
        }
    }
    if upstream.command.is_some() {
        check_child(upstream, manage, &guard)?;
    }
    Ok(())
}

/// Refuses a rule whose hook is at an address that managers may not reach.
pub fn check_hook(rule: &RuleSpec, manage: &Manage) -> Result<(), Mistake> {
    let guard = Guard::for_stored_entries(&manage.allow_networks);
    let mut hooks = rule.hook.iter();
    hooks.try_for_each(|hook| check_url(&hook.url, &guard).at("hook.url"))
}

fn addresses(upstream: &UpstreamSpec) -> [(&'static str, &Option<String>); 3] {
    [
        ("url", &upstream.url),
        ("openapi", &upstream.openapi),
        ("base_url", &upstream.base_url),
    ]
}

fn check_url(written: &str, guard: &Guard) -> Result<(), Mistake> {
    let url = Url::parse(written.trim())
        .ok()
        .filter(|_| written.contains("://"));
    let url = url.ok_or("expected a URL that starts with http:// or https://")?;
    let mut checked = guard.check(&url);
    if url
        .domain()
        .is_some_and(|name| name.trim_end_matches('.') == "localhost")
    {
        checked = guard.check_address(Ipv4Addr::LOCALHOST.into());
    }
    checked.map_err(|refusal| mistake!("{refusal}"))
}

fn check_child(upstream: &UpstreamSpec, manage: &Manage, guard: &Guard) -> Result<(), Mistake> {
    if !manage.commands {
        return Err(
            "command: managers add children only if the operator sets manage.commands".into(),
        );
    }
    // These would show the sandbox a further folder, or send its proxy to another address.
    let is_ours = |name: &&String| *name == "PATH" || is_network_variable(name);
    if let Some(name) = upstream.env.keys().find(is_ours) {
        return Err(mistake!(
            "env.{name}: toolgate sets this for a stored child"
        ));
    }
    if let Some(folder) = &upstream.cwd {
        check_path(folder, manage).at("cwd")?;
    }
    match &upstream.sandbox {
        Some(SandboxSpec::Switch(false)) => Err("sandbox: a stored child always has one".into()),
        Some(SandboxSpec::Table(table)) => check_sandbox(table, manage, guard),
        Some(SandboxSpec::Switch(true)) | None => Ok(()),
    }
}

fn check_sandbox(sandbox: &SandboxTable, manage: &Manage, guard: &Guard) -> Result<(), Mistake> {
    for (key, paths) in [
        ("sandbox.read", &sandbox.read),
        ("sandbox.write", &sandbox.write),
    ] {
        let mut paths = paths.iter();
        paths
            .try_for_each(|path| check_path(path, manage))
            .at(key)?;
    }
    let hosts = sandbox.hosts.iter().flat_map(|it| HostPattern::parse(it));
    for address in hosts.filter_map(|it| it.address_range()).flatten() {
        let checked = guard.check_address(address);
        checked.map_err(|refusal| mistake!("sandbox.hosts: {refusal}"))?;
    }
    if sandbox.unix_sockets {
        return Err("sandbox.unix_sockets: a stored child has none".into());
    }
    if sandbox.by_port && !manage.by_port {
        return Err("sandbox.by_port: the operator must set manage.by_port first".into());
    }
    Ok(())
}

fn check_path(written: &str, manage: &Manage) -> Result<(), Mistake> {
    let path = Path::new(written);
    let is_plain = path.components().all(|part| part != Component::ParentDir);
    let is_listed = manage.folders.iter().any(|it| path.starts_with(it));
    // A path that does not exist yet is checked when the child starts.
    let leads_out = path.canonicalize().is_ok_and(|end| {
        let mut folders = manage.folders.iter().flat_map(|it| it.canonicalize());
        !folders.any(|folder| end.starts_with(folder))
    });
    if is_plain && is_listed && !leads_out {
        return Ok(());
    }
    Err(mistake!("{written:?} is not in manage.folders"))
}

/// Whether every request of this upstream goes to one of `manage.trusted_hosts`.
fn is_trusted(upstream: &UpstreamSpec, manage: &Manage) -> bool {
    let written = addresses(upstream).into_iter().flat_map(|(_, it)| it);
    // The token endpoint of an exchange is shown an assertion that stands for the caller.
    let exchange = upstream
        .oauth
        .iter()
        .filter(|_| upstream.exchanges_logins());
    let mut written = written.chain(exchange.flat_map(|oauth| &oauth.token_url));
    let is_trusted = |text: &String| Url::parse(text.trim()).is_ok_and(|url| manage.trusts(&url));
    upstream.command.is_none() && written.all(is_trusted)
}

/// Refuses an upstream that is sent its callers' private values, unless its host is trusted.
pub fn check_private_values(upstream: &UpstreamSpec, manage: &Manage) -> Result<(), Mistake> {
    let trusted = is_trusted(upstream, manage).then_some(());
    trusted.ok_or(NOT_TRUSTED.into())
}

/// The same for a rule, whose values go to every tool that it covers.
pub fn check_private_pins(rule: &RuleSpec, spec: &Spec, manage: &Manage) -> Result<(), Mistake> {
    let is_of_a_trusted_upstream = |pattern: &str| {
        spec.upstreams.iter().any(|(name, upstream)| {
            let prefix = prefix_of(name, upstream);
            !prefix.is_empty() && pattern.starts_with(&prefix) && is_trusted(upstream, manage)
        })
    };
    let tools = rule.tools.with_implied_star();
    if tools.included().all(is_of_a_trusted_upstream) {
        return Ok(());
    }
    Err(mistake!(
        "tools: {NOT_TRUSTED}. Name only such upstreams' tools"
    ))
}

/// Refuses an upstream to which one of the file's rules would send a variable or a secret.
pub fn check_pins_of_the_file(
    prefix: &str,
    upstream: &UpstreamSpec,
    file: &Spec,
    manage: &Manage,
) -> Result<(), Mistake> {
    for (index, rule) in file.rules.iter().enumerate() {
        if pins_a_private_value(rule) && rule.may_cover(prefix) && !is_trusted(upstream, manage) {
            return Err(mistake!(
                "{} of the settings file would send it a private value. The operator can narrow \
                 that rule, or list the host in manage.trusted_hosts",
                rule.key(index)
            ));
        }
    }
    Ok(())
}

/// Refuses a script that names a file, or that a rule would hand a variable or a secret.
pub fn check_script(name: &str, script: &ScriptSpec, spec: &Spec) -> Result<(), Mistake> {
    if script.file.is_some() {
        return Err("file: a stored entry names no file of this machine".into());
    }
    for (index, rule) in spec.rules.iter().enumerate() {
        if rule.tools.restricts(name.into()) && pins_a_private_value(rule) {
            return Err(mistake!(
                "{} would hand it a private value. Leave the script out of that rule",
                rule.key(index)
            ));
        }
    }
    Ok(())
}

/// Whether a rule sets an argument to a secret, or from a variable.
fn pins_a_private_value(rule: &RuleSpec) -> bool {
    rule.pin.iter().any(|(name, value)| {
        let text = value.0.to_string().replace("${caller.id}", "");
        holds_a_secret(name, &value.0) || text.replace("${caller.name}", "").contains("${")
    })
}
