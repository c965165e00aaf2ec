//! What an upstream's sessions connect to.

use std::sync::Arc;

use crate::auth::accounts::Account;
use crate::client::{Remote, Target};
use crate::process::Program;
use crate::settings::{Launch, PersonalValues};

/// Returns the server that these settings name, with only the credentials that all callers share.
pub fn of(name: &str, launch: &Launch) -> Target {
    match launch.clone() {
        Launch::Url {
            url,
            headers,
            transport,
            certificates,
        } => {
            let remote = Remote::with_headers(url.url().clone(), headers);
            Target::Url(remote.trusting(&certificates), transport)
        }
        Launch::Command {
            command,
            args,
            env,
            cwd,
        } => Target::Command(Program::new(name, command, args, env, cwd)),
    }
}

/// Returns the same server, with one caller's values and account added.
pub fn with_credentials(
    target: &Target,
    values: &PersonalValues,
    account: Option<Arc<Account>>,
) -> Target {
    let mut target = target.clone();
    if let Target::Url(remote, _) = &mut target {
        *remote = remote.with_credentials(&values.headers, account);
    }
    if let Target::Command(program) = &mut target {
        let env = values.env.iter();
        program
            .env
            .extend(env.map(|(name, value)| (name.into(), value.into())));
        for (place, value) in &values.args {
            program.args[*place].clone_from(value);
        }
    }
    target
}
