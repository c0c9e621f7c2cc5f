//! Takes from the program all that could undo its namespaces or reach around them.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow};
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope,
};
use rustix::fs::{FileType, fstat};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::file_system::FileSystem;
use super::trace;
use crate::broker::confine::protocol::MountContent;

/// Under the first version, no file can be moved to another folder.
const OLDEST_LANDLOCK: ABI = ABI::V2;
const NEWEST_LANDLOCK: ABI = ABI::V9;

/// They make or join namespaces, reach the user's keyrings, which no namespace separates, leave a message queue for
/// later commands, or act without passing this filter. `clone3` keeps its flags where a filter cannot see them, and
/// programs fall back to `clone`.
const REFUSED: [libc::c_long; 11] = [
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_clone3,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_mq_open,
    libc::SYS_io_uring_setup,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
];
/// Others, such as that to a virtual machine's host, are not bound to the network namespace.
const SOCKET_FAMILIES: [libc::c_int; 4] = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
/// Marks a system call of x86-64's second, 32-bit numbering.
const X32: libc::c_long = 0x4000_0000;

type Rules = BTreeMap<i64, Vec<SeccompRule>>;

static WATCHING: LazyLock<Result<BpfProgram>> = LazyLock::new(|| filter(watched_calls()?, SeccompAction::Trace(0)));

/// Sets the limits that the helper can work under itself, which every program inherits.
pub fn limit_descendants() -> Result<()> {
    LazyLock::force(&WATCHING);
    drop_capabilities().context("cannot give up capabilities")?;
    // A filter also keeps a program from gaining privilege, and kills one that is built for another architecture.
    seccompiler::apply_filter(&filter(refused_calls()?, SeccompAction::Errno(libc::ENOSYS as u32))?)
        .context("the kernel does not filter system calls (seccomp)")
}

/// From now on, each call of this thread and its children that names a path waits for a tracer.
pub fn watch_thread() -> Result<()> {
    Ok(seccompiler::apply_filter(WATCHING.as_ref().map_err(|error| anyhow!("{error:#}"))?)?)
}

pub fn is_file(stream: impl AsFd) -> bool {
    fstat(stream).is_ok_and(|found| FileType::from_raw_mode(found.st_mode) == FileType::RegularFile)
}

/// Repeats what the mounts allow. A read-only mount alone would leave its pipes and sockets open to writing.
pub fn file_rules(file_system: &FileSystem, streams: &[OwnedFd; 3]) -> Result<OwnedFd> {
    let (read, all) = (AccessFs::from_read(NEWEST_LANDLOCK), AccessFs::from_all(NEWEST_LANDLOCK));
    let mut rules = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(OLDEST_LANDLOCK))
        .ok()
        .context(
            "the kernel lacks Landlock, which takes Linux 5.19 or later with `landlock` among its security modules",
        )?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(all)?
        .scope(Scope::from_all(NEWEST_LANDLOCK))?
        .create()?;
    for (content, mount) in file_system.mounts() {
        let rights = match content {
            MountContent::Readable(_) | MountContent::Processes => read,
            MountContent::Writable(_) | MountContent::Device(_) | MountContent::SharedMemory => all,
            MountContent::Cover | MountContent::Link(_) | MountContent::Folder => continue,
        };
        rules = rules.add_rule(PathBeneath::new(mount, rights))?;
    }
    // Scripts open their streams again, as /dev/stdout.
    for (stream, rights) in streams.iter().zip([read, all, all]) {
        if is_file(stream) {
            rules = rules.add_rule(PathBeneath::new(stream, rights))?;
        }
    }
    Option::from(rules).context("the kernel does not enforce Landlock")
}

/// With none in its bounding set, the program has none after `exec`, even if it runs as root.
fn drop_capabilities() -> io::Result<()> {
    let mut capability: libc::c_ulong = 0;
    // SAFETY: it takes no pointer.
    while unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability, 0usize, 0usize, 0usize) } == 0 {
        capability += 1;
    }
    let error = io::Error::last_os_error();
    if capability > 0 && error.raw_os_error() == Some(libc::EINVAL) { Ok(()) } else { Err(error) }
}

fn refused_calls() -> Result<Rules> {
    let first =
        |operator, value: libc::c_int| SeccompCondition::new(0, SeccompCmpArgLen::Dword, operator, value as u64);
    let families = SOCKET_FAMILIES.iter().map(|family| first(SeccompCmpOp::Ne, *family));
    let new_user = first(SeccompCmpOp::MaskedEq(libc::CLONE_NEWUSER as u64), libc::CLONE_NEWUSER)?;
    let mut rules: Rules = REFUSED.iter().map(|number| (*number, Vec::new())).collect();
    rules.insert(libc::SYS_socket, vec![SeccompRule::new(families.collect::<Result<_, _>>()?)?]);
    rules.insert(libc::SYS_clone, vec![SeccompRule::new(vec![new_user])?]);
    // Later commands would inherit the limits of process 1, whose two threads have the first ids.
    let of_process_one = vec![first(SeccompCmpOp::Ge, 1)?, first(SeccompCmpOp::Le, 2)?];
    rules.insert(libc::SYS_prlimit64, vec![SeccompRule::new(of_process_one)?]);
    if cfg!(target_arch = "x86_64") {
        let twins: Vec<_> = rules.keys().map(|number| (number | X32, Vec::new())).collect();
        rules.extend(twins);
    }
    Ok(rules)
}

/// Leaves out `fstat`, which the C library makes as a call with an empty path.
fn watched_calls() -> Result<Rules> {
    let mut rules = Rules::new();
    for (number, flags) in trace::watched_calls() {
        let empty_path = SeccompCmpOp::MaskedEq(libc::AT_EMPTY_PATH as u64);
        let has_path = flags.map(|at| SeccompCondition::new(at as u8, SeccompCmpArgLen::Dword, empty_path, 0));
        let rule = has_path.transpose()?.map(|condition| SeccompRule::new(vec![condition])).transpose()?;
        rules.insert(number, rule.into_iter().collect());
    }
    Ok(rules)
}

fn filter(rules: Rules, action: SeccompAction) -> Result<BpfProgram> {
    Ok(SeccompFilter::new(rules, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?.try_into()?)
}
