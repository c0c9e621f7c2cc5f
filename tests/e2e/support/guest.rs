//! Components of the workspace's lexicon crates.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

/// The component of the package `lexicon-NAME`: from `LECTERN_PREBUILT`, or else built once by the
/// host's build script, with the toolchain that it uses for the built-in lexicons.
pub fn guest(name: &str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let prebuilt = std::env::var_os("LECTERN_PREBUILT").map(|dir| Path::new(&dir).join(format!("lexicon_{name}.wasm")));
    prebuilt.filter(|file| file.is_file()).unwrap_or_else(|| {
        let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
        built.entry(name.into()).or_insert_with(|| build(name)).clone()
    })
}

fn build(name: &str) -> PathBuf {
    let mut builder = Command::new(env!("LECTERN_GUEST_BUILDER"));
    builder.arg(name).env("CARGO", env!("CARGO")).env("CARGO_MANIFEST_DIR", env!("CARGO_MANIFEST_DIR"));
    let output = builder.env("LECTERN_GUEST_DIR", env!("LECTERN_GUEST_DIR")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().last().unwrap().into()
}
