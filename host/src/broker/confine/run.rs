//! One confined command, from its order to the account of what it was refused.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::descriptors::file_in_memory;
use super::places::{self, AllowedPlace, CommandPlaces, PlaceOrigin, Rights};
use super::protocol::{
    AllowedHost, ConnectionOutcome, HelperReport, Listener, NamedPath, Order, ProgramCall, Reach, Surroundings,
};
use super::refusals::{self, MOST_NAMED, PathJudge, Refusal, WantedAccess, Weight};
use super::temporary::TemporaryFolder;
use super::view::{Hidden, Protected, View};
use super::{ConfinedProcess, ConfinementSetup, cannot_confine, confinement_obstacle};
use crate::broker::call::CallAttempt;
use crate::broker::files::ResolvedPath;
use crate::broker::{ResourceSession, folder, lock, not_sent};
use crate::model::{
    CallRecord, ConfineMode, Destination, Event, Mode, OrFailed, Problem, ProposedHosts, Result, sha256,
};

/// Starts the record of a connection in the history.
pub const CONNECTION: &str = "connect to ";

/// In the command's own network, where the allowed names get the addresses that follow it.
const PROXY: SocketAddr = SocketAddr::new(IpAddr::V4(FIRST_ADDRESS), 3128);
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 77, 0, 1);
const NAME_SERVICES: &str = "passwd: files\ngroup: files\nhosts: files\nservices: files\n";
const POLL: Duration = Duration::from_millis(200);

pub struct ConfinedRun {
    session: Arc<ResourceSession>,
    attempt: CallAttempt,
    order: Order,
    temporary: TemporaryFolder,
    /// None until the command is started.
    report: Option<BufReader<File>>,
    /// A line of the report whose end is yet to be written.
    line: Vec<u8>,
    judge: PathJudge,
    /// Project files that do not exist, in a folder where the command could make them.
    absent_files: Vec<PathBuf>,
    paths: Vec<NamedPath>,
    refusals: BTreeSet<Refusal>,
    not_run: Option<Problem>,
}

impl ConfinedRun {
    /// Blocks.
    pub fn prepare(
        session: Arc<ResourceSession>,
        attempt: CallAttempt,
        mut call: CommandPlaces,
        mut invocation: ProgramCall,
    ) -> Result<Self> {
        let unconfinable = |reason: &str| cannot_confine(&session.grant.lexicon, reason);
        let setup = session.grant.confinement.as_ref().ok_or_else(|| unconfinable("it has no settings for that"))?;
        confinement_obstacle().map_or(Ok(()), |reason| Err(unconfinable(reason)))?;
        let (root, scratch) = (session.broker().setup.root.clone(), session.broker().scratch()?);
        let failed = || "cannot prepare a confined command".to_owned();
        let scratch_dir = ResolvedPath::new(&scratch).real;
        let temporary = session.broker().temporary_folders.take(&scratch_dir).or_failed(failed)?;
        call.own.push((temporary.path().into(), Rights::Write));
        call.own.push((session.grant.commands.cache_dir.clone(), Rights::Read));
        set_variables(&mut invocation, temporary.path());

        let places = places::allowed(&session, setup, &call, &invocation.program, &invocation.cwd);
        let home = dirs::home_dir().map(|home| ResolvedPath::new(&home).real);
        let entered: Vec<_> = [invocation.cwd.clone()].into_iter().chain(dirs::home_dir()).collect();
        let copies = scratch_dir.join(format!("copies-{}", session.id));
        let mut protected = protected(&session, setup, scratch);
        protected.hidden.extend(private_files(&session, &places).into_iter().map(|path| (path, Hidden::Always)));
        let view = View::new(&places, &protected, &entered).map_err(|why| unconfinable(&why))?;
        let is_open = |file: &&PathBuf| file.symlink_metadata().is_err() && view.rights(file) == Some(Rights::Write);
        let absent_files = setup.project_files.iter().filter(is_open).cloned().collect();

        let path = call.variables.get("PATH").into_iter().flat_map(std::env::split_paths);
        let program_dirs =
            path.chain(ResolvedPath::new(&invocation.program).real.parent().map(Path::to_owned)).collect();
        let cwd = ResolvedPath::new(&invocation.cwd).real;
        // The links in an assembled folder stand for the user's files, so a refusal behind one counts.
        let assembled = folder::own_dir(&session);
        let own = call.own.into_iter().map(|(path, _)| path).filter(|path| *path != assembled).collect();
        let (mode, hosts) = (setup.allowed.mode, allowed_hosts(setup, &call.command));
        let mut order = order(&scratch_dir, invocation, mode, &view, hosts).or_failed(failed)?;
        if let Some(tree) = session.broker().untrusted.get() {
            let unused: Vec<_> = setup.needs.iter().flat_map(|need| &need.unused).map(String::as_str).collect();
            session.copies.redirect(&mut order.nodes, &tree.top, &copies, &unused).or_failed(failed)?;
        }
        Ok(Self {
            judge: PathJudge { view, root, home, cwd, program_dirs, own },
            report: None,
            line: Vec::new(),
            paths: Vec::new(),
            refusals: BTreeSet::new(),
            not_run: None,
            session,
            attempt,
            order,
            temporary,
            absent_files,
        })
    }

