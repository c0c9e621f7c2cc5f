//! What the host and the helper tell each other.
//!
//! For each command, the host passes the helper a file with its [`Order`], a socket, a file for each [`HelperReport`]
//! and the standard streams. On that socket:
//!
//! 1. The helper sends the id of the command's process group in four bytes, or 0 if it has none.
//! 2. The host sends a byte, which lets the program start.
//! 3. The helper sends the exit code as a byte, and stops writing once the report is complete.
//! 4. If the host has sent the group no signal, and never will, it sends [`NO_MORE_SIGNALS`]. Only then can another
//!    command have the group.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::net::SocketAddr;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::descriptors::file_in_memory;
use crate::model::{ConfineMode, Destination};

pub const NO_MORE_SIGNALS: u8 = 1;

pub fn write_order(order: &Order) -> io::Result<File> {
    let mut file = file_in_memory()?;
    file.write_all(&postcard::to_allocvec(order).map_err(io::Error::other)?).map(|()| file)
}

/// An [`Order`], or only its [`Surroundings`].
pub fn read_order<T: DeserializeOwned>(mut file: &File) -> io::Result<T> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

/// A program to run.
#[derive(Serialize, Deserialize)]
pub struct ProgramCall {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub env: BTreeMap<String, OsString>,
    pub cwd: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    /// It is first, so that it can be read alone.
    pub surroundings: Surroundings,
    pub invocation: ProgramCall,
    /// Each after those that it lies in. No path leads through a link.
    pub nodes: Vec<MountNode>,
}

/// What the helper needs to choose a command's sandbox, and to be its proxy.
#[derive(Serialize, Deserialize)]
pub struct Surroundings {
    /// While learning, the mounts go on top of the whole file system, and otherwise on an empty one.
    pub mode: ConfineMode,
    pub listeners: Vec<Listener>,
    pub hosts: Vec<AllowedHost>,
}

/// One thing in the command's file system.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct MountNode {
    pub path: PathBuf,
    pub content: MountContent,
    /// It lies in no folder of the real file system, so its place has to be made.
    pub is_new: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum MountContent {
    Readable(PathBuf),
    Writable(PathBuf),
    Device(PathBuf),
    /// An empty folder over a real one.
    Cover,
    SharedMemory,
    Processes,
    Link(PathBuf),
    /// A folder that can only be entered.
    Folder,
}

/// A port in the command's own network, which leads to the helper.
#[derive(Clone, Serialize, Deserialize)]
pub struct Listener {
    pub address: SocketAddr,
    /// None for the HTTP proxy, whose clients say where they want to go.
    pub leads_to: Option<Destination>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AllowedHost {
    pub pattern: Destination,
    pub reach: Reach,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reach {
    PublicAddresses,
    AnyAddress,
}

#[derive(Serialize, Deserialize)]
pub enum HelperReport {
    /// The kernel would not confine the program, so it was not run.
    Unconfinable(String),
    NotStarted(String),
    Path(NamedPath),
    /// The program connected to an address of its own network that leads nowhere.
    Bypass(Destination),
    Connection {
        to: Destination,
        outcome: ConnectionOutcome,
        milliseconds: u64,
    },
}

/// An absolute path that the program named, which may or may not have been there for it.
#[derive(Serialize, Deserialize)]
pub struct NamedPath {
    pub path: String,
    pub used: PathUse,
    pub last_link: LastLink,
}

/// What the call does if the path is that of a link.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum LastLink {
    Followed,
    Itself,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PathUse {
    /// Asked whether it exists, or what it is.
    Look,
    Read,
    Write,
    MakeFolder,
    Connect,
}

#[derive(Serialize, Deserialize)]
pub enum ConnectionOutcome {
    Connected,
    /// Connected while learning, though no entry allows it.
    Learned,
    Failed(String),
    NotListed,
    PrivateAddress,
}
