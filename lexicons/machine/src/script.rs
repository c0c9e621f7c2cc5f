//! The fixed shell scripts that are this lexicon's only way to a machine.

use std::fmt::Write;

use lectern_sdk::{Command, Effect, Input, Json, json};

use crate::bytes::argument;

/// The slots whose text may hold any bytes.
const PATHS: [&str; 3] = ["path", "target", "report"];

/// The exit code of a script that stopped before it changed anything.
pub const REFUSED: i32 = 75;

/// The text of `scripts/NAME.sh`.
macro_rules! shell {
    ($($name:literal),+) => {
        concat!($(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/", $name, ".sh"))),+)
    };
}
pub(crate) use shell;

/// How a value reaches a script.
pub enum Parameter {
    /// The shell variable of that name, passed as an argument. Empty when not given.
    Text(&'static str),
    /// The script's positional parameters.
    List(&'static str),
    /// Like `Text` and `List`, for paths that a read is given. The host checks them.
    Path(&'static str, Reads),
    Paths(&'static str, Reads),
    /// A fixed positional parameter, between two lists.
    Separator(&'static str),
    /// The variable `LECTERN_NAME`, for what must stay out of any process's arguments.
    Hidden(&'static str),
    Stdin(&'static str),
    /// The shell variable of that name holds the path of a private file with the value.
    File(&'static str),
    /// The variable `LECTERN_NAME`, which the host fills from the user's own field of that name.
    Declared(&'static str),
    /// The variable `LECTERN_KIND`, which the host fills with the resource's kind.
    Kind,
    /// The variable `LECTERN_PROGRAM` holds this Python source, without its comments.
    Program(&'static str),
    /// The variable `batch` names a file of many calls when the host hands them over at once.
    Batch,
    /// Runs in the declaration's `cwd`, with its `env`.
    Surroundings,
}

/// What a script learns of a path.
#[derive(Clone, Copy)]
pub enum Reads {
    Names,
    Checksum,
    /// With the globs of the files that no declaration names.
    Content(&'static [&'static str]),
}

impl Reads {
    fn slot(self, kind: &str, escaped: bool) -> Json {
        let (reads, also): (_, &[&str]) = match self {
            Self::Names => ("names", &[]),
            Self::Checksum => ("checksum", &[]),
            Self::Content(also) => ("content", also),
        };
        json!({"type": kind, "reads": reads, "also": also, "escaped": escaped})
    }
}

pub struct Script {
    pub name: &'static str,
    pub description: &'static str,
    pub access: Access,
    pub parameters: &'static [Parameter],
    pub text: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
    LosesData,
}

impl Script {
    pub fn command(&self) -> Command {
        Command::new(self.name)
    }

    pub fn step(&self) -> Step {
        Step { command: self.command(), unknown: Vec::new(), sensitive: Vec::new() }
    }

    /// Its entry in the manifest.
    pub fn template(&self) -> Json {
        let mut template = json!({
            "access": if self.access == Access::Read { "read" } else { "write" },
            "loses_data": self.access == Access::LosesData,
            "description": self.description,
            "program": ["sh"],
            "on_machine": true,
            "sudo_slot": "sudo",
            "slots": {"sudo": {"type": "declared", "from": ["/with/sudo"]}},
        });
        let (mut named, mut list) = (Vec::new(), Vec::new());
        for parameter in self.parameters {
            let (name, slot) = match *parameter {
                Parameter::Text(name) | Parameter::Hidden(name) => (name, json!({"type": "text", "optional": true})),
                Parameter::List(name) => (name, json!({"type": "texts"})),
                Parameter::Path(name, reads) => (name, reads.slot("path", PATHS.contains(&name))),
                Parameter::Paths(name, reads) => (name, reads.slot("paths", true)),
                Parameter::Separator(word) => {
                    list.push(json!(word));
                    continue;
                }
                Parameter::Program(source) => {
                    let is_code = |line: &&str| !line.is_empty() && !line.trim_start().starts_with('#');
                    template["env"]["LECTERN_PROGRAM"] =
                        source.lines().filter(is_code).collect::<Vec<_>>().join("\n").into();
                    continue;
                }
                Parameter::Stdin(name) | Parameter::File(name) => (name, json!({"type": "input"})),
                Parameter::Declared(name) => (name, json!({"type": "declared", "from": [format!("/with/{name}")]})),
                Parameter::Kind => ("kind", json!({"type": "declared", "from": ["/kind"]})),
                Parameter::Batch => ("batch", json!({"type": "batch"})),
                Parameter::Surroundings => ("cwd", json!({"type": "declared", "from": ["/with/cwd"], "as": "path"})),
            };
            template["slots"][name] = slot;
            let variable = format!("LECTERN_{}", name.to_uppercase());
            match parameter {
                Parameter::Text(_) | Parameter::Path(..) | Parameter::File(_) | Parameter::Batch => named.push(name),
                Parameter::List(_) | Parameter::Paths(..) => list.push(json!({"slot": name})),
                Parameter::Separator(_) | Parameter::Program(_) => {}
                Parameter::Stdin(_) => template["stdin_slot"] = name.into(),
                Parameter::Kind | Parameter::Hidden(_) | Parameter::Declared(_) => {
                    template["env"][variable] = json!({"slot": name})
                }
                Parameter::Surroundings => {
                    template["env"][variable] = json!({"slot": name});
                    template["slots"]["base"] = json!({"type": "base"});
                    template["slots"]["env"] = json!({"type": "declared", "from": ["/with/env"]});
                    template["cwd_slot"] = "base".into();
                    template["env_slot"] = "env".into();
                }
            }
        }
        let mut args = vec![json!("-c"), json!(self.source(&named)), json!("--")];
        args.extend(named.iter().map(|name| json!({"slot": name, "prefix": format!("{name}=")})));
        args.extend((!list.is_empty()).then(|| json!("--")).into_iter().chain(list));
        template["args"] = args.into();
        template
    }

    /// The script without its comments, after the lines that read its named arguments.
    fn source(&self, named: &[&str]) -> String {
        let mut source = String::new();
        if !named.is_empty()
            || self.parameters.iter().any(|parameter| matches!(parameter, Parameter::List(_) | Parameter::Paths(..)))
        {
            named.iter().for_each(|name| _ = write!(source, "{name}= "));
            source.push_str("\nwhile [ $# -gt 0 ]; do case $1 in --) shift; break;;");
            named.iter().for_each(|name| _ = write!(source, " {name}=*) {name}=${{1#*=}};;"));
            source.push_str(" esac; shift; done\n");
        }
        let unescape = |name| format!("case ${name} in //*) unescape \"${name}\"; {name}=$unescaped;; esac\n");
        let unescapes: String = named.iter().filter(|name| PATHS.contains(name)).map(unescape).collect();
        let lines = [shell!("lib/common"), &unescapes, self.text].into_iter().flat_map(str::lines).map(str::trim_start);
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).for_each(|line| _ = writeln!(source, "{line}"));
        source
    }
}

/// A write, while its slots are being filled.
pub struct Step {
    command: Command,
    unknown: Vec<&'static str>,
    sensitive: Vec<&'static str>,
}

impl Step {
    pub fn with(self, fill: impl FnOnce(Command) -> Command) -> Self {
        Self { command: fill(self.command), ..self }
    }

    pub fn text(self, slot: &'static str, text: impl Into<String>) -> Self {
        let text = text.into();
        self.with(|command| command.text(slot, if PATHS.contains(&slot) { argument(&text) } else { text }))
    }

    pub fn optional(self, slot: &'static str, text: Option<impl Into<String>>) -> Self {
        match text {
            Some(text) => self.text(slot, text),
            None => self,
        }
    }

    pub fn flag(self, slot: &'static str, set: bool) -> Self {
        self.optional(slot, set.then_some("yes"))
    }

    pub fn list(self, slot: &'static str, texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|command| command.texts(slot, texts))
    }

    pub fn bytes(self, slot: &'static str, bytes: impl Into<Vec<u8>>) -> Self {
        self.with(|command| command.bytes(slot, bytes))
    }

    /// A text that may be unset, or not known yet.
    pub fn input(self, slot: &'static str, text: &Option<Input<impl ToString>>) -> Self {
        match text {
            Some(Input::Known(text)) => self.text(slot, text.to_string()),
            Some(Input::Unknown) => self.text(slot, "unknown").unknown_if(true, &[slot]),
            None => self,
        }
    }

    /// Leaves filled slots open until the change is planned again.
    pub fn unknown_if(mut self, unknown: bool, slots: &[&'static str]) -> Self {
        self.unknown.extend(slots.iter().filter(|_| unknown));
        self
    }

    pub fn sensitive_if(mut self, sensitive: bool, slots: &[&'static str]) -> Self {
        self.sensitive.extend(slots.iter().filter(|_| sensitive));
        self
    }
}

impl From<Step> for Effect {
    fn from(mut step: Step) -> Self {
        step.unknown.sort_unstable();
        step.unknown.dedup();
        step.sensitive.retain(|slot| step.command.slots.iter().any(|(filled, _)| filled == slot));
        let pointer = |slot| format!("/slots/{slot}");
        let effect = step.unknown.into_iter().map(pointer).fold(Effect::new(step.command), Effect::unknown);
        step.sensitive.into_iter().map(pointer).fold(effect, Effect::sensitive)
    }
}
