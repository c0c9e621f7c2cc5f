//! Runs Terraform for one root.

use std::io::{self, BufRead, BufReader, Read};

use lectern_sdk::{Child, Command, Json, Problem, Result, Subject, Value, json};

use crate::access::WITH_VARS;
use crate::config::Config;
use crate::diagnostics::{Ending, Message};
use crate::flow::{Flow, Mask};
use crate::kinds::Root;
use crate::plan::stand_in::{Likeness, vars_with_stand_ins};
use crate::secret_keys::SecretKeys;
use crate::{check, location, paths};

pub struct Tool<'a> {
    pub root: &'a Root,
    pub subject: &'a Subject,
    pub config: Config,
    /// `vars`, with stand-ins for what is not known. The host takes only the stand-ins from it.
    vars: Value,
    /// The modules and files that it uses outside its own folder, which confinement would hide.
    sources: Vec<String>,
    /// The same for the folders of its local state.
    state_folders: Vec<String>,
    /// Its downloads are known to be at the head of their refs.
    pub is_at_head: bool,
}

impl<'a> Tool<'a> {
    pub fn new(root: &'a Root, subject: &'a Subject) -> Result<Self> {
        let config = root.config(subject)?;
        check::configuration(root, subject, &config)?;
        let vars = vars_with_stand_ins(root, subject, &config, Likeness::Similar);
        let is_outside = |path: &String| !config.layout.home.as_ref().is_some_and(|home| paths::is_under(path, home));
        let sources = config.sources(subject)?.into_iter().filter(is_outside).collect();
        let layout = location::local_layout(root, &config).into_iter();
        let state_folders =
            layout.flat_map(|(state, workspaces)| [paths::join(&state, ".."), workspaces]).filter(is_outside).collect();
        Ok(Self { root, subject, config, vars, sources, state_folders, is_at_head: false })
    }

    /// Reads the configuration again, after something was downloaded.
    pub fn reload(&mut self) -> Result<()> {
        *self = Self { is_at_head: self.is_at_head, ..Self::new(self.root, self.subject)? };
        Ok(())
    }

    /// Stands in with the values last applied. False if that changes nothing.
    pub fn use_last_values(&mut self) -> bool {
        let vars = vars_with_stand_ins(self.root, self.subject, &self.config, Likeness::Same);
        std::mem::replace(&mut self.vars, vars) != self.vars
    }

    fn without_vars(&self, name: &str) -> Command {
        let config = &self.config;
        let mut command = Command::new(name).flag("has_backend", config.root().backend.is_some());
        if config.downloads() {
            command = command.flag("downloads", true);
        }
        let state_files = location::state_files(self.root, config);
        // Terraform resolves a link to a local module, and would take its target for `path.module`.
        let module_folders: Vec<_> = config.module_folders().filter(|_| config.layout.is_assembled).collect();
        let paths = [
            ("module_folders", &module_folders),
            ("sources", &self.sources),
            ("state_folders", &self.state_folders),
            ("layers", &config.layout.chosen),
            ("state_files", &state_files),
        ];
        let named = paths.into_iter().filter(|(_, paths)| !paths.is_empty());
        named.fold(command, |command, (slot, paths)| command.texts(slot, paths))
    }

    pub fn with_vars(&self, name: &str) -> Command {
        let command = self.without_vars(name);
        if self.vars.json == json!({}) { command } else { command.json("vars", self.vars.clone()) }
    }

    /// One of the commands that Terraform gives no variables, unless OpenTofu needs them early.
    pub fn command(&self, name: &str) -> Command {
        match self.config.evaluates_early() {
            true => self.with_vars(&format!("{name}{WITH_VARS}")),
            false => self.without_vars(name),
        }
    }

    /// Why not even the state can be read yet. With a stand-in in its settings, it would be another state.
    pub fn awaited(&self) -> Option<String> {
        let desired = self.subject.desired();
        let reason = "the backend, its encryption or a module's source depends on a variable that is not known yet";
        Flow::certain(&self.config, Mask::of_vars(desired, &desired.unknown)).reaches_early().then(|| reason.into())
    }

    /// A variable that is given a secret which Terraform does not know to be one.
    pub fn unmarked_secret(&self) -> Option<String> {
        let desired = self.subject.desired();
        let Mask::Fields(secrets) = Mask::of_vars(desired, &desired.sensitive) else { return None };
        secrets.into_keys().find(|variable| !self.config.root().variable_is(variable, "sensitive"))
    }

    pub fn secret_keys(&self) -> SecretKeys<'a> {
        SecretKeys::all(self.subject, &self.config)
    }

    pub fn with_lock_timeout(&self, command: Command) -> Command {
        self.root.lock_timeout().into_iter().fold(command, |command, timeout| command.text("lock_timeout", timeout))
    }

    pub fn problem(&self, command: &str, ending: &Ending) -> Problem {
        ending.problem(command, &self.config.dir, &self.subject.address())
    }

    /// Follows a command's `-json` output to its end.
    pub fn follow(&self, child: &Child, mut on_message: impl FnMut(Message)) -> Result<Ending> {
        let (mut errors, mut plain) = (Vec::new(), Vec::new());
        let mut output = Output::new(child);
        let (unmarked, keys) = (self.unmarked_secret(), self.secret_keys());
        for line in BufReader::new(&mut output).split(b'\n').map_while(io::Result::ok) {
            let mut message = serde_json::from_slice::<Message>(&line);
            if let (Ok(message), Some(variable)) = (&mut message, &unmarked) {
                message.withhold_values(variable);
            }
            if let Ok(message) = &mut message {
                message.rewrite(|text| keys.hide(text));
            }
            match message {
                Ok(Message { diagnostic: Some(diagnostic), .. }) if diagnostic.is_error() => errors.push(diagnostic),
                Ok(message) => on_message(message),
                Err(_) => plain.extend(line.into_iter().chain([b'\n'])),
            }
        }
        let reply = lectern_sdk::Reply { body: plain, ..output.finish()? };
        Ok(Ending { errors, ..Ending::from(&reply) })
    }

    /// What the last apply recorded under `field`.
    pub fn recorded(&self, field: &str) -> &Json {
        self.subject.recorded().map_or(&Json::Null, |recorded| &recorded.json[field])
    }
}

/// A running command's standard output.
pub struct Output<'a> {
    child: &'a Child,
    piece: io::Cursor<Vec<u8>>,
    problem: Option<Problem>,
}

impl<'a> Output<'a> {
    pub fn new(child: &'a Child) -> Self {
        Self { child, piece: io::Cursor::default(), problem: None }
    }

    /// Discards the rest and waits for the end.
    pub fn finish(mut self) -> Result<lectern_sdk::Reply> {
        if self.problem.is_none() {
            _ = io::copy(&mut self, &mut io::sink());
        }
        self.problem.map_or_else(|| self.child.wait(), Err)
    }
}

impl Read for Output<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.fill_buf()?.is_empty() {
            self.piece = io::Cursor::new(self.child.read().map_err(|problem| {
                self.problem = Some(problem);
                io::Error::other("the command's output ended early")
            })?);
        }
        self.piece.read(buffer)
    }
}
