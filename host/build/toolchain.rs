//! Finds a Rust compiler that can make WebAssembly, fetching what is missing.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{Result, variable};

const WASI: &str = "wasm32-wasip2";
/// conda-forge has no WASI target. This one gives a core module.
const BARE: &str = "wasm32-unknown-unknown";
const CONDA_RUST: &str = "1.96.0";

pub struct Toolchain {
    pub rustc: PathBuf,
    pub target: &'static str,
}

impl Toolchain {
    /// `dir` keeps the conda-forge toolchain, if it comes to that.
    pub fn find(dir: &Path) -> Result<Self> {
        let prefix = dir.join("conda");
        let own = Self { rustc: variable("RUSTC").unwrap_or_else(|_| "rustc".into()), target: WASI };
        let conda = Self { rustc: prefix.join("bin/rustc"), target: BARE };
        if own.has_target() {
            return Ok(own);
        }
        if conda.has_target() {
            return Ok(conda);
        }
        if env::var("CARGO_NET_OFFLINE").is_ok_and(|offline| offline == "true") {
            return Err(missing_target(&["cargo is offline, so nothing was fetched".into()]));
        }

        let Err(rustup_failure) = own.install(Command::new("rustup").args(["target", "add", WASI])) else {
            println!("cargo::warning=added the {WASI} target with rustup, to compile the built-in lexicons");
            return Ok(own);
        };
        let Err(conda_failure) = conda.install(&mut micromamba(&prefix, &own.about("host")?)) else {
            let place = prefix.display();
            println!("cargo::warning=rustup cannot supply {WASI}, so conda-forge's Rust was installed in {place}");
            return Ok(conda);
        };
        Err(missing_target(&[format!("rustup: {rustup_failure}"), format!("micromamba: {conda_failure}")]))
    }

    pub fn makes_components(&self) -> bool {
        self.target == WASI
    }

    /// Where `rust-src` is when installed, and the path that the compiler uses for it when it is not.
    pub fn library_sources(&self) -> Result<(PathBuf, String)> {
        let sysroot = PathBuf::from(self.ask(&["--print", "sysroot"])?);
        Ok((sysroot.join("lib/rustlib/src/rust"), format!("/rustc/{}", self.about("commit-hash")?)))
    }

    fn has_target(&self) -> bool {
        self.ask(&["--print", "target-libdir", "--target", self.target]).is_ok_and(|dir| Path::new(&dir).is_dir())
    }

    fn install(&self, installer: &mut Command) -> Result<()> {
        run(installer)?;
        if self.has_target() { Ok(()) } else { Err(format!("{} still lacks the target", self.rustc.display())) }
    }

    fn about(&self, field: &str) -> Result<String> {
        let facts = self.ask(&["-vV"])?;
        let value = facts.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(": "));
        value.map(str::to_owned).ok_or_else(|| format!("`rustc -vV` gives no {field}"))
    }

    fn ask(&self, args: &[&str]) -> Result<String> {
        run(Command::new(&self.rustc).args(args))
    }
}

fn micromamba(prefix: &Path, host: &str) -> Command {
    let mut command = Command::new("micromamba");
    command.args(["create", "--yes", "--quiet", "--no-deps", "--override-channels", "--channel", "conda-forge"]);
    command.arg("--prefix").arg(prefix);
    let packages = ["rust".to_owned(), format!("rust-std-{host}"), format!("rust-std-{BARE}")];
    command.args(packages.map(|package| format!("{package}={CONDA_RUST}")));
    command
}

fn missing_target(attempts: &[String]) -> String {
    let attempts: String = attempts.iter().map(|attempt| format!("  {}\n", attempt.replace('\n', "\n    "))).collect();
    format!(
        "the built-in lexicons need Rust's {WASI} target, which is not installed\n{attempts}\
         With rustup (https://rustup.rs) and a network connection, this fixes it:\n\n    rustup target add {WASI}\n"
    )
}

/// What the command printed, or why it failed.
pub fn run(command: &mut Command) -> Result<String> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    match command.stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => Ok(text(&output.stdout)),
        Ok(output) => Err(text(&output.stderr)),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Err("not found".into()),
        Err(error) => Err(error.to_string()),
    }
}
