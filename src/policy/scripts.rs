//! Checks the saved scripts, and reads their files.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use crate::catalog::search::OWN_TOOLS;
use crate::limits::cpu;
use crate::scripts::check_syntax;
use crate::settings::{
    AtKey, Mistake, ScriptSpec, Settings, Spec, check_tool_name, mistake, read_file,
};
use crate::tools;

/// A saved script whose syntax is sound.
#[derive(PartialEq)]
pub struct SavedScript {
    pub spec: ScriptSpec,
    pub code: String,
}

/// The saved scripts, by their names.
pub type SavedScripts = BTreeMap<String, Arc<SavedScript>>;

/// Checks each script that `earlier` does not have as it is written now.
pub fn compile(
    spec: &Spec,
    settings: &Settings,
    earlier: Option<&SavedScripts>,
    mistakes: &mut Vec<Mistake>,
) -> SavedScripts {
    let mut scripts = SavedScripts::new();
    for (name, written) in &spec.scripts {
        let same = earlier.and_then(|all| all.get(name));
        let compiled = match same.filter(|it| it.spec == *written) {
            Some(same) => Ok(same.clone()),
            None => check_name(name, settings).and_then(|()| read(written)),
        };
        match compiled.at(format!("scripts.{name}")) {
            Ok(script) => _ = scripts.insert(name.clone(), script),
            Err(mistake) => mistakes.push(mistake),
        }
    }
    scripts
}

fn check_name(name: &str, settings: &Settings) -> Result<(), Mistake> {
    if let Some(tool) = settings.declarations().find(|tool| tool.name == name) {
        return Err(mistake!("{} has that name", tool.key));
    }
    if OWN_TOOLS.contains(&name) {
        return Err("a view adds a tool of that name".into());
    }
    check_tool_name(name, settings, tools::NAMES)
}

fn read(spec: &ScriptSpec) -> Result<Arc<SavedScript>, Mistake> {
    let (key, code) = match (&spec.code, &spec.file) {
        (Some(code), None) => ("code", code.clone()),
        (None, Some(file)) => ("file", read_file(Path::new(file)).at("file")?),
        _ => return Err("give either code or file".into()),
    };
    if code.trim().is_empty() {
        return Err(mistake!("{key}: it is empty"));
    }
    cpu::in_place(|| check_syntax(&code)).map_err(|fault| {
        let line = fault.line.map(|line| format!("line {line}, "));
        mistake!("{key}: {}{}", line.unwrap_or_default(), fault.message)
    })?;
    let spec = spec.clone();
    Ok(Arc::new(SavedScript { spec, code }))
}
