//! What is at a path. One command answers for a whole batch.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use lectern_sdk::{Json, Problem, Result, json, try_join_all};

use super::route::{Route, split};
use crate::bytes::{argument, spell};
use crate::context::{Context, Questions, garbled, records};
use crate::names::{self, Form};
use crate::script::Parameter::{Paths, Separator, Text};
use crate::script::{Access, Reads, Script, shell};

pub const PROBE: Script = Script {
    name: "probe",
    description: "look at the type, owner, mode and checksum of paths",
    access: Access::Read,
    parameters: &[
        Text("names"),
        Paths("hashed", Reads::Checksum),
        Separator(END_OF_HASHED),
        Paths("paths", Reads::Names),
    ],
    text: shell!("lib/missing", "probe"),
};

/// The script looks at it like any other path.
const END_OF_HASHED: &str = "/dev/null";

/// Keeps one command's arguments far below any system's limit.
pub const MOST_PATH_BYTES: usize = 96 << 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Node {
    #[default]
    Missing,
    /// Nothing can be said of it, not even that it is missing.
    Hidden,
    File,
    Directory,
    Symlink {
        target: String,
        to_directory: bool,
    },
    Special,
}

impl Node {
    /// Of one that exists.
    pub fn form(&self) -> Form {
        match self {
            Self::Directory => Form::Directory,
            Self::Symlink { .. } => Form::Link,
            Self::Special => Form::Special,
            Self::File | Self::Missing | Self::Hidden => Form::File,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stat {
    /// Without any symlink above its end.
    pub path: String,
    pub route: Rc<Route>,
    pub node: Node,
    pub mode: u32,
    pub size: u64,
    /// How many hard links it has.
    pub links: u64,
    pub inode: u64,
    /// The number, then the name if names were asked for.
    pub owner: [String; 2],
    pub group: [String; 2],
    /// Of a readable file, if it was asked for.
    pub sha256: Option<String>,
}

impl Stat {
    /// The name of what is there.
    pub fn name(&self) -> String {
        self.name_as(self.node.form())
    }

    pub fn name_as(&self, form: Form) -> String {
        names::node(&self.path, form)
    }

    pub fn exists(&self) -> bool {
        !matches!(self.node, Node::Missing | Node::Hidden)
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.node, Node::Directory | Node::Symlink { to_directory: true, .. })
    }

    pub fn type_name(&self) -> &'static str {
        match self.node {
            Node::Missing | Node::Hidden => "missing",
            Node::File => "file",
            Node::Directory => "directory",
            Node::Symlink { .. } => "symlink",
            Node::Special => "special file",
        }
    }

    /// What it is, for an entry that removes or replaces it.
    pub fn summary(&self) -> Option<Json> {
        match &self.node {
            Node::Missing | Node::Hidden => None,
            Node::Symlink { target, .. } => Some(json!({"target": target})),
            _ => Some(json!({"type": self.type_name()})),
        }
    }

    pub fn in_the_way(&self, path: &str, wanted: &str) -> Problem {
        Problem::failed(format!("{path} is a {}, not a {wanted}", self.type_name()))
            .hint("move it away, or declare another path")
    }
}

/// What to find out beyond type, mode and size.
#[derive(Clone, Copy, Default)]
pub struct Detail {
    pub sha256: bool,
    pub names: bool,
}

pub fn unreadable(path: &str) -> Problem {
    Problem::failed(format!("cannot read {path}, so its state is unknown"))
        .hint("set `sudo: true`, or log in as a user who may read it")
}

pub async fn stat(cx: &Context<'_>, path: &str, detail: Detail) -> Result<Stat> {
    thread_local!(static PATHS: Questions<(String, Detail), (Stat, Rc<str>)> = Default::default());
    let (stat, base) = cx.gather(&PATHS, (path.into(), detail), async |all| locate_all(cx, &all).await).await?;
    cx.objects.set_base(&base);
    cx.hard_links.saw(path, &stat);
    if stat.node == Node::Hidden || (detail.sha256 && stat.node == Node::File && stat.sha256.is_none()) {
        cx.tolerate(unreadable(path))?;
    }
    Ok(stat)
}

/// Probes the directories above the paths in the same command. Only a symlink among those takes another.
async fn locate_all(cx: &Context<'_>, questions: &[(String, Detail)]) -> Result<Vec<(Stat, Rc<str>)>> {
    let names = questions.iter().any(|(_, detail)| detail.names);
    let mut wanted = BTreeMap::<String, bool>::new();
    questions.iter().for_each(|(path, detail)| *wanted.entry(path.clone()).or_default() |= detail.sha256);
    let directories: BTreeSet<_> = questions.iter().map(|(path, _)| split(path).0).collect();
    let (mut found, mut base) = (BTreeMap::<String, Stat>::new(), String::new());
    let routes = loop {
        let mut look = |path: &str| match found.get(path) {
            Some(stat) => stat.node.clone(),
            None => {
                wanted.entry(path.into()).or_default();
                Node::Directory
            }
        };
        let routes: BTreeMap<_, _> =
            directories.iter().map(|path| (*path, Rc::new(Route::to(path, &mut look)))).collect();
        if wanted.is_empty() {
            break routes;
        }
        base = probe_all(cx, std::mem::take(&mut wanted), names, &mut found).await?;
    };
    let base: Rc<str> = names::node(base.trim_end_matches('/'), Form::Directory).into();
    let answer = |(path, _): &(String, Detail)| {
        let (directory, name) = split(path);
        let route = routes[directory].clone();
        (Stat { path: route.path_of(name), route, ..found[path].clone() }, base.clone())
    };
    Ok(questions.iter().map(answer).collect())
}

/// Adds what is at each path to `found`, with its checksum if that is wanted, and gives the working directory.
async fn probe_all(
    cx: &Context<'_>,
    wanted: BTreeMap<String, bool>,
    names: bool,
    found: &mut BTreeMap<String, Stat>,
) -> Result<String> {
    let mut paths: Vec<_> = wanted.into_iter().collect();
    paths.sort_by_key(|(_, hashed)| !hashed);
    let probe = async |paths: &[(String, bool)]| {
        let hashed = paths.iter().filter(|(_, hashed)| *hashed).count();
        let mut paths: Vec<_> = paths.iter().map(|(path, _)| path.as_str()).collect();
        let lists = [("hashed", &paths[..hashed]), ("paths", &paths[hashed..])].into_iter();
        let command = lists
            .fold(PROBE.command(), |command, (slot, paths)| command.texts(slot, paths.iter().copied().map(argument)));
        paths.insert(hashed, END_OF_HASHED);
        let (mut stats, base) =
            parse(&paths, &cx.read(command.text("names", names.to_string())).await?).ok_or_else(garbled)?;
        stats.remove(hashed);
        Result::<_>::Ok((stats, base))
    };
    let answers = try_join_all(batches(&paths, MOST_PATH_BYTES, |(path, _)| path.len() + 9).map(probe)).await?;
    let (stats, mut bases): (Vec<_>, Vec<_>) = answers.into_iter().unzip();
    found.extend(paths.into_iter().map(|(path, _)| path).zip(stats.into_iter().flatten()));
    Ok(bases.pop().unwrap_or_default())
}

/// Splits items into runs that each weigh at most `limit`, or hold one item.
pub fn batches<T>(mut items: &[T], limit: usize, weigh: impl Fn(&T) -> usize) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut total = 0;
        let fitting = items.iter().take_while(|item| {
            total += weigh(item);
            total <= limit
        });
        items.split_off(..fitting.count().max(1))
    })
}