    pub async fn start(&mut self, streams: [File; 3]) -> io::Result<ConfinedProcess> {
        let report = file_in_memory()?;
        // Opened again, since every write through a copy of the descriptor would move the reader's place.
        let writer = File::options().append(true).open(format!("/proc/self/fd/{}", report.as_raw_fd()))?;
        self.report = Some(BufReader::new(report));
        self.session.broker().launcher.start(&self.order, &writer, streams).await
    }

    /// Records connections as they are made, until `running` ends.
    pub async fn follow<T>(&mut self, running: impl Future<Output = T>) -> T {
        let mut running = std::pin::pin!(running);
        loop {
            match tokio::time::timeout(POLL, &mut running).await {
                Ok(ended) => return ended,
                // `finish` reads again, and reports a failure.
                Err(_) => _ = self.read_report(),
            }
        }
    }

    /// Blocks. Fails if the command was not run, or if what it says cannot be relied on.
    pub fn finish(mut self, status: Option<i32>) -> Result<()> {
        self.judge_report(status)?;
        if status.is_some() {
            self.session.broker().temporary_folders.give_back(self.temporary);
        }
        Ok(())
    }

    fn judge_report(&mut self, status: Option<i32>) -> Result<()> {
        self.read_report().or_failed(|| "cannot read what a confined command used".into())?;
        self.not_run.take().map_or(Ok(()), Err)?;
        self.check_absent_files()?;
        self.refusals.extend(self.paths.iter().filter_map(|path| self.judge.judge(path)));
        let lexicon = &self.session.grant.lexicon;
        let at_least = |weight| self.refusals.iter().filter(|refusal| refusal.weight >= weight).collect::<Vec<_>>();
        if self.order.surroundings.mode == ConfineMode::Learn {
            let wanted = at_least(Weight::Optional).into_iter().map(|refusal| refusal.wanted.clone());
            self.session.broker().learned.add(lexicon, wanted);
            return Ok(());
        }
        let (refused, misleading) = (at_least(Weight::Failure), at_least(Weight::Misleading));
        for refusal in refused.iter().filter(|it| !matches!(it.wanted, WantedAccess::Host(_))).take(4 * MOST_NAMED) {
            self.record(refusal.action(), Err("confinement does not allow it".into()), 0);
        }
        let account = || {
            let message = format!("confinement did not let `{}` {}", self.attempt.summary, refusals::actions(&refused));
            (message, refusals::remedy(lexicon, &refused) + &refusals::notes_on_settings(&self.session))
        };
        // A folder that seems to be gone can make a plan delete all that came from it.
        if self.attempt.mode == Mode::Read && !misleading.is_empty() {
            let (message, remedy) = account();
            return Err(Problem::denied(message)
                .hint(format!("{remedy}\nif it should find a path absent, list that under `hide`")));
        }
        if status == Some(0) && !refused.is_empty() {
            let (message, remedy) = account();
            let address = Some(self.session.setup.address.clone());
            self.session
                .broker()
                .setup
                .events
                .emit(Event::Warning { address, message: format!("{message}\n{remedy}") });
        }
        *lock(&self.session.refused_to_command) = self.refusals.iter().filter(|_| status != Some(0)).cloned().collect();
        Ok(())
    }

