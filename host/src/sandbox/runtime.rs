//! The process's one wasmtime engine, and what a component must be to run in it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;

use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Config, Engine};

use super::bindings::{Lexicon, LexiconPre};
use super::clock::Ticker;
use super::instance::Instance;
use crate::model::{OrFailed, Problem, Result};

/// The version of `wit/lexicon.wit`.
pub const WIT_VERSION: &str = "0.1.0";
const RECONCILER: &str = "lectern:lexicon/reconciler";
const BUILD_HINT: &str = "`lectern lexicon build` makes a lexicon's component";

pub struct Runtime {
    pub engine: Engine,
    pub ticker: Ticker,
    linker: Linker<Instance>,
}

impl Runtime {
    pub fn get() -> Result<&'static Self> {
        static RUNTIME: OnceLock<Result<Runtime>> = OnceLock::new();
        let runtime = RUNTIME.get_or_init(|| Self::new().or_failed(|| "cannot start the sandbox".into()));
        runtime.as_ref().map_err(Problem::clone)
    }

    fn new() -> wasmtime::Result<Self> {
        let mut config = Config::new();
        // Brokered calls run on the guest's stack, in the part that the guest may not use.
        config.epoch_interruption(true).max_wasm_stack(1 << 20).async_stack_size(4 << 20);
        // Traps are reported without offsets, and the tables for them are large.
        config.generate_address_map(false);
        let engine = Engine::new(&config)?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        Lexicon::add_to_linker::<_, HasSelf<_>>(&mut linker, |instance| instance)?;
        Ok(Self { ticker: Ticker::start(engine.clone())?, engine, linker })
    }

    pub fn compile(&self, bytes: &[u8]) -> Result<Component> {
        check_header(bytes)?;
        Component::from_binary(&self.engine, bytes).map_err(|error| {
            Problem::invalid(format!("it is a truncated or damaged component: {}", error.root_cause()))
                .hint("fetch or build it again")
        })
    }

    pub fn link(&self, component: &Component) -> Result<LexiconPre<Instance>> {
        let world = component.component_type();
        let mut exports = world.exports(&self.engine);
        match exports.find_map(|(name, _)| name.strip_prefix(RECONCILER)?.strip_prefix('@')) {
            Some(version) => check_version(version)?,
            None => {
                let message = format!("it is a component of another world: it does not export {RECONCILER}");
                return Err(Problem::invalid(message).hint(BUILD_HINT));
            }
        }
        self.linker.instantiate_pre(component).and_then(LexiconPre::new).map_err(|error| {
            Problem::invalid(format!("it does not fit the world lectern:lexicon@{WIT_VERSION}: {error:#}"))
                .hint("a lexicon may import only the broker and WASI 0.2")
        })
    }
}

/// Differs whenever code that was compiled earlier may no longer be loaded.
pub fn compatibility() -> Result<u64> {
    let mut hasher = DefaultHasher::new();
    Runtime::get()?.engine.precompile_compatibility_hash().hash(&mut hasher);
    env!("CARGO_PKG_VERSION").hash(&mut hasher);
    Ok(hasher.finish())
}

/// Refuses what is plainly not a component, without the cost of compiling it.
pub fn check_header(bytes: &[u8]) -> Result<()> {
    let message = match bytes {
        [0, b'a', b's', b'm', _, _, 1, 0, ..] => return Ok(()),
        [0, b'a', b's', b'm', _, _, 0, 0, ..] => "it is a core WebAssembly module, not a component",
        [] => "it is empty, not a WebAssembly component",
        _ => "it is not a WebAssembly component",
    };
    Err(Problem::invalid(message).hint(BUILD_HINT))
}

fn check_version(version: &str) -> Result<()> {
    if version == WIT_VERSION {
        return Ok(());
    }
    let numbers = |text: &str| text.split(['.', '-', '+']).take(3).map(|part| part.parse().ok()).collect();
    let (theirs, ours): (Vec<Option<u64>>, Vec<_>) = (numbers(version), numbers(WIT_VERSION));
    let (age, hint) = if theirs > ours {
        ("a newer", "upgrade Lectern, or use an earlier release of the lexicon")
    } else {
        ("an unsupported", "rebuild the lexicon with a current SDK")
    };
    let message =
        format!("it uses {age} version of the lexicon interface: {version}, where this Lectern has {WIT_VERSION}");
    Err(Problem::invalid(message).hint(hint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_that_of_the_wit_package() {
        assert!(include_str!("../../wit/lexicon.wit").starts_with(&format!("package lectern:lexicon@{WIT_VERSION};")));
    }

    #[test]
    fn versions_compare_as_numbers() {
        assert!(check_version("0.10.0").unwrap_err().message.contains("a newer"));
        assert!(check_version("0.0.9").unwrap_err().message.contains("an unsupported"));
    }
}
