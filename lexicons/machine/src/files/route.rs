//! Where a path really leads, so that all its spellings name one object.

use std::collections::VecDeque;

use super::Node;

/// As many as Linux follows.
pub const MOST_LINKS: usize = 40;

/// The way to a directory. Its paths have no symlink above their end, and start with `/` or `.`; the root is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Route {
    pub directory: String,
    /// The directories on the way that are not there.
    pub missing: Vec<String>,
    /// What was met instead of a directory. Only the last can be anything but a link to one.
    pub detours: Vec<Detour>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Detour {
    pub path: String,
    pub node: Node,
    /// What was left of the way.
    rest: VecDeque<String>,
}

/// The directory and the name in it. A path that ends in no name is a directory itself.
pub fn split(path: &str) -> (&str, Option<&str>) {
    match path.rsplit_once('/').unwrap_or((".", path)) {
        (_, "" | "." | "..") => (path, None),
        ("", name) => ("/", Some(name)),
        (directory, name) => (directory, Some(name)),
    }
}

fn parts(path: &str) -> impl DoubleEndedIterator<Item = String> {
    path.split('/').filter(|part| !matches!(*part, "" | ".")).map(String::from)
}

impl Route {
    /// Follows `directory`, with `look` telling what is at each path.
    pub fn to(directory: &str, look: impl FnMut(&str) -> Node) -> Self {
        let start = if directory.starts_with('/') { "" } else { "." };
        Self { directory: start.into(), ..Self::default() }.along(parts(directory).collect(), look)
    }

    /// The route once a directory is to take the place of this detour.
    pub fn through_new_directory(&self, detour: usize) -> Self {
        let Detour { path, rest, .. } = self.detours[detour].clone();
        let start = Self { directory: path.clone(), missing: vec![path], detours: self.detours[..detour].to_vec() };
        start.along(rest, |_| Node::Missing)
    }

    fn along(mut self, mut rest: VecDeque<String>, mut look: impl FnMut(&str) -> Node) -> Self {
        let mut is_blocked = false;
        while let Some(part) = rest.pop_front() {
            if part == ".." && self.directory != "." && !self.directory.ends_with("/..") {
                self.directory.truncate(self.directory.rfind('/').unwrap_or(0));
                continue;
            }
            let path = format!("{}/{part}", self.directory);
            match if is_blocked || part == ".." { Node::Directory } else { look(&path) } {
                Node::Directory | Node::Hidden => {}
                Node::Missing => self.missing.push(path.clone()),
                node => {
                    self.detours.push(Detour { path: path.clone(), node: node.clone(), rest: rest.clone() });
                    if let Node::Symlink { target, to_directory: true } = node
                        && self.detours.len() <= MOST_LINKS
                    {
                        parts(&target).rev().for_each(|part| rest.push_front(part));
                        self.directory.truncate(if target.starts_with('/') { 0 } else { usize::MAX });
                        continue;
                    }
                    is_blocked = true;
                }
            }
            self.directory = path;
        }
        self
    }

    pub fn path_of(&self, name: Option<&str>) -> String {
        name.map_or_else(|| self.directory.clone(), |name| format!("{}/{name}", self.directory))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(directory: &str) -> Route {
        let link = |target: &str| Node::Symlink { target: target.into(), to_directory: true };
        Route::to(directory, |path| match path {
            "./near" => link("real/sub"),
            "./far" => link("/srv"),
            "./file" => Node::File,
            "./real" | "./real/sub" | "/srv" => Node::Directory,
            _ => Node::Missing,
        })
    }

    #[test]
    fn links_are_followed_before_a_step_back() {
        assert_eq!(route("near/..").directory, "./real");
        assert_eq!(route("far/a").directory, "/srv/a");
        assert_eq!(route("real/../../up").directory, "./../up");
        assert_eq!(route("/").directory, "");
    }

    #[test]
    fn what_is_missing_or_in_the_way_is_noted() {
        assert_eq!(route("near/a/b").missing, ["./real/sub/a", "./real/sub/a/b"]);
        let blocked = route("file/a");
        assert_eq!((blocked.detours[0].node.clone(), blocked.missing.len()), (Node::File, 0));
        assert_eq!(route("near/a").through_new_directory(0).missing, ["./near", "./near/a"]);
    }
}
