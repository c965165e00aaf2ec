//! Decides whether an entry's relative paths start at its project or at our working folder.
//!
//! An editor starts a server in the project. toolgate may start anywhere, and a set-up that works
//! from its working folder must keep working. So the project is chosen only for a path that exists
//! there alone.

use std::path::{Path, PathBuf};

use crate::settings::Variables;

/// The folders in which editors keep a project's settings.
const EDITOR_FOLDERS: [&str; 9] = [
    ".vscode",
    ".cursor",
    ".zed",
    ".gemini",
    ".roo",
    ".kilocode",
    ".claude",
    ".github",
    ".amazonq",
];
/// What `npm start`, `uv run` and their like look for in the working folder.
const MANIFESTS: [&str; 5] = [
    "package.json",
    "pyproject.toml",
    "Cargo.toml",
    "go.mod",
    "deno.json",
];

/// The folder that an editor's file belongs to.
pub struct Project(PathBuf);

impl Project {
    /// Finds the nearest folder above `file` that is not an editor's own.
    pub fn of(file: &Path) -> Self {
        let file = std::path::absolute(file).unwrap_or_default();
        let is_editors = |folder: &Path| EDITOR_FOLDERS.iter().any(|name| folder.ends_with(name));
        let folder = file.ancestors().skip(1).find(|folder| !is_editors(folder));
        Self(folder.unwrap_or(&file).to_owned())
    }

    /// Returns the variables by which editors name the project.
    pub fn variables(&self) -> Variables {
        let path = self.0.to_string_lossy();
        let name = self.0.file_name().unwrap_or_default().to_string_lossy();
        Variables::from([
            ("workspaceFolder".into(), path.to_string()),
            ("workspaceRoot".into(), path.to_string()),
            ("workspaceFolderBasename".into(), name.to_string()),
        ])
    }

    /// Returns `path` in the project if only the project has it, and as it is otherwise.
    pub fn find(&self, path: &Path) -> PathBuf {
        let in_project = self.0.join(path);
        if !path.exists() && in_project.exists() {
            in_project
        } else {
            path.to_owned()
        }
    }

    /// Returns the folder in the project in which to start this command, unless our own suits it.
    pub fn folder_for(
        &self,
        command: &str,
        args: &[String],
        cwd: Option<&Path>,
    ) -> Option<PathBuf> {
        let here = cwd.unwrap_or(Path::new("."));
        let there = cwd.map_or_else(|| self.0.clone(), |cwd| self.0.join(cwd));
        let deciding_path = needed_paths(command, args)
            .into_iter()
            .find(|path| here.join(path).exists() != there.join(path).exists())?;
        there.join(deciding_path).exists().then_some(there)
    }
}

/// The paths that a command may need in its working folder, the most telling first.
fn needed_paths(command: &str, args: &[String]) -> Vec<String> {
    let mut paths = vec![".".to_owned()];
    paths.extend(command.contains('/').then(|| command.to_owned()));
    let previous = [""].into_iter().chain(args.iter().map(String::as_str));
    for (arg, previous) in args.iter().zip(previous) {
        match previous {
            "-m" => paths.extend([arg.replace('.', "/"), arg.replace('.', "/") + ".py"]),
            // A shell's script names its files among its words.
            "-c" => {
                let words = shlex::split(arg).into_iter().flatten();
                paths.extend(words.filter(|word| word.contains(['/', '.'])));
            }
            _ => {
                let value = arg.split_once('=').map_or(arg.as_str(), |(_, value)| value);
                paths.push(value.to_owned());
            }
        }
    }
    let runs_script = args
        .iter()
        .any(|arg| matches!(arg.as_str(), "run" | "start" | "task"));
    if runs_script && !command.ends_with("docker") {
        paths.extend(MANIFESTS.map(str::to_owned));
    }
    paths
}
