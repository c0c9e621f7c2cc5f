//! A project in a scratch folder, and runs of the binary in it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value as Json;

/// Nothing listens on port 1, so a test that forgets its stand-in cannot reach the real API.
const NO_RENDER: &str = "http://127.0.0.1:1/v1";

pub struct Project {
    scratch: tempfile::TempDir,
    env: BTreeMap<String, OsString>,
}

impl Project {
    /// A project with this `lectern.yaml`.
    pub fn new(yaml: &str) -> Self {
        let project = Self::empty();
        project.write("lectern.yaml", yaml);
        project
    }

    pub fn empty() -> Self {
        let scratch = tempfile::Builder::new().prefix("lectern-").tempdir().unwrap();
        for dir in ["project", "home"] {
            fs::create_dir(scratch.path().join(dir)).unwrap();
        }
        let env = [
            ("PATH", std::env::var_os("PATH").unwrap_or_default()),
            ("HOME", scratch.path().join("home").into()),
            // Shared, so that each lexicon is compiled once for the whole suite.
            ("LECTERN_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache").into()),
            ("RENDER_API_BASE_URL", NO_RENDER.into()),
        ];
        Self { scratch, env: env.into_iter().map(|(name, value)| (name.to_owned(), value)).collect() }
    }

    /// A copy of a folder of the repository, such as `examples/hello`.
    pub fn copy_of(dir: &str) -> Self {
        let (project, source) = (Self::empty(), super::repository().join(dir));
        let files = walkdir::WalkDir::new(&source).into_iter().filter_entry(|entry| entry.file_name() != ".lectern");
        for file in files.map(Result::unwrap).filter(|entry| entry.file_type().is_file()) {
            project.write(file.path().strip_prefix(&source).unwrap(), fs::read(file.path()).unwrap());
        }
        project
    }

    /// Sets a variable for every run. Runs inherit nothing else.
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    pub fn root(&self) -> PathBuf {
        self.scratch.path().join("project")
    }

    /// `..` leads to scratch space outside the project.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root().join(path)
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Replaces text in a file, which must hold it.
    #[track_caller]
    pub fn edit(&self, path: &str, from: &str, to: &str) -> &Self {
        let text = self.read(path);
        assert!(text.contains(from), "{path} does not hold {from:?}");
        self.write(path, text.replace(from, to))
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
    }

    pub fn exists(&self, path: &str) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    /// The command, for a test that spawns it or changes its surroundings. `args` is split like a shell's.
    pub fn command(&self, args: &str) -> Command {
        self.command_of(Path::new(env!("CARGO_BIN_EXE_lectern")), args)
    }

    /// Like [`Self::command`], for another program.
    pub fn command_of(&self, program: &Path, args: &str) -> Command {
        let mut command = Command::new(program);
        command.args(shell_words::split(args).unwrap()).current_dir(self.root()).env_clear().envs(&self.env);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &str) -> Run {
        self.command(args).output().unwrap().into()
    }

    /// Runs and expects exit code 0.
    #[track_caller]
    pub fn ok(&self, args: &str) -> Run {
        self.run(args).exits(0)
    }

    #[track_caller]
    pub fn apply(&self) -> Run {
        self.ok("apply --yes")
    }

    #[track_caller]
    pub fn plan(&self) -> Json {
        self.ok("plan --json").json()
    }

    /// Each planned change as `action address`, sorted.
    #[track_caller]
    pub fn actions(&self) -> Vec<String> {
        self.ok("plan --json").actions()
    }

    #[track_caller]
    pub fn assert_converged(&self) {
        assert_eq!(self.plan()["changes"], serde_json::json!([]));
    }
}

pub struct Run {
    /// None when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let run = Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) };
        assert_ne!(run.code, Some(101), "lectern panicked:\n{}", run.all());
        run
    }
}

impl Run {
    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.all());
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.all().contains(text), "expected {text:?} in:\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.all().contains(text), "did not expect {text:?} in:\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn json(&self) -> Json {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}", self.all()))
    }

    /// The lines of `apply --json`.
    pub fn events(&self) -> Vec<Json> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The last line of `apply --json`.
    pub fn summary(&self) -> Json {
        self.events().pop().unwrap()
    }

    /// Each change of `plan --json` as `action address`, sorted.
    #[track_caller]
    pub fn actions(&self) -> Vec<String> {
        let plan = self.json();
        let changes = plan["changes"].as_array().unwrap().iter();
        let mut actions: Vec<_> =
            changes.map(|c| format!("{} {}", c["action"].as_str().unwrap(), c["address"].as_str().unwrap())).collect();
        actions.sort();
        actions
    }
}
