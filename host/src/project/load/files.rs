//! A project or module file together with the files that it includes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::policies;
use crate::model::{Json, Problem, Result};
use crate::project::definitions::trust::TrustedParts;
use crate::project::syntax::node::{MapEntry, YamlNode};
use crate::project::syntax::source::{Spot, read_text};
use crate::project::syntax::yaml;
use crate::project::{limits, paths};

const VERSION: u64 = 1;
const SHARED_SECTIONS: [&str; 4] = ["vars", "locals", "resources", "outputs"];
const PROJECT_SECTIONS: [&str; 5] = ["environments", "secrets", "machines", "lexicons", "policy"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileRole {
    Project,
    Module,
}

pub struct FileSet {
    /// The first file.
    pub top: YamlNode,
    /// Of all the files, with links resolved.
    pub paths: HashSet<PathBuf>,
    sections: BTreeMap<String, Vec<MapEntry>>,
    /// By file: its `defaults.machine`, or that of the nearest file that includes it.
    default_machines: HashMap<String, YamlNode>,
}

impl FileSet {
    /// `named_at` is where the file was asked for.
    pub fn read(
        root: &Path,
        trust: Option<&TrustedParts>,
        name: &str,
        role: FileRole,
        named_at: Option<&Spot>,
        problems: &mut Vec<Problem>,
    ) -> Result<Self> {
        let mut reader = IncludeReader {
            root,
            trust,
            role,
            problems,
            sections: BTreeMap::new(),
            default_machines: HashMap::new(),
            seen: HashSet::new(),
            chain: Vec::new(),
        };
        let top = reader.file(name, named_at)?;
        let IncludeReader { mut sections, problems, seen, default_machines, .. } = reader;
        for (section, entries) in &mut sections {
            let mut first = HashMap::<String, Spot>::new();
            entries.retain(|entry| {
                let earlier = first.get(&entry.key).map(Spot::place);
                first.entry(entry.key.clone()).or_insert_with(|| entry.spot.clone());
                problems.extend(earlier.as_ref().map(|place| {
                    let problem = entry.spot.problem(format!("duplicate key `{}` in `{section}`", entry.key));
                    problem.hint(format!("it is first set at {place}"))
                }));
                earlier.is_none()
            });
        }
        Ok(Self { top, paths: seen, sections, default_machines })
    }

    pub fn default_machine(&self, resource: &MapEntry) -> Option<&YamlNode> {
        self.default_machines.get(&resource.spot.source.name)
    }

    pub fn section(&self, name: &str) -> &[MapEntry] {
        self.sections.get(name).map_or(&[], Vec::as_slice)
    }
}

struct OpenFile {
    /// With links resolved.
    path: PathBuf,
    name: String,
}

struct IncludeReader<'a> {
    root: &'a Path,
    trust: Option<&'a TrustedParts>,
    role: FileRole,
    problems: &'a mut Vec<Problem>,
    sections: BTreeMap<String, Vec<MapEntry>>,
    default_machines: HashMap<String, YamlNode>,
    seen: HashSet<PathBuf>,
    /// The files being read, outermost first.
    chain: Vec<OpenFile>,
}