    fn read_report(&mut self) -> io::Result<()> {
        while let Some(report) = &mut self.report
            && report.read_until(b'\n', &mut self.line)? > 0
            && self.line.ends_with(b"\n")
        {
            match serde_json::from_slice(&std::mem::take(&mut self.line))? {
                HelperReport::Unconfinable(reason) => {
                    self.not_run = Some(cannot_confine(&self.session.grant.lexicon, &reason))
                }
                HelperReport::NotStarted(reason) => self.not_run = Some(not_sent(reason)),
                HelperReport::Path(path) => self.paths.push(path),
                HelperReport::Bypass(to) => self.note_connection(&to, ConnectionOutcome::NotListed, 0),
                HelperReport::Connection { to, outcome, milliseconds } => {
                    self.note_connection(&to, outcome, milliseconds)
                }
            }
        }
        Ok(())
    }

    fn note_connection(&mut self, to: &Destination, outcome: ConnectionOutcome, milliseconds: u64) {
        if !matches!(outcome, ConnectionOutcome::Connected | ConnectionOutcome::Failed(_)) {
            self.refusals.insert(Refusal::of_host(to));
        }
        let result = match outcome {
            ConnectionOutcome::Connected | ConnectionOutcome::Learned => Ok("connected".into()),
            ConnectionOutcome::Failed(reason) => Ok(reason),
            ConnectionOutcome::NotListed => Err("confinement does not allow it".into()),
            ConnectionOutcome::PrivateAddress => {
                Err("it has a private address, so `hosts` must name it in full".into())
            }
        };
        self.record(format!("{CONNECTION}{to}"), result, milliseconds);
    }

    /// `result` is an error if the call was refused.
    fn record(&self, call: String, result: Result<String, String>, milliseconds: u64) {
        self.session.broker().setup.events.emit(Event::Call(CallRecord {
            address: self.session.setup.address.clone(),
            lexicon: self.session.grant.lexicon.clone(),
            access: self.attempt.mode,
            allowed: result.is_ok(),
            result: result.unwrap_or_else(|refusal| refusal),
            call,
            milliseconds,
        }));
    }

    /// A file that does not exist cannot be made read-only, so one that has appeared is set aside.
    fn check_absent_files(&self) -> Result<()> {
        let Some(file) = self.absent_files.iter().find(|file| file.symlink_metadata().is_ok()) else { return Ok(()) };
        let unique = self.temporary.path().file_name().unwrap_or_default();
        let aside = file.with_added_extension(format!("refused-{}", unique.display()));
        let message = format!("{} appeared while `{}` could write it", file.display(), self.attempt.summary);
        Err(Problem::denied(message).hint(match fs::rename(file, &aside) {
            Ok(()) => format!("it is now {}; move it back if it is yours", aside.display()),
            Err(error) => format!("delete it unless it is yours; it could not be moved: {error}"),
        }))
    }
}

fn protected(session: &ResourceSession, setup: &ConfinementSetup, scratch: PathBuf) -> Protected {
    let broker = &session.broker().setup;
    let own = [broker.root.join(".lectern"), broker.cache_dir.clone(), scratch];
    let always = own
        .into_iter()
        .chain(session.broker().files_hidden_from_commands().into_iter().map(|file| broker.root.join(file)));
    let chosen = setup.allowed.hide.iter().map(|path| (places::from_settings(&broker.root, path), Hidden::ByChoice));
    let repository = [(broker.root.join(".git"), Hidden::Repository)];
    let hidden = repository.into_iter().chain(chosen).chain(always.map(|path| (path, Hidden::Always))).collect();
    Protected { hidden, read_only: setup.project_files.clone() }
}

/// Under an unreviewed change, the user's own files in the folders that only the lexicon chose, such as modules'.
fn private_files(session: &ResourceSession, places: &[AllowedPlace]) -> Vec<PathBuf> {
    let Some(tree) = session.broker().untrusted.get() else { return Vec::new() };
    let root = &session.broker().setup.root;
    let listed = places
        .iter()
        .filter(|it| matches!(it.origin, PlaceOrigin::Settings | PlaceOrigin::System) || it.rights == Rights::Write);
    let declared = session.setup.readable.iter().map(|path| ResolvedPath::new(&root.join(path)).real);
    let meant: Vec<_> = listed
        .map(|place| place.resolved.real.clone())
        .chain(declared)
        .filter(|it| it.starts_with(&tree.top))
        .collect();
    let is_seen = |path: &&PathBuf| places.iter().any(|place| path.starts_with(&place.resolved.real));
    let is_meant = |path: &&PathBuf| meant.iter().any(|it| path.starts_with(it) || it.starts_with(path));
    tree.private.iter().filter(is_seen).filter(|path| !is_meant(path)).cloned().collect()
}

