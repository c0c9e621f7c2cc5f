//! Programs and data that some tests need.

use std::io::Write;
use std::path::{Path, PathBuf};

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Says that the calling test cannot run, which is a failure under CI.
pub fn missing<T>(what: &str) -> Option<T> {
    assert!(std::env::var_os("CI").is_none(), "this test needs {what}; scripts/setup installs it");
    skipped(what)
}

/// Says that the calling test cannot run, for want of something that cannot be installed.
pub fn skipped<T>(what: &str) -> Option<T> {
    // Written directly, because the test runner hides `eprintln!` when a test passes.
    _ = writeln!(std::io::stderr(), "SKIPPED {}: needs {what}", std::thread::current().name().unwrap_or("a test"));
    None
}

/// Use as `let Some(tofu) = program("tofu") else { return };`.
pub fn program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&path).chain(["/usr/sbin".into()]).map(|dir| dir.join(name));
    candidates.find(|file| file.is_file()).or_else(|| missing(&format!("`{name}`")))
}

/// Third-party data that is not in the repository: under `LECTERN_TEST_DATA`, else `../shared/data`.
/// Without that folder the test is skipped even under CI, since nothing can install it.
pub fn outside_data(path: &str) -> Option<PathBuf> {
    let root = std::env::var_os("LECTERN_TEST_DATA").map_or_else(|| repository().join("../shared/data"), PathBuf::from);
    if !root.exists() {
        return skipped(&format!("{path} under LECTERN_TEST_DATA"));
    }
    Some(root.join(path)).filter(|file| file.exists()).or_else(|| missing(path))
}

/// Polls until `condition` holds. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(180);
    while !condition() {
        assert!(std::time::Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}

/// A loopback port that was free a moment ago.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
