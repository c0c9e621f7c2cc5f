//! Finds what a command was refused among all that it asked for, and says how to allow it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::places::{Rights, from_settings};
use super::protocol::{LastLink, NamedPath, PathUse};
use super::view::{Hidden, Layer, View};
use crate::broker::files::{Link, ResolvedPath};
use crate::broker::{ResourceSession, excerpt, lock, normalize};
use crate::model::{Destination, Problem, ProblemKind, name_some};

/// Where programs look for settings and services that they can do without.
const SYSTEM_SETTINGS: [&str; 8] =
    ["/etc", "/run", "/var/run", "/var/cache", "/var/db", "/var/lib/sss", "/usr", "/snap"];
pub const MOST_NAMED: usize = 8;

/// An entry under `confine` that would allow something.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum WantedAccess {
    Read(String),
    Write(String),
    Host(String),
    /// No entry allows it.
    Protected(String),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// Programs try it out of habit.
    Habit,
    /// One of the user's own settings files or programs, which a program may or may not need.
    Optional,
    /// The program was told that it failed.
    Failure,
    /// The program was told that it does not exist, and may have believed that.
    Misleading,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Refusal {
    /// The path or host, as the project would write it.
    pub subject: String,
    pub wanted: WantedAccess,
    pub weight: Weight,
}

impl Refusal {
    pub fn of_host(to: &Destination) -> Self {
        Self { subject: to.to_string(), wanted: WantedAccess::Host(to.to_string()), weight: Weight::Failure }
    }

    /// Such as `read site`.
    pub fn action(&self) -> String {
        let verb = match self.wanted {
            WantedAccess::Read(_) => "read",
            WantedAccess::Write(_) => "write",
            WantedAccess::Host(_) => "connect to",
            WantedAccess::Protected(_) => "use",
        };
        format!("{verb} {}", excerpt(&self.subject))
    }
}

/// Judges the paths that one command named.
pub struct PathJudge {
    pub view: View,
    pub root: PathBuf,
    pub home: Option<PathBuf>,
    pub cwd: PathBuf,
    /// The folders of `PATH`, and that of the program.
    pub program_dirs: Vec<PathBuf>,
    /// Its workdir and cache, where a stale link is the program's to repair.
    pub own: Vec<PathBuf>,
}