fn set_variables(invocation: &mut ProgramCall, temporary: &Path) {
    let proxy = format!("http://{PROXY}");
    let network = [("HTTP_PROXY", &*proxy), ("HTTPS_PROXY", &*proxy), ("NO_PROXY", "localhost,127.0.0.1,::1")];
    for (name, value) in network {
        invocation.env.extend([name.to_owned(), name.to_lowercase()].map(|name| (name, value.into())));
    }
    invocation.env.insert("TMPDIR".into(), temporary.into());
}

/// Only a name that the user wrote in full may lead to a private address.
fn allowed_hosts(setup: &ConfinementSetup, command: &str) -> Vec<AllowedHost> {
    let listed = setup.allowed.hosts.iter().map(|pattern| AllowedHost {
        reach: if pattern.is_wildcard() { Reach::PublicAddresses } else { Reach::AnyAddress },
        pattern: pattern.clone(),
    });
    let needs = setup.needs.iter().filter(|need| need.is_for(command));
    let proposed =
        needs.flat_map(|need| &need.hosts).filter(|_| setup.allowed.proposed_hosts == ProposedHosts::Allowed);
    listed.chain(proposed.map(|host| AllowedHost { pattern: host.clone(), reach: Reach::PublicAddresses })).collect()
}

/// The proxy, and a port of its own for each host that can have one, for programs that know no proxy. Also gives the
/// text of `/etc/hosts`, which leads them there.
fn listeners(hosts: &[AllowedHost]) -> (Vec<Listener>, String) {
    let (mut names, mut ports) = (BTreeMap::new(), BTreeMap::from([(PROXY, None)]));
    for to in hosts.iter().map(|host| &host.pattern).filter(|to| !to.is_wildcard()) {
        let next = Ipv4Addr::from(FIRST_ADDRESS.to_bits() + 1 + names.len() as u32);
        let address = match to.address() {
            Some(address) if address.is_loopback() => address,
            Some(_) => continue,
            None if to.host == "localhost" => Ipv4Addr::LOCALHOST.into(),
            None => IpAddr::V4(*names.entry(&to.host).or_insert(next)),
        };
        ports.entry(SocketAddr::new(address, to.port)).or_insert_with(|| Some(to.clone()));
    }
    let mut text = "127.0.0.1 localhost\n".to_owned();
    text.extend(names.iter().map(|(name, address)| format!("{address} {name}\n")));
    (ports.into_iter().map(|(address, leads_to)| Listener { address, leads_to }).collect(), text)
}

/// Also makes the files in the run's `scratch` folder that the order names.
fn order(
    scratch: &Path,
    invocation: ProgramCall,
    mode: ConfineMode,
    view: &View,
    hosts: Vec<AllowedHost>,
) -> io::Result<Order> {
    let (listeners, names) = listeners(&hosts);
    let mut replaced = Vec::new();
    for (name, text) in [("/etc/hosts", &*names), ("/etc/nsswitch.conf", NAME_SERVICES)] {
        replaced.push((name.into(), stand_in(scratch, text, 0o644)?));
    }
    let nodes = view.nodes(mode, &stand_in(scratch, "", 0o000)?, &replaced);
    Ok(Order { surroundings: Surroundings { mode, listeners, hosts }, nodes, invocation })
}

/// A file with this text. Commands can only read it, so they share it.
fn stand_in(scratch: &Path, text: &str, mode: u32) -> io::Result<PathBuf> {
    let path = scratch.join(sha256(text.as_bytes()));
    // Replacing one that another command has just made would detach that command's mount.
    static MAKING: Mutex<()> = Mutex::new(());
    let _alone = lock(&MAKING);
    if !path.exists() {
        let mut file = tempfile::NamedTempFile::new_in(scratch)?;
        file.write_all(text.as_bytes())?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        file.persist(&path)?;
    }
    Ok(path)
}
