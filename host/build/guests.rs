//! Compiles lexicon crates to components with a nested cargo.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::toolchain::{self, Toolchain};
use crate::{Result, read, variable, write};

/// Of the outer build's settings, only those that say how to fetch crates and share cores apply here.
const INHERITED: [&str; 6] =
    ["CARGO_HOME", "CARGO_HTTP_", "CARGO_NET_", "CARGO_REGISTR", "CARGO_MAKEFLAGS", "CARGO_BUILD_JOBS"];

pub fn file_name(name: &str) -> String {
    format!("lexicon_{}.wasm", name.replace('-', "_"))
}

/// Compiles the packages `lexicon-NAME` under `dir`, and returns the folder of their components.
pub fn compile(workspace: &Path, dir: &Path, profile: &str, names: &[&str]) -> Result<PathBuf> {
    let components = dir.join("components").join(profile);
    let unusable = |error| format!("cannot use {}: {error}", dir.display());
    fs::create_dir_all(&components).map_err(unusable)?;
    let lock = fs::File::create(dir.join("lock")).map_err(unusable)?;
    lock.lock().map_err(unusable)?;

    let toolchain = Toolchain::find(dir)?;
    let mut cargo = cargo(workspace, &dir.join("target"), &toolchain)?;
    cargo.args(["build", "--locked", "--target", toolchain.target, "--profile", profile]);
    cargo.args(names.iter().map(|name| format!("--package=lexicon-{name}")));
    toolchain::run(&mut cargo).map_err(|output| format!("cannot compile the lexicons:\n{output}"))?;

    let built = dir.join("target").join(toolchain.target).join(profile);
    for file in names.iter().map(|name| file_name(name)) {
        let bytes = read(&built.join(&file))?;
        let component = if toolchain.makes_components() { bytes } else { wrap(&bytes)? };
        write(&components.join(&file), &component)?;
    }
    Ok(components)
}

fn cargo(workspace: &Path, target_dir: &Path, toolchain: &Toolchain) -> Result<Command> {
    let mut cargo = Command::new(variable("CARGO").unwrap_or_else(|_| "cargo".into()));
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if name.starts_with("CARGO_") && !INHERITED.iter().any(|prefix| name.starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    // Empty values also override cargo's configuration files.
    cargo.envs([("RUSTC_WRAPPER", ""), ("RUSTC_WORKSPACE_WRAPPER", "")]);
    cargo.envs([("CARGO_TARGET_DIR", target_dir), ("CARGO_BUILD_BUILD_DIR", target_dir), ("RUSTC", &toolchain.rustc)]);
    cargo.env("CARGO_ENCODED_RUSTFLAGS", path_remappings(workspace, toolchain)?.join("\x1f"));
    cargo.current_dir(workspace);
    Ok(cargo)
}

/// A component's bytes join the plan digest, so they must not hold this machine's paths.
fn path_remappings(workspace: &Path, toolchain: &Toolchain) -> Result<Vec<String>> {
    let cargo_home = variable("CARGO_HOME").ok().or_else(|| Some(env::home_dir()?.join(".cargo")));
    let registries = cargo_home.and_then(|home| fs::read_dir(home.join("registry/src")).ok());
    let mut paths: Vec<_> =
        registries.into_iter().flatten().flatten().map(|registry| (registry.path(), "/crates".to_owned())).collect();
    paths.sort();
    // The last match wins, and the others may lie inside the workspace.
    paths.insert(0, (workspace.to_owned(), "/lectern".to_owned()));
    paths.push(toolchain.library_sources()?);
    Ok(paths.iter().map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display())).collect())
}

/// Makes a component of a core module, from the WIT that wit-bindgen left in it.
fn wrap(module: &[u8]) -> Result<Vec<u8>> {
    let encoder = wit_component::ComponentEncoder::default().validate(true).module(module);
    encoder.and_then(|mut encoder| encoder.encode()).map_err(|error| format!("cannot make a component: {error:#}"))
}
