//! Secrets: read when first used, and only once.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use super::eval::{Eval, Mode};
use super::lookup::{Found, Miss};
use super::node::Node;
use super::scope::{Definitions, Frame, Role};
use super::source::read_text;
use super::{paths, setting};
use crate::model::{Problem, Redactor, Value};

#[derive(Default)]
pub struct Secret {
    /// None if its declaration is faulty.
    pub origin: Option<Origin>,
    read: OnceLock<Result<String, Unread>>,
}

pub enum Origin {
    Variable(String),
    File(PathBuf),
    Command { words: Vec<String>, dir: PathBuf },
}

struct Unread {
    reason: String,
    absent: bool,
}

impl Eval<'_> {
    pub fn secret_origin(&mut self, node: &Node) -> Option<Origin> {
        let (frame, root) = (&Frame::default(), &self.definitions.root);
        let [entry] = node.entries() else {
            // Not underlined, as it may be the secret itself.
            let mut location = node.spot.location();
            (location.source, location.span) = ("".into(), 0..0);
            let problem = Problem::invalid("a secret needs exactly one of `env`, `file` and `command`").at(location);
            self.fail(problem.hint("say where it is kept, as in `{ env: SMTP_PASSWORD }`"));
            return None;
        };
        let value = &entry.value;
        match entry.key.as_str() {
            "env" => self
                .typed(value, frame, "the name of an environment variable", |json| {
                    json.as_str().filter(|name| !name.is_empty() && !name.contains(['=', '\0'])).map(str::to_owned)
                })
                .map(Origin::Variable),
            "file" => self.path(value, frame).map(|path| Origin::File(paths::absolute(root, &path))),
            "command" => {
                let words =
                    self.typed(value, frame, "a command, as text or as a list", |json| match json.as_str() {
                        Some(line) => Some(vec!["sh".into(), "-c".into(), line.into()]),
                        None => setting::texts(json).filter(|words| !words.is_empty()),
                    })?;
                Some(Origin::Command { words, dir: paths::absolute(root, node.spot.dir()) })
            }
            _ => {
                self.fail(entry.unknown_key("a secret", &["env", "file", "command"]));
                None
            }
        }
    }

    pub fn secret(&mut self, index: usize) -> Found {
        let (binding, redactor) = (&self.definitions.bindings[index], &self.definitions.redactor);
        let (Role::Secret(Secret { origin: Some(origin), read }), Mode::Live) = (&binding.role, self.mode) else {
            self.volatile = true;
            return Ok(Value { sensitive: [String::new()].into(), ..Value::unknown() });
        };
        let text = read.get_or_init(|| origin.read(redactor).inspect(|text| redactor.add(text)));
        let name = binding.label.trim_start_matches("secrets.");
        let value = Value::secret(text.as_deref().map(Into::into).map_err(|Unread { reason, absent }| Miss {
            problem: binding.node.spot.problem(format!("cannot read the secret `{name}`: {reason}")),
            absent: *absent,
        })?);
        if let Some(trace) = &mut self.trace {
            trace.read_secret(&value, name);
        }
        Ok(value)
    }
}

impl Origin {
    fn read(&self, redactor: &Redactor) -> Result<String, Unread> {
        let (what, text) = match self {
            Self::Variable(name) => {
                let what = format!("the environment variable {name}");
                match std::env::var_os(name).map(|text| text.into_string()) {
                    None => return Err(Unread { reason: format!("{what} is not set"), absent: true }),
                    Some(text) => (what, text.map_err(|_| "it is not UTF-8 text".to_owned())),
                }
            }
            Self::File(path) => (path.display().to_string(), read_text(path).map(without_final_newline)),
            Self::Command { words, dir } => {
                ("its command's output".into(), output_of(words, dir, redactor).map(without_final_newline))
            }
        };
        match text {
            // CI systems turn a secret that was never configured into an empty one.
            Ok(text) if text.is_empty() => Err(Unread { reason: format!("{what} is empty"), absent: true }),
            Ok(text) => Ok(text),
            Err(reason) if matches!(self, Self::Command { .. }) => Err(Unread { reason, absent: false }),
            Err(reason) => Err(Unread { reason: format!("{what}: {reason}"), absent: false }),
        }
    }
}

fn output_of(words: &[String], dir: &Path, redactor: &Redactor) -> Result<String, String> {
    let output = Command::new(&words[0]).args(&words[1..]).current_dir(dir).stdin(Stdio::null()).output();
    let output = output.map_err(|error| format!("cannot run `{}`: {error}", words[0]))?;
    if output.status.success() {
        return String::from_utf8(output.stdout).map_err(|_| "its command's output is not UTF-8 text".into());
    }
    redactor.add(&String::from_utf8_lossy(&output.stdout));
    let complaint = redactor.scrub(&String::from_utf8_lossy(&output.stderr));
    let last_line = complaint.lines().rfind(|line| !line.trim().is_empty()).map(|line| format!(": {}", line.trim()));
    Err(format!("its command failed ({}){}", output.status, last_line.unwrap_or_default()))
}

/// A one-line secret loses its line end. Longer ones, such as private keys, need theirs.
fn without_final_newline(text: String) -> String {
    let line = text.trim_end_matches(['\r', '\n']);
    if line.contains('\n') { text } else { line.to_owned() }
}

impl Definitions {
    pub fn secret_files(&self) -> Vec<PathBuf> {
        let file = |index: &usize| match &self.bindings[*index].role {
            Role::Secret(Secret { origin: Some(Origin::File(path)), .. }) => {
                Some(path.canonicalize().unwrap_or_else(|_| path.clone()))
            }
            _ => None,
        };
        self.secrets.values().filter_map(file).collect()
    }
}
