//! A copy of the example, and runs of this very program in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use super::SECRET_VARIABLE;
use super::leaks::Canary;
use crate::catalog::Lexicon;
use crate::model::{Json, OrFailed, Plan, Problem, Result};

/// What to test, and with what.
pub struct Trial<'a> {
    pub lexicon: &'a Lexicon,
    /// None for a built-in lexicon.
    pub component: Option<&'a [u8]>,
    /// A project that declares resources of the lexicon.
    pub example: &'a Path,
    /// `--env` and `--var` options for every run.
    pub options: Vec<String>,
}

pub struct Scratch {
    dir: tempfile::TempDir,
    program: PathBuf,
    options: Vec<String>,
    pub canary: Canary,
}

impl Scratch {
    pub fn new(trial: &Trial<'_>) -> Result<Self> {
        let example = trial.example;
        if !["lectern.yaml", "lectern.yml"].iter().any(|file| example.join(file).is_file()) {
            return Err(Problem::invalid(format!("{} holds no lectern.yaml", example.display()))
                .hint("give --example a folder with a project that declares some of the lexicon's resources"));
        }
        let dir = tempfile::Builder::new().prefix("lectern-test-").tempdir();
        let mut scratch = Self {
            dir: dir.or_failed(|| "cannot make a scratch folder".into())?,
            program: std::env::current_exe().or_failed(|| "cannot find this program".into())?,
            options: trial.options.clone(),
            canary: Canary::new()?,
        };
        copy_project(example, &scratch.root()).or_failed(|| format!("cannot copy {}", example.display()))?;
        if let Some(bytes) = trial.component {
            let file = "lexicon-under-test.wasm";
            fs::write(scratch.root().join(file), bytes).or_failed(|| "cannot copy the component".into())?;
            let install = ["lexicon", "install", file, "--name", &trial.lexicon.manifest.name, "--yes"];
            scratch.run(&install).map_err(|why| Problem::failed(format!("cannot install the lexicon: {why}")))?;
        }
        Ok(scratch)
    }

    pub fn root(&self) -> PathBuf {
        self.dir.path().join("project")
    }

    /// Leaves the folder behind, since its state may name things that still exist.
    pub fn keep(&mut self) -> PathBuf {
        self.dir.disable_cleanup(true);
        self.root()
    }

    /// Whether one of the example's YAML files holds this text.
    pub fn mentions(&self, text: &str) -> bool {
        let files = walkdir::WalkDir::new(self.root()).into_iter().flatten().map(walkdir::DirEntry::into_path);
        let mut files = files.filter(|file| file.extension().is_some_and(|it| it == "yaml" || it == "yml"));
        files.any(|file| fs::read_to_string(file).is_ok_and(|yaml| yaml.contains(text)))
    }

    /// Runs with `--json -v`, and searches all that the run printed or stored for the canary.
    pub fn output(&mut self, args: &[&str]) -> Result<Output, String> {
        let mut command = Command::new(&self.program);
        command.args(args).args(["--json", "-v"]).args(&self.options).current_dir(self.root()).stdin(Stdio::null());
        // With one key throughout, plans can be compared even before there is any state.
        command.env("LECTERN_KEY", "the conformance kit's key, for a scratch project only");
        command.env(SECRET_VARIABLE, self.canary.text()).env_remove("LECTERN_STATE");
        let output = command.output().map_err(|error| format!("cannot run {}: {error}", self.program.display()))?;
        self.canary.search(&output.stdout, &format!("the output of `{}`", args[0]));
        self.canary.search(&output.stderr, &format!("the log of `{}`", args[0]));
        for entry in fs::read_dir(self.root().join(".lectern")).into_iter().flatten().flatten() {
            self.canary.search(&fs::read(entry.path()).unwrap_or_default(), "the state");
        }
        Ok(output)
    }

    /// Standard output, or else why the run failed.
    pub fn run(&mut self, args: &[&str]) -> Result<Vec<u8>, String> {
        let output = self.output(args)?;
        if output.status.success() { Ok(output.stdout) } else { Err(complaint(&output)) }
    }

    pub fn plan(&mut self) -> Result<Plan, String> {
        serde_json::from_slice(&self.run(&["plan"])?).map_err(|error| format!("cannot read the plan: {error}"))
    }

    pub fn write(&mut self, command: &str) -> Result<(), String> {
        self.run(&[command, "--yes", "--allow-data-loss", "*"]).map(drop)
    }
}

/// The errors that a run reported, or else the end of its log.
pub fn complaint(output: &Output) -> String {
    let documents = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Json>().map_while(Result::ok);
    let errors = documents.filter_map(|document| document["errors"].as_array().cloned()).flatten();
    let word = |error: Json| {
        let parts = ["address", "message"].into_iter().filter_map(|key| error[key].as_str());
        parts.collect::<Vec<_>>().join(": ")
    };
    let errors: Vec<_> = errors.map(word).collect();
    if !errors.is_empty() {
        return errors.join("\n");
    }
    let log = String::from_utf8_lossy(&output.stderr);
    format!("lectern ended with {}: {}", output.status, log.lines().last().unwrap_or_default())
}

/// Links are followed, so that a write in the copy cannot reach the original.
fn copy_project(from: &Path, to: &Path) -> anyhow::Result<()> {
    let is_state = |name: &str| [".lectern", ".git", ".terraform"].contains(&name) || name.contains(".tfstate");
    let entries = walkdir::WalkDir::new(from).follow_links(true).into_iter();
    for entry in entries.filter_entry(|entry| !is_state(&entry.file_name().to_string_lossy())) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(copy)?;
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}
