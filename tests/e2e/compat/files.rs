//! A project's folder as data, since git keeps neither modes nor empty folders.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::support::Project;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Folder,
    File { mode: u32, text: String },
    Link(PathBuf),
}

/// By path from the project's root.
pub type Files = BTreeMap<String, Entry>;

/// Everything but Lectern's own folder.
pub fn read(project: &Project) -> Files {
    let entries = walkdir::WalkDir::new(project.root()).min_depth(1).into_iter();
    let entries = entries.filter_entry(|entry| entry.file_name() != ".lectern").map(|entry| {
        let path = entry.unwrap().path().to_owned();
        let metadata = path.symlink_metadata().unwrap();
        let entry = if metadata.is_dir() {
            Entry::Folder
        } else if metadata.is_symlink() {
            Entry::Link(fs::read_link(&path).unwrap())
        } else {
            Entry::File { mode: metadata.permissions().mode() & 0o777, text: fs::read_to_string(&path).unwrap() }
        };
        (path.strip_prefix(project.root()).unwrap().to_str().unwrap().to_owned(), entry)
    });
    entries.collect()
}

pub fn write(project: &Project, files: &Files) {
    for (path, entry) in files {
        let path = project.path(path);
        match entry {
            Entry::Folder => fs::create_dir_all(path).unwrap(),
            Entry::Link(target) => symlink(target, path).unwrap(),
            Entry::File { mode, text } => {
                fs::write(&path, text).unwrap();
                fs::set_permissions(path, Permissions::from_mode(*mode)).unwrap();
            }
        }
    }
}