impl PathJudge {
    /// Blocks. None if the command found the path as it really is, and could use it.
    pub fn judge(&self, named: &NamedPath) -> Option<Refusal> {
        let (path, used) = (Path::new(&named.path), named.used);
        // Most of what programs look for is not there, which one call tells.
        let is_absent = || path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound);
        if matches!(used, PathUse::Look | PathUse::Read) && is_absent() {
            return None;
        }
        let resolved = match named.last_link {
            LastLink::Followed => ResolvedPath::new(path),
            LastLink::Itself => ResolvedPath::unfollowed(path),
        };
        let (real, view) = (&resolved.real, &self.view);
        let writes = matches!(used, PathUse::Write | PathUse::MakeFolder | PathUse::Connect);
        let lost_link =
            resolved.links.iter().find(|link| view.rights(&link.path).is_none() && !view.leads_on(&link.path));
        let is_found = lost_link.is_none() && (view.rights(real).is_some() || view.leads_on(real));
        let is_granted =
            lost_link.is_none() && view.rights(real) >= Some(if writes { Rights::Write } else { Rights::Read });
        let is_moot = match used {
            PathUse::Look | PathUse::MakeFolder if is_found && resolved.exists() => true,
            PathUse::Look | PathUse::Read | PathUse::Connect => !resolved.exists(),
            PathUse::Write | PathUse::MakeFolder => false,
        };
        if is_granted || is_moot || ["/proc", "/sys", "/dev"].iter().any(|dir| real.starts_with(dir)) {
            return None;
        }
        // Allowing a path by its spelling also brings the links on its way.
        let is_outside = |link: &Link| !link.path.starts_with(&self.root);
        let named = if lost_link.is_some_and(is_outside) { normalize(path) } else { real.clone() };
        let subject = self.shown(&named);
        let wanted = match view.layer(real) {
            Some(Layer::Hidden(Hidden::ByChoice)) => return None,
            Some(Layer::Hidden(_)) if used == PathUse::Look => return None,
            Some(Layer::Hidden(Hidden::Always) | Layer::ReadOnly) => WantedAccess::Protected(subject.clone()),
            _ if used == PathUse::Connect => WantedAccess::Write(subject.clone()),
            _ if writes => WantedAccess::Write(self.shown(self.folder_to_write(&named))),
            _ if lost_link.is_some() && view.rights(real).is_some() => WantedAccess::Read(self.shown(&normalize(path))),
            _ => WantedAccess::Read(subject.clone()),
        };
        let weight = match self.weight_of_settings(path, real, used) {
            _ if matches!(wanted, WantedAccess::Protected(_)) && resolved.is_dir() => Weight::Habit,
            _ if view.layer(real).is_some() && lost_link.is_none() && !real.starts_with("/usr") => Weight::Failure,
            Some(weight) => weight,
            None if resolved.exists() && used != PathUse::Connect => Weight::Misleading,
            None => Weight::Failure,
        };
        Some(Refusal { subject, wanted, weight })
    }

    /// None for a path that is not of the kind that programs try on their own.
    fn weight_of_settings(&self, spelled: &Path, real: &Path, used: PathUse) -> Option<Weight> {
        let is_apart = |dir: &Path| real.starts_with(dir) && !self.root.starts_with(dir);
        let in_home = self.home.as_ref().and_then(|home| Some((home, real.strip_prefix(home).ok()?.iter().next()?)));
        let is_dotfile =
            in_home.is_some_and(|(home, top)| top.as_encoded_bytes().starts_with(b".") && is_apart(&home.join(top)));
        let is_program =
            self.program_dirs.iter().any(|dir| spelled.parent() == Some(dir) || real.parent() == Some(dir));
        if used == PathUse::Connect && !real.ends_with("nscd/socket") {
            None
        } else if real == self.cwd
            || self.program_dirs.iter().any(|dir| dir == real)
            || self.own.iter().any(|dir| spelled.starts_with(dir))
            || ["/tmp", "/var/tmp"].iter().any(|dir| real == Path::new(dir))
            || SYSTEM_SETTINGS.iter().any(|dir| is_apart(dir.as_ref()))
        {
            Some(Weight::Habit)
        } else if is_dotfile || (is_program && !real.starts_with(&self.root)) {
            Some(if real.is_file() { Weight::Optional } else { Weight::Habit })
        } else {
            None
        }
    }

    /// Writing a file mostly takes its folder, for a lock or a new copy. The widest folders are never proposed.
    fn folder_to_write<'a>(&self, path: &'a Path) -> &'a Path {
        let is_wide =
            |dir: &Path| dir.parent().is_none() || self.home.as_ref().is_some_and(|home| home.starts_with(dir));
        path.ancestors().find(|dir| dir.is_dir()).filter(|dir| !is_wide(dir)).unwrap_or(path)
    }

    fn shown(&self, path: &Path) -> String {
        let in_home = self.home.as_ref().and_then(|home| path.strip_prefix(home).ok());
        match (path.strip_prefix(&self.root), in_home) {
            (Ok(rest), _) if rest.as_os_str().is_empty() => ".".into(),
            (Ok(rest), _) => rest.display().to_string(),
            (_, Some(rest)) => format!("~/{}", rest.display()),
            _ => path.display().to_string(),
        }
    }
}