/// What is at each path, and the working directory.
fn parse(paths: &[&str], answer: &[u8]) -> Option<(Vec<Stat>, String)> {
    let parts: Vec<_> = records(answer).collect();
    let [types @ .., details, hashes, base] = parts.as_slice() else { return None };
    if types.len() != paths.len() {
        return None;
    }
    let details = spell(details);
    let details: BTreeMap<_, _> = details
        .split_terminator("//\n")
        .map(|line| line.splitn(9, ':').collect::<Vec<_>>())
        .filter_map(|fields| Some((*fields.get(8)?, fields)))
        .collect();
    let hashes = spell(hashes);
    let mut hashes = hashes.as_bytes();
    let describe = |(path, record): (&&str, &&[u8])| {
        let (letter, rest) = record.split_first()?;
        let node = match letter {
            b'-' => return Some(Stat::default()),
            b'f' => Node::File,
            b'd' => Node::Directory,
            b'l' | b'L' => Node::Symlink { target: spell(rest.strip_suffix(b"\n")?), to_directory: *letter == b'L' },
            b's' => Node::Special,
            _ => Node::Hidden,
        };
        let sha256 = if node == Node::File { take_hash(&mut hashes, path) } else { None };
        let Some(fields) = details.get(path) else { return Some(Stat { node: Node::Hidden, ..Stat::default() }) };
        Some(Stat {
            node,
            mode: u32::from_str_radix(fields[0], 8).ok()?,
            size: fields[1].parse().ok()?,
            links: fields[2].parse().ok()?,
            inode: fields[7].parse().ok()?,
            owner: [fields[3].into(), fields[5].into()],
            group: [fields[4].into(), fields[6].into()],
            sha256,
            ..Stat::default()
        })
    };
    let stats = paths.iter().zip(types).map(describe).collect::<Option<_>>()?;
    Some((stats, spell(base.strip_suffix(b"\n").unwrap_or(base))))
}

/// Takes the next line of `sha256sum` if it is about `path`. Coreutils escapes odd names; BusyBox does not.
fn take_hash(lines: &mut &[u8], path: &str) -> Option<String> {
    let (escaped, line) = lines.strip_prefix(b"\\").map_or((false, *lines), |line| (true, line));
    let (hash, rest) = line.split_at_checked(64)?;
    let after = |name: &str| rest.get(2..)?.strip_prefix(name.as_bytes())?.strip_prefix(b"\n");
    *lines = if escaped {
        let name = path.replace('\\', "\\\\").replace('\n', "\\n");
        after(&name).or_else(|| after(&name.replace('\r', "\\r")))?
    } else {
        after(path)?
    };
    String::from_utf8(hash.into()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_without_a_checksum_does_not_take_its_neighbours() {
        let hash = "a".repeat(64);
        for line in [format!("\\{hash}  b\\nc\n"), format!("{hash}  b\nc\n")] {
            let answer = format!("f\0f\0-\x00600:1:1:0:0:::7:a//\n644:2:1:0:0:::8:b\nc//\n\0{line}\0/root\n\0");
            let (stats, _) = parse(&["a", "b\nc", "d"], answer.as_bytes()).unwrap();
            assert_eq!((stats[0].mode, &stats[0].sha256), (0o600, &None));
            assert_eq!((stats[1].size, &stats[1].sha256), (2, &Some(hash.clone())));
            assert_eq!(stats[2].node, Node::Missing);
        }
    }

    #[test]
    fn a_cut_answer_is_refused() {
        assert_eq!(parse(&["a", "b"], b"-\0-\0\0\0"), None);
    }
}
