//! Makes a lexicon's component with its language's own tools.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Language, sdk};
use crate::model::{Event, Events, Json, OrFailed, Problem, Result};

/// What a build leaves in the lexicon's folder.
pub const COMPONENT: &str = "lexicon.wasm";
const RUST_TARGET: &str = "wasm32-wasip2";
const COMPONENTIZE_PY: &str = "componentize-py==0.25.1";

/// Returns the component's path. A failed build leaves the last good one in place.
pub fn build(dir: &Path, events: &Events) -> Result<PathBuf> {
    let dir = dir.canonicalize().or_failed(|| format!("cannot enter {}", dir.display()))?;
    let (language, builder) = (Language::of(&dir)?, Builder { dir: &dir, events });
    if !dir.join("sdk").exists() {
        builder.say("copying the SDK into sdk/");
        sdk::write_folder(&dir.join("sdk"), sdk::files(language))?;
    }
    let scratch = tempfile::Builder::new().prefix(".lectern-").tempdir_in(&dir);
    let scratch = scratch.or_failed(|| format!("cannot write in {}", dir.display()))?;
    let (draft, component) = (scratch.path().join(COMPONENT), dir.join(COMPONENT));
    match language {
        Language::Rust => builder.rust(&draft)?,
        Language::Python => builder.python(&draft)?,
        Language::Js => builder.js(&draft)?,
    }
    std::fs::rename(&draft, &component).or_failed(|| format!("cannot write {}", component.display()))?;
    Ok(component)
}

struct Builder<'a> {
    dir: &'a Path,
    events: &'a Events,
}

impl Builder<'_> {
    fn rust(&self, out: &Path) -> Result<()> {
        let libraries = capture(self.command("rustc").args(["--print", "target-libdir", "--target", RUST_TARGET]))?;
        if !Path::new(libraries.trim()).is_dir() {
            self.say(&format!("adding Rust's {RUST_TARGET} target"));
            run(self.command("rustup").args(["target", "add", RUST_TARGET]))
                .map_err(|problem| problem.hint(format!("a lexicon needs Rust's {RUST_TARGET} target")))?;
        }
        let mut cargo = self.command("cargo");
        cargo.args(["build", "--release", "--target", RUST_TARGET, "--message-format=json-render-diagnostics"]);
        let messages = capture(&mut cargo)?;
        let files = messages.lines().filter_map(|line| serde_json::from_str::<Json>(line).ok());
        let mut files = files.filter_map(|message| Some(message["filenames"].as_array()?.clone())).flatten();
        let built = files.rfind(|file| file.as_str().is_some_and(|file| file.ends_with(".wasm")));
        let built = built.as_ref().and_then(Json::as_str).ok_or_else(|| {
            Problem::failed("cargo made no component")
                .hint("Cargo.toml needs `crate-type = [\"cdylib\"]` under `[lib]`")
        })?;
        std::fs::copy(built, out).map(drop).or_failed(|| format!("cannot copy {built}"))
    }

    fn python(&self, out: &Path) -> Result<()> {
        let venv = self.dir.join(".venv");
        let tool = self.tool(venv.join("bin/componentize-py"), || {
            run(self.command("python3").args(["-m", "venv", ".venv"]))?;
            run(self.command(venv.join("bin/pip")).args(["install", "--quiet", COMPONENTIZE_PY]))
        })?;
        let mut componentize = self.command(tool);
        componentize.args(["--quiet", "-d", "sdk/wit", "-w", "lexicon", "componentize", "-p", ".", "-p", "sdk"]);
        componentize.args(["lectern_sdk._guest", "-o"]).arg(out);
        if venv.is_dir() {
            // This is where it looks for the lexicon's dependencies.
            componentize.env("VIRTUAL_ENV", venv);
        }
        run(&mut componentize)
    }

    fn js(&self, out: &Path) -> Result<()> {
        let tool = self.tool(self.dir.join("node_modules/.bin/componentize-js"), || {
            // Without the prefix, a folder with no package.json would install into one above it.
            run(self.command("npm").args(["install", "--prefix", ".", "--include=dev", "--no-audit", "--no-fund"]))
        })?;
        let mut componentize = self.command(tool);
        componentize.args(["sdk/src/component.js", "--wit", "sdk/wit", "--world-name", "lexicon"]);
        run(componentize.args(["--disable", "fetch-event", "--out"]).arg(out))
    }

    /// The lexicon's own copy of a tool, else the one on PATH, else a new own copy.
    fn tool(&self, own: PathBuf, install: impl FnOnce() -> Result<()>) -> Result<PathBuf> {
        let name = own.file_name().unwrap_or_default();
        let path = std::env::var_os("PATH").unwrap_or_default();
        let on_path = std::env::split_paths(&path).map(|dir| dir.join(name));
        if let Some(found) = std::iter::once(own.clone()).chain(on_path).find(|file| file.is_file()) {
            return Ok(found);
        }
        self.say(&format!("installing {} into this folder", name.display()));
        install().map(|()| own)
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir).stdin(Stdio::null()).stderr(Stdio::inherit());
        command
    }

    fn say(&self, message: &str) {
        self.events.emit(Event::Status { message: message.into() });
    }
}

/// All that the tool prints is a log, so it goes to standard error.
fn run(command: &mut Command) -> Result<()> {
    capture(command.stdout(std::io::stderr())).map(drop)
}

fn capture(command: &mut Command) -> Result<String> {
    let name = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let output = command.output().map_err(|error| {
        Problem::failed(format!("cannot run `{name}`: {error}")).hint(format!("install `{name}` and put it on PATH"))
    })?;
    if !output.status.success() {
        return Err(Problem::failed(format!("`{name}` failed ({})", output.status)).hint("its own messages are above"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
