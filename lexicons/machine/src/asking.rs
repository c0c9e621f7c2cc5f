//! Running the user's own read-only command, or fetching their URL, for a probe or a wait.

use lectern_sdk::{Input, Problem, Result, Subject};

use crate::fields::{OneLine, invalid};
use crate::output::{Accept, Output};
use crate::script::Parameter::{Declared, Kind, Surroundings};
use crate::script::{Access, Script, shell};

// Each names `sensitive` and `match`, so that an untrusted change cannot alter those to learn what is printed.
pub const ASK_COMMAND: Script = Script {
    name: "ask-command",
    description: "run the `command` of a probe or a wait",
    access: Access::Read,
    parameters: &[Kind, Declared("command"), Declared("user"), Declared("sensitive"), Declared("match"), Surroundings],
    text: shell!("lib/only-asking", "lib/as-user", "lib/task", "ask-command"),
};

pub const ASK_URL: Script = Script {
    name: "ask-url",
    description: "get the `url` of a probe or a wait",
    access: Access::Read,
    parameters: &[
        Kind,
        Declared("url"),
        Declared("headers"),
        Declared("insecure"),
        Declared("sensitive"),
        Declared("match"),
    ],
    text: shell!("lib/only-asking", "lib/curl", "ask-url"),
};

pub const SECRET_FIELDS: &[&str] = &["/command", "/env", "/url", "/headers"];

/// How much of the end of standard error a message quotes.
const LINES_QUOTED: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Asked {
    Command,
    Url,
}

impl Asked {
    pub async fn ask(self, subject: &Subject) -> Result<Output> {
        let (script, field) = if self == Self::Command { (&ASK_COMMAND, "/command") } else { (&ASK_URL, "/url") };
        Output::of(subject, &subject.query(script.command()).await?).map_err(|problem| problem.field(field))
    }

    pub fn accepts(self, accept: &Option<Accept>, output: &Output) -> bool {
        let usual = if self == Self::Command { 0 } else { 200 };
        accept.as_ref().map_or(output.status == usual, |accept| accept.covers(output.status))
    }

    /// What came of it, for a message.
    pub fn account(self, output: &Output, secret: bool) -> String {
        let what = match (self, output.status) {
            (Self::Command, status) => format!("the command exited with {status}"),
            (Self::Url, 0) => "the URL did not answer".into(),
            (Self::Url, status) => format!("the URL answered {status}"),
        };
        let lines: Vec<_> = output.stderr.lines().collect();
        match lines[lines.len().saturating_sub(LINES_QUOTED)..].join("\n") {
            said if secret || said.is_empty() => what,
            said => format!("{what}: {said}"),
        }
    }
}

pub fn check_url(url: &Option<Input<OneLine>>) -> Result<()> {
    let is_web = |url: &OneLine| url.starts_with("http://") || url.starts_with("https://");
    // A secret one arrives as its digest, and curl refuses other schemes too.
    match url.as_ref().and_then(Input::known).filter(|url| !is_web(url) && !url.starts_with("hmac:")) {
        Some(_) => Err(invalid("url", "`url` must be an http or https address")),
        None => Ok(()),
    }
}

/// Refuses a field that is set without any of those that it goes with.
pub fn check_companions(subject: &Subject, fields: &[(&str, &[&str])]) -> Result<()> {
    let declared = subject.desired().marked();
    let is_set = |field: &&str| !declared[*field].is_null();
    match fields.iter().find(|(field, needs)| is_set(field) && !needs.iter().any(is_set)) {
        Some((field, needs)) => Err(invalid(field, format!("`{field}` goes only with `{}`", needs.join("` or `")))),
        None => Ok(()),
    }
}

/// The fields of probes and waits that need a command or a URL.
pub const COMPANIONS: &[(&str, &[&str])] = &[
    ("cwd", &["command"]),
    ("env", &["command"]),
    ("user", &["command"]),
    ("headers", &["url"]),
    ("insecure", &["url"]),
    ("accept", &["command", "url"]),
];

pub fn refused_status(asked: Asked, output: &Output, secret: bool) -> Problem {
    Problem::failed(asked.account(output, secret))
        .hint("if that is an answer too, list the status in `accept`, or write `accept: any`")
}
