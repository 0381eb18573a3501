//! The files that make a run's programs what they are: its `inputs`, and whatever its commands name.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::{Captures, Regex};
use walkdir::WalkDir;

use crate::data::digest_text;
use crate::store::holds_results;
use crate::trial::Trial;

/// What is in these changes by itself, or has no end.
const KERNELS_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];

/// Files that an interpreter runs, and that need not be executable themselves.
const CODE_EXTENSIONS: [&str; 16] = [
    "sh", "bash", "py", "pl", "rb", "js", "mjs", "ts", "lua", "php", "jar", "dll", "exe", "so",
    "wasm", "pck",
];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$(\w+)|\$\{(\w+)\}"));
/// The file after `>` is written, not read.
static REDIRECTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#">\s*("[^"]*"|'[^']*'|[^\s;|&()<>"'])+"#));
/// A word as the shell splits it, with any quoted parts.
static SHELL_WORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"("[^"]*"|'[^']*'|\\.|[^\s;|&()<>`"'\\])+"#));
/// A word inside quotes, as `sh -c` would find it, or in an option such as `--config=a.toml`.
static INNER_WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[^\s;|&()<>`"'=,:]+"#));

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// An executable, a script, or one of `inputs`.
    Program,
    /// Another file in a command. It may be a configuration, or something that the program writes.
    Named,
}

struct Input {
    path: PathBuf,
    role: Role,
    digest: blake3::Hash,
    /// Of the files' sizes and times, which tell cheaply that nothing has changed.
    stamp: blake3::Hash,
}

/// By the names that the scenario gives them.
#[derive(Default)]
pub struct Inputs {
    inputs: BTreeMap<String, Input>,
    commands_seen: BTreeSet<String>,
}

impl Inputs {
    /// Adds one of `inputs`: a file, or a folder with all that is in it.
    pub fn add_declared(&mut self, name: &str, scenario_folder: &Path) -> Result<()> {
        if self
            .inputs
            .get(name)
            .is_none_or(|known| known.role != Role::Program)
        {
            let input = Input::read(scenario_folder.join(name), Role::Program)?;
            self.inputs.insert(name.to_owned(), input);
        }
        Ok(())
    }

    /// Adds every file that a word of a trial's commands leads to.
    pub fn add_named_by(&mut self, trial: &Trial) {
        for program in &trial.programs {
            let command = expand(&program.command, trial, &trial.hosts[program.host]);
            if !self.commands_seen.insert(command.clone()) {
                continue;
            }

            let words = words_of(&command);
            // The command may `cd` to any folder that it names.
            let folders: Vec<_> = words
                .iter()
                .filter(|word| Path::new(word).is_dir())
                .collect();
            for word in &words {
                self.add_if_file(word, word.into());
                for folder in &folders {
                    let path = Path::new(folder).join(word);
                    self.add_if_file(&path.to_string_lossy(), path.clone());
                }
                if let Some(path) = find_on_path(word) {
                    self.add_if_file(word, path);
                }
            }
        }
    }

    fn add_if_file(&mut self, name: &str, path: PathBuf) {
        let is_kernels = KERNELS_FOLDERS
            .iter()
            .any(|folder| path.starts_with(folder));
        if is_kernels || self.inputs.contains_key(name) {
            return;
        }
        let Some(file) = path.metadata().ok().filter(Metadata::is_file) else {
            return;
        };

        let is_code = path
            .extension()
            .is_some_and(|it| CODE_EXTENSIONS.iter().any(|known| it == *known));
        let role = if is_code || is_executable(&file) {
            Role::Program
        } else {
            Role::Named
        };
        // What laglab may not read, the program will hardly depend on.
        if let Ok(input) = Input::read(path, role) {
            self.inputs.insert(name.to_owned(), input);
        }
    }

    pub fn digests(&self, role: Role) -> BTreeMap<String, String> {
        let chosen = self.inputs.iter().filter(|(_, input)| input.role == role);
        chosen
            .map(|(name, input)| (name.clone(), digest_text(input.digest)))
            .collect()
    }

    /// Fails if a program has changed since the run began. Returns a note for each other file that has.
    pub fn check_unchanged(&self) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for (name, input) in self.inputs.iter().filter(|(_, input)| input.has_changed()) {
            ensure!(
                input.role == Role::Named,
                "{name} has changed since the run began, and its trials would be of two builds"
            );
            notes.push(format!(
                "{name}, which a command names, has changed since the run began; if the program writes it, \
                 keep it in $LAGLAB_OUT or $LAGLAB_TMP"
            ));
        }
        Ok(notes)
    }
}

impl Input {
    fn read(path: PathBuf, role: Role) -> Result<Self> {
        Ok(Self {
            stamp: stamp(&path)?,
            digest: digest(&path)?,
            path,
            role,
        })
    }

    fn has_changed(&self) -> bool {
        stamp(&self.path).ok() != Some(self.stamp) && digest(&self.path).ok() != Some(self.digest)
    }
}

/// Hashes what `describe` gives of each file at or under `root`, in order. A run's own results are left out, and so is
/// the history of a checkout.
fn hash_files(
    root: &Path,
    describe: impl Fn(&Path, &mut blake3::Hasher) -> Result<()>,
) -> Result<blake3::Hash> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        let is_left_out = entry.file_name() == ".git" || holds_results(entry.path());
        entry.depth() == 0 || !entry.file_type().is_dir() || !is_left_out
    };

    let mut hasher = blake3::Hasher::new();
    for entry in WalkDir::new(root)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_wanted)
    {
        let entry = match entry {
            Ok(entry) => entry,
            // A link that leads nowhere, or back up, adds no content.
            Err(error) if error.depth() > 0 && error.path().is_some_and(Path::is_symlink) => {
                continue;
            }
            Err(error) => {
                return Err(std::io::Error::from(error))
                    .context(format!("cannot read {}", root.display()));
            }
        };

        if entry.file_type().is_file() {
            let path = entry.path();
            hasher.update(path.strip_prefix(root)?.as_os_str().as_encoded_bytes());
            describe(path, &mut hasher)
                .with_context(|| format!("cannot read {}", path.display()))?;
        }
    }
    Ok(hasher.finalize())
}

fn digest(root: &Path) -> Result<blake3::Hash> {
    hash_files(root, |path, hasher| {
        let content = blake3::Hasher::new()
            .update_reader(std::fs::File::open(path)?)?
            .finalize();
        hasher.update(content.as_bytes());
        Ok(())
    })
}

fn stamp(root: &Path) -> Result<blake3::Hash> {
    hash_files(root, |path, hasher| {
        let file = path.metadata()?;
        // No tool can set the time of the last change back, as it can the time of modification.
        for number in [
            file.ino() as i64,
            file.len() as i64,
            file.ctime(),
            file.ctime_nsec(),
        ] {
            hasher.update(&number.to_le_bytes());
        }
        Ok(())
    })
}

fn is_executable(file: &Metadata) -> bool {
    file.is_file() && file.mode() & 0o111 != 0
}

fn find_on_path(word: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH").filter(|_| !word.contains('/'))?;
    std::env::split_paths(&folders)
        .map(|folder| folder.join(word))
        .find(|path| path.metadata().is_ok_and(|file| is_executable(&file)))
}

/// Fills in the variables that are known before the command runs.
fn expand(command: &str, trial: &Trial, host: &str) -> String {
    let value = |captures: &Captures| {
        let (whole, [name]) = captures.extract();
        let own = trial.environment.get(name).cloned();
        let known = own.or_else(|| (name == "LAGLAB_HOST").then(|| host.to_owned()));
        known
            .or_else(|| std::env::var(name).ok())
            .unwrap_or_else(|| whole.to_owned())
    };
    VARIABLE.replace_all(command, value).into_owned()
}

/// Whatever in a command could be the name of a file that it reads. Too many do no harm.
fn words_of(command: &str) -> BTreeSet<String> {
    let command = REDIRECTION.replace_all(command, " ");
    let whole = SHELL_WORD
        .find_iter(&command)
        .map(|word| word.as_str().replace(['"', '\'', '\\'], ""));
    let inner = INNER_WORD
        .find_iter(&command)
        .map(|word| word.as_str().to_owned());

    let from_home = |word: String| match word.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest).to_string_lossy().into_owned(),
        None => word,
    };
    whole.chain(inner).map(from_home).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_found_however_a_command_names_them() {
        let words = words_of(
            r#"cd build&&"./my bot" --config=a.toml <in.txt >>"out put".log; sh -c 'python3 b.py'"#,
        );

        for read in ["build", "./my bot", "a.toml", "in.txt", "b.py"] {
            assert!(words.contains(read), "{read} is not in {words:?}");
        }
        assert!(!words.iter().any(|word| word.contains(".log")));
    }
}