impl IncludeReader<'_> {
    fn identity(&self, name: &str) -> PathBuf {
        let path = paths::absolute(self.root, name);
        path.canonicalize().unwrap_or(path)
    }

    fn file(&mut self, name: &str, named_at: Option<&Spot>) -> Result<YamlNode> {
        let path = self.identity(name);
        let withheld = self.trust.and_then(|trust| trust.withheld_file(&path));
        let text = withheld.map_or_else(|| read_text(&path), Err).map_err(|reason| {
            let message = format!("cannot read {name}: {reason}");
            named_at.map_or_else(|| Problem::invalid(&message), |spot| spot.problem(&message))
        })?;
        let top = yaml::parse(name, &text, self.problems)?;
        if !top.is_map() && !top.is_null() {
            return Err(top.spot.problem("the file must be a map, with keys such as `resources`"));
        }
        if let Some(version) = top.get("version").filter(|node| node.as_literal() != Some(&Json::from(VERSION))) {
            let problem =
                version.spot.problem(format!("this Lectern reads only version {VERSION} of the project file"));
            return Err(problem.hint("upgrade Lectern, or write `version: 1`"));
        }
        self.collect(&top);
        self.note_default_machine(name, &top);
        self.seen.insert(path.clone());
        self.chain.push(OpenFile { path, name: name.into() });
        for pattern in top.get("include").map_or(&[][..], YamlNode::items) {
            if let Err(problem) = self.include(pattern) {
                self.problems.push(problem);
            }
        }
        self.chain.pop();
        Ok(top)
    }

    fn note_default_machine(&mut self, name: &str, top: &YamlNode) {
        let defaults = top.get("defaults").inspect(|node| node.expect_keys("`defaults`", &["machine"], self.problems));
        // One with no value is kept to be refused: taken as left out, it would put everything on `local`.
        let own = defaults.and_then(|node| node.entry("machine")).map(|entry| &entry.value);
        let found = own.or_else(|| self.default_machines.get(&self.chain.last()?.name)).cloned();
        self.default_machines.extend(found.map(|node| (name.into(), node)));
    }

    fn collect(&mut self, top: &YamlNode) {
        let (sections, settings, what): (&[&str], &[&str], _) = match (self.role, self.chain.is_empty()) {
            (FileRole::Project, true) => (&PROJECT_SECTIONS, &["stack", "state"], "the project file"),
            (FileRole::Project, false) => (&PROJECT_SECTIONS, &[], "an included file"),
            (FileRole::Module, _) => (&["inputs"], &["stack"], "a module's file"),
        };
        let sections = [&SHARED_SECTIONS[..], sections].concat();
        let known = [settings, &["version", "include", "defaults"], &sections].concat();
        for entry in top.entries().iter().filter(|entry| !entry.key.starts_with("x-")) {
            if sections.contains(&entry.key.as_str()) {
                let entries = match entry.key.as_str() {
                    "policy" => policies::entries(&entry.value),
                    key => entry.value.map(&format!("`{key}`"), self.problems).to_vec(),
                };
                self.sections.entry(entry.key.clone()).or_default().extend(entries);
            } else if !known.contains(&entry.key.as_str()) {
                self.problems.push(entry.unknown_key(what, &known));
            }
        }
    }

    fn include(&mut self, node: &YamlNode) -> Result<()> {
        let spot = &node.spot;
        let pattern =
            node.as_str().ok_or_else(|| spot.problem("`include` takes paths or globs, with no expressions"))?;
        let literal = spot.path(pattern);
        let is_glob = pattern.contains(['*', '?', '[', '{']) && !self.identity(&literal).exists();
        for name in if is_glob { self.matches(pattern, spot)? } else { vec![literal] } {
            let path = self.identity(&name);
            if let Some(start) = self.chain.iter().position(|open| open.path == path).filter(|_| !is_glob) {
                let cycle: Vec<_> = self.chain[start..].iter().map(|open| open.name.as_str()).collect();
                return Err(spot.problem(format!("include cycle: {} -> {name}", cycle.join(" -> "))));
            }
            if self.seen.contains(&path) {
                continue;
            }
            if self.seen.len() >= limits::FILES || self.chain.len() > limits::MODULE_DEPTH {
                let (files, depth) = (limits::FILES, limits::MODULE_DEPTH);
                return Err(spot.problem(format!("includes pass the limit of {files} files or {depth} levels")));
            }
            if let Err(problem) = self.file(&name, Some(spot)) {
                self.problems.push(problem);
            }
        }
        Ok(())
    }

    /// No match is an error: taken as no resources, a mistyped glob would plan to delete them all.
    fn matches(&self, pattern: &str, spot: &Spot) -> Result<Vec<String>> {
        let first_wild = pattern.find(['*', '?', '[', '{']).unwrap_or_default();
        let (fixed, wild) = pattern.split_at(pattern[..first_wild].rfind('/').map_or(0, |slash| slash + 1));
        let glob = globset::GlobBuilder::new(wild).literal_separator(true).build();
        let glob = glob.map_err(|error| spot.problem(format!("invalid glob: {}", error.kind())))?.compile_matcher();
        let dir = spot.path(if fixed.is_empty() { "." } else { fixed });
        let start = paths::absolute(self.root, &dir);
        let depth = if wild.contains("**") { usize::MAX } else { wild.split('/').count() };
        let walk = walkdir::WalkDir::new(&start).min_depth(1).max_depth(depth).follow_links(true).sort_by_file_name();
        let mut names = Vec::new();
        for entry in walk.into_iter().filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
            let entry = match entry {
                Ok(entry) => entry,
                // A dangling or circular link, such as an editor's lock file.
                Err(error) if error.depth() > 0 && error.path().is_some_and(Path::is_symlink) => continue,
                Err(error) => return Err(spot.problem(format!("cannot search for `{pattern}`: {error}"))),
            };
            // Not even its name may be shown.
            if self.trust.is_some_and(|trust| entry.path().canonicalize().is_ok_and(|real| !(trust.may_read)(&real))) {
                continue;
            }
            let relative = entry.path().strip_prefix(&start).unwrap_or(entry.path());
            if entry.file_type().is_file() && glob.is_match(relative) {
                names.push(paths::join(&dir, &format!("./{}", relative.to_string_lossy())));
            }
        }
        if names.is_empty() {
            return Err(spot.problem(format!("`{pattern}` matches no file")));
        }
        Ok(names)
    }
}