/// The entries as YAML, such as `read: [site], hosts: [example.com]`, without those that another covers.
pub fn entries(wanted: &BTreeSet<WantedAccess>) -> String {
    let quoted = |text: &String| {
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-~".contains(c))
            && text.contains(|c: char| c.is_ascii_alphabetic());
        if is_plain { text.clone() } else { serde_json::json!(text).to_string() }
    };
    let is_covered = |path: &String, by: fn(String) -> WantedAccess, skipped: usize| {
        let mut above = Path::new(path).ancestors().skip(skipped).map(|dir| dir.display().to_string());
        above.any(|dir| {
            wanted.contains(&by(if dir.is_empty() && !path.starts_with('~') { ".".into() } else { dir }))
                && (skipped == 0 || path != ".")
        })
    };
    let (mut read, mut write, mut hosts) = (Vec::new(), Vec::new(), Vec::new());
    for entry in wanted {
        match entry {
            WantedAccess::Read(path)
                if !is_covered(path, WantedAccess::Read, 1) && !is_covered(path, WantedAccess::Write, 0) =>
            {
                read.push(quoted(path))
            }
            WantedAccess::Write(path) if !is_covered(path, WantedAccess::Write, 1) => write.push(quoted(path)),
            WantedAccess::Host(host) => hosts.push(quoted(host)),
            _ => {}
        }
    }
    let lists = [("read", read), ("write", write), ("hosts", hosts)].into_iter().filter(|(_, list)| !list.is_empty());
    lists.map(|(key, list)| format!("{key}: [{}]", list.join(", "))).collect::<Vec<_>>().join(", ")
}

/// Such as `read site, connect to example.com`.
pub fn actions(refusals: &[&Refusal]) -> String {
    let actions: BTreeSet<_> = refusals.iter().map(|refusal| refusal.action()).collect();
    name_some(&actions, actions.len(), MOST_NAMED)
}

/// The line that would allow these.
pub fn remedy(lexicon: &str, refusals: &[&Refusal]) -> String {
    match entries(&refusals.iter().take(4 * MOST_NAMED).map(|refusal| refusal.wanted.clone()).collect()) {
        none if none.is_empty() => {
            "no setting lets a confined command see state or a secret's file, or change the project's own files".into()
        }
        entries => format!("to allow that, add to `lexicons.{lexicon}.confine`: {{ {entries} }}"),
    }
}

/// Adds to a resource's failure what the last of its commands was refused.
pub fn explain(session: &ResourceSession, mut problem: Problem) -> Problem {
    let refusals = lock(&session.refused_to_command).clone();
    let is_quoted = |refusal: &Refusal| {
        Path::new(&refusal.subject)
            .file_name()
            .is_some_and(|name| problem.message.contains(&format!("/{}", name.display())))
    };
    let (causes, others): (Vec<_>, Vec<_>) =
        refusals.iter().partition(|refusal| refusal.weight >= Weight::Failure || is_quoted(refusal));
    let optional: Vec<_> = others.into_iter().filter(|refusal| refusal.weight == Weight::Optional).collect();
    if problem.kind != ProblemKind::Failed || (causes.is_empty() && optional.is_empty()) {
        return problem;
    }
    let lexicon = &session.grant.lexicon;
    let mut hints = Vec::from_iter(problem.context.hint.take());
    if !causes.is_empty() {
        problem.kind = ProblemKind::Denied;
        problem.message += &format!("\nconfinement did not let it {}", actions(&causes));
        hints.insert(0, remedy(lexicon, &causes) + &notes_on_settings(session));
    }
    if !optional.is_empty() {
        hints.push(format!("it may also need to {}; {}", actions(&optional), remedy(lexicon, &optional)));
    }
    session.grant.redactor.scrub_problem(&mut problem);
    problem.hint(hints.join("\n"))
}

/// Follows a remedy, and says why the settings may not do what they seem to.
pub fn notes_on_settings(session: &ResourceSession) -> String {
    let broker = session.broker();
    let listed = session.grant.confinement.iter().flat_map(|setup| &setup.allowed.write);
    let absent = listed.filter(|path| from_settings(&broker.setup.root, path).try_exists().is_ok_and(|exists| !exists));
    let absent = absent.map(|path| format!("\n`write` lists {}, which has to exist before it counts", excerpt(path)));
    let revision = broker.untrusted.get().map(|tree| &tree.revision);
    let untrusted =
        revision.map(|it| format!("\n`--untrusted` always confines, and only the settings of `{it}` count"));
    absent.chain(untrusted).collect()
}
