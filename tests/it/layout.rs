//! Holds the imports in `src` to the map in `main.rs`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// A module's path within the crate, such as `["gateway", "steps", "admit"]`.
type Module = Vec<String>;

/// Each file's code, without its comments and its unit tests.
struct Sources(BTreeMap<Module, String>);

fn source_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

impl Sources {
    fn read() -> Self {
        let mut sources = Self(BTreeMap::new());
        sources.add_folder(&source_folder(), &[]);
        sources
    }

    fn add_folder(&mut self, folder: &Path, parent: &[String]) {
        for entry in folder.read_dir().unwrap() {
            let path = entry.unwrap().path();
            let name = path.file_stem().unwrap().to_str().unwrap();
            let mut module = parent.to_vec();
            module.extend((name != "mod").then(|| name.to_owned()));
            if path.is_dir() {
                self.add_folder(&path, &module);
            } else if path.extension().is_some_and(|it| it == "rs") && name != "tests" {
                let text = std::fs::read_to_string(&path).unwrap();
                let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
                let lines = code.lines().filter(|line| !line.trim().starts_with("//"));
                self.0.insert(module, lines.collect::<Vec<_>>().join("\n"));
            }
        }
    }

    /// Returns the whole path of everything of this crate that a file names.
    fn paths_in(&self, module: &Module) -> Vec<Module> {
        let code = &self.0[module];
        let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        let mut paths = Vec::new();
        for (end, _) in code.match_indices("::") {
            let before = code[..end].trim_end_matches(is_word);
            let child = [module.as_slice(), &[code[before.len()..end].to_owned()]].concat();
            let is_ours = ["crate", "super", "self"].contains(&child.last().unwrap().as_str());
            if !before.ends_with("::") && (is_ours || self.0.contains_key(&child)) {
                read_paths(&code[before.len()..], module.clone(), &mut paths);
            }
        }
        paths
    }

    /// Returns the file that defines what a path names, past any import of it by a `mod.rs`.
    fn file_of(&self, path: &Module) -> Module {
        let length = (1..=path.len()).rfind(|length| self.0.contains_key(&path[..*length]));
        let (file, rest) = path.split_at(length.unwrap_or(0));
        let file = file.to_vec();
        let Some(name) = rest.first().filter(|_| !file.is_empty()) else {
            return file;
        };
        let mut imports = self.paths_in(&file).into_iter();
        match imports.find(|import| import.last() == Some(name) && import != path) {
            Some(import) if import.len() > file.len() + 1 => self.file_of(&import),
            _ => file,
        }
    }

    /// Returns the files that each file uses. A `mod.rs` does not use what it only passes on.
    fn imports(&self) -> BTreeMap<Module, BTreeSet<Module>> {
        let mut imports = BTreeMap::new();
        for (module, code) in &self.0 {
            let is_used = |path: &&Module| {
                let words = code.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
                let name = path.last().unwrap();
                let mentions = words.filter(|word| word == name).count();
                let mut statements = code.split(';').map(str::trim);
                let is_exported =
                    statements.any(|it| it.starts_with("pub use") && it.contains(name));
                mentions > 1 || !is_exported
            };
            let paths = self.paths_in(module);
            let files = paths.iter().filter(is_used).map(|path| self.file_of(path));
            let others = files.filter(|file| file != module && !file.is_empty());
            imports.insert(module.clone(), others.collect());
        }
        imports
    }
}

/// Reads a path such as `super::{a, b::C}`, adds each path that it stands for, and returns the rest.
fn read_paths<'t>(text: &'t str, mut path: Module, paths: &mut Vec<Module>) -> &'t str {
    let text = text.trim_start();
    if let Some(mut rest) = text.strip_prefix('{') {
        while !rest.trim_start().starts_with('}') {
            rest = read_paths(rest, path.clone(), paths);
            rest = rest.trim_start_matches(|letter| !",}".contains(letter));
            rest = rest.strip_prefix(',').unwrap_or(rest);
        }
        return &rest.trim_start()[1..];
    }
    let rest = text.trim_start_matches(|letter: char| letter.is_alphanumeric() || letter == '_');
    match &text[..text.len() - rest.len()] {
        "crate" => path.clear(),
        "super" => drop(path.pop()),
        "self" | "" => {}
        name => path.push(name.into()),
    }
    if let Some(rest) = rest.strip_prefix("::") {
        return read_paths(rest, path, paths);
    }
    paths.extend((!path.is_empty()).then_some(path));
    rest
}

#[test]
fn a_folder_imports_only_from_those_below_it_in_the_map() {
    let main = std::fs::read_to_string(source_folder().join("main.rs")).unwrap();
    let rows = main.lines().filter_map(|line| line.strip_prefix("//! | `"));
    let mut map = vec!["main"];
    map.extend(rows.map(|row| row.split('`').next().unwrap()));
    let rank = |file: &Module| {
        let position = map.iter().position(|folder| *folder == file[0]);
        position.unwrap_or_else(|| panic!("{} is not in the map", file[0]))
    };
    let sources = Sources::read();
    let mut upward = Vec::new();
    for file in sources.0.keys() {
        for path in sources.paths_in(file) {
            if path[0] != "seeded" && rank(&path) < rank(file) {
                upward.push(format!("{} uses {}", file.join("::"), path.join("::")));
            }
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let imports = Sources::read().imports();
    let reach = |start: &Module| {
        let mut reached = BTreeSet::new();
        let mut waiting = Vec::from_iter(&imports[start]);
        while let Some(file) = waiting.pop() {
            if reached.insert(file) {
                waiting.extend(&imports[file]);
            }
        }
        reached
    };
    let reached: BTreeMap<_, _> = imports.keys().map(|file| (file, reach(file))).collect();
    assert!(reached[&vec!["cli".to_owned()]].len() > imports.len() / 2);
    let mut circles = String::new();
    for (file, used) in &imports {
        let back = used.iter().filter(|other| reached[other].contains(file));
        let back: Vec<_> = back.map(|other| other.join("::")).collect();
        if !back.is_empty() {
            circles += &format!("\n{} uses {}", file.join("::"), back.join(", "));
        }
    }
    assert!(circles.is_empty(), "{circles}");
}
