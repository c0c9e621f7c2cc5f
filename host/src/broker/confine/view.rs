//! The file system as one command sees it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::places::{AllowedPlace, PlaceOrigin, Rights};
use super::protocol::{MountContent, MountNode};
use crate::broker::files::ResolvedPath;
use crate::model::ConfineMode;

const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
const STREAMS: [(&str, &str); 4] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];

/// Why a path is hidden even inside an allowed folder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hidden {
    /// State, secrets and Lectern's own files.
    Always,
    /// A repository's hooks run code and its settings hold tokens, so it has to be allowed by name.
    Repository,
    /// It is listed under `confine.hide`.
    ByChoice,
}

/// What is kept from a command, whatever it is allowed.
pub struct Protected {
    pub hidden: Vec<(PathBuf, Hidden)>,
    pub read_only: Vec<PathBuf>,
}

/// What a command finds at a path, and below it unless another layer says otherwise.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layer {
    Allowed(Rights),
    Hidden(Hidden),
    /// Protected from change inside a folder that may be written.
    ReadOnly,
}

pub struct View {
    layers: HashMap<PathBuf, Layer>,
    links: BTreeMap<PathBuf, PathBuf>,
    /// Those that lead to all of the above, and to where the command starts.
    folders: HashSet<PathBuf>,
}

impl View {
    /// Blocks. `entered` are folders that must exist, though nothing in them is allowed.
    pub fn new(places: &[AllowedPlace], protected: &Protected, entered: &[PathBuf]) -> Result<Self, String> {
        let mut view = Self { layers: HashMap::new(), links: BTreeMap::new(), folders: HashSet::new() };
        let hidden = hidden_paths(places, &protected.hidden);
        let read_only: Vec<_> = protected.read_only.iter().map(|path| ResolvedPath::new(path)).collect();
        let entered: Vec<_> = entered.iter().map(|path| ResolvedPath::new(path)).filter(ResolvedPath::is_dir).collect();

        view.layers.extend(hidden.iter().map(|(path, why)| (path.real.clone(), Layer::Hidden(*why))));
        let mut existing: Vec<_> = places.iter().filter(|place| place.resolved.exists()).collect();
        existing.sort_by_key(|place| &place.resolved.real);
        for place in existing {
            view.allow(place)?;
        }
        for file in read_only.iter().filter(|file| file.exists()) {
            if view.rights(&file.real) == Some(Rights::Write) {
                view.layers.insert(file.real.clone(), Layer::ReadOnly);
            }
        }
        let mut guarded_links = hidden.iter().map(|(path, _)| path).chain(&read_only).flat_map(|path| &path.links);
        if let Some(link) = guarded_links.find(|link| view.rights(&link.path) == Some(Rights::Write)) {
            return Err(format!(
                "{} must not change, but is a link in a folder that may be written",
                link.path.display()
            ));
        }
        let links = places.iter().map(|place| &place.resolved).chain(&entered).flat_map(|path| &path.links);
        view.links.extend(links.map(|link| (link.path.clone(), link.target.clone())));
        let allowed = view.layers.iter().filter(|(_, layer)| matches!(layer, Layer::Allowed(_)));
        let parents = allowed.map(|(path, _)| path).chain(view.links.keys()).filter_map(|path| path.parent());
        let ends = parents.chain(entered.iter().map(|dir| dir.real.as_path()));
        view.folders = ends.flat_map(Path::ancestors).map(Path::to_owned).collect();
        Ok(view)
    }

    /// Places come in order, so that those which this one lies in are there already.
    fn allow(&mut self, place: &AllowedPlace) -> Result<(), String> {
        let real = &place.resolved.real;
        if real.parent().is_none() {
            return Err("the whole file system cannot be allowed".into());
        }
        let adds = match self.layer(real) {
            _ if real.starts_with("/proc") || real == Path::new("/dev") => false,
            None => true,
            Some(Layer::Allowed(rights)) => rights < place.rights,
            Some(Layer::Hidden(Hidden::Repository)) => {
                matches!(place.origin, PlaceOrigin::Settings | PlaceOrigin::Host)
            }
            Some(Layer::Hidden(_)) => place.origin == PlaceOrigin::Host,
            Some(Layer::ReadOnly) => false,
        };
        if adds {
            self.layers.insert(real.clone(), Layer::Allowed(place.rights));
        }
        Ok(())
    }

    /// None where nothing is allowed.
    pub fn layer(&self, real: &Path) -> Option<Layer> {
        real.ancestors().find_map(|path| self.layers.get(path)).copied()
    }

    pub fn rights(&self, real: &Path) -> Option<Rights> {
        match self.layer(real)? {
            Layer::Allowed(rights) => Some(rights),
            Layer::ReadOnly => Some(Rights::Read),
            Layer::Hidden(_) => None,
        }
    }

