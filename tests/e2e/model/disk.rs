//! What is in the folder that the declarations manage.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

/// Something that Lectern makes or finds. The first field is a path from the managed folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Object {
    Folder(String),
    File(String),
    Link(String),
    /// With its text, which is `KEY=VALUE`.
    Line(String, String),
    /// With its marker.
    Block(String, String),
}

impl Object {
    pub fn path(&self) -> &str {
        let (Self::Folder(path) | Self::File(path) | Self::Link(path) | Self::Line(path, _) | Self::Block(path, _)) =
            self;
        path
    }

    pub fn is_part_of_file(&self) -> bool {
        matches!(self, Self::Line(..) | Self::Block(..))
    }

    /// A line's file and key, which is what `match` finds it by.
    pub fn line_key(&self) -> Option<(&str, &str)> {
        let Self::Line(path, text) = self else { return None };
        Some((path, key_of(text)))
    }

    pub fn contains(&self, other: &Self) -> bool {
        match self {
            Self::Folder(path) => is_below(other.path(), path),
            Self::File(path) => other.is_part_of_file() && other.path() == path,
            _ => false,
        }
    }
}

pub fn key_of(line: &str) -> &str {
    line.split_once('=').map_or(line, |(key, _)| key)
}

pub fn is_below(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
}

pub fn is_within(path: &str, folder: &str) -> bool {
    path == folder || is_below(path, folder)
}

/// The outermost first.
pub fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Folder,
    File(String),
    Link(String),
}

impl Node {
    /// The object, and what it holds beyond its name.
    pub fn object(&self, path: &str) -> (Object, String) {
        match self {
            Self::Folder => (Object::Folder(path.into()), String::new()),
            Self::File(_) => (Object::File(path.into()), String::new()),
            Self::Link(target) => (Object::Link(path.into()), target.clone()),
        }
    }
}

/// Each object with its value: a link's target, a block's content, or a line's text once for each time that it occurs.
pub type Objects = BTreeMap<Object, String>;

#[derive(Clone, Default, PartialEq)]
pub struct Disk {
    pub nodes: BTreeMap<String, Node>,
    /// Inodes and modification times, which tell a file that was left alone from one that was made again.
    pub stamps: BTreeMap<String, (u64, i64, i64)>,
}

impl Disk {
    pub fn read(top: &Path) -> Self {
        let mut disk = Self::default();
        for entry in walkdir::WalkDir::new(top).min_depth(1).into_iter().map(Result::unwrap) {
            let path = entry.path().strip_prefix(top).unwrap().to_str().unwrap().to_owned();
            let metadata = entry.path().symlink_metadata().unwrap();
            let node = if metadata.is_dir() {
                Node::Folder
            } else if metadata.is_symlink() {
                Node::Link(fs::read_link(entry.path()).unwrap().to_str().unwrap().into())
            } else {
                Node::File(fs::read_to_string(entry.path()).unwrap())
            };
            disk.stamps.insert(path.clone(), (metadata.ino(), metadata.mtime(), metadata.mtime_nsec()));
            disk.nodes.insert(path, node);
        }
        disk
    }

    /// Makes `top` hold exactly this, and writes only what differs.
    pub fn write(&self, top: &Path) {
        fs::create_dir_all(top).unwrap();
        let old = Self::read(top);
        for (path, node) in old.nodes.iter().rev().filter(|(path, node)| self.nodes.get(*path) != Some(node)) {
            let remove = if *node == Node::Folder { fs::remove_dir } else { fs::remove_file };
            remove(top.join(path)).unwrap();
        }
        for (path, node) in self.nodes.iter().filter(|(path, node)| old.nodes.get(*path) != Some(node)) {
            match node {
                Node::Folder => fs::create_dir(top.join(path)).unwrap(),
                Node::File(text) => fs::write(top.join(path), text).unwrap(),
                Node::Link(target) => symlink(target, top.join(path)).unwrap(),
            }
        }
    }

    /// Puts a node in place of whatever is in its way, with the folders above it.
    pub fn put(&mut self, path: &str, node: Node) {
        self.remove(path);
        self.nodes.extend(parents(path).map(|parent| (parent.to_owned(), Node::Folder)));
        self.nodes.insert(path.into(), node);
    }

    pub fn remove(&mut self, path: &str) {
        self.nodes.retain(|other, _| !is_within(other, path));
    }

    pub fn objects(&self) -> Objects {
        let mut objects: Objects = self.nodes.iter().map(|(path, node)| node.object(path)).collect();
        for (path, node) in &self.nodes {
            let Node::File(text) = node else { continue };
            let mut lines = text.lines();
            while let Some(line) = lines.next() {
                let (object, value) = match line.strip_prefix("# BEGIN ") {
                    Some(marker) => {
                        let content = lines.by_ref().take_while(|line| line.strip_prefix("# END ") != Some(marker));
                        (Object::Block(path.clone(), marker.into()), content.collect::<Vec<_>>().join("\n"))
                    }
                    None => (Object::Line(path.clone(), line.into()), line.into()),
                };
                objects.entry(object).or_default().push_str(&value);
            }
        }
        objects
    }

    pub fn listing(&self) -> String {
        let entries = self.nodes.iter().map(|(path, node)| match node {
            Node::Folder => format!("{path}/"),
            Node::File(text) => format!("{path} {text:?}"),
            Node::Link(target) => format!("{path} -> {target}"),
        });
        format!("[{}]", entries.collect::<Vec<_>>().join(", "))
    }
}
