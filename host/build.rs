//! Embeds the built-in lexicons, compiling them first unless prebuilt ones are at hand, and the C SDK's bindings.
//!
//! The tests and `scripts/package` run this program too, as `build-script-build NAME [PROFILE]`, to compile one more
//! lexicon with the same toolchain. It then prints the component's path.

#[path = "build/c_bindings.rs"]
mod c_bindings;
#[path = "build/guests.rs"]
mod guests;
#[path = "build/toolchain.rs"]
mod toolchain;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use sha2::{Digest, Sha256};

type Result<T> = std::result::Result<T, String>;

const BUILT_IN: [&str; 4] = ["ansible", "machine", "render", "terraform"];

fn main() -> ExitCode {
    let outcome = match env::args().nth(1) {
        Some(name) => compile_one(&name),
        None => embed_built_ins().and_then(|()| embed_c_bindings()),
    };
    outcome.inspect_err(|message| eprintln!("error: {message}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn compile_one(name: &str) -> Result<()> {
    let workspace = workspace(&variable("CARGO_MANIFEST_DIR")?);
    let profile = env::args().nth(2).unwrap_or_else(|| "lexicon-dev".into());
    let folder = guests::compile(&workspace, &variable("LECTERN_GUEST_DIR")?, &profile, &[name])?;
    println!("{}", folder.join(guests::file_name(name)).display());
    Ok(())
}

fn embed_built_ins() -> Result<()> {
    let (package, out) = (variable("CARGO_MANIFEST_DIR")?, variable("OUT_DIR")?);
    let guest_dir = guest_dir(&out);
    let builder = env::current_exe().map_err(|error| format!("cannot find the build script: {error}"))?;
    println!("cargo::rustc-env=LECTERN_GUEST_BUILDER={}", builder.display());
    println!("cargo::rustc-env=LECTERN_GUEST_DIR={}", guest_dir.display());
    println!("cargo::rerun-if-env-changed=LECTERN_PREBUILT");

    let packaged = Some(package.join("prebuilt")).filter(|folder| folder.is_dir());
    let folder = match variable("LECTERN_PREBUILT").ok().or(packaged) {
        Some(folder) => {
            BUILT_IN.iter().for_each(|name| watch(&folder.join(guests::file_name(name))));
            folder
        }
        None => {
            let workspace = workspace(&package);
            let shared =
                ["Cargo.toml", "Cargo.lock", "sdk/rust/Cargo.toml", "sdk/rust/src", "wit/lexicon.wit", "yaml-reader"];
            shared.iter().for_each(|path| watch(&workspace.join(path)));
            BUILT_IN.iter().for_each(|name| watch(&workspace.join("lexicons").join(name)));
            let release = env::var("PROFILE").is_ok_and(|profile| profile == "release");
            guests::compile(&workspace, &guest_dir, if release { "lexicon" } else { "lexicon-dev" }, &BUILT_IN)?
        }
    };

    let mut table = String::new();
    for name in BUILT_IN {
        let file = guests::file_name(name);
        let bytes = read(&folder.join(&file))?;
        write(&out.join(&file), &bytes)?;
        let sha256: String = Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
        table += &format!("BuiltIn {{ name: {name:?}, sha256: {sha256:?}, bytes: include_bytes!({file:?}) }},\n");
    }
    write(&out.join("built_in.rs"), format!("[\n{table}]").as_bytes())
}

fn embed_c_bindings() -> Result<()> {
    let wit = variable("CARGO_MANIFEST_DIR")?.join("wit/lexicon.wit");
    watch(&wit);
    c_bindings::generate(&wit, &variable("OUT_DIR")?)
}

/// Check, clippy and test builds each have their own `OUT_DIR`, but can share what lies beside `build`.
fn guest_dir(out: &Path) -> PathBuf {
    let profile = out.ancestors().find(|dir| dir.ends_with("build")).and_then(Path::parent);
    profile.unwrap_or(out).join("lexicons")
}

fn workspace(package: &Path) -> PathBuf {
    package.parent().unwrap_or(package).to_owned()
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

fn variable(name: &str) -> Result<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from).ok_or_else(|| format!("{name} is not set"))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// Replaces the file in one step, since a running test may be reading it.
fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let draft = path.with_extension("draft");
    let written = fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, path));
    written.map_err(|error| format!("cannot write {}: {error}", path.display()))
}