    /// Whether it is there only because it leads to something else.
    pub fn leads_on(&self, real: &Path) -> bool {
        self.folders.contains(real) || self.links.contains_key(real)
    }

    /// The file system to build. `unreadable` is a file that covers hidden ones, and `replaced` maps files of the
    /// system to those that stand in for them.
    pub fn nodes(&self, mode: ConfineMode, unreadable: &Path, replaced: &[(PathBuf, PathBuf)]) -> Vec<MountNode> {
        let mut contents = BTreeMap::<PathBuf, MountContent>::new();
        if mode == ConfineMode::Enforce {
            contents.extend(DEVICES.map(|path| (path.into(), MountContent::Device(path.into()))));
            contents.extend(STREAMS.map(|(path, target)| (path.into(), MountContent::Link(target.into()))));
            // A write beside an allowed path must fail, and not vanish with the command.
            if !self.folders.contains(Path::new("/dev/shm")) {
                contents.insert("/dev/shm".into(), MountContent::SharedMemory);
            }
        }
        let around = |path: &Path| match path.parent().and_then(|parent| self.layer(parent)) {
            Some(Layer::Hidden(_)) => None,
            _ if mode == ConfineMode::Learn => Some(Rights::Write),
            _ => path.parent().and_then(|parent| self.rights(parent)),
        };
        for (path, layer) in &self.layers {
            let content = match (layer, around(path)) {
                (Layer::Hidden(_), None) => continue,
                (Layer::Allowed(_), Some(Rights::Write)) if mode == ConfineMode::Learn => continue,
                (Layer::Hidden(_), Some(_)) if path.is_dir() => MountContent::Cover,
                (Layer::Hidden(_), Some(_)) => MountContent::Readable(unreadable.into()),
                (Layer::Allowed(Rights::Write), _) => MountContent::Writable(path.clone()),
                (Layer::Allowed(Rights::Read) | Layer::ReadOnly, _) => MountContent::Readable(path.clone()),
            };
            // A mount cannot be renamed. Otherwise a protected file could be moved to where the next command is
            // not kept from it.
            for dir in path.ancestors().skip(1).take_while(|dir| self.rights(dir) == Some(Rights::Write)) {
                contents.entry(dir.into()).or_insert_with(|| MountContent::Writable(dir.into()));
            }
            contents.insert(path.clone(), content);
        }
        for (path, stand_in) in replaced {
            let path = if around(path).is_some() { ResolvedPath::new(path).real } else { path.clone() };
            if around(&path).is_none() || path.is_file() {
                contents.insert(path, MountContent::Readable(stand_in.clone()));
            }
        }
        contents.insert("/proc".into(), MountContent::Processes);
        let links = self.links.iter().map(|(path, target)| (path, MountContent::Link(target.clone())));
        for (path, content) in links.chain(self.folders.iter().map(|path| (path, MountContent::Folder))) {
            if around(path).is_none() && path.parent().is_some() {
                contents.entry(path.clone()).or_insert(content);
            }
        }
        contents
            .into_iter()
            .map(|(path, content)| MountNode { is_new: around(&path).is_none(), path, content })
            .collect()
    }
}

/// Those that exist, with what is hidden at the top of each allowed folder and the other names of each hidden file.
fn hidden_paths(places: &[AllowedPlace], named: &[(PathBuf, Hidden)]) -> Vec<(ResolvedPath, Hidden)> {
    let shared = places.iter().filter(|place| matches!(place.origin, PlaceOrigin::Settings | PlaceOrigin::Lexicon));
    let folders: BTreeSet<_> =
        shared.map(|place| &place.resolved).filter(|it| it.is_dir()).map(|it| &it.real).collect();
    let mut paths = Vec::new();
    for dir in &folders {
        let inside = [(dir.join(".git"), Hidden::Repository), (dir.join(".lectern"), Hidden::Always)];
        paths.extend(inside.into_iter().filter(|(path, _)| path.exists()));
    }
    for (path, why) in named {
        let Ok(file) = path.metadata() else { continue };
        if file.is_file() && file.nlink() > 1 {
            let is_same = |other: std::fs::Metadata| (other.dev(), other.ino()) == (file.dev(), file.ino());
            let all = folders.iter().flat_map(walkdir::WalkDir::new).flatten();
            paths.extend(
                all.filter(|entry| entry.path().symlink_metadata().is_ok_and(is_same))
                    .map(|entry| (entry.into_path(), *why)),
            );
        }
        paths.push((path.clone(), *why));
    }
    paths.into_iter().map(|(path, why)| (ResolvedPath::new(&path), why)).filter(|(path, _)| path.exists()).collect()
}
