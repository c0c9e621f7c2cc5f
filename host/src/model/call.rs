//! What a lexicon asks of the broker. Mirrors `wit/lexicon.wit`, which documents each field.

use super::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Empty,
    Json(Value),
    Bytes(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub endpoint: String,
    pub method: String,
    pub path: Vec<String>,
    pub query: Vec<(String, String)>,
    pub headers: Vec<(String, String)>,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Text(String),
    Texts(Vec<String>),
    Flag(bool),
    Input(Body),
    ProjectPath(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    pub name: String,
    pub slots: Vec<(String, Argument)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    Http(Request),
    Process(Command),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub status: i32,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub stderr: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReplyField {
    pub effect: u32,
    pub field: String,
}

impl ReplyField {
    /// The name in `header:NAME`. Any other field is a pointer into the reply's JSON.
    pub(crate) fn header(&self) -> Option<&str> {
        self.field.strip_prefix("header:")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    pub at: String,
    pub source: Option<ReplyField>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Effect {
    pub call: Call,
    pub gaps: Vec<Gap>,
    pub sensitive: Vec<String>,
    pub accept: Vec<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    File,
    Directory,
    Symlink,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FileInfo {
    pub path: String,
    pub kind: FileKind,
    pub mode: u32,
    pub size: u64,
    pub sha256: Option<String>,
    pub link_target: Option<String>,
}
