//! The spellings of a path.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

/// One form for all the spellings that some file system takes for the same name.
pub fn fold(name: &OsStr) -> String {
    let ignorable = |c: &char| matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}');
    let name = name.to_string_lossy();
    let name = if name.is_ascii() { name } else { name.nfkc().filter(|c| !ignorable(c)).collect() };
    name.trim_end_matches(['.', ' ']).to_lowercase()
}

/// Removes `.` and `..` without looking at the disk.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = normal.pop(),
            Component::CurDir => {}
            part => normal.push(part),
        }
    }
    normal
}

/// Follows the links in as much of `path` as exists.
pub fn resolve(path: &Path) -> PathBuf {
    let found = path.ancestors().find_map(|known| Some((known.canonicalize().ok()?, path.strip_prefix(known).ok()?)));
    found.map_or_else(|| path.to_owned(), |(real, rest)| real.components().chain(rest.components()).collect())
}
