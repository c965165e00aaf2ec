//! Decides whether an entry's relative paths start at its project or at our working folder.
//!
//! An editor starts a server in the project. toolgate may start anywhere, and a set-up that works from its working
//! folder must keep working. So the project is chosen only for a path that exists there alone.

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
    pub fn of(file: &Path) -> Self {
        let file = std::path::absolute(file).unwrap_or_default();
        let is_editors = |folder: &Path| EDITOR_FOLDERS.iter().any(|name| folder.ends_with(name));
        Self(
            file.ancestors()
                .skip(1)
                .find(|folder| !is_editors(folder))
                .unwrap_or(&file)
                .to_owned(),
        )
    }

    /// The variables by which editors name the project.
    pub fn variables(&self) -> Variables {
        let name = self.0.file_name().unwrap_or_default();
        Variables::from([
            ("workspaceFolder".into(), self.0.to_string_lossy().into()),
            ("workspaceRoot".into(), self.0.to_string_lossy().into()),
            (
                "workspaceFolderBasename".into(),
                name.to_string_lossy().into(),
            ),
        ])
    }

    /// `path` in the project, if only the project has it.
    pub fn find(&self, path: &Path) -> PathBuf {
        let in_project = self.0.join(path);
        if !path.exists() && in_project.exists() {
            in_project
        } else {
            path.to_owned()
        }
    }

    /// The folder in the project in which to start this command, unless our own suits it.
    pub fn folder_for(
        &self,
        command: &str,
        args: &[String],
        cwd: Option<&Path>,
    ) -> Option<PathBuf> {
        let here = cwd.unwrap_or(Path::new("."));
        let there = cwd.map_or_else(|| self.0.clone(), |cwd| self.0.join(cwd));
        let telling = needed_paths(command, args)
            .into_iter()
            .find(|path| here.join(path).exists() != there.join(path).exists())?;
        there.join(telling).exists().then_some(there)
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
            "-c" => paths.extend(
                shlex::split(arg)
                    .into_iter()
                    .flatten()
                    .filter(|word| word.contains(['/', '.'])),
            ),
            _ => paths.push(
                arg.split_once('=')
                    .map_or(arg.as_str(), |(_, value)| value)
                    .to_owned(),
            ),
        }
    }
    if args
        .iter()
        .any(|arg| matches!(arg.as_str(), "run" | "start" | "task"))
        && !command.ends_with("docker")
    {
        paths.extend(MANIFESTS.map(str::to_owned));
    }
    paths
}
